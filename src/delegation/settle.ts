// How a turn ends. Whichever way it does, its outcome is stored once and then made known once.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Tracer from "effect/Tracer"
import type { ConverseError } from "./converse.ts"
import {
  BudgetExhausted,
  ChildCancelled,
  ChildFailed,
  ChildTimedOut,
  type DepthExceeded,
  InvalidOutput,
  NoAnswer,
  type Progress,
  type StorageFailed,
  type SubagentError,
  type UnknownSession,
  VerifyFailed
} from "./errors.ts"
import { outcomeMail, outcomeText } from "./inbox.ts"
import type { WorkerBranch } from "./Journal.ts"
import { type Journal } from "./Journal.ts"
import { cut, errorResult, type Outcome, type SubagentResult, type Tagged } from "./Result.ts"
import type { Run } from "./Run.ts"
import type { Entry } from "./records.ts"
import type { Answer } from "./review.ts"
import type { Session } from "./SessionHost.ts"
import { endSpan } from "./span.ts"
import { type Tree } from "./Tree.ts"
import { messageOf } from "./text.ts"
import { type Status, type Worker } from "./Worker.ts"

export type RunError = UnknownSession | DepthExceeded | ChildTimedOut | ChildFailed | VerifyFailed | ConverseError

const statusByError: Readonly<Record<string, Status>> = {
  ChildTimedOut: "timed_out",
  ChildCancelled: "cancelled",
  TurnCancelled: "cancelled",
  ChildInterrupted: "interrupted"
}

/** A retained worker whose first turn never got under way has no history to continue from. */
const canContinue = (row: Worker): boolean => row.retained && (row.turn > 1 || row.status !== "waiting")

export const progressOf = (
  { row, usage, mail }: WorkerBranch,
  known: Pick<Progress, "evidence" | "answer" | "merge" | "verify">
): Progress => ({
  id: row.id,
  retained: canContinue(row),
  usage,
  undelivered: mail.length,
  ...known
})

interface Ending extends Pick<Worker, "elapsed_s" | "stopped_by"> {
  readonly outcome: Outcome
  /** Queue the outcome to the parent, because no call is waiting for it. */
  readonly isMailed: boolean
}

const endedRow = ({ row, usage }: WorkerBranch, { outcome, elapsed_s, stopped_by }: Ending): Worker => {
  const error = "error" in outcome ? outcome.error : undefined
  const retained = canContinue(row)
  const status = error === undefined ? (retained ? "idle" : "done") : (statusByError[error] ?? "failed")
  const stop = "stop" in outcome && outcome.stop !== "answered" ? outcome.stop : undefined
  const merge = outcome.merge?.status ?? row.merge
  return { ...row, status, retained, stop, error, stopped_by, elapsed_s, usage, merge }
}

const mailFor = (
  { lastMail }: Journal,
  worker: WorkerBranch,
  { isMailed }: Ending,
  text?: string
): ReadonlyArray<Entry> => {
  const { id: from, turn } = worker.row
  // A kill can fall between storing the mail and storing the row.
  if (!isMailed || outcomeMail(worker, turn).length > 0) return []
  return [{ type: "mail", line: worker.parent.line, mail: { n: lastMail + 1, from, turn, text } }]
}

/** The outcome first, and then the row and the parent's mail in one write. A checkpoint goes between. Needs `atomically`. */
export const storeEnding = Effect.fnUntraced(function* (tree: Tree, worker: WorkerBranch, ending: Ending) {
  const { journal, runtime } = tree
  const row = endedRow(worker, ending)
  yield* journal.work(worker.line).append([{ type: "outcome", turn: row.turn, outcome: ending.outcome }])
  if (runtime.checkpoints && !row.retained) yield* journal.history(worker.line).remove
  yield* tree.save(worker.parent, row, ...mailFor(journal, worker, ending))
})

/** Stores an answer, and gives it as its caller gets it. Needs `atomically`. */
export const settleAnswer = (
  { tree, branch, budget, evidence, merge, verify, elapsedSeconds: elapsed_s, isMailed }: Run<WorkerBranch>,
  session: Session,
  { answer, stop, output }: Answer
): Effect.Effect<SubagentResult, StorageFailed> => {
  const { row, usage, mail } = branch
  const outcome: SubagentResult = {
    id: row.id,
    session_id: session.id,
    cwd: session.dir,
    ...(session.workspace !== undefined && { workspace: session.workspace }),
    rounds: budget.rounds,
    elapsed_s,
    answer,
    truncated: false,
    stop,
    usage,
    evidence,
    ...(merge && { merge }),
    ...(verify && { verify }),
    ...(output !== undefined && { output }),
    ...(mail.length > 0 && { undelivered: mail.length })
  }
  return Effect.as(
    storeEnding(tree, branch, { outcome, elapsed_s, isMailed }),
    cut(outcome, row.retained ? row.turn : undefined)
  )
}

