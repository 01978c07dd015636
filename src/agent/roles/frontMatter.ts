import { stripVTControlCharacters } from "node:util"
import * as Either from "effect/Either"
import { decodeText } from "../../config/files.ts"
import { asTyped, foldKey, isRestriction, isTextKey, isToolKey } from "./keys.ts"

// Front matter is often not valid YAML: descriptions hold an unquoted ": " or whole example dialogues. So it is split
// at its keys and each value is read alone. The YAML parser is slow to load and run, so it is the last resort.

const maxToolText = 16_000

const keyLine = /^["'“‘]?([\w-]+|<<|[a-z]+ (?:tools|mode|only))["'”’]?[ \t]*:(?!\/\/)/i
const dialogueKey = /^(user|assistant|commentary|[A-Z].*)$/
const strayKey = /^(?:[^\w#]*(?=\w[\w-]*[\s*"'`”’]*[:=：])|(?=[\w-]+\s+[A-Z[]))([\w-]+)/
const straySwitch = /^\W{0,20}(permission[-_]?mode|sandbox[-_]mode|read_?only(?=\s+true))\b/i
const blockHeader = /^[ \t]*[|>][+\-\d]{0,2}[ \t]*(#.*)?(\n|$)/

/** Each folded key with everything up to the next one, after an entry for what comes before the first. Colours go. */
const split = (header: string): Array<{ key: string; raw: string }> => {
  const margin = /^[ \t]*(?=[^\s#])/m.exec(header)?.[0] ?? ""
  let current = { key: "", raw: "" }
  const entries = [current]
  for (const indented of stripVTControlCharacters(header).split("\n")) {
    const line = indented.startsWith(margin) ? indented.slice(margin.length) : indented
    const match = keyLine.exec(line)
    const written = match?.[1] ?? ""
    const key = written && foldKey(written)
    const isDialogue = current.key === "description" && dialogueKey.test(written) && !isTextKey(key) && !isToolKey(key)
    if (match !== null && !isDialogue) {
      current = { key, raw: line.slice(match[0].length) }
      entries.push(current)
    } else if (line !== "" && !line.startsWith("#")) current.raw += `\n${line}`
  }
  return entries
}

/** A restriction that ended up inside plain text, as when it is indented by mistake or lacks its colon. */
const strayRestrictions = (raw: string): Array<string> => {
  const [first = "", ...others] = raw.split("\n")
  if (others.length === 0) return []
  const mayNest = /^\s*([|>]|$)/.test(first) || /^\s*(["'])(?!.*\1\s*$)/.test(first)
  return others
    .filter((line) => !mayNest || /^\S/.test(line))
    .map((line) => foldKey((straySwitch.exec(line) ?? strayKey.exec(line))?.[1] ?? ""))
    .filter(isRestriction)
}

const withoutComments = (raw: string): string => raw.replace(/(^|[ \t])#.*/gm, "")

const readText = (key: string, raw: string): string => {
  if (blockHeader.test(raw)) return raw.replace(blockHeader, "")
  const text = raw.trim()
  const [, quote, inner = ""] = /^(["'])(.*)\1(?:[ \t]+#[^\n]*)?$/s.exec(text) ?? []
  if (quote === "'") return inner.replaceAll("''", "'")
  if (quote === undefined) return key === "description" ? text.replaceAll("\\n", " ") : withoutComments(text)
  return Either.try(() => String(JSON.parse(`"${inner.replace(/\\\n[ \t]*/g, "").replace(/\s/g, " ")}"`))).pipe(
    Either.getOrElse(() => inner)
  )
}

const mapLine = /^([ \t]+)(?:"([^"\\]*)"|([\w*-]+)):(?: +(\w+))? *$/

/** The usual tool map: `key: word` lines, one or two levels deep. Undefined for anything else. */
const plainMap = (text: string): Record<string, unknown> | undefined => {
  const map: Record<string, unknown> = {}
  let inner: Record<string, unknown> | undefined
  let margin: number | undefined
  for (const line of text.split("\n").filter((line) => line.trim() !== "")) {
    const [, indent = "", quoted, key = quoted, word] = mapLine.exec(line) ?? []
    margin ??= indent.length
    const parent = indent.length === margin ? map : indent.length > margin && word !== undefined ? inner : undefined
    if (key === undefined || parent === undefined || key in parent) return undefined
    if (parent === map) inner = word === undefined ? {} : undefined
    parent[key] = word ?? inner
  }
  return map
}

/** A list stays text, which may be a comma string, a flow list or a block list. Undefined needs the YAML parser. */
export const readPlainTools = (raw: string): unknown => {
  const text = withoutComments(raw.replace(blockHeader, ""))
  return /:(\s|$)|\{/.test(text.replace(/\([^()]*\)/g, "")) ? plainMap(text) : text
}

export interface Document {
  /** By folded key. A key that no role uses has no value, and a tool key in front matter has its text as written. */
  readonly fields: ReadonlyMap<string, unknown>
  /** Decoded on demand: bodies are most of the bytes, and few roles are ever used. */
  readonly body: () => string
}

export const readFrontMatter = (bytes: Buffer): Either.Either<Document, string> => {
  // One character for each byte, so that a match gives an offset.
  const view = bytes.toString("latin1")
  const start = /^(\xef\xbb\xbf)?\s*---[ \t]*(?=[\r\n])/.exec(view)?.[0].length
  if (start === undefined) return Either.left("it does not start with front matter between --- lines")
  const closing = /[\r\n]---+[ \t]*(?=[\r\n]|$)/.exec(view.slice(start))
  if (closing === null) return Either.left("its front matter has no closing --- line")
  const end = start + closing.index
  const bodyStart = end + closing[0].length

  const entries = split(decodeText(bytes.subarray(start, end)))
  const fields = new Map<string, unknown>()
  for (const { key, raw } of entries.slice(1)) {
    if (key === "<<") return Either.left("its front matter merges in another map with <<")
    if (fields.has(key)) {
      if (isRestriction(key)) return Either.left(`it has ${key} twice`)
    } else if (!isToolKey(key)) fields.set(key, isTextKey(key) ? readText(key, raw) : undefined)
    else if (raw.length > maxToolText) return Either.left(`its ${key} has more than ${maxToolText} characters`)
    else fields.set(key, asTyped(raw))
  }
  const stray = entries.flatMap(({ raw }) => strayRestrictions(raw)).find((key) => !fields.has(key))
  if (stray !== undefined) return Either.left(`its ${stray} line must start at the margin and have a colon`)
  if (fields.size === 0) return Either.left("its front matter has no key: value line")
  return Either.right({ fields, body: () => decodeText(bytes.subarray(bodyStart)).trim() })
}
