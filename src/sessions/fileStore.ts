import {
  appendFileSync,
  closeSync,
  fdatasync,
  fstatSync,
  ftruncateSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeSync
} from "node:fs"
import { dirname } from "node:path"
import { promisify } from "node:util"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { StorageFailed } from "../delegation/errors.ts"
import { type LogId, memoryStore, type Store } from "../delegation/WorkerStore.ts"
import { exists, onDisk, privateFile, storageFailed, unlessGone, utf8 } from "./disk.ts"
import { metaPath } from "./Meta.ts"

export const pathOf = ({ dir, name }: LogId): string => `${dir}/${name}.jsonl`

const isJson = (bytes: Uint8Array): boolean => {
  try {
    return typeof JSON.parse(utf8.decode(bytes)) === "object"
  } catch {
    return false
  }
}

/** The whole lines of a log. Its owner also mends its end, so that the next line starts on a line of its own. */
const readLines = (path: string, isOwner: boolean): ReadonlyArray<string> => {
  const bytes = exists(path) ? unlessGone(() => readFileSync(path)) : undefined
  if (bytes === undefined) return []
  const end = bytes.lastIndexOf("\n") + 1
  // An editor may save the last line without its line end, and that line is not torn.
  const isTorn = end < bytes.length && !isJson(bytes.subarray(end))
  if (isOwner && isTorn) truncateSync(path, end)
  else if (isOwner && end < bytes.length) appendFileSync(path, "\n")
  return utf8.decode(isTorn ? bytes.subarray(0, end) : bytes).split("\n")
}

const append = (path: string, lines: ReadonlyArray<string>): void => {
  const bytes = Buffer.from(`${lines.join("\n")}\n`)
  const fd = openSync(path, "a", privateFile.mode)
  let written = 0
  try {
    while (written < bytes.length) written += writeSync(fd, bytes, written)
  } catch (error) {
    // A full disk can take some of the lines, or part of one, and they only make sense together.
    ftruncateSync(fd, fstatSync(fd).size - written)
    throw error
  } finally {
    closeSync(fd)
  }
}

const syncData = promisify(fdatasync)

/** Enough to keep the thread pool busy, without running out of descriptors. */
const syncedAtOnce = 32

/** A file that has been removed meanwhile needs no sync. */
const syncFile = async (path: string): Promise<void> => {
  const fd = unlessGone(() => openSync(path, "r"))
  if (fd !== undefined) await syncData(fd).finally(() => closeSync(fd))
}

/** On ext4, XFS and Btrfs, syncing a new file also makes its name last. */
export const syncPaths = (paths: ReadonlyArray<string>): Effect.Effect<void, StorageFailed> =>
  Effect.forEach(
    Arr.chunksOf(new Set(paths), syncedAtOnce),
    (some) =>
      Effect.tryPromise({
        try: () => Promise.all(some.map(syncFile)),
        catch: (error) => storageFailed(dirname(some[0]), error)
      }),
    { discard: true }
  )

const sync = (logs: ReadonlyArray<LogId>): Effect.Effect<void, StorageFailed> =>
  syncPaths(logs.flatMap((log) => [metaPath(log.dir), pathOf(log)]))

/**
 * Each log is a JSONL file in its session's directory. An append has reached the kernel when it returns,
 * so it survives the process being killed.
 */
export const fileStore: Store = {
  read: (log) => onDisk(pathOf(log), () => readLines(pathOf(log), true)),
  append: (log, lines) => onDisk(pathOf(log), () => append(pathOf(log), lines)),
  bytes: (log) => onDisk(pathOf(log), () => statSync(pathOf(log), { throwIfNoEntry: false })?.size ?? 0),
  remove: (log) => onDisk(pathOf(log), () => rmSync(pathOf(log), { force: true })),
  sync
}

/**
 * For looking at a session that another process may be writing. What is written to it stays in memory, so a session
 * of an older format can be read as if it had been migrated. A log that has no file is read from `shared`.
 */
export const readersStore = (shared?: Store): Store => {
  const written = memoryStore()
  const removed = new Set<string>()
  const onFile = (log: LogId): Effect.Effect<ReadonlyArray<string>, StorageFailed> =>
    Effect.flatMap(
      onDisk(pathOf(log), () => (removed.has(pathOf(log)) ? [] : readLines(pathOf(log), false))),
      (lines) => (lines.length === 0 && shared !== undefined ? shared.read(log) : Effect.succeed(lines))
    )
  return {
    read: (log) => Effect.zipWith(onFile(log), written.read(log), (stored, added) => stored.concat(added)),
    append: written.append,
    bytes: fileStore.bytes,
    remove: (log) => Effect.map(written.remove(log), () => void removed.add(pathOf(log)))
  }
}
