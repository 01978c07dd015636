import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"

/**
 * Starts the effects in order, runs them at once, and returns only when all have stopped. It waits for them in order
 * too, and the first failure that it meets stops the rest.
 *
 * A concurrent `Effect.all` or `Effect.forEach` never ends if an interrupt lands before it has started its first effect.
 */
export const together = <E>(effects: ReadonlyArray<Effect.Effect<void, E>>): Effect.Effect<void, E> => {
  // One alone needs no fiber.
  if (effects.length <= 1) return effects[0] ?? Effect.void
  return Effect.uninterruptibleMask((restore) =>
    Effect.flatMap(
      Effect.forEach(effects, (effect) => Effect.fork(Effect.exit(restore(effect)))),
      (fibers) => {
        const ended = Effect.forEach(fibers, (fiber) => Effect.flatten(Fiber.join(fiber)), { discard: true })
        return Effect.ensuring(restore(ended), Fiber.interruptAll(fibers))
      }
    )
  )
}
