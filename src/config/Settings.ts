import { homedir } from "node:os"
import { dirname, isAbsolute, join } from "node:path"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Struct from "effect/Struct"
import type { Tier } from "../delegation/Tier.ts"
import { clip } from "../delegation/text.ts"
import type { Price } from "../model/prices.ts"
import { type LogFormat, type LogLevel, type LogPlace, quote } from "../telemetry/line.ts"
import { type Given, readConfigFile, readConfigKeys } from "./configFile.ts"
import { InvalidSettings } from "./InvalidSettings.ts"
import type { McpServer } from "./mcpServers.ts"
import { type Kind, type Scalar, table } from "./table.ts"

export { InvalidSettings }

export type Environment = Readonly<Record<string, string | undefined>>

/** How the bundled host runs. A limit that is undefined takes the default of the part that enforces it. */
export interface Settings {
  /** Where state lives. Absolute. */
  readonly home: string
  readonly userHome: string
  /** Where config.toml was looked for, and whether it was there. */
  readonly configFile: string
  readonly configFound: boolean
  /** The environment without its blank variables, over `[env]` of config.toml. It holds keys: never print it. */
  readonly env: Environment
  readonly model?: string | undefined
  readonly childModel?: string | undefined
  readonly baseUrl?: string | undefined
  readonly apiKey?: Redacted.Redacted | undefined
  /** From the model that a role file names to a model of ours. */
  readonly modelAliases: Readonly<Record<string, string>>
  /** Those that are enabled, by name. They can hold keys: never print them. */
  readonly mcpServers: Readonly<Record<string, McpServer>>
  readonly sandbox: Tier
  readonly network: boolean
  /** What fenced sessions may read, write and learn beyond the defaults. The paths are absolute. */
  readonly readPaths: ReadonlyArray<string>
  readonly writePaths: ReadonlyArray<string>
  readonly passEnv: ReadonlyArray<string>
  readonly parallel: number
  readonly memory: boolean
  readonly snapshots: boolean
  readonly tokenBudget?: number | undefined
  /** In US dollars. */
  readonly costBudget?: number | undefined
  /** By model, for those that neither their provider nor the table prices. */
  readonly prices: Readonly<Record<string, Price>>
  readonly maxRounds?: number | undefined
  readonly maxRequests?: number | undefined
  /** The model's window, so that history is compacted before the provider refuses it. */
  readonly contextTokens?: number | undefined
  readonly stall?: Duration.Duration | undefined
  readonly firstToken?: Duration.Duration | undefined
  readonly maxAttempts?: number | undefined
  readonly maxOutputTokens?: number | undefined
  /** The daemon's: tasks that run at once, and that one tenant may have waiting. */
  readonly maxTasks: number
  readonly maxQueued: number
  /** How long the daemon keeps an idle session. Without it, for ever. */
  readonly retention?: Duration.Duration | undefined
  /** Holds the daemon's token. Absolute. */
  readonly tokenFile?: string | undefined
  /** Whether an answer to a task's question may grant more than `sandbox`. */
  readonly allowGrants: boolean
  readonly log: LogPlace
  readonly logFormat: LogFormat
  readonly logLevel: LogLevel
}

/** Flags, or an embedder's options. Each scalar is its value or the text that its variable would hold. */
export type Overrides = { readonly [Name in Scalar]?: Settings[Name] | string | undefined } & {
  /** Stands in for `process.env`. */
  readonly env?: Environment | undefined
  /** Added to those in config.toml. */
  readonly modelAliases?: Settings["modelAliases"] | undefined
  readonly prices?: Settings["prices"] | undefined
}

const defaults = {
  sandbox: "workspace-write",
  network: false,
  readPaths: [],
  writePaths: [],
  passEnv: [],
  parallel: 1,
  memory: true,
  snapshots: true,
  maxTasks: 512,
  maxQueued: 1000,
  allowGrants: false,
  log: "files",
  logFormat: "logfmt",
  logLevel: "info"
} satisfies Partial<Settings>

