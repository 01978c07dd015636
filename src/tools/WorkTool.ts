import { realpathSync } from "node:fs"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { argumentsOf } from "../delegation/Arguments.ts"
import type { Fact } from "../delegation/Evidence.ts"
import type { ToolDefinition } from "../delegation/Tool.ts"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import type { Policy } from "../sandbox/Policy.ts"
import type { Sandbox } from "../sandbox/Sandbox.ts"
import { type ToolError, WorkspaceMissing } from "./errors.ts"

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
  /** Hears of each edit, command and refusal. It is also called while a tool is being interrupted. */
  readonly witness: (fact: Fact) => Effect.Effect<void>
}

export interface WorkTool {
  readonly definition: ToolDefinition
  /** Takes what the model wrote, parsed or as text. An interrupt returns once nothing is running or being written. */
  readonly run: (args: unknown, context: ToolContext) => Effect.Effect<string, ToolError>
}

/** Text that is handed to the system, which ends a string at its first NUL. */
export const SystemText = (limit: number, description?: string): Schema.Schema<string> =>
  Schema.String.pipe(
    Schema.filter((text) => {
      if (text.length > limit) return `it has ${text.length} characters and the limit is ${limit}`
      return text.includes("\0") ? "it holds a NUL character" : text !== "" || "it is empty"
    }),
    Schema.annotations({ jsonSchema: { type: "string", description } })
  )

export const maxPathLength = 4096

/** A workspace that has become a link is as good as gone: the fence would be built around somewhere else. */
const isInPlace = (workspace: string): boolean =>
  Either.getOrUndefined(Either.try(() => realpathSync.native(workspace))) === workspace

/** A tool that decodes its arguments, needs its workspace, and reports its refusals. */
export const workTool = <A, I>(
  name: string,
  description: string,
  schema: Schema.Schema<A, I>,
  work: (args: A, context: ToolContext) => Effect.Effect<string, ToolError>
): WorkTool => {
  const { parameters, decode } = argumentsOf(schema)
  return {
    definition: { name, description, parameters },
    run: (args, context) =>
      Effect.flatMap(decode(args), (decoded) => {
        const { workspace } = context.policy
        return isInPlace(workspace) ? work(decoded, context) : new WorkspaceMissing({ workspace })
      }).pipe(
        Effect.tapError((error) => {
          const refusal = (reason: string) => context.witness({ kind: "refusal", tool: name, reason })
          if (error._tag === "AccessRefused") return refusal(`${error.path}: ${error.reason}`)
          return error._tag === "NoEnforcer" ? refusal(error.problem) : Effect.void
        })
      )
  }
}
