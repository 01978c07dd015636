import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { messageOf } from "../delegation/text.ts"

export const maxFileBytes = 256 * 1024

const utf8 = new TextDecoder()

/** UTF-8 as text, with LF line ends and no BOM. */
export const decodeText = (bytes: Uint8Array): string => utf8.decode(bytes).replace(/\r\n?/g, "\n")

/** The bytes of a small text file that a person wrote, or why it cannot be read. */
export const readSmallFile = (path: string, limit = maxFileBytes): Either.Either<Buffer, string> => {
  let fd: number | undefined
  try {
    // Opening a FIFO would otherwise wait for a writer.
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK)
    const stats = fstatSync(fd)
    if (!stats.isFile()) return Either.left("it is not a regular file")
    if (stats.size > limit) return Either.left(`it has ${stats.size} bytes and the limit is ${limit}`)
    const buffer = Buffer.allocUnsafe(stats.size)
    const bytes = buffer.subarray(0, readSync(fd, buffer))
    return bytes.includes(0) ? Either.left("it is not UTF-8 text") : Either.right(bytes)
  } catch (error) {
    return Either.left(`it cannot be read (${messageOf(error)})`)
  } finally {
    if (fd !== undefined) closeSync(fd)
  }
}

export type ParseToml = (
  text: string
) => Either.Either<Record<string, unknown>, { readonly line: number; readonly problem: string }>

/** Loads the TOML parser. Its errors leave out the lines that smol-toml quotes, which may hold a key. */
export const tomlParser: Effect.Effect<ParseToml> = Effect.promise(async () => {
  const { parse, TomlError } = await import("smol-toml")
  return (text) =>
    Either.try({
      try: () => parse(text),
      catch: (error) => ({
        line: error instanceof TomlError ? error.line : 1,
        problem: messageOf(error).replace(/^Invalid TOML document: |\n[\s\S]*/g, "")
      })
    })
})
