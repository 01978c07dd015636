import * as Schema from "@effect/schema/Schema"
import { clip } from "./text.ts"

/** Something a tool did or was refused, as the runtime saw it. */
export type Fact =
  | { readonly kind: "edit"; readonly path: string }
  /** `exit_code` is null for a command that was stopped. */
  | { readonly kind: "command"; readonly command: string; readonly exit_code: number | null }
  /** A page that was fetched, or a call to an MCP server. */
  | { readonly kind: "call"; readonly tool: string; readonly input: string; readonly ok: boolean }
  | { readonly kind: "refusal"; readonly tool: string; readonly reason: string }

/** What a child and its descendants did. Each list keeps its latest entries, and `omitted` counts the rest. */
export const Evidence = Schema.Struct({
  files_edited: Schema.Array(Schema.String),
  commands: Schema.Array(Schema.Struct({ command: Schema.String, exit_code: Schema.NullOr(Schema.Number) })),
  refusals: Schema.Array(Schema.Struct({ tool: Schema.String, reason: Schema.String })),
  calls: Schema.optional(
    Schema.Array(Schema.Struct({ tool: Schema.String, input: Schema.String, ok: Schema.Boolean }))
  ),
  omitted: Schema.optional(Schema.Number)
})
export type Evidence = typeof Evidence.Type

/** The latest run of a `verify` command, and how many there were. `exit_code` is null for one that was stopped. */
export const Verification = Schema.Struct({
  command: Schema.String,
  exit_code: Schema.NullOr(Schema.Number),
  attempts: Schema.Number
})
export type Verification = typeof Verification.Type

export const noEvidence: Evidence = { files_edited: [], commands: [], refusals: [] }

const maxEntries = { files_edited: 40, commands: 20, refusals: 10, calls: 20 }
const maxText = 200

const append = <K extends keyof typeof maxEntries>(
  evidence: Evidence,
  list: K,
  entry: NonNullable<Evidence[K]>[number]
): Evidence => {
  const entries = [...(evidence[list] ?? []), entry]
  return entries.length <= maxEntries[list]
    ? { ...evidence, [list]: entries }
    : { ...evidence, [list]: entries.slice(1), omitted: (evidence.omitted ?? 0) + 1 }
}

/** One after the other. */
export const mergeEvidence = (first: Evidence, second: Evidence): Evidence => {
  const facts: ReadonlyArray<Fact> = [
    ...second.files_edited.map((path) => ({ kind: "edit", path }) as const),
    ...second.commands.map((command) => ({ kind: "command", ...command }) as const),
    ...(second.calls ?? []).map((call) => ({ kind: "call", ...call }) as const),
    ...second.refusals.map((refusal) => ({ kind: "refusal", ...refusal }) as const)
  ]
  return facts.reduce(addFact, second.omitted ? { ...first, omitted: (first.omitted ?? 0) + second.omitted } : first)
}

export const addFact = (evidence: Evidence, fact: Fact): Evidence => {
  switch (fact.kind) {
    case "edit": {
      const path = clip(fact.path, maxText)
      return evidence.files_edited.includes(path) ? evidence : append(evidence, "files_edited", path)
    }
    case "command":
      return append(evidence, "commands", { command: clip(fact.command, maxText), exit_code: fact.exit_code })
    case "call":
      return append(evidence, "calls", {
        tool: clip(fact.tool, maxText),
        input: clip(fact.input, maxText),
        ok: fact.ok
      })
    case "refusal":
      return append(evidence, "refusals", { tool: clip(fact.tool, maxText), reason: clip(fact.reason, maxText) })
  }
}
