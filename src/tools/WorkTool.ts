import { realpathSync } from "node:fs"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { argumentsOf, type Dialect } from "../delegation/Arguments.ts"
import type { Fact } from "../delegation/Evidence.ts"
import type { Image } from "../delegation/Message.ts"
import type { ToolDefinition } from "../delegation/Tool.ts"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import type { Policy } from "../sandbox/Policy.ts"
import { orUndefined } from "../sandbox/paths.ts"
import type { Sandbox } from "../sandbox/Sandbox.ts"
import { type ToolError, WorkspaceMissing } from "./errors.ts"
import type { Jobs } from "./Jobs.ts"
import type { Seen } from "./Seen.ts"
import { withSimilarPath } from "./similarPath.ts"

export type { ToolError }

/**
 * Runs work that can write, so that what it changes can be seen and undone, or refuses to run it.
 * `file` is the real path of the one file that it writes. Without it, the work may write anywhere.
 */
export type Track = <A, E>(work: Effect.Effect<A, E>, file?: string) => Effect.Effect<A, E | SnapshotFailed>

export interface ToolContext {
  readonly policy: Policy
  readonly sandbox: Sandbox["Type"]
  readonly track: Track
  readonly seen: Seen
  readonly jobs: Jobs
  /** Takes the image that goes with the result. */
  readonly onImage?: (image: Image) => void
  /** Hears of each edit, command and refusal. It is also called while a tool is being interrupted. */
  readonly witness: (fact: Fact) => Effect.Effect<void>
}

export interface WorkTool {
  readonly definition: ToolDefinition
  /** Takes what the model wrote, parsed or as text. An interrupt returns once nothing is running or being written. */
  readonly run: (args: unknown, context: ToolContext) => Effect.Effect<string, ToolError>
}

/** Puts a call that leaves the fence into the evidence, however it ends. */
export const witnessed = <A, E>(
  work: Effect.Effect<A, E>,
  { witness }: ToolContext,
  call: { readonly tool: string; readonly input: string }
): Effect.Effect<A, E> => Effect.onExit(work, (exit) => witness({ kind: "call", ...call, ok: Exit.isSuccess(exit) }))

/** Text that is handed to the system, which ends a string at its first NUL. */
export const SystemText = (limit: number, description?: string): Schema.Schema<string> =>
  Schema.String.pipe(
    Schema.filter((text) => {
      if (text.length > limit) return `it has ${text.length} characters and the limit is ${limit}`
      return text.includes("\0") ? "it holds a NUL character" : text !== "" || "it is empty"
    }),
    Schema.annotations({ jsonSchema: { type: "string", description } })
  )

export const Path: Schema.Schema<string> = SystemText(4096)

export const fileAliases: ReadonlyArray<string> = ["file_path", "absolute_path", "target_file", "file", "filename"]

export const folderAliases: ReadonlyArray<string> = [
  "dir_path",
  "directory",
  "dir",
  "target_directory",
  "cwd",
  "workdir"
]

/** A workspace that has become a link is as good as gone: the fence would be built around somewhere else. */
const isInPlace = (workspace: string): boolean => orUndefined(() => realpathSync.native(workspace)) === workspace

/** A tool that decodes its arguments, needs its workspace, and reports its refusals. */
export const workTool = <A, I>(
  name: string,
  description: string,
  schema: Schema.Schema<A, I>,
  dialect: Dialect,
  work: (args: A, context: ToolContext) => Effect.Effect<string, ToolError>
): WorkTool => {
  const { parameters, decode } = argumentsOf(schema, dialect)
  return {
    definition: { name, description, parameters },
    run: (args, context) =>
      Effect.suspend(() => {
        const { workspace } = context.policy
        if (!isInPlace(workspace)) return new WorkspaceMissing({ workspace })
        return Effect.flatMap(decode(args), (decoded) => work(decoded, context))
      }).pipe(
        Effect.catchTag("FileFailed", (error) => Effect.flatMap(withSimilarPath(context.policy, error), Effect.fail)),
        Effect.tapError((error) => {
          const refusal = (reason: string) => context.witness({ kind: "refusal", tool: name, reason })
          if (error._tag === "AccessRefused") return refusal(`${error.path}: ${error.reason}`)
          return error._tag === "NoEnforcer" ? refusal(error.problem) : Effect.void
        })
      )
  }
}