/** Stores whatever else ended a worker's turn, and gives the error that its caller gets. */
export const settleFailure = (run: Run<WorkerBranch>, cause: Cause.Cause<RunError>): Effect.Effect<SubagentError> => {
  const { tree, branch } = run
  return tree.atomically(() => {
    const { evidence, earlierAnswer: answer, merge, verify } = run
    const hasNews = branch.row.status !== "waiting" || branch.mail.length > 0
    const error = explain(run, cause, hasNews ? progressOf(branch, { evidence, answer, merge, verify }) : undefined)
    const ending = {
      outcome: errorResult(error),
      elapsed_s: run.elapsedSeconds,
      stopped_by: run.stoppedBy,
      isMailed: run.isMailed
    }
    return Effect.catchAll(storeEnding(tree, branch, ending), (unstored) => {
      // The turn has ended all the same. A restart will find it interrupted.
      const mail = mailFor(tree.journal, branch, ending, outcomeText(ending.outcome, run.turn))
      tree.journal.apply([...mail, { type: "worker", line: branch.parent.line, row: endedRow(branch, ending) }])
      tree.announce(branch)
      return Effect.logError(unstored.message)
    }).pipe(Effect.as(error))
  })
}

/** Turns whatever ended a run into the error that its parent reads, with what the child had done by then. */
const explain = (run: Run<WorkerBranch>, cause: Cause.Cause<RunError>, child: Progress | undefined): SubagentError => {
  const error = (run.stoppedBy === "limit" && run.budget.spent()) || Option.getOrUndefined(Cause.failureOption(cause))
  switch (error?._tag) {
    case undefined:
      return Cause.isInterrupted(cause)
        ? new ChildCancelled({ by: run.stoppedBy, child })
        : new ChildFailed({ reason: messageOf(Cause.squash(cause)), child })
    case "UnknownSession":
    case "DepthExceeded":
      return error
    case "ChildTimedOut": {
      const late = Math.floor(run.secondsPastDeadline)
      return new ChildTimedOut({
        seconds: error.seconds,
        hadSlot: error.hadSlot,
        ...(late > 0 && { lateSeconds: late }),
        child
      })
    }
    case "NoAnswer":
      return new NoAnswer({ child })
    case "InvalidOutput":
      return new InvalidOutput({ problem: error.problem, answer: error.answer, child })
    case "VerifyFailed": {
      const { command, exit_code, attempts, output } = error
      return new VerifyFailed({ command, exit_code, attempts, output, child })
    }
    case "BudgetExhausted":
      return new BudgetExhausted({ limit: error.limit, child })
    case "ChildFailed":
      return new ChildFailed({ reason: error.reason, child })
    case "TurnFailed":
    case "StorageFailed":
      return new ChildFailed({ reason: error.message, child })
  }
}

const endLine = (run: Run, how: string): string => `ended: ${how}, ${run.budget.rounds} rounds, ${run.elapsedSeconds}s`

/** Tells the log and the span of an answer. */
export const reportAnswer = (run: Run, span: Tracer.Span, stop: string): Effect.Effect<void> => {
  span.attribute("subagent.outcome", stop)
  return Effect.logInfo(endLine(run, stop))
}

/** Tells them of a failure: its kind, its status and who stopped it, but never its words, which can quote a prompt. */
export const reportFailure = (
  run: Run,
  span: Tracer.Span,
  { _tag }: Tagged,
  cause: Cause.Cause<Tagged>
): Effect.Effect<void> => {
  const first: { readonly _tag?: string; readonly kind?: unknown; readonly status?: unknown } = Option.getOrElse(
    Cause.failureOption(cause),
    () => ({})
  )
  const fields = {
    kind: first.kind ?? (first._tag === "StorageFailed" ? first._tag : _tag),
    status: statusByError[_tag] ?? "failed",
    ...(first.status !== undefined && { http_status: first.status }),
    ...(run.stoppedBy !== undefined && { stopped_by: run.stoppedBy })
  }
  span.attribute("subagent.outcome", _tag)
  const line = Cause.isDie(cause) ? Effect.logError(endLine(run, _tag), cause) : Effect.logWarning(endLine(run, _tag))
  return Effect.zipRight(Effect.annotateLogs(line, fields), endSpan(span, _tag))
}
