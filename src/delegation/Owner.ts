import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"

/** Owns fibers that outlive the call that started them. */
export class Owner {
  private readonly owned = new Set<Fiber.RuntimeFiber<unknown, unknown>>()
  private isClosed = false

  get isBusy(): boolean {
    return this.owned.size > 0
  }

  /** Call it uninterruptibly. The work then starts even after `close`, so its finalizers run. */
  own<A, E>(work: Effect.Effect<A, E>): Effect.Effect<Fiber.RuntimeFiber<A, E>> {
    // A daemon only to the calling fiber: `close` ends it.
    return Effect.map(Effect.forkDaemon(work), (fiber) => {
      this.owned.add(fiber)
      fiber.addObserver(() => this.owned.delete(fiber))
      if (this.isClosed) fiber.unsafeInterruptAsFork(FiberId.none)
      return fiber
    })
  }

  /** Waits until all that it owns has ended. */
  drain(): Effect.Effect<void> {
    return Effect.suspend(() => {
      const [fiber] = this.owned
      return fiber === undefined ? Effect.void : Effect.zipRight(Fiber.await(fiber), this.drain())
    })
  }

  /** Interrupts all that it owns at once, and waits. A scope with `forkIn` would stop them one after another. */
  close(): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.isClosed = true
      for (const fiber of this.owned) fiber.unsafeInterruptAsFork(FiberId.none)
      return this.drain()
    })
  }
}
