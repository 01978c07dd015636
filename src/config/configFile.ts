import { lstatSync } from "node:fs"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { nearest } from "../delegation/nearest.ts"
import { clip, codeOf } from "../delegation/text.ts"
import type { Price } from "../model/prices.ts"
import { quote } from "../telemetry/line.ts"
import { decodeText, readSmallFile, tomlParser } from "./files.ts"
import { InvalidSettings } from "./InvalidSettings.ts"
import { type McpServer, readMcpServer } from "./mcpServers.ts"
import { pricesFix, readPrice } from "./prices.ts"
import { suppliedVariables, table } from "./table.ts"

/** A value as some source gave it. */
export interface Given {
  readonly text: string
  readonly where: string
}

export interface ConfigFile {
  /** By key. */
  readonly scalars: ReadonlyMap<string, Given>
  readonly env: Readonly<Record<string, string>>
  readonly modelAliases: Readonly<Record<string, string>>
  readonly mcpServers: Readonly<Record<string, McpServer>>
  readonly prices: Readonly<Record<string, Price>>
}

const scalarKeys: ReadonlyArray<string> = Object.values(table).map(({ key }) => key)
const listKeys: ReadonlyArray<string> = Object.values(table).flatMap(({ key, kind }) => (kind.separator ? [key] : []))
const sections = ["env", "model_aliases", "mcp_servers", "prices"]

const fold = (key: string): string => key.toLowerCase().replaceAll("-", "_")

const suggest = (key: string, known: ReadonlyArray<string>): string => {
  const meant = nearest(fold(key).replace(/^subagent_/, ""), known)
  return meant !== undefined ? `Change it to ${meant}` : `Remove it, or use one of ${known.join(", ")}`
}

