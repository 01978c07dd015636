// Content, as git objects. We hash the bytes ourselves, so no line-end rule or filter comes between a file and its blob.

import { createHash } from "node:crypto"
import * as fs from "node:fs"
import { dirname } from "node:path"
import { deflateSync } from "node:zlib"
import * as Effect from "effect/Effect"
import { SnapshotFailed } from "../delegation/Workspace.ts"
import { replaceFile } from "../sessions/disk.ts"
import { attempt, moved, readPlain, statAt, unless, unreadable } from "./disk.ts"
import type { Entry, Site } from "./Entry.ts"
import { git } from "./git.ts"
import { absolute, native } from "./paths.ts"

export const mebibyte = 2 ** 20
export const maxFileBytes = 100 * mebibyte

export const prepareStore = ({ store }: Site): void => {
  if (fs.existsSync(`${store}/HEAD`)) return
  // Not recursive: a session that has been deleted must stay so.
  for (const folder of ["", "/objects", "/objects/info", "/refs", "/info"])
    unless(["EEXIST"], () => fs.mkdirSync(store + folder, 0o700))
  fs.writeFileSync(`${store}/HEAD`, "ref: refs/heads/none\n")
}

const headerOf = (bytes: Buffer): Buffer => Buffer.from(`blob ${bytes.length}\0`)

const oidOf = (bytes: Buffer): string => createHash("sha1").update(headerOf(bytes)).update(bytes).digest("hex")

/** Stores a blob, unless it is the one called `known`. */
export const keep = ({ store }: Site, bytes: Buffer, known?: string): Pick<Entry, "oid" | "size"> => {
  const oid = oidOf(bytes)
  const folder = `${store}/objects/${oid.slice(0, 2)}`
  const file = `${folder}/${oid.slice(2)}`
  if (oid !== known && !fs.existsSync(file)) {
    fs.mkdirSync(folder, { recursive: true })
    // Compressing a large file would hold up every session of this process.
    replaceFile(file, deflateSync(Buffer.concat([headerOf(bytes), bytes]), { level: bytes.length > mebibyte ? 0 : 1 }))
  }
  return { oid, size: bytes.length }
}

export const unkept = (kind: "omitted" | "oversize"): Entry => ({ kind, mode: 0, oid: "", size: 0 })

export const modeOf = (stat: fs.Stats): number => (stat.isSymbolicLink() ? 0o777 : stat.mode & 0o7777)

/** Keeps what `stat` found at a path. Undefined when that is no longer there. */
export const capture = (site: Site, path: string, stat: fs.Stats, known?: string): Entry | undefined => {
  const mode = modeOf(stat)
  if (stat.isDirectory()) return { kind: "folder", mode, oid: "", size: 0 }
  if (stat.size > maxFileBytes) return unkept("oversize")
  const kind = stat.isFile() ? "file" : stat.isSymbolicLink() ? "link" : undefined
  if (kind === undefined) return unkept("omitted")
  const at = absolute(site, path)
  const read = unless(unreadable, () => ({
    bytes: kind === "file" ? readPlain(at) : unless(moved, () => fs.readlinkSync(native(at), "buffer"))
  }))
  return read === undefined ? unkept("omitted") : read.bytes && { kind, mode, ...keep(site, read.bytes, known) }
}

/** Keeps what is at a path now. Behind a link there is nothing. */
export const captureNow = (site: Site, path: string): Entry | undefined => {
  const at = absolute(site, path)
  const folder = dirname(at)
  const stat = statAt(at)
  const isInPlace = stat !== undefined && fs.realpathSync.native(native(folder), "latin1") === folder
  return isInPlace ? capture(site, path, stat) : undefined
}

/** The content of each entry, checked against its name. A missing entry is empty. */
export const contentsOf: (
  site: Site,
  entries: ReadonlyArray<Entry | undefined>
) => Effect.Effect<Array<Buffer>, SnapshotFailed> = Effect.fnUntraced(function* (site, entries) {
  const input = entries.flatMap((entry) => (entry?.oid ? `${entry.oid}\n` : [])).join("")
  const stdout = input === "" ? Buffer.alloc(0) : (yield* git(site, ["cat-file", "--batch"], { input })).stdout
  let at = 0
  return yield* attempt(() =>
    entries.map((entry) => {
      if (!entry?.oid) return Buffer.alloc(0)
      const start = stdout.indexOf("\n", at) + 1
      const bytes = stdout.subarray(start, start + entry.size)
      at = start + entry.size + 1
      if (oidOf(bytes) === entry.oid) return bytes
      throw new SnapshotFailed({ problem: `A snapshot in ${site.store} is damaged`, fix: "Restore from a backup" })
    })
  )
})
