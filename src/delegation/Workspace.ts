import * as Schema from "@effect/schema/Schema"
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { ChildSession, Session } from "./SessionHost.ts"
import { MergeStatus } from "./Worker.ts"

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

/** What became of the change that a worker made in its copy. Only `applied` has touched the parent's files. */
export const Merge = Schema.Struct({
  status: MergeStatus,
  conflicts: Schema.Array(Schema.String),
  /** Holds the commits that the worker made, if it made any. */
  branch: Schema.optional(Schema.String)
})
export type Merge = typeof Merge.Type

export interface Merged extends Merge {
  /** The files of the change. */
  readonly files: ReadonlyArray<string>
}

/** One turn's private copy of its parent's workspace. */
export interface Copy {
  /** Where the worker's tools act. */
  readonly workspace: string | undefined
  /**
   * Brings in what has changed in the parent's workspace, three ways. Gives the files that conflict, in which it
   * leaves markers, and those whose markers from an earlier update are still there.
   */
  readonly update: Effect.Effect<ReadonlyArray<string>, SnapshotFailed>
  /**
   * Applies the change to the parent's files: all or nothing, alone among that workspace's merges, and only where the
   * parent may write. It counts for the turns `by`. Undefined, with nothing done, when the copy needs an `update` first:
   * there is a conflict, or `exact` is set and the parent's workspace has moved.
   */
  readonly merge: (options: {
    readonly exact: boolean
    readonly by: ReadonlyArray<TurnId>
  }) => Effect.Effect<Merged | undefined, SnapshotFailed>
  /** Keeps the change for `diff`, `apply` and the worker's next turn. Its status is `conflict` while one is unresolved. */
  readonly hold: Effect.Effect<Merged, SnapshotFailed>
}

export interface Copies {
  /** A copy of what `parent` sees now, with any change that the worker's earlier turn left held, until the scope closes. */
  readonly open: (
    parent: Session,
    child: ChildSession,
    turn: TurnId
  ) => Effect.Effect<Copy, SnapshotFailed, Scope.Scope>
  /** Merges a held or conflicting change into what `caller` sees, by the rules of `Copy.merge`. */
  readonly apply: (caller: Session, turn: TurnId, by: ReadonlyArray<TurnId>) => Effect.Effect<Merged, SnapshotFailed>
  /** For a turn whose process died: finishes or undoes a merge that was under way, and holds what is left. Idempotent. */
  readonly reclaim: (root: Session, turn: TurnId) => Effect.Effect<Merged, SnapshotFailed>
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
    /** Without them, `subagent` does not take `isolation`. */
    readonly copies?: Copies | undefined
  }
>() {}
