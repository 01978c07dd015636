import { Chalk } from "chalk"
import { type Tokens, totalTokens } from "../delegation/Usage.ts"

/** For safe text. It always paints, and the paint is taken off on the way to a stream that has no colour. */
export const style = new Chalk({ level: 1 })

/** What a terminal obeys: C0 and C1 controls, line separators, and bidi embeddings, overrides and isolates. */
const obeyed = /[^\P{Cc}\n\t]|[\u2028-\u202e\u2066-\u2069]/gu

const spelled = (control: string): string => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`

/** Untrusted text of any number of lines, with its controls spelled out. */
export const block = (text: string): string => text.replaceAll("\r\n", "\n").replace(obeyed, spelled)

/** Untrusted text as part of one line. */
export const inline = (text: string): string => block(text).replace(/[\n\t]+/g, " ")

/** One line of JSON that is safe to print, and parses to exactly `value`. */
export const jsonLine = (value: unknown): string => JSON.stringify(value).replace(obeyed, spelled)

export const margin = "│ "

/** Untrusted text behind a margin, so that none of its lines can pass for one of ours. */
export const quoted = (text: string): string => block(text).replace(/^/gm, margin)

/** An error as the command reports it. Later lines are indented, so that none can pass for another error. */
export const complaint = (message: string): string => `subagent: ${block(message).replaceAll("\n", "\n  ")}`

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`

export const tokenCount = (tokens: number): string => {
  if (tokens < 1000) return counted(tokens, "token")
  return tokens < 1e6 ? `${(tokens / 1e3).toFixed(1)}k tokens` : `${(tokens / 1e6).toFixed(1)}M tokens`
}

/** Tokens, how many of them were cached, and their cost if it is known. */
export const spending = (usage: Tokens): string => {
  const { cached_tokens, cost_usd } = usage
  const cached = cached_tokens ? ` (${tokenCount(cached_tokens).split(" ")[0]} cached)` : ""
  const cost =
    cost_usd === undefined ? "" : `, $${cost_usd > 0 && cost_usd < 0.1 ? cost_usd.toPrecision(2) : cost_usd.toFixed(2)}`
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
