import * as Schema from "@effect/schema/Schema"
import type { InvalidArguments } from "../delegation/Arguments.ts"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import type { NoEnforcer } from "../sandbox/Enforcer.ts"
import type { SandboxFailed } from "../sandbox/programs.ts"

export class AccessRefused extends Schema.TaggedError<AccessRefused>()("AccessRefused", {
  path: Schema.String,
  reason: Schema.String
}) {
  override get message(): string {
    return `The sandbox refuses ${this.path}: ${this.reason}. Do without it, or say in your answer that you need it.`
  }
}

export class WorkspaceMissing extends Schema.TaggedError<WorkspaceMissing>()("WorkspaceMissing", {
  workspace: Schema.String
}) {
  override get message(): string {
    return `The workspace ${this.workspace} was deleted or moved, so no tool can work. Stop and report this.`
  }
}

/** A file or a search could not be used as asked. `problem` says why, and what to do. */
export class FileFailed extends Schema.TaggedError<FileFailed>()("FileFailed", {
  path: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `${this.path}: ${this.problem}.`
  }
}

export class CommandTimedOut extends Schema.TaggedError<CommandTimedOut>()("CommandTimedOut", {
  seconds: Schema.Number,
  output: Schema.String
}) {
  override get message(): string {
    return `${this.output}[Killed after ${this.seconds}s. Run less, or call again with a larger timeout_s.]`
  }
}

/** A page or an MCP server did not give what was asked for. */
export class CallFailed extends Schema.TaggedError<CallFailed>()("CallFailed", {
  target: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `${this.target}: ${this.problem}`
  }
}

/** Why a work tool failed. The model reads `message`. */
export type ToolError =
  | InvalidArguments
  | AccessRefused
  | WorkspaceMissing
  | FileFailed
  | CommandTimedOut
  | CallFailed
  | NoEnforcer
  | SandboxFailed
  | SnapshotFailed
