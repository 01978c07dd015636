import * as fs from "node:fs"
import { promisify } from "node:util"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { InvalidArguments, Whole } from "../delegation/Arguments.ts"
import { readable } from "./access.ts"
import { fileFailed, onFile, openFile, readAt, requireText, startOfCharacter } from "./files.ts"
import { imageTypeOf, loadImage } from "./image.ts"
import { fileAliases, Path, type WorkTool, workTool } from "./WorkTool.ts"

const defaultLines = 2000
const pageBytes = 50_000
const chunkBytes = 256 * 1024

const readChunk = promisify(fs.read)

/** Where a line starts, and its number, which is lower than `wanted` if the file ends first. It gives way between chunks. */
const findLine = Effect.fnUntraced(function* (path: string, fd: number, wanted: number) {
  const found = { line: 1, start: 0 }
  if (wanted === 1) return found
  const buffer = Buffer.allocUnsafe(chunkBytes)
  for (let position = 0; ;) {
    const { bytesRead } = yield* Effect.uninterruptible(
      Effect.tryPromise({
        try: () => readChunk(fd, buffer, 0, chunkBytes, position),
        catch: (error) => fileFailed(path, error)
      })
    )
    if (bytesRead === 0) return found
    const chunk = buffer.subarray(0, bytesRead)
    for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) {
      found.start = position + at + 1
      if (++found.line === wanted) return found
    }
    position += bytesRead
  }
})

/** The start of the character at `position`, unless the line has ended by then. */
const findColumn = Effect.fnUntraced(function* (
  path: string,
  fd: number,
  size: number,
  line: number,
  position: number
) {
  const next = yield* findLine(path, fd, line + 1)
  if (position >= (next.line > line ? next.start : size)) return undefined
  const from = Math.max(0, position - 3)
  return from + (yield* onFile(path, () => startOfCharacter(readAt(fd, from, 4), position - from)))
})

interface Page {
  readonly text: string
  /** How many bytes it shows. */
  readonly length: number
}

/** Numbers whole lines from the start of `bytes`, which hold more than a page unless the file ends. Only a first line is cut. */
const pageOf = (bytes: Buffer, first: number, column: number, limit: number): Page => {
  const lines: Array<string> = []
  const add = (start: number, end: number): void =>
    void lines.push(`${first + lines.length}\t${bytes.toString("utf8", start, end).replace(/^\uFEFF|\r?\n$/g, "")}`)
  let length = 0
  for (let room = pageBytes; length < bytes.length && lines.length < limit;) {
    const end = bytes.indexOf(10, length) + 1 || bytes.length
    if (end > room) break
    room -= String(first + lines.length).length + 1
    add(length, end)
    length = end
  }
  if (lines.length === 0) {
    const end = startOfCharacter(bytes, pageBytes - 1)
    add(0, end)
    const next = `offset ${first} and column ${column + end}, or skip to offset ${first + 1}`
    return { text: `${lines[0]}… [line cut]\n[More follows. Continue with ${next}.]`, length: end }
  }
  if (length < bytes.length) lines.push(`[More follows. Continue with offset ${first + lines.length}.]`)
  return { text: lines.join("\n"), length }
}

export const read: WorkTool = workTool(
  "read",
  "Read a file as numbered lines, or an image.",
  Schema.Struct({
    path: Path,
    offset: Schema.optional(Whole(0, "First line, from 1")),
    limit: Schema.optional(Whole(1, "Most lines")),
    column: Schema.optional(Whole(0)),
    end_line: Schema.optional(Whole(1))
  }),
  {
    unlisted: ["end_line"],
    aliases: {
      path: fileAliases,
      offset: ["start_line", "start_line_one_indexed", "line_start"],
      limit: ["max_lines", "num_lines"],
      end_line: ["end_line_one_indexed_inclusive", "line_end"]
    }
  },
  Effect.fnUntraced(function* ({ path, limit, end_line: last = Infinity, ...from }, { policy, seen, onImage }) {
    const [first, column] = [from.offset || 1, from.column || 1]
    if (last < first) return yield* new InvalidArguments({ field: "end_line", problem: `it is before line ${first}` })
    const { real } = yield* readable(policy, path)
    const { fd, size } = yield* Effect.acquireRelease(
      onFile(path, () => openFile(real)),
      ({ fd }) => Effect.sync(() => fs.closeSync(fd))
    )
    const opening = yield* onFile(path, () => readAt(fd, 0, 8192))
    const type = imageTypeOf(opening)
    if (type !== undefined) {
      const image = yield* loadImage(path, fd, size, type)
      onImage?.(image)
      return `[${type}, ${image.width}x${image.height}, ${size} bytes]`
    }
    yield* onFile(path, () => requireText(opening))
    const { line, start } = yield* findLine(path, fd, first)
    if (line < first || (start === size && size > 0))
      return `[The file ends at line ${start < size ? line : line - 1}.]`

    const position = column === 1 ? start : yield* findColumn(path, fd, size, first, start + column - 1)
    if (position === undefined) return `[Line ${first} ends before column ${column}.]`
    const bytes = yield* onFile(path, () => readAt(fd, position, pageBytes + 1))
    const count = Math.min(limit ?? defaultLines, last - first + 1)
    const page =
      bytes.length === 0
        ? { text: "[The file is empty.]", length: 0 }
        : pageOf(bytes, first, position - start + 1, count)
    seen.add(real, bytes.subarray(0, page.length), position, size)
    return page.text
  }, Effect.scoped)
)
