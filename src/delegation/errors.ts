import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import type { InvalidArguments } from "./Arguments.ts"
import { Evidence, Verification } from "./Evidence.ts"
import type { HostError } from "./SessionHost.ts"
import { clip } from "./text.ts"
import { Usage } from "./Usage.ts"
import { StoppedBy } from "./Worker.ts"
import { Merge } from "./Workspace.ts"

/** What a child had done when it failed. Absent when it never started and has no messages. */
export const Progress = Schema.Struct({
  id: Schema.String,
  retained: Schema.Boolean,
  usage: Usage,
  evidence: Evidence,
  merge: Schema.optional(Merge),
  verify: Schema.optional(Verification),
  /** Messages that were queued for the child and that it never saw. */
  undelivered: Schema.Number,
  /** The answer that it had given before a late message, a check or a merge. */
  answer: Schema.optional(Schema.String)
})
export type Progress = typeof Progress.Type

const child = Schema.optional(Progress)

export const heldAdvice = "None of its edits were applied. They are held, for subagent_changes to show or apply. "

/** A retained worker keeps its history, so continuing it beats whatever else one could try. */
const advice = (progress: Progress | undefined, otherwise: string): string =>
  (progress?.answer === undefined ? "" : "The answer here is from before its latest messages, check or merge. ") +
  (progress?.merge?.status === "held" || progress?.merge?.status === "conflict" ? heldAdvice : "") +
  (progress?.retained
    ? `It is retained: if the job is still wanted, call subagent_send with to "${progress.id}" and trigger true to continue from where it stopped.`
    : otherwise) +
  (progress?.retained && progress.undelivered > 0
    ? " Your earlier messages are still queued, so do not repeat them."
    : "")

const reasons: Readonly<Record<StoppedBy, string>> = {
  timeout: "it timed out",
  limit: "it passed a limit",
  caller: "its caller was interrupted",
  unattended: "nobody was waiting for it",
  operator: "an operator stopped it",
  delete: "it was being deleted",
  close: "its session was closed",
  shutdown: "its process was shutting down",
  ancestor_timeout: "an ancestor timed out",
  ancestor_failure: "an ancestor's turn failed"
}

const because = (by: StoppedBy | undefined): string => (by === undefined ? "" : `, because ${reasons[by]}`)

export class UnknownSession extends Schema.TaggedError<UnknownSession>()("UnknownSession", {
  sessionId: Schema.String
}) {
  override get message(): string {
    return `There is no session ${JSON.stringify(this.sessionId)}, or it has just been closed. Check the id, or create the session first.`
  }
}

export class DepthExceeded extends Schema.TaggedError<DepthExceeded>()("DepthExceeded", { depth: Schema.Number }) {
  override get message(): string {
    return `This session is at depth ${this.depth}, the deepest allowed, so it cannot delegate. Do the job yourself.`
  }
}

export class ChildTimedOut extends Schema.TaggedError<ChildTimedOut>()("ChildTimedOut", {
  seconds: Schema.Number,
  hadSlot: Schema.Boolean,
  /** How long after that its host stopped, if it was slow to. */
  lateSeconds: Schema.optional(Schema.Number),
  child
}) {
  override get message(): string {
    return this.hadSlot
      ? `The child timed out and was stopped after ${this.seconds}s${this.lateSeconds ? `, though it took ${this.lateSeconds}s more to stop` : ""}. ${advice(this.child, "Give it a smaller job, or call again with a larger timeout_s.")}`
      : `The call waited ${this.seconds}s and never got a slot, so the child did not start. ${advice(this.child, "Call again once the other children have finished, or with a larger timeout_s.")}`
  }
}

export class ChildCancelled extends Schema.TaggedError<ChildCancelled>()("ChildCancelled", {
  by: Schema.optional(StoppedBy),
  child
}) {
  override get message(): string {
    return `The child was cancelled before it answered${because(this.by)}. ${advice(this.child, "Delegate again only if the job is still wanted.")}`
  }
}

export class ChildInterrupted extends Schema.TaggedError<ChildInterrupted>()("ChildInterrupted", { child }) {
  override get message(): string {
    return `The child was interrupted: its process ended before it answered. ${advice(this.child, "Check what it changed, then delegate again.")}`
  }
}

export class ChildFailed extends Schema.TaggedError<ChildFailed>()("ChildFailed", { reason: Schema.String, child }) {
  override get message(): string {
    return `The child failed: ${this.reason}\n${advice(this.child, "Check the evidence for what it changed, and delegate again if the cause can pass.")}`
  }
}

export const asChildFailed = <A, R>(step: Effect.Effect<A, HostError, R>): Effect.Effect<A, ChildFailed, R> =>
  Effect.mapError(step, (error) => new ChildFailed({ reason: error.message }))

export class NoAnswer extends Schema.TaggedError<NoAnswer>()("NoAnswer", { child }) {
  override get message(): string {
    return `The model gave no answer, even when asked for a report. ${advice(this.child, "Check what it changed, and say in the prompt what to report.")}`
  }
}

