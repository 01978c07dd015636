// The history that a worker's turn starts from.
import * as Effect from "effect/Effect"
import { asChildFailed, ChildFailed, type StorageFailed } from "./errors.ts"
import { remarks } from "./remarks.ts"
import type { OutputCheck } from "./SessionHost.ts"
import { Transcript } from "./Transcript.ts"
import type { Tree } from "./Tree.ts"
import type { Task } from "./task.ts"
import type { Line, Worker } from "./Worker.ts"

export interface Opened {
  readonly transcript: Transcript
  readonly check: OutputCheck | undefined
  /** The turn was begun by a process that has gone, and its latest calls may have no results. */
  readonly isContinued: boolean
}

export type Opening = Effect.Effect<Opened, StorageFailed | ChildFailed>

/** A first turn. Its history is stored only if the worker is retained, or as a checkpoint. */
export const fromTask = Effect.fnUntraced(function* ({ journal, runtime }: Tree, line: Line, task: Task) {
  const log = task.terms.retained || runtime.checkpoints ? journal.history(line) : undefined
  const transcript = new Transcript(log)
  // A checkpoint is written before its row, so a kill can have left one under this id.
  if (runtime.checkpoints) yield* journal.history(line).remove
  if (task.role !== undefined) yield* transcript.assume(task.role)
  if (task.schema !== undefined) yield* transcript.require(task.schema)
  if (task.history !== undefined) yield* transcript.compact([...task.history, remarks.forked])
  yield* transcript.begin({ role: "user", text: task.prompt }, runtime.checkpoints ? { turn: 1 } : undefined)
  return { transcript, check: task.check, isContinued: false }
})

/** A later turn, whose prompt is in the mailbox, or a turn that had begun. */
export const fromHistory: (tree: Tree, line: Line, row: Worker) => Opening = Effect.fnUntraced(function* (
  { journal, runtime: { host, checkpoints } },
  line,
  { turn }
) {
  const transcript = yield* Transcript.load(journal.history(line))
  const isContinued = checkpoints && transcript.checkpoint?.turn === turn
  if (!isContinued) {
    yield* transcript.endEarlierTurn()
    yield* transcript.begin(remarks.resumed, checkpoints ? { turn } : undefined)
  }
  if (transcript.schema === undefined) return { transcript, check: undefined, isContinued }
  if (host.compileSchema === undefined) {
    return yield* new ChildFailed({ reason: "this host cannot check its output_schema" })
  }
  const check = yield* asChildFailed(host.compileSchema(transcript.schema))
  return { transcript, check, isContinued }
})
