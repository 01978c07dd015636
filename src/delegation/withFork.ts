import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { afterwards } from "./afterwards.ts"

/** Runs `work` in a child fiber for as long as `use` runs, and returns only once that fiber has stopped. */
export const withFork = <A, E, R, B, E2, R2>(
  work: Effect.Effect<A, E, R>,
  use: (fiber: Fiber.RuntimeFiber<A, E>) => Effect.Effect<B, E2, R2>
): Effect.Effect<B, E2, R | R2> =>
  Effect.uninterruptibleMask((restore) =>
    Effect.flatMap(Effect.fork(Effect.interruptible(work)), (fiber) =>
      afterwards(restore(use(fiber)), () => (fiber.unsafePoll() === null ? Fiber.interrupt(fiber) : undefined))
    )
  )
