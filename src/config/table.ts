import { isAbsolute, join, resolve } from "node:path"
import * as Duration from "effect/Duration"
import * as Redacted from "effect/Redacted"
import { maxSeconds } from "../delegation/Arguments.ts"
import { slotCount } from "../delegation/Slots.ts"
import { Tier } from "../delegation/Tier.ts"
import { logFormats, logLevels, logPlaces } from "../telemetry/line.ts"
import { otelVariables } from "../telemetry/variables.ts"

/** How to read one kind of value from text, whichever source it came from. */
export interface Kind<A> {
  /** Completes the sentence "Set it to". */
  readonly expected: string
  /** Undefined when the text is not of this kind. `base` is where a relative path starts. */
  readonly read: (text: string, places: { readonly userHome: string; readonly base: string }) => A | undefined
  /** Keeps the text out of error messages. */
  readonly secret?: true
  /** Marks a list, whose `read` takes one item a line. In a variable, this stands between the items. */
  readonly separator?: string
  /** What follows a number of seconds, when a `Duration` is given. */
  readonly unit?: string
}

const fold = (text: string): string => text.toLowerCase().replace(/[_ ]/g, "-")

const oneOf = <const A extends string>(choices: ReadonlyArray<A>): Kind<A> => ({
  expected: `one of ${choices.join(", ")}`,
  read: (text) => choices.find((choice) => choice === fold(text))
})

const flag: Kind<boolean> = {
  expected: "true or false",
  read: (text) => (/^(true|on|yes|1)$/i.test(text) ? true : /^(false|off|no|0)$/i.test(text) ? false : undefined)
}

const numberIn = (text: string): number => (/^\d[\d_]*(\.\d+)?$/.test(text) ? Number(text.replaceAll("_", "")) : NaN)

const count = (most = Number.MAX_SAFE_INTEGER): Kind<number> => ({
  expected: most === Number.MAX_SAFE_INTEGER ? "a whole number above 0" : `a whole number from 1 to ${most}`,
  // Digits only, because 100.000 is a hundred thousand to half the world.
  read: (text) => (!text.includes(".") && numberIn(text) >= 1 && numberIn(text) <= most ? numberIn(text) : undefined)
})

const dollars: Kind<number> = {
  expected: "a number of US dollars above 0, such as 2.50",
  read: (text) => numberIn(text.replace(/^\$/, "")) || undefined
}

const seconds: Kind<Duration.Duration> = {
  expected: `a number of seconds above 0 and up to ${maxSeconds}`,
  read: (text) => (numberIn(text) > 0 && numberIn(text) <= maxSeconds ? Duration.seconds(numberIn(text)) : undefined)
}

const secondsIn: Readonly<Record<string, number>> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 }

/** A bare number or a capital M could mean two things, and the wrong one would delete too much. */
export const readAge = (text: string): Duration.Duration | undefined => {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?) ?([smhdwSHDW])$/.exec(text.trim()) ?? []
  const seconds = secondsIn[unit.toLowerCase()]
  return seconds === undefined ? undefined : Duration.seconds(Number(amount) * seconds)
}

const age: Kind<Duration.Duration> = {
  expected: "a number above 0 and one of s, m (minutes), h, d or w, such as 30d",
  unit: "s",
  // To many people, zero would mean for ever.
  read: (text) => (/[1-9]/.test(text) ? readAge(text) : undefined)
}

const directory: Kind<string> = {
  expected: "the path of a directory",
  read: (text, { userHome, base }) => {
    if (text === "" || text.includes("\0")) return undefined
    return resolve(base, /^~(\/|$)/.test(text) ? join(userHome, text.slice(1)) : text)
  }
}

const file: Kind<string> = { ...directory, expected: "the path of a file" }

