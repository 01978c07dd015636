// A command can put a link anywhere in the workspace at any moment, so nothing here reads or writes through one.

import * as fs from "node:fs"
import { basename, dirname } from "node:path"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { codeOf, messageOf } from "../delegation/text.ts"
import { SnapshotFailed } from "../delegation/Workspace.ts"
import { removeDirectory, unlessGone } from "../sessions/disk.ts"
import { native, toText } from "./paths.ts"

export const orTurnOff = "or have the operator set snapshots = false to work without undo"

const failed = (error: unknown): SnapshotFailed => {
  if (error instanceof SnapshotFailed) return error
  return codeOf(error) === "ENOSPC" || codeOf(error) === "EDQUOT"
    ? new SnapshotFailed({
        problem: "The disk is too full for a snapshot",
        fix: `Free some space, for example with \`subagent rm --older-than 30d\`, ${orTurnOff}`
      })
    : new SnapshotFailed({ problem: `The snapshots failed: ${messageOf(error)}`, fix: `Put that right, ${orTurnOff}` })
}

export const attempt = <A>(work: () => A): Effect.Effect<A, SnapshotFailed> => Effect.try({ try: work, catch: failed })

export const remove = (path: string): Effect.Effect<void, SnapshotFailed> =>
  Effect.mapError(removeDirectory(path), failed)

const sliceMs = 5

const breathe = Effect.async<void>((resume) => void setImmediate(() => resume(Effect.void)))

/** Synchronous calls are several times quicker than the thread pool. Between slices, other sessions get their turn. */
export const inSlices: <A>(items: Iterable<A>, work: (item: A) => void) => Effect.Effect<void, SnapshotFailed> =
  Effect.fnUntraced(function* (items, work) {
    const rest = items[Symbol.iterator]()
    const finishes = attempt(() => {
      for (const end = Date.now() + sliceMs; Date.now() < end;) {
        const next = rest.next()
        if (next.done) return true
        work(next.value)
      }
      return false
    })
    while (!(yield* finishes)) yield* breathe
  })

/** Gives undefined when `work` throws one of `codes`. */
export const unless = <A>(codes: ReadonlyArray<string>, work: () => A): A | undefined => {
  try {
    return work()
  } catch (error) {
    if (codes.includes(codeOf(error) ?? "")) return undefined
    throw error
  }
}

/** What was at the path has gone, or has become something else. */
export const moved: ReadonlyArray<string> = ["ENOENT", "ENOTDIR", "ELOOP", "EINVAL", "EISDIR", "ENXIO"]
export const unreadable: ReadonlyArray<string> = ["EACCES", "EPERM", "ENAMETOOLONG"]

export const statAt = (absolute: string): fs.Stats | undefined =>
  unless(moved, () => fs.lstatSync(native(absolute), { throwIfNoEntry: false }))

/** `use` gets a name that stays with what was opened, wherever that is moved to. Only Linux has such names. */
const opened = <A>(absolute: string, flags: number, use: (fd: number, name: string) => A): A => {
  const fd = fs.openSync(native(absolute), flags | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK)
  try {
    const name = process.platform === "linux" ? `/proc/self/fd/${fd}` : absolute
    const real = name === absolute ? fs.realpathSync.native(native(name), "latin1") : fs.readlinkSync(name, "latin1")
    if (real === absolute) return use(fd, name)
    throw Object.assign(new Error(`${toText(absolute)} is behind a link`), { code: "ELOOP" })
  } finally {
    fs.closeSync(fd)
  }
}

export const inFolder = <A>(absolute: string, use: (folder: string) => A): A =>
  opened(absolute, fs.constants.O_DIRECTORY, (_, name) => use(name))

/** `use` gets such names for a path, which need not exist, and for its folder. */
export const inPlace = (at: string, use: (target: string | Buffer, folder: string) => void): void =>
  inFolder(dirname(at), (folder) => use(native(`${folder}/${basename(at)}`), folder))

/** What is not a folder, or cannot be listed, has none. */
export const namesIn = (folder: string): Array<string> =>
  unless([...moved, ...unreadable], () => inFolder(folder, (name) => fs.readdirSync(native(name), "latin1"))) ?? []

/** Makes a folder and those above it. */
export const makeFolder = (at: string): void => {
  if (statAt(at)?.isDirectory()) return
  makeFolder(dirname(at))
  inPlace(at, (target) => fs.mkdirSync(target))
}

/** The bytes of a plain file, if one is there. */
export const readPlain = (absolute: string): Buffer | undefined =>
  unless(moved, () => opened(absolute, 0, (fd) => (fs.fstatSync(fd).isFile() ? fs.readFileSync(fd) : undefined)))

/** Copies a plain file with its mode and time, if one is there. Where the file system can, the two share their blocks. */
export const copyPlain = (absolute: string, to: string | Buffer): void =>
  unless(moved, () =>
    opened(absolute, 0, (fd, name) => {
      const stat = fs.fstatSync(fd)
      if (!stat.isFile()) return
      fs.copyFileSync(native(name), to, fs.constants.COPYFILE_FICLONE)
      fs.utimesSync(to, stat.atimeMs / 1000, stat.mtimeMs / 1000)
    })
  )

/** Starts on a line of its own, so that a record which a kill cut short spoils no other. */
export const appendRecord = (file: string, record: unknown): void =>
  fs.appendFileSync(file, `\n${JSON.stringify(record)}`)

/** The whole records in a file that `appendRecord` wrote, or in its first `length` bytes. */
export const readRecords = (file: string, length?: number): Array<unknown> =>
  (unlessGone(() => fs.readFileSync(file).toString("utf8", 0, length)) ?? "").split("\n").flatMap((line) => {
    try {
      return [JSON.parse(line) as unknown]
    } catch {
      return []
    }
  })

/** As `readRecords`, but a whole record of another shape is refused. */
export const decodeRecords = <A>(schema: Schema.Schema<A>, file: string): Array<A> =>
  readRecords(file).map((record) => {
    if (Schema.is(schema)(record)) return record
    throw new SnapshotFailed({
      problem: `${file} is damaged`,
      fix: "Restore it from a backup, or delete it and lose what it records"
    })
  })
