import { isUtf8 } from "node:buffer"
import { maxFileBytes } from "./files.ts"
import { finder, lineAt, nearMiss } from "./nearMiss.ts"

// Files are handled as Latin-1, one character a byte, so bytes that are not valid UTF-8 come back as they were.

const withLf = (text: string): string => text.replaceAll("\r\n", "\n")

const bytesOf = (text: string): string => withLf(Buffer.from(text).toString("latin1"))

/** Turns positions in `text` with CRLF as LF into positions in `text`. They must be asked for in order. */
const positionsIn = (text: string): ((index: number) => number) => {
  let passed = 0
  let next = text.indexOf("\r\n")
  return (index) => {
    for (; next >= 0 && next < index + passed; next = text.indexOf("\r\n", next + 2)) passed++
    return index + passed
  }
}

/** The ending of the line that holds a position, or of the line before when it has none. Ask in order. */
const endingsIn = (text: string): ((position: number) => string) => {
  const last = text.lastIndexOf("\n")
  let next = -1
  return (position) => {
    if (next < position) next = position > last ? last : text.indexOf("\n", position)
    return text[next - 1] === "\r" ? "\r\n" : "\n"
  }
}

/** How much two texts share at their start, and then at their end. */
const shared = (a: string, b: string): readonly [head: number, tail: number] => {
  const most = Math.min(a.length, b.length)
  let head = 0
  let tail = 0
  while (head < most && a[head] === b[head]) head++
  while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++
  return [head, tail]
}

const notFound = (file: Buffer, old: string): Error => {
  const advice =
    old.includes("\uFFFD") && !isUtf8(file)
      ? "\uFFFD stands for bytes that are not UTF-8, so match only the text beside it"
      : (nearMiss(withLf(new TextDecoder().decode(file)), withLf(old)) ??
        "Nothing in the file is close. Read it again and copy the text exactly")
  return new Error(`\`old\` was not found. ${advice}`)
}

/**
 * Replaces the one occurrence of `old`, or all of them, whichever line endings either side has, or throws why it cannot.
 * Only the part that differs is rewritten, and its lines take the endings of those that they replace.
 */
export const splice = (file: Buffer, old: string, replacement: string, all = false): Buffer => {
  const text = file.toString("latin1")
  const [plain, from, to] = [withLf(text), bytesOf(old), bytesOf(replacement)]
  const find = finder(plain, from)
  const first = find(0)
  if (first.length < from.length) throw notFound(file, old)
  const again = all ? undefined : find(first.at + 1)
  if (again?.length === from.length) {
    const lines = `${lineAt(plain, first.at)} and ${lineAt(plain, again.at)}`
    throw new Error(
      `\`old\` is not unique: it is first found at lines ${lines}. Include more of the text around it, or set replace_all`
    )
  }
  if (from === to) throw new Error("`old` and `new` are the same, line endings aside, so there is nothing to change")

  const [head, tail] = shared(from, to)
  const [positionOf, endingAt] = [positionsIn(text), endingsIn(text)]
  const fresh = to.slice(head, to.length - tail)
  let result = ""
  let done = 0
  for (let found = first; found.length === from.length; found = again ?? find(found.at + from.length)) {
    const start = positionOf(found.at + head)
    const end = positionOf(found.at + from.length - tail)
    const endings = text.slice(start, end).match(/\r?\n/g)?.values()
    result += text.slice(done, start) + fresh.replaceAll("\n", () => endings?.next().value ?? endingAt(start))
    done = end
    if (result.length > 2 * maxFileBytes) throw new Error(`it would grow past ${2 * maxFileBytes} bytes. Use bash`)
  }
  return Buffer.from(result + text.slice(done), "latin1")
}
