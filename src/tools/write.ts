import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { shown } from "../sandbox/Policy.ts"
import { entryAt } from "../sandbox/paths.ts"
import { asSeen } from "../sandbox/privateCopy.ts"
import { writable } from "./access.ts"
import { savedLike } from "./content.ts"
import type { ToolError } from "./errors.ts"
import { loadText, onFile, replaceFile } from "./files.ts"
import { lineAt } from "./nearMiss.ts"
import type { Knowledge } from "./Seen.ts"
import { fileAliases, Path, type ToolContext, type WorkTool, workTool } from "./WorkTool.ts"

/** What a file is to become. */
export interface Plan {
  readonly bytes: Buffer
  /** Whether the model knows all of `bytes`, so that it may replace them later. */
  readonly isKnown: boolean
  /** The tool's result, given the name that the change was witnessed under. */
  readonly result: (name: string) => string
}

/**
 * Carries out a plan. It is made once first, so that a call that is refused costs no snapshot. It is made again in one
 * synchronous step with the write, so neither an interrupt nor a sibling's edit can come between reading and writing.
 */
export const change: (
  path: string,
  context: ToolContext,
  planFor: (real: string) => Plan
) => Effect.Effect<string, ToolError> = Effect.fnUntraced(function* (path, { policy, seen, track, witness }, planFor) {
  const { real } = yield* writable(policy, path)
  const name = shown(policy, asSeen(policy.copy, real))
  yield* onFile(path, () => planFor(real))
  const step = onFile(path, () => {
    const { bytes, isKnown, result } = planFor(real)
    replaceFile(real, bytes)
    if (isKnown) seen.add(real, bytes)
    return result(name)
  })
  return yield* track(Effect.uninterruptible(Effect.zipLeft(step, witness({ kind: "edit", path: name }))), real)
})

const whyUnknown = (knowledge: Exclude<Knowledge, "whole">, file: Buffer): string => {
  if (knowledge === "unread") return "it exists, and you have not read it in this turn. Read it first, or use edit"
  if (knowledge === "changed") return "it has changed since you read it. Read it again first, or use edit"
  const line = lineAt(file.toString("latin1"), knowledge.unreadFrom)
  return `you have read only part of it. Read the rest first, from line ${line}, or use edit`
}

export const write: WorkTool = workTool(
  "write",
  "Create a file and its folders, or replace one that you have read.",
  Schema.Struct({ path: Path, content: Schema.String }),
  { aliases: { path: fileAliases, content: ["contents", "file_text", "text"] } },
  ({ path, content }, context) =>
    change(path, context, (real) => {
      const file = entryAt(real) === undefined ? undefined : loadText(real, "write")
      const [bytes, kept] = savedLike(file ?? Buffer.alloc(0), content)
      if (file !== undefined && !file.equals(bytes)) {
        const knowledge = context.seen.knowledge(real, file)
        if (knowledge !== "whole") throw new Error(whyUnknown(knowledge, file))
      }
      const note = kept.length > 0 ? `, keeping its ${kept.join(" and ")}` : ""
      return { bytes, isKnown: true, result: (name) => `Wrote ${bytes.length} bytes to ${name}${note}.` }
    })
)
