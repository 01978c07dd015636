import * as fs from "node:fs"
import { promisify } from "node:util"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { Whole } from "../delegation/Arguments.ts"
import { boundary } from "../delegation/text.ts"
import { readable } from "./access.ts"
import { fileFailed, onFile, openFile, requireText } from "./files.ts"
import { maxPathLength, SystemText, type WorkTool, workTool } from "./WorkTool.ts"

const defaultLines = 2000
const maxLineLength = 2000
const maxPageLength = 50_000
const chunkBytes = 256 * 1024

/** Enough for one character more than a line may show. */
const maxLineBytes = 4 * (maxLineLength + 1)

const render = (number: number, line: string): string => {
  const text = line.replace(/^\uFEFF|\r?\n$/g, "")
  const cut = text.length > maxLineLength ? `${text.slice(0, boundary(text, maxLineLength))}… [line cut]` : text
  return `${number}\t${cut}`
}

const nothing = Buffer.alloc(0)

/** Takes a file's next chunk, which is empty at its end. Gives the text once it is complete. */
type Page = (chunk: Buffer) => string | undefined

/** Collects the wanted lines from a file's chunks, and holds nothing else. */
const makePage = (first: number, count: number): Page => {
  const lines: Array<string> = []
  let length = 0
  let number = 1
  /** The start of a line that the last chunk left open. */
  let open: Buffer | undefined

  const openText = (): string => open?.toString() ?? ""

  const endLine = (text: () => string) => {
    if (number >= first) {
      const rendered = render(number, text())
      lines.push(rendered)
      length += rendered.length
    }
    open = undefined
    number++
  }

  return (chunk) => {
    for (let at = 0; at < chunk.length; ) {
      if (lines.length >= count || length >= maxPageLength) {
        return `${lines.join("\n")}\n[More follows. Continue with offset ${number}.]`
      }
      const newline = chunk.indexOf(10, at)
      const end = newline < 0 ? chunk.length : newline + 1
      const shownEnd = Math.min(end, at + maxLineBytes)
      if (open === undefined && newline >= 0) endLine(() => chunk.toString("utf8", at, shownEnd))
      else {
        open ??= nothing
        if (number >= first && open.length < maxLineBytes) open = Buffer.concat([open, chunk.subarray(at, shownEnd)])
        if (newline >= 0) endLine(openText)
      }
      at = end
    }
    if (chunk.length > 0) return undefined
    if (open !== undefined) endLine(openText)
    if (lines.length > 0) return lines.join("\n")
    return number === 1 ? "[The file is empty.]" : `[The file ends at line ${number - 1}.]`
  }
}

const readChunk = promisify(fs.read)

/** A small file is read at once. A large one gives way between chunks, which is also where an interrupt lands. */
const readPage = Effect.fnUntraced(function* (path: string, fd: number, size: number, page: Page) {
  const buffer = Buffer.allocUnsafe(Math.min(Math.max(size, 1024), chunkBytes))
  const next =
    size <= chunkBytes
      ? onFile(path, () => fs.readSync(fd, buffer))
      : Effect.tryPromise({
          try: async () => (await readChunk(fd, buffer, 0, buffer.length, null)).bytesRead,
          catch: (error) => fileFailed(path, error)
        }).pipe(Effect.uninterruptible)
  const start = buffer.subarray(0, yield* next)
  yield* onFile(path, () => requireText(start))
  let text = page(start)
  while (text === undefined) text = page(buffer.subarray(0, yield* next))
  return text
})

export const read: WorkTool = workTool(
  "read",
  "Read a text file as numbered lines. Paths are relative to the workspace.",
  Schema.Struct({
    path: SystemText(maxPathLength),
    offset: Schema.optional(Whole(0, "First line, from 1")),
    limit: Schema.optional(Whole(1, "Most lines"))
  }),
  ({ path, offset = 1, limit = defaultLines }, { policy }) =>
    Effect.acquireUseRelease(
      Effect.flatMap(readable(policy, path), ({ real }) => onFile(path, () => openFile(real))),
      ({ fd, size }) => readPage(path, fd, size, makePage(offset, limit)),
      ({ fd }) => Effect.sync(() => fs.closeSync(fd))
    )
)
