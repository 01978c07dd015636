import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { decodeText, tomlParser } from "../../config/files.ts"
import { foldName } from "../../delegation/nearest.ts"
import type { Role } from "../../delegation/Role.ts"
import { Isolation } from "../../delegation/Role.ts"
import { Tier } from "../../delegation/Tier.ts"
import { clip, messageOf } from "../../delegation/text.ts"
import { type Document, readFrontMatter, readPlainTools } from "./frontMatter.ts"
import {
  asTyped,
  foldKey,
  isRestriction,
  isTextKey,
  isToolKey,
  misspelledRestriction,
  type ToolKey,
  toolKeys
} from "./keys.ts"
import { type Toolset, toolsetOf } from "./toolRules.ts"

export type Format = "claude" | "opencode" | "codex"

export interface LoadedRole extends Role {
  readonly path: string
  /** What was dropped or mapped. */
  readonly notes: ReadonlyArray<string>
}

export interface RoleFile {
  readonly path: string
  readonly format: Format
  /** The role's name if the file gives none. */
  readonly defaultName: string
}

const maxName = 100

/** Text from a file goes into tool descriptions and onto terminals. */
const oneLine = (text: string): string =>
  text.replace(/[\s\p{Cc}\p{Bidi_Control}]{2,}|[^\S ]|[\p{Cc}\p{Bidi_Control}]/gu, " ").trim()

const brief = (text: string): string => clip(oneLine(text), 300)

/** A Codex file that turns off a server, or any of its tools, gets none of that server's. */
const narrowedServers = (servers: unknown): ReadonlyArray<string> =>
  Object.entries(Predicate.isRecord(servers) ? servers : {})
    .filter(
      ([, entry]) =>
        Predicate.isRecord(entry) && (entry.enabled === false || entry.enabled_tools || entry.disabled_tools)
    )
    .map(([name]) => `mcp__${name}`)

const documentOf = (table: Record<string, unknown>): Either.Either<Document, string> => {
  const fields = new Map<string, unknown>()
  for (const [written, value] of Object.entries(table)) {
    const key = foldKey(written)
    if (fields.has(key) && isRestriction(key)) return Either.left(`it has ${key} twice`)
    if (key !== "tools" || !Predicate.isRecord(value)) fields.set(key, value)
    // Codex's own [tools] table sets up tools that we do not have, so only what it turns off can matter.
    else if (Object.values(value).includes(false))
      fields.set(
        key,
        Record.filter(value, (on) => on === false)
      )
  }
  const hasNoShell = Predicate.isRecord(table.features) && table.features.shell_tool === false
  const withheld = [...(hasNoShell ? ["bash"] : []), ...narrowedServers(table.mcp_servers)]
  if (withheld.length > 0) fields.set("disallowedtools", [fields.get("disallowedtools") ?? [], withheld].flat())
  // In TOML, a line that is added at the end of a file lands in its last table.
  const buried = Object.values(table).some((value) => Predicate.isRecord(value) && "sandbox_mode" in value)
  return buried && !fields.has("sandboxmode")
    ? Either.left("its sandbox_mode must come before the first [table]")
    : Either.right({ fields, body: () => "" })
}

const readToml = (bytes: Buffer): Effect.Effect<Document, string> =>
  Effect.flatMap(tomlParser, (parse) => parse(decodeText(bytes))).pipe(
    Effect.mapError(({ line, problem }) => `line ${line} is not valid TOML (${brief(problem)})`),
    Effect.flatMap(documentOf)
  )

/** Once bundled, a CommonJS package has only its default export. */
const readYaml = (key: string, text: string): Effect.Effect<unknown, string> =>
  Effect.tryPromise({
    try: async (): Promise<unknown> => (await import("yaml")).default.parse(text, { logLevel: "error" }),
    catch: (error) => `its ${key} cannot be read (${brief(messageOf(error).replace(/ at line \d[\s\S]*/, ""))})`
  })

const readToolset = (
  format: Format,
  written: ReadonlyArray<readonly [ToolKey, unknown]>
): Effect.Effect<Toolset, string> => {
  const values = Effect.forEach(written, ([key, given]): Effect.Effect<readonly [ToolKey, unknown], string> => {
    const plain = format === "codex" ? given : readPlainTools(String(given))
    return plain === undefined
      ? Effect.map(readYaml(key, String(given)), (value) => [key, value])
      : Effect.succeed([key, plain])
  })
  return Effect.flatMap(values, (read) => toolsetOf(read, format === "opencode"))
}

const on = ["true", "yes", "on"]
const onOrOff = [...on, "false", "no", "off"]

