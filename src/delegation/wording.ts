// How a person is shown text, counts, time and cost, on a terminal or a page.
import { type Tokens, totalTokens } from "./Usage.ts"

/** What a terminal or a browser obeys: C0 and C1 controls, line separators, and bidi embeddings and the like. */
const obeyed = /[^\P{Cc}\n\t]|[\u2028-\u202e\u2066-\u2069]/gu

const spelled = (control: string): string => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`

/** Untrusted text of any number of lines, with its controls spelled out. */
export const block = (text: string): string => text.replaceAll("\r\n", "\n").replace(obeyed, spelled)

/** Untrusted text as part of one line. */
export const inline = (text: string): string => block(text).replace(/[\n\t]+/g, " ")

/** One line of JSON that is safe to print, and parses to exactly `value`. */
export const jsonLine = (value: unknown): string => JSON.stringify(value).replace(obeyed, spelled)

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`

export const tokenCount = (tokens: number): string => {
  if (tokens < 1000) return counted(tokens, "token")
  return tokens < 1e6 ? `${(tokens / 1e3).toFixed(1)}k tokens` : `${(tokens / 1e6).toFixed(1)}M tokens`
}

export const dollars = (usd: number): string => `$${usd > 0 && usd < 0.1 ? usd.toPrecision(2) : usd.toFixed(2)}`

/** Tokens, how many of them were cached, and their cost if it is known. */
export const spending = (usage: Tokens): string => {
  const { cached_tokens, cost_usd } = usage
  const cached = cached_tokens ? ` (${tokenCount(cached_tokens).split(" ")[0]} cached)` : ""
  const cost = cost_usd === undefined ? "" : `, ${dollars(cost_usd)}`
  return tokenCount(totalTokens(usage)) + cached + cost
}

export const duration = (seconds: number): string => {
  if (seconds < 60) return `${Math.max(0, seconds).toFixed(1)}s`
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${Math.floor(seconds % 60)}s`
  if (seconds < 86_400) return `${Math.floor(seconds / 3600)}h${Math.floor((seconds % 3600) / 60)}m`
  return `${Math.floor(seconds / 86_400)}d`
}

/** What became of the change in a private copy. */
export const mergeWords = {
  applied: "its change is merged",
  conflict: "its change conflicts, and is not merged",
  held: "its change is held, and is not merged",
  nothing: "it changed nothing"
} as const

/** One string of a JSON object. The text may be clipped, so it is searched and not parsed. */
export const stringIn = (json: string, keys: string): string | undefined =>
  new RegExp(`"(?:${keys})"\\s*:\\s*"((?:[^"\\\\]|\\\\.)*)`)
    .exec(json)?.[1]
    ?.replace(/\\(["\\/nt])/g, (_, found: string) => (/[nt]/.test(found) ? " " : found))

/** What a call is about, from its clipped arguments as the model wrote them. */
export const subjectOf = (args: string): string =>
  stringIn(args, "command|cmd|pattern|url|question|intent") ?? stringIn(args, "\\w*path|\\w*file|to|id|prompt") ?? ""

export const cutShort = (stop: string): string => `cut short (${stop.replace("_", " ")})`
