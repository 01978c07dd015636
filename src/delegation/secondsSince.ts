import type * as Clock from "effect/Clock"

/** To the millisecond, from a reading of the clock's nanoseconds, which never step back. */
export const secondsSince = (clock: Clock.Clock, began: bigint): number =>
  Math.round(Number(clock.unsafeCurrentTimeNanos() - began) / 1e6) / 1000
