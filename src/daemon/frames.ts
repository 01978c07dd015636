import { isAbsolute } from "node:path"
import * as ArrayFormatter from "@effect/schema/ArrayFormatter"
import * as Schema from "@effect/schema/Schema"
import * as Cause from "effect/Cause"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import type { Listing } from "../delegation/inspect.ts"
import type { Tagged } from "../delegation/Result.ts"
import type { TurnResult } from "../delegation/rootTurn.ts"
import type { Sent } from "../delegation/send.ts"
import { Tier } from "../delegation/Tier.ts"
import { Prompt } from "../delegation/task.ts"
import { clip, messageOf } from "../delegation/text.ts"
import type { Status } from "../delegation/Worker.ts"
import type { Merged, Undone } from "../delegation/Workspace.ts"
import { BadFrame } from "./errors.ts"

const nameLimit = 200
const answerLimit = 16_000

const Name = Schema.String.pipe(
  Schema.filter((name) => (name !== "" && name.length <= nameLimit) || `expected 1 to ${nameLimit} characters`)
)
const Cwd = Schema.String.pipe(Schema.filter((path) => isAbsolute(path) || "expected an absolute path"))
const TurnNumber = Schema.Int.pipe(Schema.nonNegative())
const AnswerText = Schema.String.pipe(
  Schema.filter((text) => text.length <= answerLimit || `expected up to ${answerLimit} characters`)
)
const Id = Schema.Union(Name, Schema.JsonNumber)

const TraceParent = Schema.String.pipe(
  Schema.filter(
    (text) =>
      /^00-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}$/i.test(text) ||
      "expected 00-TRACEID-SPANID-FLAGS, with 32, 16 and 2 hex digits"
  )
)

const taskFields = {
  cwd: Cwd,
  prompt: Prompt,
  sandbox: Schema.optional(Tier),
  task_id: Schema.optional(Name),
  tenant: Schema.optional(Name),
  model: Schema.optional(Name),
  token_budget: Schema.optional(Schema.Int.pipe(Schema.positive())),
  traceparent: Schema.optional(TraceParent),
  interactive: Schema.optional(Schema.Boolean)
}

/** A `task` frame once it has its session. It is stored and run in this form. */
export const Task = Schema.Struct({ session_id: Name, ...taskFields })
export type Task = typeof Task.Type

const frame = <Type extends string, Fields extends Schema.Struct.Fields>(type: Type, fields: Fields) =>
  Schema.Struct({ type: Schema.Literal(type), id: Schema.optional(Id), ...fields })

const requests = {
  auth: frame("auth", { token: Schema.String }),
  task: frame("task", { session_id: Schema.optional(Name), ...taskFields }),
  follow: frame("follow", { session_id: Name }),
  watch: frame("watch", { session_id: Name }),
  cancel: frame("cancel", { session_id: Name, worker: Schema.optional(Name) }),
  send: frame("send", { session_id: Name, to: Name, message: Schema.String, trigger: Schema.optional(Schema.Boolean) }),
  answer: frame("answer", {
    session_id: Name,
    question_id: Name,
    text: Schema.optional(AnswerText),
    allow: Schema.optional(Schema.Boolean)
  }),
  delete: frame("delete", { session_id: Name, worker: Schema.optional(Name) }),
  undo: frame("undo", { session_id: Name, worker: Schema.optional(Name), turn: Schema.optional(TurnNumber) }),
  apply: frame("apply", { session_id: Name, worker: Schema.optional(Name) }),
  status: frame("status", { session_id: Schema.optional(Name) })
}

export type Request<Type extends keyof typeof requests = keyof typeof requests> = (typeof requests)[Type]["Type"]

/** What a reply repeats of its request, so that a client can match the two. */
export interface Echo {
  readonly id?: string | number | undefined
  readonly session_id?: string | undefined
}

export type Failure = { readonly error: string; readonly message: string }

export type Done = {
  readonly type: "done"
  readonly session_id: string
  readonly task_id?: string | undefined
  readonly answer: string
} & (({ readonly status: "ok" } & TurnResult) | ({ readonly status: "cancelled" | "failed" } & Failure))

