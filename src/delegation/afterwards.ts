import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"

/**
 * Runs `release` however `work` ends. Use it where the fiber is already uninterruptible: `Effect.onExit` and
 * `Effect.acquireUseRelease` would mask it again, and hold twice the frames for as long as the work waits.
 * Neither `release` nor the building of `work` may throw: that would hide the work's own exit, or skip the release.
 */
export const afterwards = <A, E, R>(
  work: Effect.Effect<A, E, R>,
  release: (exit: Exit.Exit<A, E>) => Effect.Effect<unknown> | undefined
): Effect.Effect<A, E, R> => {
  const end = (exit: Exit.Exit<A, E>): Effect.Effect<A, E> => {
    const rest = release(exit)
    return rest === undefined ? exit : Effect.zipRight(rest, exit)
  }
  return Effect.matchCauseEffect(work, {
    onSuccess: (value) => end(Exit.succeed(value)),
    onFailure: (cause) => end(Exit.failCause(cause))
  })
}
