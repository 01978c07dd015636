import { StringDecoder } from "node:string_decoder"
import { boundary } from "../delegation/text.ts"

export interface Output {
  readonly add: (chunk: Buffer) => void
  /** Adds a line of our own, after the last chunk. */
  readonly note: (line: string) => void
  /** What was kept since the last call, ending in a newline unless it is empty. */
  readonly take: () => string
  /** The same, after the last chunk. */
  readonly text: () => string
}

/** Keeps the start and the end of a command's output, in the same memory however much there is. */
export const makeOutput = (length = 30_000): Output => {
  const [headLength, tailLength] = [length / 3, (length * 2) / 3]
  const decoder = new StringDecoder()
  let head: string | undefined
  let tail = ""
  let dropped = 0

  const append = (text: string) => {
    tail += text
    if (head === undefined) {
      if (tail.length <= headLength) return
      head = tail.slice(0, boundary(tail, headLength))
      tail = tail.slice(head.length)
    }
    const excess = boundary(tail, Math.max(0, tail.length - tailLength))
    dropped += excess
    tail = tail.slice(excess)
  }

  const take = (): string => {
    const text = `${head ?? ""}${dropped > 0 ? `\n[… ${dropped} characters left out …]\n` : ""}${tail}`
    head = undefined
    tail = ""
    dropped = 0
    return text === "" || text.endsWith("\n") ? text : `${text}\n`
  }

  return {
    take,
    add: (chunk) => append(decoder.write(chunk)),
    note: (line) => {
      append(decoder.end())
      append(`${tail === "" || tail.endsWith("\n") ? "" : "\n"}${line}\n`)
    },
    text: () => {
      append(decoder.end())
      return take()
    }
  }
}
