import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import { afterwards } from "./afterwards.ts"

/** Runs `work` in a child fiber for as long as `use` runs, and returns only once that fiber has stopped. */
export const withFork = <A, E, R, B, E2, R2>(
  work: Effect.Effect<A, E, R>,
  use: (fiber: Fiber.RuntimeFiber<A, E>) => Effect.Effect<B, E2, R2>
): Effect.Effect<B, E2, R | R2> =>
  Effect.uninterruptibleMask((restore) =>
    Effect.flatMap(Effect.fork(Effect.interruptible(work)), (fiber) =>
      afterwards(restore(use(fiber)), () => stopFiber(fiber))
    )
  )

/** `Fiber.await` for a fiber that stops when the wait does, so that an interrupt has no observer to take back. */
export const exitOf = <A, E>(fiber: Fiber.RuntimeFiber<A, E>): Effect.Effect<Exit.Exit<A, E>> =>
  Effect.async((resume) => fiber.addObserver((exit) => resume(Effect.succeed(exit))))

/** Interrupts a fiber at once and gives the wait for its end, or nothing if it has ended. For `afterwards`. */
export const stopFiber = (fiber: Fiber.RuntimeFiber<unknown, unknown>): Effect.Effect<unknown> | undefined => {
  if (fiber.unsafePoll() !== null) return undefined
  fiber.unsafeInterruptAsFork(FiberId.none)
  return exitOf(fiber)
}