const listOf = (item: Kind<string>, separator: string): Kind<ReadonlyArray<string>> => ({
  ...item,
  expected: `a list of ${item.expected} (in a variable, with "${separator}" between them)`,
  separator,
  read: (text, places) => {
    const lines = text.split("\n").map((line) => line.trim())
    const items = lines.filter((line) => line !== "").map((line) => item.read(line, places))
    return items.every((value) => value !== undefined) ? items : undefined
  }
})

/** A relative path would open something else in each folder that the program is started from. */
const fullPath: Kind<string> = {
  expected: "paths that start with / or ~/ and hold no *",
  read: (text, places) =>
    (isAbsolute(text) || /^~(\/|$)/.test(text)) && !text.includes("*") ? directory.read(text, places) : undefined
}

const variableName: Kind<string> = {
  expected: "names of variables, such as DATABASE_URL or AWS_*",
  read: (text) => (/^(?=.)([a-z_]\w*)?\*?$/i.test(text) ? text : undefined),
  // NAME=value is a likely slip.
  secret: true
}

const modelName: Kind<string> = { expected: "a model name", read: (text) => text || undefined }

const url: Kind<string> = {
  expected: "a URL that starts with http:// or https://",
  read: (text) => (/^https?:\/\//i.test(text) && URL.canParse(text) ? text : undefined)
}

const apiKey: Kind<Redacted.Redacted> = {
  expected: "the key alone, on one line",
  read: (text) => (/^[ -~]+$/.test(text) ? Redacted.make(text) : undefined),
  secret: true
}

/** Every setting outside a table, with its key in config.toml. Its variable is that key in capitals, after `SUBAGENT_`. */
export const table = {
  home: { key: "home", kind: directory },
  model: { key: "model", kind: modelName },
  childModel: { key: "child_model", kind: modelName },
  baseUrl: { key: "base_url", kind: url },
  apiKey: { key: "api_key", kind: apiKey },
  sandbox: { key: "sandbox", kind: oneOf(Tier.literals) },
  network: { key: "network", kind: flag },
  readPaths: { key: "read_paths", kind: listOf(fullPath, ":") },
  writePaths: { key: "write_paths", kind: listOf(fullPath, ":") },
  passEnv: { key: "pass_env", kind: listOf(variableName, ",") },
  parallel: { key: "parallel", kind: count(slotCount) },
  memory: { key: "memory", kind: flag },
  snapshots: { key: "snapshots", kind: flag },
  tokenBudget: { key: "token_budget", kind: count() },
  costBudget: { key: "cost_budget", kind: dollars },
  maxRounds: { key: "max_rounds", kind: count() },
  maxRequests: { key: "max_requests", kind: count() },
  contextTokens: { key: "context_tokens", kind: count() },
  stall: { key: "stall_s", kind: seconds },
  firstToken: { key: "first_token_s", kind: seconds },
  maxAttempts: { key: "max_attempts", kind: count() },
  maxOutputTokens: { key: "max_output_tokens", kind: count() },
  maxTasks: { key: "max_tasks", kind: count() },
  maxQueued: { key: "max_queued", kind: count() },
  retention: { key: "retention", kind: age },
  tokenFile: { key: "token_file", kind: file },
  allowGrants: { key: "allow_grants", kind: flag },
  log: { key: "log", kind: oneOf(logPlaces) },
  logFormat: { key: "log_format", kind: oneOf(logFormats) },
  logLevel: { key: "log_level", kind: oneOf(logLevels) }
} as const

export type Scalar = keyof typeof table

/** Other programs' variables that `[env]` in config.toml may supply, because MCP clients do not pass them on. */
export const suppliedVariables: ReadonlyArray<string> = [
  ...["ANTHROPIC", "OPENAI", "OPENROUTER", "DEEPSEEK"].flatMap((name) => [`${name}_API_KEY`, `${name}_BASE_URL`]),
  "OLLAMA_API_KEY",
  "OLLAMA_HOST",
  "HTTP_PROXY",
  "HTTPS_PROXY",
  "NO_PROXY",
  ...otelVariables
]