/** A relative path would lead into the workspace, and the XDG specification says to ignore one. */
const ifAbsolute = (path: string | undefined): string | undefined =>
  path !== undefined && isAbsolute(path) ? path : undefined

const asText = (value: Overrides[Scalar], { separator, unit = "" }: Kind<unknown>): string => {
  if (typeof value === "string" && separator !== undefined) return value.replaceAll(separator, "\n")
  if (typeof value !== "object" || value === null) return String(value ?? "")
  if (Duration.isDuration(value)) return `${Duration.toSeconds(value)}${unit}`
  return "join" in value ? value.join("\n") : Redacted.value(value)
}

const asGiven = (text: string, where: string): Given => ({ text: text.trim(), where })

const unlessBlank = (text: string, where: string): Given | undefined => (text.trim() ? asGiven(text, where) : undefined)

/** Hides the parts of a URL that can hold a password or a key. */
const show = (text: string): string => quote(clip(text.replace(/^(\w+:\/\/)?.*@/s, "$1…@").replace(/\?.*/s, "?…"), 200))

/** For a program that uses a few of the command's settings, and must not be stopped by a typo that was meant for the command. */
export interface Borrowing {
  readonly only: ReadonlyArray<Scalar>
  /** Hears of each of those that is faulty in config.toml, and is then passed over. */
  readonly skip: (fault: InvalidSettings) => void
}

/** Reads each setting from `overrides`, else the environment, else config.toml. It never looks in a workspace. */
export const loadSettings: (overrides?: Overrides, borrowing?: Borrowing) => Effect.Effect<Settings, InvalidSettings> =
  Effect.fnUntraced(function* (overrides: Overrides = {}, borrowing?: Borrowing) {
    const env = Object.fromEntries(Object.entries(overrides.env ?? process.env).filter(([, value]) => value?.trim()))
    const userHome = ifAbsolute(env.HOME) ?? ifAbsolute(homedir()) ?? "/"
    const ours = (variable: string, fallback: string): string =>
      join(ifAbsolute(env[variable]) ?? join(userHome, fallback), "effect-subagent")
    const configFile = join(ours("XDG_CONFIG_HOME", ".config"), "config.toml")
    const file = yield* borrowing
      ? readConfigKeys(
          configFile,
          borrowing.only.map((name) => table[name].key),
          borrowing.skip
        )
      : readConfigFile(configFile)

    const scalars: Record<string, unknown> = {}
    for (const name of borrowing?.only ?? Struct.keys(table)) {
      const { key, kind }: { readonly key: string; readonly kind: Kind<unknown> } = table[name]
      const variable = `SUBAGENT_${key.toUpperCase()}`
      // An empty list is a value: it takes back what the other sources would open.
      const option = Array.isArray(overrides[name]) ? asGiven : unlessBlank
      const direct =
        option(asText(overrides[name], kind), `Option ${name}`) ?? unlessBlank(asText(env[variable], kind), variable)
      const given = direct ?? file?.scalars.get(key)
      if (given === undefined) continue
      const value = kind.read(given.text, { userHome, base: direct ? "." : dirname(configFile) })
      if (value !== undefined) {
        scalars[name] = value
        continue
      }
      const problem = `${kind.secret ? "the value" : show(given.text)} is not valid for ${key}`
      const fault = new InvalidSettings({ where: given.where, problem, fix: `Set it to ${kind.expected}` })
      if (direct || borrowing === undefined) return yield* fault
      borrowing.skip(fault)
    }

    return {
      ...defaults,
      home: ours("XDG_STATE_HOME", ".local/state"),
      ...(scalars as Partial<Settings>),
      userHome,
      configFile,
      configFound: file !== undefined,
      mcpServers: file?.mcpServers ?? {},
      env: { ...file?.env, ...env },
      prices: { ...file?.prices, ...overrides.prices },
      modelAliases: { ...file?.modelAliases, ...overrides.modelAliases }
    }
  })