/** Any other value may be a restriction that we would miss. */
const choices: Readonly<Record<string, ReadonlyArray<string>>> = {
  disabled: onOrOff,
  readonly: onOrOff,
  mode: ["subagent", "agent", "all", "primary"],
  sandboxmode: Tier.literals,
  isolation: Isolation.literals,
  permissionmode: ["plan", "default", "manual", "acceptEdits", "auto", "dontAsk", "bypassPermissions"]
}

const roleOf = (
  { path, defaultName }: RoleFile,
  { fields, body }: Document,
  toolset: Toolset,
  models: ReadonlyMap<string, string>
): Either.Either<LoadedRole, string> => {
  const textOf = (key: string): string => {
    const value = fields.get(key) ?? ""
    return (typeof value === "string" ? value : JSON.stringify(value)).trim()
  }
  const wordOf = (key: string): string =>
    asTyped(textOf(key))
      .toLowerCase()
      .replace(/^(["'`])(.*)\1$/, "$2")
      .trim()
  const is = (key: string, words: ReadonlyArray<string>): boolean =>
    words.some((word) => foldName(word) === foldName(wordOf(key)))

  const unreadable = Object.entries(choices).find(([key, words]) => !is(key, ["", ...words]))
  if (unreadable !== undefined) {
    const [key, words] = unreadable
    return Either.left(`its ${key} is "${clip(brief(textOf(key)), 40)}", and not one of ${words.join(", ")}`)
  }
  const ignored = [...fields.keys()].filter((key) => !isTextKey(key) && !isToolKey(key) && key !== "color")
  for (const key of ignored) {
    const meant = misspelledRestriction(key)
    if (meant !== undefined) return Either.left(`its key ${brief(key)} looks like a misspelling of ${meant}`)
  }

  if (is("disabled", on)) return Either.left("it is disabled")
  if (is("mode", ["primary"])) return Either.left("its mode is primary, so it is not for delegation")

  const name = oneLine(textOf("name")) || oneLine(defaultName)
  if (name === "" || name.length > maxName) return Either.left(`its name must have 1 to ${maxName} characters`)
  const prompt = (): string => body() || textOf("prompt")
  const description = oneLine(textOf("description")) || brief(prompt().split("\n", 1).join("").replace(/^#+/, ""))
  if (description === "" && prompt() === "") return Either.left("it has no description and no instructions")

  const cap = Tier.literals.find((tier) => is("sandboxmode", [tier]))
  const tier = is("permissionmode", ["plan"]) || is("readonly", on) ? "read-only" : cap

  const alias = wordOf("model")
  const model = models.get(alias)

  const notes = [...toolset.notes]
  if (model !== undefined) notes.push(`model ${alias} is mapped to ${model}`)
  else if (alias !== "" && alias !== "inherit")
    notes.push(`model ${alias} is not in [model_aliases], so the child model is used`)
  if (tier === "danger-full-access") notes.push(`${tier} has no effect, as a role cannot widen the sandbox`)
  if (ignored.length > 0) notes.push(`these keys are ignored: ${ignored.join(", ")}`)
  return Either.right({
    name,
    description,
    get prompt() {
      return prompt()
    },
    model,
    tools: toolset.tools,
    mcp: toolset.mcp,
    tier,
    isolation: Isolation.literals.find((word) => is("isolation", [word])),
    path,
    notes: notes.map(brief)
  })
}

/** Makes a parser for one batch of files. It fails with the reason why a file gives no role. */
export const roleParser = (
  modelAliases: Readonly<Record<string, string>>
): ((file: RoleFile, bytes: Buffer) => Effect.Effect<LoadedRole, string>) => {
  const models = new Map(Object.entries(modelAliases).map(([alias, model]) => [alias.toLowerCase(), model]))
  // A collection of files repeats the same few tool lists.
  const toolsets = new Map<string, Toolset>()

  const finish = (file: RoleFile, document: Document): Effect.Effect<LoadedRole, string> => {
    const written = toolKeys
      .filter((key) => document.fields.has(key))
      .map((key) => [key, document.fields.get(key)] as const)
    const id = JSON.stringify([file.format, written])
    const known = toolsets.get(id)
    if (known !== undefined) return roleOf(file, document, known, models)
    return Effect.flatMap(readToolset(file.format, written), (toolset) => {
      toolsets.set(id, toolset)
      return roleOf(file, document, toolset, models)
    })
  }

  return (file, bytes) =>
    Effect.flatMap(file.format === "codex" ? readToml(bytes) : readFrontMatter(bytes), (document) =>
      finish(file, document)
    )
}
