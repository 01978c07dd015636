import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"

/** Interrupts a fiber, and returns once it has ended. */
export type Stop = (fiber: Fiber.RuntimeFiber<unknown, unknown>) => Effect.Effect<unknown>

/** Runs `work` in a child fiber for as long as `use` runs, and returns only once that fiber has stopped. */
export const beside = <A, E, R, B, E2, R2>(
  work: Effect.Effect<A, E, R>,
  use: (result: Effect.Effect<A, E>) => Effect.Effect<B, E2, R2>,
  stop: Stop = Fiber.interrupt
): Effect.Effect<B, E2, R | R2> =>
  Effect.acquireUseRelease(
    // The fiber itself never fails, or Effect would log the failure as unhandled, with whatever words it holds.
    Effect.fork(Effect.exit(Effect.interruptible(work))),
    (fiber) => use(Effect.flatMap(Fiber.await(fiber), (exit) => Effect.flatten(exit))),
    (fiber) => (fiber.unsafePoll() === null ? stop(fiber) : Effect.void)
  )

/**
 * A timeout that always stops the work, and returns only once it has stopped.
 *
 * A bare `Effect.timeout` can miss an interrupt that lands as the fiber enters it, and the work runs on.
 * Forked first, the work is a child of the caller and gets the interrupt whenever it lands.
 * The wait is marked interruptible so that the bound also holds inside a finalizer.
 */
export const within = <A, E, R, TimedOut>(
  work: Effect.Effect<A, E, R>,
  duration: Duration.DurationInput,
  onTimeout: () => TimedOut,
  stop?: Stop
): Effect.Effect<A, E | TimedOut, R> =>
  beside(work, (result) => Effect.timeoutFail(Effect.interruptible(result), { duration, onTimeout }), stop)