export interface Accepted {
  readonly type: "accepted"
  readonly task_id?: string | undefined
  readonly queued?: boolean | undefined
  /** The `task_id` was known, so nothing new was started. */
  readonly duplicate?: boolean
}

export interface Turn {
  readonly session_id: string
  /** Milliseconds since 1970. */
  readonly started_at: number
  readonly activity: string
}

export interface Health {
  readonly pid: number
  readonly heap_used: number
  readonly rss: number
  readonly connections: number
  readonly tasks: number
  readonly queued: number
  readonly running_turns: number
}

/** The direct reply to each request that has no other. */
export interface Replies {
  /** It comes after the snapshot. */
  readonly watch: { readonly type: "watching" }
  readonly cancel: {
    readonly type: "cancelled"
    /** Of a session: whether it had a turn to stop. */
    readonly stopped?: boolean
    readonly worker?: string
    readonly status?: Status
  }
  readonly send: { readonly type: "sent"; readonly worker: string } & Omit<Sent, "id">
  readonly answer: { readonly type: "answer_ok" }
  readonly delete: { readonly type: "deleted"; readonly worker?: string; readonly undelivered?: number }
  readonly undo: { readonly type: "undone"; readonly worker?: string | undefined; readonly turn: number } & Undone
  readonly apply: { readonly type: "applied"; readonly worker: string } & Merged
  readonly status: {
    readonly type: "status"
    readonly turns: ReadonlyArray<Turn>
    /** Of a session: whether it has a task that has yet to get its `done`. */
    readonly running?: boolean
    readonly workers?: Listing["workers"]
  } & Partial<Health>
}

export type Reply = Echo &
  (
    | { readonly type: "auth_ok" | "following" }
    | Accepted
    | ({ readonly type: "error" } & Failure)
    | Done
    | Replies[keyof Replies]
  )

export const failureOf = (cause: Cause.Cause<Tagged>, onInterrupt: () => Tagged): Failure => {
  const error = Cause.isInterruptedOnly(cause) ? onInterrupt() : Option.getOrUndefined(Cause.failureOption(cause))
  return { error: error?._tag ?? "Defect", message: error?.message ?? messageOf(Cause.squash(cause)) }
}

// An unknown field is refused: a misspelt `sandbox` would widen a task, and a misspelt `worker` delete a whole session.
const decoders = new Map(
  Record.collect(requests, (type: string, schema) => [
    type,
    Schema.decodeUnknownEither(schema as Schema.Schema<Request>, { onExcessProperty: "error" })
  ])
)
const isId = Schema.is(Id)
const isName = Schema.is(Name)

const badField = (field: string, problem: string): BadFrame =>
  new BadFrame({ problem: `${clip(field, 60)}: ${clip(problem, 200)}` })

const decode = (fields: Record<string, unknown>): Either.Either<Request, BadFrame> => {
  // No field holds an object, and describing a huge one in an error would cost far more than it took to send.
  const nested = Object.keys(fields).find((field) => Predicate.isObject(fields[field]))
  if (nested !== undefined) return Either.left(badField(nested, "expected text, a number or a flag"))
  const decoder = typeof fields.type === "string" ? decoders.get(fields.type) : undefined
  if (decoder === undefined) {
    return Either.left(
      new BadFrame({ problem: `expected one JSON object whose type is one of ${[...decoders.keys()].join(", ")}` })
    )
  }
  return Either.mapLeft(decoder(fields), (error) => {
    const [issue] = ArrayFormatter.formatErrorSync(error)
    return badField(String(issue?.path[0]), issue?.message ?? "")
  })
}

/** Even a bad frame has its `id` and `session_id` echoed, where they can be read. */
export const readFrame = (
  text: string
): { readonly echo: Echo; readonly request: Either.Either<Request, BadFrame> } => {
  const value = Either.getOrUndefined(Either.try((): unknown => JSON.parse(text)))
  const fields = Predicate.isRecord(value) ? value : {}
  const { id, session_id } = fields
  return {
    echo: { id: isId(id) ? id : undefined, session_id: isName(session_id) ? session_id : undefined },
    request: decode(fields)
  }
}
