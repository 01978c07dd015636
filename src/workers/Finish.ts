import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import * as Option from "effect/Option"
import type { DelegateError } from "../delegation/delegate.ts"
import {
  BudgetExhausted,
  ChildCancelled,
  ChildFailed,
  ChildTimedOut,
  InvalidOutput,
  NoAnswer,
  type Progress,
  type StorageFailed
} from "../delegation/errors.ts"
import { countOutcome } from "../delegation/metrics.ts"
import { cut, errorResult, type Outcome, type SubagentResult } from "../delegation/Result.ts"
import type { Session } from "../delegation/SessionHost.ts"
import { secondsSince } from "../delegation/secondsSince.ts"
import { messageOf } from "../delegation/text.ts"
import type { Account } from "./Account.ts"
import type { ConverseError } from "./converse.ts"
import type { SessionBusy, SubagentError } from "./errors.ts"
import { atomically, type Family } from "./Family.ts"
import { type Ending, progressOf, settle, settleUnstored } from "./outcomes.ts"
import type { Worker } from "./Registry.ts"
import type { Answer } from "./review.ts"

type RunError = DelegateError | ConverseError | SessionBusy

/** How one turn of a worker ends. Whichever way it does, its outcome is stored once and then made known once. */
export interface Finish {
  readonly outcome: Deferred.Deferred<SubagentResult, SubagentError>
  /** Stores the answer. Call it inside `atomically`. */
  readonly conclude: (session: Session, answer: Answer) => Effect.Effect<void, StorageFailed>
  /** Keeps an answer that a late message has set aside, in case no better one comes. */
  readonly supersede: (answer: string) => void
  readonly handOver: Effect.Effect<void>
  readonly fail: (cause: Cause.Cause<RunError>) => Effect.Effect<void>
}

export const makeFinish = (family: Family, worker: Worker, account: Account, clock: Clock.Clock): Finish => {
  const { id } = worker
  const outcome = Deferred.unsafeMake<SubagentResult, SubagentError>(FiberId.none)
  const began = clock.unsafeCurrentTimeNanos()
  let result: SubagentResult | undefined
  let superseded: string | undefined
  let isKnown = false

  const row = (): Worker => family.registry.workers.get(id) ?? worker
  const elapsed = (): number => secondsSince(clock, began)
  // No call waits for a resumed turn, so its outcome goes to the parent as mail.
  const ending = (outcome: Outcome): Ending => ({ outcome, elapsed_s: elapsed(), mailed: worker.turn > 1 })
  const progress = (): Progress => ({ ...progressOf(family, row(), account.evidence), answer: superseded })

  const makeKnown = (how: string, exit: Effect.Effect<SubagentResult, SubagentError>): Effect.Effect<void> => {
    if (isKnown) return Effect.void
    isKnown = true
    countOutcome(how, elapsed())
    Deferred.unsafeDone(outcome, exit)
    return Effect.logInfo(`ended: ${how}, ${account.rounds} rounds, ${elapsed()}s`)
  }

  const conclude: Finish["conclude"] = (session, { answer, stop, output }) => {
    const { usage, evidence, undelivered } = progress()
    const whole: SubagentResult = {
      id,
      session_id: session.id,
      cwd: session.dir,
      ...(session.workspace !== undefined && { workspace: session.workspace }),
      rounds: account.rounds,
      elapsed_s: elapsed(),
      answer,
      truncated: false,
      stop,
      usage,
      evidence,
      ...(output !== undefined && { output }),
      ...(undelivered > 0 && { undelivered })
    }
    return Effect.map(settle(family, row(), ending(whole)), () => {
      result = cut(whole, worker.retained ? worker.turn : undefined)
    })
  }

  const handOver = Effect.suspend(() => (result ? makeKnown(result.stop, Effect.succeed(result)) : Effect.void))

  const fail = (cause: Cause.Cause<RunError>): Effect.Effect<void> => {
    // An answer that was stored stands, even if the timeout or an interrupt lands before it is handed over.
    if (result !== undefined) return handOver
    const child = progress()
    const error = explain(cause, row().status === "running" || child.undelivered > 0 ? child : undefined)
    const end = ending(errorResult(error))
    const store = (): Effect.Effect<void> =>
      Effect.catchAll(settle(family, row(), end), (unstored) => {
        settleUnstored(family, row(), end)
        return Effect.logError(unstored.message)
      })
    return (Cause.isDie(cause) ? Effect.logError("defect in a child's turn", cause) : Effect.void).pipe(
      Effect.zipRight(atomically(family, store)),
      Effect.flatMap(() => makeKnown(error._tag, Effect.fail(error)))
    )
  }

  const supersede = (answer: string): void => {
    superseded = answer
  }

  return { outcome, conclude, supersede, handOver, fail }
}

/** Turns whatever ended a run into the error that its parent reads, with what the child had done by then. */
const explain = (cause: Cause.Cause<RunError>, child: Progress | undefined): SubagentError => {
  const error = Option.getOrUndefined(Cause.failureOption(cause))
  if (error === undefined) {
    return Cause.isInterrupted(cause)
      ? new ChildCancelled({ child })
      : new ChildFailed({ reason: messageOf(Cause.squash(cause)), child })
  }
  switch (error._tag) {
    case "UnknownSession":
    case "DepthExceeded":
    case "ChildFailed":
      return error
    case "ChildTimedOut":
      return new ChildTimedOut({ seconds: error.seconds, hadSlot: error.hadSlot, child })
    case "NoAnswer":
      return new NoAnswer({ child })
    case "InvalidOutput":
      return new InvalidOutput({ problem: error.problem, answer: error.answer, child })
    case "BudgetExhausted":
      return new BudgetExhausted({ limit: error.limit, child })
    case "TurnFailed":
    case "StorageFailed":
    case "SessionBusy":
      return new ChildFailed({ reason: error.message, child })
  }
}
