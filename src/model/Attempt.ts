import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as FiberId from "effect/FiberId"
import type * as Scope from "effect/Scope"
import { countProviderError } from "../delegation/metrics.ts"
import { noTokens, totalTokens } from "../delegation/Usage.ts"
import type { Adapter, Call, Listener, ModelReply, ModelRequest, Outcome } from "./Adapter.ts"
import { Failure } from "./Failure.ts"
import type { Profile } from "./Profile.ts"
import type { Counted } from "./prices.ts"
import type { ModelSettings } from "./providers.ts"

const defaultStall = Duration.minutes(2)
/** A local model may have to load, then read a long prompt, before it says anything. */
const defaultFirstToken = Duration.minutes(5)
const maxReplyCharacters = 8_000_000

/** A server that shows life, or is known to keep silent, gets this many stall limits for each piece of output. */
const stallsWhileWorking = 15

interface Limits {
  readonly clock: Clock.Clock
  readonly stall: number
  readonly firstToken: number
  readonly stretch: number
}

type Resume = (exit: Exit.Exit<Omit<ModelReply, "tokens">, Failure>) => void

/** One request, from its first byte to its outcome. */
class Attempt implements Listener {
  readonly call: Call
  readonly #request: ModelRequest
  readonly #limits: Limits
  readonly #resume: Resume
  state: "open" | "succeeded" | "failed" = "open"
  counted: Counted = noTokens
  #characters = 0
  #outputAt: number
  #heardAt: number
  #maySilence = false

  constructor(adapter: Adapter, request: ModelRequest, limits: Limits, resume: Resume) {
    this.#resume = resume
    this.#request = request
    this.#limits = limits
    this.#outputAt = this.#heardAt = limits.clock.unsafeCurrentTimeMillis()
    this.call = adapter(request, this)
  }

  get deadline(): number {
    const { stall, firstToken, stretch } = this.#limits
    const working = this.#outputAt + Math.max(firstToken, stall * stallsWhileWorking)
    return this.#maySilence
      ? working
      : Math.min(working, this.#heardAt + stretch * (this.#characters === 0 ? firstToken : stall))
  }

  readonly progress = (characters: number): void => {
    this.#heardAt = this.#limits.clock.unsafeCurrentTimeMillis()
    if (characters === 0) return
    this.#outputAt = this.#heardAt
    this.#characters += characters
    if (this.#characters > maxReplyCharacters) this.end(Either.left(new Failure("oversized")))
  }

  readonly expectSilence = (isExpected: boolean): void => {
    this.#maySilence = isExpected
  }

  readonly text = (delta: string): void => {
    try {
      if (this.state === "open" && delta !== "") this.#request.onText?.(delta)
    } catch (defect) {
      // Left to the transport, the caller's bug would pass for a broken connection.
      this.#settle(Exit.die(defect))
    }
  }

  readonly usage = (counted: Counted): void => {
    // A provider package reports zeros for a stream that broke before its usage came.
    if (totalTokens(counted) > 0 || counted.cost_usd) this.counted = counted
  }

  readonly end = (outcome: Outcome): void => this.#settle(Exit.fromEither(outcome))

  stall(): void {
    const seconds = Math.round(this.deadline - this.#outputAt) / 1000
    this.call.cut(new Failure("stalled", { detail: `The model produced nothing for ${seconds}s` }))
  }

  abandon(): void {
    this.#settle(Exit.interrupt(FiberId.none))
  }

  #settle(exit: Parameters<Resume>[0]): void {
    if (this.state !== "open") return
    this.state = Exit.isSuccess(exit) ? "succeeded" : "failed"
    if (Exit.isFailure(exit) && exit.cause._tag === "Fail") countProviderError(exit.cause.error.kind)
    this.#resume(exit)
  }
}

/** A stall may have been a server holding back a long call, so each of the `stalls` so far doubles the silence allowed. */
export type RunAttempt = (
  adapter: Adapter,
  request: ModelRequest,
  profile: Profile,
  stalls: number
) => Effect.Effect<ModelReply, Failure>

/**
 * Runs single requests under the stall and size limits. However one ends, it is closed and then its usage is reported.
 * One watchdog serves them all, so a request costs no fiber and no timer. None outlives the scope.
 */
export const makeAttempts = Effect.fnUntraced(function* (
  settings: ModelSettings
): Effect.fn.Return<RunAttempt, never, Scope.Scope> {
  const clock = yield* Effect.clock
  const stall = Duration.toMillis(settings.stall ?? defaultStall)
  const firstToken = Duration.toMillis(settings.firstToken ?? defaultFirstToken)
  const limits = { clock, stall, firstToken, stretch: 1 }
  const live = new Set<Attempt>()
  const anyLive = yield* Effect.makeLatch()

  const sweep = Effect.suspend(() => {
    if (live.size === 0) return anyLive.close
    const now = clock.unsafeCurrentTimeMillis()
    // No deadline that is set during the sleep can fall before this.
    let wake = now + Math.min(stall, firstToken)
    for (const attempt of live) {
      if (attempt.deadline <= now) attempt.stall()
      else wake = Math.min(wake, attempt.deadline)
    }
    return clock.sleep(Duration.millis(wake - now))
  })
  yield* anyLive.whenOpen(sweep).pipe(Effect.forever, Effect.interruptible, Effect.forkScoped)

  let isClosed = false
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      isClosed = true
      for (const attempt of live) attempt.abandon()
    })
  )

  const release = (attempt: Attempt, profile: Profile): Effect.Effect<unknown> => {
    live.delete(attempt)
    attempt.abandon()
    const closed = attempt.call.release(attempt.state === "succeeded")
    const listed = attempt.counted === noTokens ? undefined : profile.learn()
    return (closed ?? listed) === undefined ? Effect.void : Effect.promise(() => Promise.all([closed, listed]))
  }

  return (adapter, request, profile, stalls) =>
    Effect.suspend(() => {
      let attempt: Attempt | undefined
      let tokens = noTokens
      const reply = Effect.async<Omit<ModelReply, "tokens">, Failure>((resume) => {
        if (isClosed) return resume(Effect.interrupt)
        attempt = new Attempt(adapter, request, stalls === 0 ? limits : { ...limits, stretch: 2 ** stalls }, resume)
        live.add(attempt)
        anyLive.unsafeOpen()
      })
      const report = (ended: Attempt): Effect.Effect<void> =>
        Effect.flatMap(release(ended, profile), () => {
          if (ended.counted !== noTokens) tokens = profile.priced(ended.counted)
          return request.onUsage(tokens)
        })
      const reported = Effect.onExit(reply, () => (attempt === undefined ? Effect.void : report(attempt)))
      return Effect.map(reported, (reply) => ({ ...reply, tokens }))
    })
})
