import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { shown, writable } from "./access.ts"
import type { ToolError } from "./errors.ts"
import { onFile, replaceFile } from "./files.ts"
import { maxPathLength, SystemText, type ToolContext, type WorkTool, workTool } from "./WorkTool.ts"

/**
 * Gives a file the content that `contentFor` makes, and returns the name that it was witnessed under.
 * It is one synchronous step, so neither an interrupt nor a sibling's edit can come between reading and writing.
 */
export const change = (
  path: string,
  { policy, track, witness }: ToolContext,
  contentFor: (real: string) => Buffer
): Effect.Effect<string, ToolError> =>
  Effect.flatMap(writable(policy, path), ({ real }) =>
    onFile(path, () => replaceFile(real, contentFor(real))).pipe(
      Effect.as(shown(policy, real)),
      Effect.tap((name) => witness({ kind: "edit", path: name })),
      Effect.uninterruptible,
      (step) => track(step, real)
    )
  )

export const write: WorkTool = workTool(
  "write",
  "Create or replace a whole file, making its folders. Use edit to change part of one.",
  Schema.Struct({ path: SystemText(maxPathLength), content: Schema.String }),
  ({ path, content }, context) => {
    const bytes = Buffer.from(content)
    return Effect.map(
      change(path, context, () => bytes),
      (name) => `Wrote ${bytes.length} bytes to ${name}.`
    )
  }
)
