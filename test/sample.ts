import * as Effect from "effect/Effect"
import * as fc from "fast-check"

/** Seeded values, for a test that is an Effect. */
export const sample = <A>(arbitrary: fc.Arbitrary<A>, options: { seed: number; numRuns: number }) =>
  Effect.promise(() => fc.sample(arbitrary, options))
