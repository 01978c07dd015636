import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import { afterwards } from "./afterwards.ts"

/**
 * Runs `work` in a child fiber for as long as `use` runs, and returns only once that fiber has stopped.
 * An interrupt reaches it twice, as a child and from the release, which stops work whose `Effect.timeout` missed one.
 */
export const withFork = <A, E, R, B, E2, R2>(
  work: Effect.Effect<A, E, R>,
  use: (ended: Effect.Effect<Exit.Exit<A, E>>) => Effect.Effect<B, E2, R2>,
  fork: typeof Effect.fork = Effect.fork
): Effect.Effect<B, E2, R | R2> =>
  Effect.uninterruptibleMask((restore) =>
    // The fiber itself never fails, or Effect would log the failure as unhandled, with whatever words it holds.
    Effect.flatMap(fork(Effect.exit(Effect.interruptible(work))), (fiber) =>
      afterwards(restore(use(endOf(fiber))), () => interruptNow(fiber))
    )
  )

/**
 * Runs `work` to its exit in a fiber of its own. As a daemon, it gets the caller's interrupt from the release alone:
 * once, sooner, and not while the caller is uninterruptible.
 */
export const exitInFiber = <A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<Exit.Exit<A, E>, never, R> =>
  withFork(work, (ended) => ended, Effect.forkDaemon)

/** For a fiber that stops when the wait does, so that an interrupt has no observer to take back. */
const endOf = <A>(fiber: Fiber.RuntimeFiber<A>): Effect.Effect<A> => Effect.async((resume) => fiber.addObserver(resume))

/** For `afterwards`: signals the fiber as it is called, and gives the wait for its end, or nothing if it has ended. */
export const interruptNow = (fiber: Fiber.RuntimeFiber<unknown, unknown>): Effect.Effect<void> | undefined => {
  if (fiber.unsafePoll() !== null) return undefined
  fiber.unsafeInterruptAsFork(FiberId.none)
  return Effect.async((resume) => fiber.addObserver(() => resume(Effect.void)))
}
