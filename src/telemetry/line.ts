import * as Cause from "effect/Cause"
import * as HashMap from "effect/HashMap"
import * as Inspectable from "effect/Inspectable"
import type * as Logger from "effect/Logger"
import * as Predicate from "effect/Predicate"
import { clip } from "../delegation/text.ts"

export const logFormats = ["logfmt", "json"] as const
export type LogFormat = (typeof logFormats)[number]

export const logPlaces = ["files", "stderr"] as const
export type LogPlace = (typeof logPlaces)[number]

export const logLevels = ["debug", "info", "warn", "error", "off"] as const
export type LogLevel = (typeof logLevels)[number]

const maxValue = 4000

/** What JSON leaves as it is, yet a terminal obeys or a search for a label would match. */
const misleading = /[\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]|\[(?=sub-\d)/g

/** A JSON string that stays on one line and is safe to print. */
export const quote = (text: string): string => {
  const json = JSON.stringify(text)
  return json.search(misleading) < 0
    ? json
    : json.replace(misleading, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`)
}

const word = /^[\w.:/@+-]+$/
const label = /^\[sub-\d+\]$/
const plainKey = /^(?!(?:time|level|msg|cause)$)[\w.-]+$/

const textOf = (value: unknown): string => {
  if (typeof value === "string") return value
  return String(value instanceof Error ? value : Inspectable.toStringUnknown(value, 0))
}

const field = (format: LogFormat, key: string, value: unknown): string => {
  const text = clip(textOf(value), maxValue)
  const isBare = word.test(text) || (key === "label" && label.test(text))
  if (format === "logfmt") return ` ${key}=${isBare ? text : quote(text)}`
  const isLiteral = typeof value === "boolean" || Number.isFinite(value)
  return `,"${key}":${isLiteral ? text : isBare ? `"${text}"` : quote(text)}`
}

/** One entry as one line, with its newline. No message or annotation can end the line or pose as another field. */
export const formatLine = (format: LogFormat, entry: Logger.Logger.Options<unknown>): string => {
  const { annotations, cause, date, logLevel, message } = entry
  let labelled = ""
  let rest = ""
  HashMap.forEach(annotations, (value, key) => {
    if (key === "label") labelled = field(format, key, value)
    else if (value !== undefined)
      rest += field(format, plainKey.test(key) ? key : `_${key.replace(/[^\w.-]/g, "_")}`, value)
  })
  if (!Cause.isEmpty(cause)) rest += field(format, "cause", Cause.pretty(cause))
  const text = Array.isArray(message) ? message.map(textOf).join(" ") : message
  const fields = field(format, "level", logLevel.label.toLowerCase()) + labelled + field(format, "msg", text) + rest
  return format === "logfmt" ? `time=${date.toISOString()}${fields}\n` : `{"time":"${date.toISOString()}"${fields}}\n`
}

const logfmtField = /([\w.-]+)=("(?:[^"\\]|\\.)*"|\S*) ?/gy

/** The fields of a line in either format. A damaged line has none. */
export const parseLine = (line: string): Readonly<Record<string, unknown>> => {
  try {
    const fields: unknown = line.startsWith("{")
      ? JSON.parse(line)
      : Object.fromEntries(
          Array.from(line.matchAll(logfmtField), ([, key = "", value = ""]): [string, unknown] => [
            key,
            value.startsWith('"') ? JSON.parse(value) : value
          ])
        )
    return Predicate.isRecord(fields) ? fields : {}
  } catch {
    return {}
  }
}
