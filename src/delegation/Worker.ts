import * as Schema from "@effect/schema/Schema"
import { Tier } from "./Tier.ts"
import { Usage } from "./Usage.ts"

const idPattern = /^sa-(\d+)-[0-9a-f]{8}$/

/** Ids name files, so one that is read back from storage is checked like any other input. */
export const WorkerId = Schema.String.pipe(Schema.pattern(idPattern))

/** Worker ids from the root down to one session. The root's own is empty. */
export const Line = Schema.Array(WorkerId)
export type Line = typeof Line.Type

/** 32-bit FNV-1a. It only has to tell parents apart, and the core has no access to `node:crypto`. */
const hash = (text: string): string => {
  let value = 0x811c9dc5
  for (let index = 0; index < text.length; index++) value = Math.imul(value ^ text.charCodeAt(index), 0x01000193)
  return (value >>> 0).toString(16).padStart(8, "0")
}

/** The parent is named by its line. Its session id would not do, as slots repeat. */
export const workerId = (rootId: string, parent: Line, ordinal: number): string =>
  `sa-${ordinal}-${hash([ordinal, rootId, ...parent].join("/"))}`

export const ordinalOf = (id: string): number => Number(idPattern.exec(id)?.[1])

/**
 * `waiting` is for a slot, and `stopping` for a host that has been told to stop and has yet to.
 * A worker that answered is `idle` if retained and `done` if not.
 */
export const Status = Schema.Literal(
  "waiting",
  "running",
  "stopping",
  "idle",
  "done",
  "failed",
  "timed_out",
  "cancelled",
  "interrupted"
)
export type Status = typeof Status.Type

/**
 * `answered`, or why the answer may be incomplete: a limit ended the turn, the answer came after the warning of the
 * `deadline`, or the host gave up on a model that was `stuck`.
 */
export const Stop = Schema.Literal("answered", "round_limit", "budget", "output_limit", "deadline", "stuck")
export type Stop = typeof Stop.Type

/** Who or what stopped a turn. */
export const StoppedBy = Schema.Literal(
  "timeout",
  "limit",
  "caller",
  "unattended",
  "operator",
  "delete",
  "close",
  "shutdown",
  "ancestor_timeout",
  "ancestor_failure"
)
export type StoppedBy = typeof StoppedBy.Type

export const MergeStatus = Schema.Literal("applied", "conflict", "held", "nothing")

/** A worker's row, which describes its latest turn. */
export const Worker = Schema.Struct({
  id: WorkerId,
  name: Schema.optional(Schema.String),
  intent: Schema.optional(Schema.String),
  status: Status,
  retained: Schema.Boolean,
  agent: Schema.optional(Schema.String),
  model: Schema.optional(Schema.String),
  /** The widest tier that its next turn may have. */
  tier: Schema.optional(Tier),
  timeout_s: Schema.Number,
  /** Each turn works in a private copy. */
  isolation: Schema.optional(Schema.Literal("worktree")),
  /** The command that each turn's change must pass. */
  verify: Schema.optional(Schema.String),
  /** No call waited for its first turn. */
  background: Schema.optional(Schema.Literal(true)),
  /** What became of the change in its copy. */
  merge: Schema.optional(MergeStatus),
  /** With checkpoints: the call that made it, and when its turn will be stopped. */
  call: Schema.optional(Schema.String),
  stop_at: Schema.optional(Schema.Number),
  /** From 1. */
  turn: Schema.Number,
  session_id: Schema.optional(Schema.String),
  /** Milliseconds since 1970. */
  started_at: Schema.Number,
  /** How long after `started_at` it got its slot. */
  waited_s: Schema.optional(Schema.Number),
  elapsed_s: Schema.optional(Schema.Number),
  /** Over all its turns, with its descendants'. */
  usage: Usage,
  /** Absent unless it answered and was cut short. */
  stop: Schema.optional(Stop),
  /** The tag of the error that ended it. */
  error: Schema.optional(Schema.String),
  stopped_by: Schema.optional(StoppedBy),
  notes: Schema.optional(Schema.String)
})
export type Worker = typeof Worker.Type

export const isActive = ({ status }: Worker): boolean =>
  status === "waiting" || status === "running" || status === "stopping"

/** A live worker can still take a message, and holds its name. */
export const isLive = (worker: Worker): boolean => worker.retained || isActive(worker)

/** No call waits for a background or a resumed turn, so its outcome goes to the parent as mail. */
export const isUnawaited = ({ turn, background }: Pick<Worker, "turn" | "background">): boolean =>
  turn > 1 || background === true

export const isUnapplied = ({ merge }: Worker): boolean => merge === "held" || merge === "conflict"

export const addressOf = ({ id, name }: Worker): string => (name === undefined ? id : `${id} (${name})`)

const shortlistSize = 20

/** The few workers worth naming to a model: active ones, then other live ones, then the rest, newest first. */
export const shortlist = <W extends { readonly row: Worker }>(workers: Iterable<W>): ReadonlyArray<W> => {
  const newestFirst = [...workers].reverse()
  return [
    ...newestFirst.filter(({ row }) => isActive(row)),
    ...newestFirst.filter(({ row }) => isLive(row) && !isActive(row)),
    ...newestFirst.filter(({ row }) => !isLive(row))
  ].slice(0, shortlistSize)
}
