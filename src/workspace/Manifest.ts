import { createHash } from "node:crypto"
import { type Stats, statSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { replaceFile } from "../sessions/disk.ts"
import { appendRecord, attempt, readRecords } from "./disk.ts"
import { type Entry, hasBlob, type Site } from "./Entry.ts"
import { git, records } from "./git.ts"
import { isHistory } from "./paths.ts"

/** An entry, and how its file looked then. `ctime` is 0 when a further change might look the same. */
export interface Seen extends Entry {
  readonly ctime: number
  readonly mtime: number
  readonly ino: number
  readonly uid: number
  readonly gid: number
}

/** A clock ticks every few milliseconds, and on some file systems only every two seconds. */
const tickMs = (stat: Stats): number => (stat.ctimeMs % 1000 === 0 ? 2000 : 20)

/** `at` is a time before the file was looked at. */
export const seen = ({ kind, mode, oid, size }: Entry, stat: Stats, at: number): Seen => {
  const ctime = stat.ctimeMs + tickMs(stat) < at ? stat.ctimeMs : 0
  return { kind, mode, oid, size, ctime, mtime: stat.mtimeMs, ino: stat.ino, uid: stat.uid, gid: stat.gid }
}

/** An entry whose file must be read again at the next look. */
export const unstamped = (entry: Entry): Seen => ({ ...entry, ctime: 0, mtime: 0, ino: 0, uid: 0, gid: 0 })

export const looksSame = (known: Seen, stat: Stats): boolean =>
  known.ctime === stat.ctimeMs && known.mtime === stat.mtimeMs && known.ino === stat.ino

export const gitMode = ({ kind, mode }: Entry): number =>
  kind === "link" ? 0o120000 : mode & 0o100 ? 0o100755 : 0o100644

type Row = readonly [string] | readonly [string, Entry["kind"], string, ...Array<number>]

const rowOf = ([path, it]: readonly [string, Seen | undefined]): Row =>
  it ? [path, it.kind, it.oid, it.mode, it.size, it.ctime, it.mtime, it.ino, it.uid, it.gid] : [path]

/** Below this many files, looking at each is quicker than starting git. */
const worthIndexing = 1000

/** Reading this many rows more costs less than replacing the file. */
const spareRows = 200

/** An index for `git diff-files` to compare the disk with. git itself would make one only by reading every file again. */
export const indexOf = (files: ReadonlyArray<readonly [string, Seen]>): Buffer => {
  const lengthOf = (path: string): number => (62 + path.length + 8) & ~7
  const index = Buffer.alloc(files.reduce((sum, [path]) => sum + lengthOf(path), 32))
  const view = new DataView(index.buffer, index.byteOffset)
  index.write("DIRC\0\0\0\x02")
  view.setUint32(8, files.length)
  let at = 12
  for (const [path, file] of files) {
    view.setUint32(at, file.ctime / 1000)
    view.setUint32(at + 8, file.mtime / 1000)
    view.setUint32(at + 20, file.ino)
    view.setUint32(at + 24, gitMode(file))
    view.setUint32(at + 28, file.uid)
    view.setUint32(at + 32, file.gid)
    view.setUint32(at + 36, file.size)
    index.write(file.oid, at + 40, "hex")
    view.setUint16(at + 60, Math.min(path.length, 0xfff))
    index.write(path, at + 62, "latin1")
    at += lengthOf(path)
  }
  createHash("sha1").update(index.subarray(0, at)).digest().copy(index, at)
  return index
}

/** The latest snapshot: everything in the workspace, as it was last seen. It is stored as a log of its updates. */
export class Manifest {
  readonly entries = new Map<string, Seen>()
  /** Whether the ignore rules may have changed since they were applied to what is left out. */
  hasNewRules = false
  /** Every path that has held a file or a link, and no longer does. */
  private readonly vacated = new Set<string>()
  /** The paths that git does not watch for us. */
  private readonly unindexed = new Set<string>()
  private readonly file: string
  private version: string
  private rows = 0

  /** Reads it from disk: as it is, or as it was when it had this `length`. */
  constructor({ store }: Site, length?: number) {
    this.file = `${store}/manifest.jsonl`
    this.version = this.versionOnDisk()
    for (const rows of readRecords(this.file, length) as Array<Array<Row>>) {
      for (const [path, kind, oid = "", mode = 0, size = 0, ctime = 0, mtime = 0, ino = 0, uid = 0, gid = 0] of rows)
        this.set(path, kind && { kind, mode, oid, size, ctime, mtime, ino, uid, gid })
      this.hasNewRules = true
      this.rows += rows.length
    }
  }

  /** False once another process has written to it. */
  get isCurrent(): boolean {
    return this.version === this.versionOnDisk()
  }

  /** In bytes. It only grows, until `compact`. */
  get length(): number {
    return statSync(this.file).size
  }

  hasHeldFile(path: string): boolean {
    return hasBlob(this.entries.get(path)) || this.vacated.has(path)
  }

  /** The entries whose content is not kept. */
  unkept(): Array<readonly [string, Seen]> {
    return this.watched().filter(([, { kind }]) => kind === "omitted" || kind === "oversize")
  }

  update(found: ReadonlyMap<string, Seen | undefined>): void {
    if (found.size === 0) return
    appendRecord(this.file, Array.from(found, rowOf))
    this.rows += found.size
    this.version = this.versionOnDisk()
    for (const [path, entry] of found) this.set(path, entry)
  }

  /** Forgets its past, and takes that off the disk once it has grown long. */
  compact(): void {
    this.vacated.clear()
    if (this.rows < this.entries.size * 1.25 + spareRows) return
    replaceFile(this.file, JSON.stringify(Array.from(this.entries, rowOf)))
    this.rows = this.entries.size
    this.version = this.versionOnDisk()
  }

  /** Every path that may have changed. git looks at a large number of files in half the time, and off our thread. */
  suspects(site: Site): Effect.Effect<ReadonlyArray<string>, SnapshotFailed> {
    const env = { GIT_WORK_TREE: site.workspace }
    const reported = git(site, ["diff-files", "--name-only", "-z"], { env })
    return Effect.flatMap(
      attempt(() => this.reindex(site)),
      () =>
        this.unindexed.size === this.entries.size
          ? Effect.succeed([...this.unindexed])
          : Effect.match(reported, {
              // The index still has the files that have gone since it was written.
              onSuccess: (ran) => [
                ...new Set([...this.unindexed, ...records(ran).filter((it) => this.entries.has(it))])
              ],
              // The workspace itself has gone, say.
              onFailure: () => [...this.entries.keys()]
            })
    )
  }

  /** git compares whole seconds, so it is given only files whose last change was in an earlier one. */
  private reindex({ store }: Site): void {
    if (this.unindexed.size < worthIndexing) return
    const limit = Date.now() - 2000
    const isSettled = ([path, entry]: readonly [string, Seen]): boolean =>
      hasBlob(entry) && entry.ctime > 0 && entry.ctime < limit && !isHistory(path)
    if (this.watched().filter(isSettled).length < worthIndexing) return
    const files = [...this.entries].filter(isSettled).sort(([a], [b]) => (a < b ? -1 : 1))
    replaceFile(`${store}/index`, indexOf(files))
    for (const [path] of files) this.unindexed.delete(path)
  }

  private watched(): Array<readonly [string, Seen]> {
    return Array.from(this.unindexed, (path) => [path, this.entries.get(path) as Seen])
  }

  private set(path: string, entry: Seen | undefined): void {
    if (!hasBlob(entry) && hasBlob(this.entries.get(path))) this.vacated.add(path)
    if (entry === undefined) {
      this.entries.delete(path)
      this.unindexed.delete(path)
    } else {
      this.entries.set(path, entry)
      this.unindexed.add(path)
    }
  }

  private versionOnDisk(): string {
    const stat = statSync(this.file, { throwIfNoEntry: false })
    return `${stat?.size} ${stat?.ctimeMs}`
  }
}
