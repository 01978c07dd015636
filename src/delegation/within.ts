import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { withFork } from "./withFork.ts"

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
  onTimeout: () => TimedOut
): Effect.Effect<A, E | TimedOut, R> =>
  withFork(work, (ended) => Effect.flatten(Effect.timeoutFail(Effect.interruptible(ended), { duration, onTimeout })))
