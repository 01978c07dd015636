import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { ModelRequest } from "./Adapter.ts"
import type { Failure } from "./Failure.ts"
import type { Throttle } from "./Throttle.ts"

const defaultMaxAttempts = 5
/** How long work that has no deadline waits for a provider to let it in. */
const patienceMillis = 600_000
/** Other sessions may have less time, so after this they ask for themselves. */
const longestSharedPause = 300_000

const backoff = Schedule.exponential("500 millis").pipe(
  Schedule.union(Schedule.spaced("30 seconds")),
  Schedule.jitteredWith({ min: 0.5, max: 1 })
)

export interface GaveUp {
  readonly failure: Failure
  readonly attempts: number
  /** The failure's own, so that a span shows it. */
  readonly message: string
  readonly advice: string
}

/** The one retry policy, above every adapter. A rate limit uses up attempts only when `maxAttempts` is given. */
export const withRetries = <A>(
  attempt: (stalls: number) => Effect.Effect<A, Failure>,
  request: ModelRequest,
  throttle: Throttle,
  maxAttempts: number | undefined
): Effect.Effect<A, GaveUp> => {
  let [epoch, stalls] = [0, 0]
  const start = (): Effect.Effect<A, Failure> => {
    epoch = throttle.epoch
    return throttle.isIdle ? attempt(stalls) : Effect.tap(attempt(stalls), () => throttle.answered())
  }
  const politely = Effect.suspend(() => (throttle.isIdle ? start() : Effect.flatMap(throttle.admit, start)))

  return Effect.catchAll(politely, (first) =>
    Effect.gen(function* () {
      let [failure, attempts, pause] = [first, 1, 0]
      let chances = maxAttempts ?? defaultMaxAttempts
      const giveUpAt = request.deadline ?? (yield* Clock.currentTimeMillis) + patienceMillis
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
      const delays = yield* Schedule.driver(
        Schedule.modifyDelayEffect(backoff, (_, delay) => announce(pause + Math.round(Duration.toMillis(delay))))
      )
      while (true) {
        const now = yield* Clock.currentTimeMillis
        const isBusy = failure.kind === "busy"
        if (failure.kind === "stalled") stalls += 1
        pause = failure.passing ? Math.ceil(failure.retryAfter(now)) : 0
        const isTooLate = (isBusy || pause > 0) && now + pause > giveUpAt
        if (pause > 0 && !isTooLate) throttle.pauseUntil(now + Math.min(pause, longestSharedPause))
        if (isBusy && !isTooLate) throttle.refused(epoch)
        if (failure.kind !== "adapted" && (!isBusy || maxAttempts !== undefined)) chances -= 1

        if (!failure.passing || isTooLate || chances === 0) {
          yield* warn("Model request failed", {})
          const asked = isTooLate && pause > 0 ? `It asks for a wait of ${Math.ceil(pause / 1000)}s. ` : ""
          return yield* Effect.fail({ failure, attempts, message: failure.message, advice: asked + failure.advice })
        }
        // There are only so many ways to adapt, so those attempts are bounded without being counted.
        yield* failure.kind === "adapted" ? announce(0) : Effect.ignore(delays.next(failure))
        const next = yield* Effect.either(politely)
        if (next._tag === "Right") return next.right
        failure = next.left
        attempts++
      }
    })
  )
}
