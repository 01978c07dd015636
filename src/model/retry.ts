import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import type { ModelRequest } from "./Adapter.ts"
import type { Failure } from "./Failure.ts"

const defaultMaxAttempts = 5
/** A provider that asks for a longer wait is reported instead. */
const maxRetryAfterMillis = 300_000

const backoff = Schedule.exponential("500 millis").pipe(
  Schedule.union(Schedule.spaced("30 seconds")),
  Schedule.jitteredWith({ min: 0.5, max: 1 })
)

/** When a provider may next be asked. Every session that uses the provider shares it. */
export interface Cooldown {
  until: number
}

export interface GaveUp {
  readonly failure: Failure
  readonly attempts: number
  /** The failure's own, so that a span shows it. */
  readonly message: string
  readonly advice: string
}

/** Another session may extend the cooldown during the wait. The jitter keeps waiters from returning together. */
const coolDown = Effect.fnUntraced(function* (cooldown: Cooldown) {
  for (let now = yield* Clock.currentTimeMillis; now < cooldown.until; now = yield* Clock.currentTimeMillis) {
    yield* Effect.sleep(cooldown.until - now + (yield* Random.nextIntBetween(250, 500)))
  }
})

/** The one retry policy, above every adapter. Only a request that has failed pays for it. */
export const withRetries = <A>(
  attempt: Effect.Effect<A, Failure>,
  request: ModelRequest,
  cooldown: Cooldown,
  maxAttempts: number = defaultMaxAttempts
): Effect.Effect<A, GaveUp> => {
  const politely = Effect.suspend(() => (cooldown.until === 0 ? attempt : Effect.zipRight(coolDown(cooldown), attempt)))

  return Effect.catchAll(politely, (first) =>
    Effect.gen(function* () {
      let [failure, attempts, pause] = [first, 1, 0]
      const warn = (message: string, more: object) =>
        Effect.annotateLogs(Effect.logWarning(`${message}: ${failure.message}`), {
          model: request.model,
          kind: failure.kind,
          ...(failure.status !== undefined && { status: failure.status }),
          attempt: attempts,
          ...more
        })
      const announce = (delayMs: number) =>
        Effect.map(warn("Model request failed and will be retried", { delay_ms: delayMs }), () => {
          request.onRetry?.({ attempt: attempts, reason: failure.message, delayMs })
          return delayMs
        })
      const delays = yield* backoff.pipe(
        Schedule.intersect(Schedule.recurs(maxAttempts - 1)),
        Schedule.modifyDelayEffect((_, delay) => announce(pause + Math.round(Duration.toMillis(delay)))),
        Schedule.driver
      )
      while (true) {
        const now = yield* Clock.currentTimeMillis
        const asked = failure.passing ? failure.retryAfter(now) : 0
        const isTooLong = asked > maxRetryAfterMillis
        if (asked > 0 && !isTooLong) cooldown.until = Math.max(cooldown.until, now + asked)
        pause = Math.max(cooldown.until - now, 0)

        // An adapter has only so many fields to give up, so these attempts are bounded without being counted.
        if (failure.kind === "adapted") yield* announce(0)
        else if (!failure.passing || isTooLong || (yield* Effect.isFailure(delays.next(failure)))) {
          yield* warn("Model request failed", {})
          const advice = (isTooLong ? `It asks for a wait of ${Math.ceil(asked / 1000)}s. ` : "") + failure.advice
          return yield* Effect.fail({ failure, attempts, message: failure.message, advice })
        }
        const next = yield* Effect.either(politely)
        if (next._tag === "Right") return next.right
        failure = next.left
        attempts++
      }
    })
  )
}