export class InvalidOutput extends Schema.TaggedError<InvalidOutput>()("InvalidOutput", {
  problem: Schema.String,
  answer: Schema.String,
  child
}) {
  override get message(): string {
    return `The answer does not meet output_schema: ${this.problem}\nUse the raw answer, or delegate again with a simpler schema.`
  }
}

export class VerifyFailed extends Schema.TaggedError<VerifyFailed>()("VerifyFailed", {
  ...Verification.fields,
  /** Its end. */
  output: Schema.String,
  child
}) {
  override get message(): string {
    const edits = this.child?.merge === undefined ? "Its edits are in the workspace. " : ""
    return `The child's work did not pass its check in ${this.attempts} attempt${this.attempts === 1 ? "" : "s"}. ${edits}${advice(this.child, "Fix it yourself, or delegate again with what the output says.")}\n$ ${this.command}\n${this.output}`
  }
}

export class BudgetExhausted extends Schema.TaggedError<BudgetExhausted>()("BudgetExhausted", {
  limit: Schema.String,
  child
}) {
  override get message(): string {
    return `The limit of ${this.limit} leaves no room for more work. Answer with what you have. Only the user can raise it (max_requests, max_rounds, token_budget, cost_budget) or start a new session.`
  }
}

export class StorageFailed extends Schema.TaggedError<StorageFailed>()("StorageFailed", {
  path: Schema.String,
  reason: Schema.String
}) {
  override get message(): string {
    return `Cannot use ${this.path}: ${this.reason}`
  }
}
export class UnknownWorker extends Schema.TaggedError<UnknownWorker>()("UnknownWorker", {
  address: Schema.String,
  known: Schema.Array(Schema.String)
}) {
  override get message(): string {
    const choice = this.known.length === 0 ? "There are none yet." : `Use one of: ${this.known.join(", ")}.`
    return `There is no worker ${JSON.stringify(clip(this.address, 100))} here. ${choice}`
  }
}

export class NameTaken extends Schema.TaggedError<NameTaken>()("NameTaken", {
  alias: Schema.String,
  holder: Schema.String
}) {
  override get message(): string {
    return `The name "${this.alias}" belongs to ${this.holder}. Choose another. To reach that worker, use subagent_send.`
  }
}

export class NotRetained extends Schema.TaggedError<NotRetained>()("NotRetained", {
  workerId: Schema.String,
  started: Schema.Boolean
}) {
  override get message(): string {
    if (!this.started) return `${this.workerId} never started, so nothing of it was retained. Delegate the job again.`
    return `${this.workerId} has finished and was not retained, so it takes no messages. Delegate again with retained true if follow-ups are likely.`
  }
}

export class NotPermitted extends Schema.TaggedError<NotPermitted>()("NotPermitted", { reason: Schema.String }) {
  override get message(): string {
    return this.reason
  }
}

export class MailboxFull extends Schema.TaggedError<MailboxFull>()("MailboxFull", {
  workerId: Schema.String,
  pending: Schema.Number
}) {
  override get message(): string {
    return `${this.workerId} already has ${this.pending} messages pending. Wait until it has read them, or trigger it if it is idle.`
  }
}

export class RateLimited extends Schema.TaggedError<RateLimited>()("RateLimited", { workerId: Schema.String }) {
  override get message(): string {
    return `Too many messages to ${this.workerId} at this rate. Wait a second, and say more in each one.`
  }
}

export class TranscriptFull extends Schema.TaggedError<TranscriptFull>()("TranscriptFull", {
  workerId: Schema.String,
  limitMiB: Schema.Number
}) {
  override get message(): string {
    return `The transcript of ${this.workerId} has reached ${this.limitMiB} MiB, so it takes no more follow-ups. Read its result, and start a new worker.`
  }
}

export class SessionBusy extends Schema.TaggedError<SessionBusy>()("SessionBusy", { sessionId: Schema.String }) {
  override get message(): string {
    return `Session ${this.sessionId} is already running a turn. Wait for it to end, or cancel it.`
  }
}

/** The host could not work a turn. To a parent, the same failure is a `ChildFailed`. */
export class TurnFailed extends Schema.TaggedError<TurnFailed>()("TurnFailed", {
  reason: Schema.String,
  kind: Schema.optional(Schema.String),
  status: Schema.optional(Schema.Number)
}) {
  override get message(): string {
    return this.reason
  }
}

export class TurnCancelled extends Schema.TaggedError<TurnCancelled>()("TurnCancelled", {
  sessionId: Schema.String,
  by: Schema.optional(StoppedBy)
}) {
  override get message(): string {
    return `The turn was cancelled${because(this.by)}. Session ${this.sessionId} keeps its history, and can take another prompt.`
  }
}

export type SubagentError =
  | UnknownSession
  | DepthExceeded
  | ChildTimedOut
  | ChildFailed
  | InvalidArguments
  | NameTaken
  | NotPermitted
  | ChildCancelled
  | NoAnswer
  | InvalidOutput
  | VerifyFailed
  | BudgetExhausted
  | StorageFailed