const keyOf = (line: string): string => /^[\s["']*([^\s=.\]"']*)/.exec(line)?.[1] ?? ""

/** The parser keeps no positions, so this finds the first line that starts with `key`, at or after `section`. */
const lineOf = (lines: ReadonlyArray<string>, key: string, section: string | undefined): number => {
  const find = (name: string, from: number): number =>
    lines.findIndex((line, index) => index >= from && keyOf(line) === name)
  const header = lines.findIndex((line) => line.replace(/["'\s]/g, "").startsWith(`[${section}]`))
  const start = section === undefined ? 0 : Math.max(0, header, find(section, 0))
  return Math.max(start, find(key, start)) + 1
}

/** Only a path with nothing at it counts as absent. A file that is there but unreadable may narrow the sandbox. */
const isAbsent = (path: string): boolean => {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) === undefined
  } catch (error) {
    return codeOf(error) === "ENOTDIR"
  }
}

const sortEntries = Effect.fnUntraced(function* (path: string, text: string, document: Record<string, unknown>) {
  const lines = text.split("\n")
  const where = (key: string, section?: string): string => `${path}:${lineOf(lines, key, section)}`
  const refuse = (problem: string, fix: string, key: string, section?: string): InvalidSettings =>
    new InvalidSettings({ where: where(key, section), problem: `${quote(clip(key, 64))} ${problem}`, fix })

  const scalars = new Map<string, Given>()
  const env = new Map<string, string>()
  const mcpServers = new Map<string, McpServer>()
  const modelAliases = new Map<string, string>()
  const prices = new Map<string, Price>()
  for (const [key, value] of Object.entries(document)) {
    const name = fold(key)
    if (scalarKeys.includes(name)) {
      if (scalars.has(name)) return yield* refuse("is set twice", "Keep one of the two lines", key)
      const isList = listKeys.includes(name)
      const items: ReadonlyArray<unknown> = isList && Array.isArray(value) ? value : [value]
      if (isList && !items.every(Predicate.isString))
        return yield* refuse("is not a list of text", `Write ${name} = ["...", "..."]`, key)
      if (items.some(Predicate.isObject)) return yield* refuse("is not a single value", `Write ${name} = ...`, key)
      scalars.set(name, { text: items.join("\n").trim(), where: where(key) })
      continue
    }
    if (suppliedVariables.includes(name.toUpperCase()))
      return yield* refuse("is not a setting", "Move it under [env]", key)
    if (!sections.includes(name))
      return yield* refuse("is not a setting", suggest(key, [...scalarKeys, ...sections]), key)
    if (!Predicate.isRecord(value)) return yield* refuse("is not a table", `Start it with the line [${name}]`, key)

    for (const [entry, given] of Object.entries(value)) {
      if (name === "mcp_servers") {
        const server = yield* Either.mapLeft(readMcpServer(entry, given), (mistake) =>
          refuse(mistake.problem, mistake.fix, mistake.key, `${key}.${entry}`)
        )
        if (server.enabled !== false) mcpServers.set(entry, server)
        continue
      }
      // A line added at the end of the file lands in the last table, where it would otherwise do nothing.
      if (scalarKeys.includes(fold(entry)))
        return yield* refuse(`is inside [${name}]`, "Move it above the first [table]", entry, key)
      if (name === "prices") {
        prices.set(entry, yield* Effect.mapError(readPrice(given), (problem) => refuse(problem, pricesFix, entry, key)))
        continue
      }
      if (name === "env" && !suppliedVariables.includes(entry.toUpperCase()))
        return yield* refuse("cannot be set in [env]", suggest(entry, suppliedVariables), entry, key)
      if (typeof given !== "string" || given.trim() === "")
        return yield* refuse("has no text as its value", "Put the value, and a name with a dot, in quotes", entry, key)
      if (name === "env") env.set(entry.toUpperCase(), given.trim())
      else modelAliases.set(entry.toLowerCase(), given.trim())
    }
  }
  return {
    scalars,
    env: Object.fromEntries(env),
    modelAliases: Object.fromEntries(modelAliases),
    mcpServers: Object.fromEntries(mcpServers),
    prices: Object.fromEntries(prices)
  }
})

const parse = Effect.fnUntraced(function* (path: string, text: string) {
  const document = yield* Effect.mapError(
    (yield* tomlParser)(text),
    ({ line, problem }) =>
      new InvalidSettings({
        where: `${path}:${line}`,
        problem: `this is not valid TOML (${problem})`,
        fix: 'Write each setting as key = "value", with text in quotes'
      })
  )
  return yield* sortEntries(path, text, document)
})

const readText = (path: string): Effect.Effect<string, InvalidSettings> =>
  Effect.mapError(
    Effect.map(readSmallFile(path), decodeText),
    (problem) => new InvalidSettings({ where: path, problem, fix: "Make it a readable UTF-8 file, or remove it" })
  )

/** Undefined when there is no file. Keys are checked here, and values by whoever reads them. */
export const readConfigFile = (path: string): Effect.Effect<ConfigFile | undefined, InvalidSettings> =>
  isAbsent(path) ? Effect.succeed(undefined) : Effect.flatMap(readText(path), (text) => parse(path, text))

/** Reads only the lines that set `keys`, each on its own, so that no fault costs more than its line. */
export const readConfigKeys: (
  path: string,
  keys: ReadonlyArray<string>,
  skip: (fault: InvalidSettings) => void
) => Effect.Effect<ConfigFile | undefined> = Effect.fnUntraced(function* (path, keys, skip) {
  if (isAbsent(path)) return undefined
  const text = yield* Effect.catchAll(readText(path), (fault) =>
    Effect.as(
      Effect.sync(() => skip(fault)),
      ""
    )
  )
  const lines = Arr.takeWhile(text.split(/\r?\n/), (line) => !line.trimStart().startsWith("["))
  const scalars = new Map<string, Given>()
  for (const key of keys) {
    const index = lines.findIndex((line) => fold(keyOf(line)) === key)
    // The blank lines keep its number.
    const parsed = yield* Effect.either(parse(path, index < 0 ? "" : "\n".repeat(index) + lines[index]))
    if (Either.isLeft(parsed)) skip(parsed.left)
    else for (const [name, given] of parsed.right.scalars) scalars.set(name, given)
  }
  return { ...(yield* Effect.orDie(parse(path, ""))), scalars }
})
