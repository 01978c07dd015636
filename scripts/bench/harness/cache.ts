// What a provider's prefix cache could not serve of a run's requests, worked out from their bodies alone, so that it
// measures any client. Sizes are bytes of JSON, at four to a token. Nothing expires, and each request sees all before it.

import { hash } from "node:crypto"
import { isClaude, takesBreakpoints } from "../../../src/model/caching.ts"
import { type Fields, fieldsOf, listOf, stringOf } from "../../../src/model/json.ts"

export interface Sent {
  readonly protocol: "chat" | "anthropic" | "openai"
  readonly body: string
}

export interface Bill {
  /** All input. */
  readonly total: number
  /** The input that the cache could not serve. */
  readonly uncached: number
  /** The input if each distinct piece were paid for once: a tool, a paragraph of the instructions, or a part of a message. */
  readonly limit: number
}

/** Providers cache no prefix below 1,024 tokens. OpenAI's own cache, before GPT-5.6, then grows by 128. */
const leastBytes = 4096
const stepBytes = 512
/** How many blocks before a mark Anthropic looks for a cached prefix. */
const lookBack = 20

interface Block {
  readonly section: "tools" | "system" | "messages"
  readonly text: string
  readonly isMarked: boolean
}

const markFields = ["cache_control", "prompt_cache_breakpoint"]

const blockOf = (section: Block["section"], role: unknown, part: unknown): Block => {
  const fields = fieldsOf(part)
  const { text } = typeof part === "string" ? { text: part } : fields
  const content = JSON.stringify(text ?? part, (key, value) => (markFields.includes(key) ? undefined : value))
  return { section, text: JSON.stringify(role ?? "") + content, isMarked: markFields.some((field) => field in fields) }
}

const partsOf = (content: unknown): ReadonlyArray<unknown> =>
  Array.isArray(content) ? content : content ? [content] : []

/** A model reads neither a deferred tool, nor the line that Claude Code sends for billing. */
const isRead = (part: unknown): boolean => {
  const { defer_loading, text } = fieldsOf(part)
  return defer_loading !== true && !stringOf(text).startsWith("x-anthropic-billing-header:")
}

/** In the order in which a model reads them. A string and a lone text part are the same to it. */
const blocksOf = (body: Fields): ReadonlyArray<Block> => [
  ...listOf(body.tools)
    .filter(isRead)
    .map((tool) => blockOf("tools", "", tool)),
  ...partsOf(body.system ?? body.instructions)
    .filter(isRead)
    .map((part) => blockOf("system", "", part)),
  ...partsOf(body.messages ?? body.input).flatMap((item) => {
    const { role, content, tool_calls } = fieldsOf(item)
    const section = role === "system" || role === "developer" ? "system" : "messages"
    const parts = role === undefined ? [item] : [...partsOf(content), ...listOf(tool_calls)]
    return parts.map((part) => blockOf(section, role, part))
  })
]

/** A prefix that a cache can hold. */
interface Prefix {
  readonly digest: string
  readonly bytes: number
}

const prefixesOf = (
  start: string,
  pieces: Iterable<string | Buffer>,
  salt: (index: number) => string = () => ""
): Array<Prefix> => {
  let last: Prefix = { digest: start, bytes: 0 }
  return Array.from(pieces, (piece, index) => {
    const digest = hash("sha1", last.digest + salt(index) + hash("sha1", piece))
    last = { digest, bytes: last.bytes + Buffer.byteLength(piece) }
    return last
  })
}

/** The prefixes that a request can read from the cache, and those that it leaves there. */
const reach = (
  { protocol }: Sent,
  body: Fields,
  blocks: ReadonlyArray<Block>
): Record<"read" | "written", Array<Prefix>> => {
  const model = String(body.model)
  const start = JSON.stringify([model, body.prompt_cache_key])
  const texts = blocks.map(({ text }) => text)
  const isAnthropic = protocol === "anthropic" || isClaude(model)
  if (!isAnthropic && !takesBreakpoints(model)) {
    const bytes = Buffer.from(texts.join(""))
    const steps = Array.from({ length: Math.floor(bytes.length / stepBytes) }, (_, step) =>
      bytes.subarray(step * stepBytes, (step + 1) * stepBytes)
    )
    const all = prefixesOf(start, steps)
    return { read: all, written: all }
  }
  // At Anthropic a change of `tool_choice` loses the messages, and keeps the tools and the instructions.
  const choice = isAnthropic ? JSON.stringify(fieldsOf(body.tool_choice).type ?? body.tool_choice ?? "auto") : ""
  const all = prefixesOf(start, texts, (index) => (blocks[index]?.section === "messages" ? choice : ""))
  const marksEnd = !isAnthropic || body.cache_control !== undefined
  const marks = blocks.flatMap(({ isMarked }, index) =>
    isMarked || (marksEnd && index === blocks.length - 1) ? [index] : []
  )
  const isInReach = (index: number): boolean => marks.some((mark) => mark >= index && mark - index < lookBack)
  return {
    read: isAnthropic ? all.filter((_, index) => isInReach(index)) : all,
    written: all.filter((_, index) => marks.includes(index))
  }
}

/** `requests` are in the order in which they arrived. */
export const billOf = (requests: Iterable<Sent>): Bill => {
  const [cache, pieces] = [new Set<string>(), new Set<string>()]
  let [total, uncached, limit] = [0, 0, 0]
  for (const request of requests) {
    const body = fieldsOf(JSON.parse(request.body))
    const blocks = blocksOf(body)
    const size = blocks.reduce((size, { text }) => size + Buffer.byteLength(text), 0)
    const { read, written } = reach(request, body, blocks)
    total += size
    uncached += size - (read.findLast(({ digest }) => cache.has(digest))?.bytes ?? 0)
    for (const { digest, bytes } of written) if (bytes >= leastBytes) cache.add(digest)
    for (const piece of blocks.flatMap(({ section, text }) =>
      section === "system" ? text.split(/(?<=\\n\\n)/) : [text]
    )) {
      if (!pieces.has(piece)) limit += Buffer.byteLength(piece)
      pieces.add(piece)
    }
  }
  return { total, uncached, limit }
}
