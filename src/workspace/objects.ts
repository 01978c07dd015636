// Content, as git objects. We hash the bytes ourselves, so no line-end rule or filter comes between a file and its blob.
import { createHash } from "node:crypto"
import * as fs from "node:fs"
import { deflateSync } from "node:zlib"
import * as Effect from "effect/Effect"
import { codeOf } from "../delegation/text.ts"
import { SnapshotFailed } from "../delegation/Workspace.ts"
import { attempt, inFolder, moved, readPlain, replace, statAt, unless, unreadable } from "./disk.ts"
import type { Entry, Site } from "./Entry.ts"
import { git } from "./git.ts"
import { absolute, fromText, native } from "./paths.ts"

export const mebibyte = 2 ** 20
export const maxFileBytes = 100 * mebibyte

export const prepareStore = ({ store }: Site): void => {
  if (fs.existsSync(`${store}/HEAD`)) return
  // Not recursive: a session that has been deleted must stay so.
  for (const folder of ["", "/objects", "/objects/info", "/refs", "/info"])
    unless(["EEXIST"], () => fs.mkdirSync(store + folder, 0o700))
  fs.writeFileSync(`${store}/HEAD`, "ref: refs/heads/none\n")
}

export const digest = (text: string): string => createHash("sha1").update(text).digest("hex")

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
    replace(file, deflateSync(Buffer.concat([headerOf(bytes), bytes]), { level: bytes.length > mebibyte ? 0 : 1 }))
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
  const folder = at.slice(0, at.lastIndexOf("/")) || "/"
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

/** Where we keep the objects of the repository whose own are in `objects`, relative to the store. */
export const mirrorOf = (objects: string): string => `kept/${digest(objects)}`

/** Objects never change, so a hard link is as good as a copy. A link cannot cross file systems. */
const linkOrCopy = (from: string, to: string): void => {
  try {
    fs.linkSync(native(from), native(to))
  } catch (error) {
    if (codeOf(error) === "EEXIST" || codeOf(error) === "ENOENT") return
    const draft = native(`${to}.${process.pid}.tmp`)
    fs.copyFileSync(native(from), draft, fs.constants.COPYFILE_FICLONE | fs.constants.COPYFILE_EXCL)
    fs.renameSync(draft, native(to))
  }
}

const isObject = (file: fs.Dirent): boolean => file.isFile() && !/^\.?tmp|\.tmp$|^multi-pack|\.keep$/.test(file.name)

const listing = (folder: string): Array<fs.Dirent> =>
  fs.readdirSync(native(folder), { withFileTypes: true, encoding: "latin1" })

/** Keeps the objects in one folder of `objects`, and names them and its subfolders. */
export const mirror = (site: Site, objects: string, path: string): { files: Array<string>; folders: Array<string> } =>
  inFolder(absolute(site, path), (folder) => {
    const all = listing(folder)
    const files = all.filter(isObject).map(({ name }) => name)
    const to = `${fromText(site.store)}/${mirrorOf(objects)}${path.slice(objects.length)}`
    fs.mkdirSync(native(to), { recursive: true })
    for (const name of files) linkOrCopy(`${folder}/${name}`, `${to}/${name}`)
    return { files, folders: all.filter((file) => file.isDirectory()).map(({ name }) => name) }
  })

/** Makes a folder and those above it. */
export const makeFolder = (at: string): void => {
  if (statAt(at)?.isDirectory()) return
  const cut = at.lastIndexOf("/")
  makeFolder(at.slice(0, cut) || "/")
  inFolder(at.slice(0, cut) || "/", (folder) => fs.mkdirSync(native(folder + at.slice(cut))))
}

/** Gives a repository every object that it was ever seen to have. */
export const giveBack = (site: Site, objects: string): void => {
  const copy = (from: string, to: string): void => {
    const all = unless(["ENOENT"], () => listing(from))
    if (all === undefined) return
    makeFolder(to)
    inFolder(to, (folder) => {
      for (const { name } of all.filter(isObject)) linkOrCopy(`${from}/${name}`, `${folder}/${name}`)
    })
    for (const { name } of all.filter((file) => file.isDirectory())) copy(`${from}/${name}`, `${to}/${name}`)
  }
  copy(`${fromText(site.store)}/${mirrorOf(objects)}`, absolute(site, objects))
}
