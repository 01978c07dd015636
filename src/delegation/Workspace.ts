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
  /** Those of `files` that changed while another turn's command was running too, and so may be that turn's work. */
  readonly shared: ReadonlyArray<string>
  readonly patch: string
}

export interface Undone extends Omit<Diff, "patch"> {
  /** `redone` when what it reversed was an undo, and `nothing` when the turn changed nothing. */
  readonly status: "undone" | "redone" | "nothing"
  /** What the turn deleted that no snapshot held, such as an ignored folder. */
  readonly unrestored: ReadonlyArray<string>
}

export class SnapshotFailed extends Schema.TaggedError<SnapshotFailed>()("SnapshotFailed", {
  problem: Schema.String,
  fix: Schema.String
}) {
  override get message(): string {
    return `${this.problem}. ${this.fix}.`
  }
}

const clashesNamed = 50

export class ChangesClash extends Schema.TaggedError<ChangesClash>()("ChangesClash", {
  files: Schema.Array(Schema.String)
}) {
  override get message(): string {
    const more = this.files.length > clashesNamed ? ` and ${this.files.length - clashesNamed} more` : ""
    return `Nothing was changed, because later edits clash in: ${this.files.slice(0, clashesNamed).join(", ")}${more}. Undo those edits first, or work from the diff.`
  }
}

/** What a host provides so that the changes of a turn can be seen and undone. */
export class Workspace extends Context.Tag("effect-subagent/Workspace")<
  Workspace,
  {
    /** `caller` is a session of the tree that the turn belongs to. */
    readonly diff: (caller: Session, turn: TurnId) => Effect.Effect<Diff, SnapshotFailed>
    /**
     * Reverses the turn, or its undo, and keeps later edits. It writes only where `caller` may. All or nothing.
     * What it writes counts for the turns `by`: the trail of the caller's turn, if it has one.
     */
    readonly undo: (
      caller: Session,
      turn: TurnId,
      by: ReadonlyArray<TurnId>
    ) => Effect.Effect<Undone, SnapshotFailed | ChangesClash>
  }
>() {}
