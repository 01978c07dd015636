import * as Schema from "@effect/schema/Schema"
import { Evidence, Verification } from "./Evidence.ts"
import { heldAdvice, type Progress } from "./errors.ts"
import { boundary } from "./text.ts"
import { Usage } from "./Usage.ts"
import { Stop } from "./Worker.ts"
import { Merge } from "./Workspace.ts"

export const SubagentResult = Schema.Struct({
  /** The worker's address. */
  id: Schema.String,
  /** The slot that it ran in, which later workers reuse. */
  session_id: Schema.String,
  cwd: Schema.String,
  /** What the paths in the answer and the evidence are relative to. */
  workspace: Schema.optional(Schema.String),
  rounds: Schema.Number,
  elapsed_s: Schema.Number,
  answer: Schema.String,
  truncated: Schema.Boolean,
  stop: Stop,
  /** Of the worker and all its descendants, over all its turns. */
  usage: Usage,
  evidence: Evidence,
  /** When it worked in a private copy. */
  merge: Schema.optional(Merge),
  verify: Schema.optional(Verification),
  /** The answer as parsed JSON, when the call had an `output_schema`. */
  output: Schema.optional(Schema.Unknown),
  /** Queued messages that the worker never saw, because a limit ended its turn. */
  undelivered: Schema.optional(Schema.Number)
})
export type SubagentResult = typeof SubagentResult.Type

/** An error as a model receives it. */
export const ErrorResult = Schema.Struct({
  error: Schema.String,
  message: Schema.String,
  id: Schema.optional(Schema.String),
  usage: Schema.optional(Usage),
  evidence: Schema.optional(Evidence),
  merge: Schema.optional(Merge),
  verify: Schema.optional(Verification),
  undelivered: Schema.optional(Schema.Number),
  /** An answer that missed its `output_schema`, or that came before the last messages, a check or a merge. */
  answer: Schema.optional(Schema.String),
  truncated: Schema.optional(Schema.Boolean)
})
export type ErrorResult = typeof ErrorResult.Type

export const Outcome = Schema.Union(SubagentResult, ErrorResult)
export type Outcome = typeof Outcome.Type

/** An outcome is stored as its turn ends. Only the worker's row has the `status` that a held change has come to since. */
export const asItStands = (outcome: Outcome, status: Merge["status"] | undefined): Outcome => {
  if (status === undefined || outcome.merge === undefined) return outcome
  if (status !== "applied") return { ...outcome, merge: { ...outcome.merge, status } }
  return {
    ...outcome,
    merge: { ...outcome.merge, status, conflicts: [] },
    ...("error" in outcome && { message: outcome.message.replace(heldAdvice, "") })
  }
}

/** Any error of ours. */
export interface Tagged {
  readonly _tag: string
  readonly message: string
  readonly child?: Progress | undefined
  readonly answer?: string
}

export const errorResult = (error: Tagged): ErrorResult => ({
  error: error._tag,
  message: error.message,
  ...(error.child && { id: error.child.id, usage: error.child.usage, evidence: error.child.evidence }),
  ...(error.child?.merge && { merge: error.child.merge }),
  ...(error.child?.verify && { verify: error.child.verify }),
  ...(error.child?.undelivered ? { undelivered: error.child.undelivered } : {}),
  ...((error.answer ?? error.child?.answer) !== undefined && { answer: error.answer ?? error.child?.answer })
})

const answerLimit = 20_000

/** Where the page that starts at `offset` ends. */
export const pageEnd = (answer: string, offset: number): number =>
  answer.length - offset <= answerLimit ? answer.length : boundary(answer, offset + answerLimit)

/** Cuts an answer that is over the limit, and says how to read the rest. Give `turn` if the worker can have others. */
export const cut = <O extends Outcome>(outcome: O, turn?: number): O => {
  const { id, answer } = outcome
  if (answer === undefined || answer.length <= answerLimit) return outcome
  const end = pageEnd(answer, 0)
  const note = `[Truncated at ${end} of ${answer.length} characters. Read on with subagent_result, id "${id}", ${turn === undefined ? "" : `turn ${turn}, `}offset ${end}.]`
  return { ...outcome, answer: `${answer.slice(0, end)}\n\n${note}`, truncated: true }
}

/** What a model reads: the answer cut, and no `output` that would bring the rest back in. */
export const forModel = (outcome: Outcome): Outcome => {
  const shown = outcome.truncated ? outcome : cut(outcome)
  return shown.truncated && "output" in shown ? { ...shown, output: undefined } : shown
}
