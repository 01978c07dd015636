import * as Schema from "@effect/schema/Schema"
import { Grant } from "./Grant.ts"
import { Tokens } from "./Usage.ts"
import { Line, Worker } from "./Worker.ts"

/** Who an event is from. Only a worker has `worker`, `path` and, once it has a slot, `label`. */
const Origin = Schema.Struct({
  /** The root session. */
  session_id: Schema.String,
  worker: Schema.optional(Schema.String),
  path: Schema.optional(Line),
  /** As in the log, such as `[sub-1]`. */
  label: Schema.optional(Schema.String)
})
export type Origin = typeof Origin.Type

const happening = <Type extends string, Fields extends Schema.Struct.Fields>(type: Type, fields: Fields) =>
  Schema.Struct({ type: Schema.Literal(type), ...fields })

const call = { call_id: Schema.String, tool: Schema.String }

const Streamed = Schema.Union(
  happening("delta", { text: Schema.String }),
  /** The request failed and is tried again, so this round's text so far is void. */
  happening("retry", { attempt: Schema.Number, reason: Schema.String, delay_ms: Schema.Number })
)
export type Streamed = typeof Streamed.Type

const Question = happening("question", {
  question_id: Schema.String,
  text: Schema.String,
  grant: Schema.optional(Grant)
})
export type Question = typeof Question.Type

const Happening = Schema.Union(
  ...Streamed.members,
  Question,
  happening("answered", { question_id: Schema.String, outcome: Schema.Literal("answered", "lapsed") }),
  happening("usage", Tokens.fields),
  /** `arguments` and `output` are clipped. */
  happening("tool_start", { ...call, arguments: Schema.String }),
  /** `exit_code` is that of a command which ran to its end. The call has not `failed`, whatever it is. */
  happening("tool_end", {
    ...call,
    failed: Schema.Boolean,
    output: Schema.String,
    exit_code: Schema.optional(Schema.Number)
  }),
  /** A worker's row, as it is now. */
  happening("worker", { row: Worker })
)
export type Happening = typeof Happening.Type

/** Something that happened in a root session or below it. Its text comes from models and tools, and is not sanitised. */
export const Event: Schema.Schema<Event, unknown> = Schema.suspend(
  () => Schema.extend(Origin, Happening) as Schema.Schema<Event, unknown>
)
export type Event = Origin & Happening

/** Called in the middle of a turn, so it must be quick, and must not throw. */
export type Listener = (event: Event) => void

export const originOf = (rootId: string, line: Line, sessionId: string | undefined): Origin =>
  line.length === 0
    ? { session_id: rootId }
    : { session_id: rootId, worker: line.at(-1), path: line, label: sessionId && `[sub-${sessionId.at(-1)}]` }
