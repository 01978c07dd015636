import * as Schema from "@effect/schema/Schema"
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Session } from "./SessionHost.ts"

/** One turn of one session. `line` is the worker ids from the root down, so it is empty for the root's own turns. */
export interface TurnId {
  readonly line: ReadonlyArray<string>
  /** From 1. */
  readonly turn: number
}

/** What a turn and the turns below it changed. */
export interface Diff {
  readonly files: ReadonlyArray<string>
  readonly patch: string
}

export interface Undone {
  /** `redone` when what it reversed was an undo, and `nothing` when the turn changed nothing. */
  readonly status: "undone" | "redone" | "nothing"
  readonly files: ReadonlyArray<string>
}

export class SnapshotFailed extends Schema.TaggedError<SnapshotFailed>()("SnapshotFailed", {
  problem: Schema.String,
  fix: Schema.String
}) {
  override get message(): string {
    return `${this.problem}. ${this.fix}.`
  }
}

export class ChangesClash extends Schema.TaggedError<ChangesClash>()("ChangesClash", {
  files: Schema.Array(Schema.String)
}) {
  override get message(): string {
    return `Nothing was changed, because later edits clash in: ${this.files.join(", ")}. Undo those edits first, or work from the diff.`
  }
}

/** What a host provides so that the changes of a turn can be seen and undone. */
export class Workspace extends Context.Tag("effect-subagent/Workspace")<
  Workspace,
  {
    /** `caller` is a session of the tree that the turn belongs to. */
    readonly diff: (caller: Session, turn: TurnId) => Effect.Effect<Diff, SnapshotFailed>
    /** Reverses the turn, or its undo, and keeps later edits. It writes only where `caller` may. All or nothing. */
    readonly undo: (caller: Session, turn: TurnId) => Effect.Effect<Undone, SnapshotFailed | ChangesClash>
  }
>() {}
