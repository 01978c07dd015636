import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as FiberId from "effect/FiberId"
import type * as Scope from "effect/Scope"
import { countProviderError } from "../delegation/metrics.ts"
import { noTokens, type Tokens } from "../delegation/Usage.ts"
import type { Adapter, Call, Listener, ModelReply, ModelRequest, Outcome } from "./Adapter.ts"
import { Failure } from "./Failure.ts"
import type { ModelSettings } from "./providers.ts"

const defaultStall = Duration.minutes(2)
/** A local model may have to load, then read a long prompt, before it says anything. */
const defaultFirstToken = Duration.minutes(5)
const maxReplyCharacters = 8_000_000

interface Limits {
  readonly clock: Clock.Clock
  readonly stall: number
  readonly firstToken: number
}

type Resume = (exit: Exit.Exit<ModelReply, Failure>) => void

/** One request, from its first byte to its outcome. */
class Attempt implements Listener {
  readonly call: Call
  readonly #request: ModelRequest
  readonly #limits: Limits
  readonly #resume: Resume
  state: "open" | "succeeded" | "failed" = "open"
  tokens = noTokens
  deadline: number
  #characters = 0

  constructor(adapter: Adapter, request: ModelRequest, limits: Limits, resume: Resume) {
    this.#resume = resume
    this.#request = request
    this.#limits = limits
    this.deadline = limits.clock.unsafeCurrentTimeMillis() + limits.firstToken
    this.call = adapter(request, this)
  }

  progress(characters: number): void {
    if (characters === 0) return
    this.deadline = this.#limits.clock.unsafeCurrentTimeMillis() + this.#limits.stall
    this.#characters += characters
    if (this.#characters > maxReplyCharacters) this.end(Either.left(new Failure("oversized")))
  }

  text(delta: string): void {
    try {
      if (this.state === "open" && delta !== "") this.#request.onText?.(delta)
    } catch (defect) {
      // Left to the transport, the caller's bug would pass for a broken connection.
      this.#settle(Exit.die(defect))
    }
  }

  usage(tokens: Tokens): void {
    this.tokens = tokens
  }

  end(outcome: Outcome): void {
    this.#settle(Exit.fromEither(Either.map(outcome, (reply) => ({ ...reply, tokens: this.tokens }))))
  }

  stall(): void {
    const limit = this.#characters === 0 ? this.#limits.firstToken : this.#limits.stall
    this.call.cut(new Failure("stalled", { detail: `The model produced nothing for ${limit / 1000}s` }))
  }

  abandon(): void {
    this.#settle(Exit.interrupt(FiberId.none))
  }

  #settle(exit: Exit.Exit<ModelReply, Failure>): void {
    if (this.state !== "open") return
    this.state = Exit.isSuccess(exit) ? "succeeded" : "failed"
    if (Exit.isFailure(exit) && exit.cause._tag === "Fail") countProviderError(exit.cause.error.kind)
    this.#resume(exit)
  }
}

export type RunAttempt = (adapter: Adapter, request: ModelRequest) => Effect.Effect<ModelReply, Failure>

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
  const limits = { clock, stall, firstToken }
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

  const release = (attempt: Attempt, request: ModelRequest): Effect.Effect<void> => {
    live.delete(attempt)
    attempt.abandon()
    const closed = attempt.call.release(attempt.state === "succeeded")
    if (closed === undefined) return request.onUsage(attempt.tokens)
    return Effect.promise(() => closed).pipe(Effect.flatMap(() => request.onUsage(attempt.tokens)))
  }

  return (adapter, request) =>
    Effect.suspend(() => {
      let attempt: Attempt | undefined
      const reply = Effect.async<ModelReply, Failure>((resume) => {
        if (isClosed) return resume(Effect.interrupt)
        attempt = new Attempt(adapter, request, limits, resume)
        live.add(attempt)
        anyLive.unsafeOpen()
      })
      return Effect.onExit(reply, () => (attempt === undefined ? Effect.void : release(attempt, request)))
    })
})
