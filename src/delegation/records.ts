// What a tree stores. A change to any of these shapes needs a new format version and a migration.
import * as Schema from "@effect/schema/Schema"
import { Evidence } from "./Evidence.ts"
import { Message } from "./Message.ts"
import { Outcome } from "./Result.ts"
import { Role } from "./Role.ts"
import { Tokens } from "./Usage.ts"
import { Line, Worker } from "./Worker.ts"

const record = <Type extends string, Fields extends Schema.Struct.Fields>(type: Type, fields: Fields) =>
  Schema.Struct({ type: Schema.Literal(type), ...fields })

export const Mail = Schema.Struct({
  /** Counts up through the tree. */
  n: Schema.Number,
  /** `parent`, `user`, or a worker's id. */
  from: Schema.String,
  /** Set when this is the outcome of the sender's turn of that number. Its text is then read from the sender's work. */
  turn: Schema.optional(Schema.Number),
  text: Schema.optional(Schema.String)
})
export type Mail = typeof Mail.Type

/** What one session did and said. */
export const Work = Schema.Union(
  /** Stored before the call runs. `step` counts from 1 in each turn, and `at` is in milliseconds since 1970. */
  record("call", {
    turn: Schema.Number,
    step: Schema.Number,
    tool: Schema.String,
    arguments: Schema.String,
    at: Schema.Number
  }),
  record("result", {
    turn: Schema.Number,
    step: Schema.Number,
    outcome: Schema.Literal("ok", "failed", "stopped"),
    elapsed_s: Schema.Number
  }),
  record("evidence", { turn: Schema.Number, step: Schema.optional(Schema.Number), evidence: Evidence }),
  record("outcome", { turn: Schema.Number, outcome: Outcome }),
  record("notes", { notes: Schema.String })
)
export type Work = typeof Work.Type

/** The state of a tree is a fold over these. `line` is the session that an entry is about. */
export const Entry = Schema.Union(
  /** A whole row, of a worker of `line`. The last one for an id wins. */
  record("worker", { line: Line, row: Worker }),
  /** One model request. */
  record("usage", { line: Line, ...Tokens.fields }),
  record("mail", { line: Line, mail: Mail }),
  record("delivered", { line: Line, mail: Schema.Array(Schema.Number) }),
  record("deleted", { line: Line }),
  /** With checkpoints, the task of the root's open turn. One without an id ends that turn. */
  record("task", { id: Schema.optional(Schema.String) }),
  /** Ends the entries that were carried over from format version 1. */
  record("migrated", {}),
  // The root's own.
  ...Work.members
)
export type Entry = typeof Entry.Type

/** Marks where a turn begins in a history. A root's also says which task it is, and when it began. */
export const Checkpoint = Schema.Struct({
  turn: Schema.Number,
  task: Schema.optional(Schema.Struct({ id: Schema.String, at: Schema.Number }))
})
export type Checkpoint = typeof Checkpoint.Type

/** A stored history. */
export const HistoryEntry = Schema.Union(
  record("message", { message: Message, checkpoint: Schema.optional(Checkpoint) }),
  /** Stands in for all the messages before it, which stay in the log. */
  record("compacted", { messages: Schema.Array(Message) }),
  /** Kept here so that a worker keeps its role when the role's file changes. */
  record("role", { role: Role }),
  /** The `output_schema` that the answer of every turn must meet. */
  record("schema", { schema: Schema.Unknown })
)
export type HistoryEntry = typeof HistoryEntry.Type
