// The objects of the user's repositories, kept as hard links, so that commits outlive `rm -rf .git` and `git gc`.

import { createHash } from "node:crypto"
import * as fs from "node:fs"
import { dirname } from "node:path"
import { inflateSync } from "node:zlib"
import * as Either from "effect/Either"
import { codeOf } from "../delegation/text.ts"
import { unlessGone } from "../sessions/disk.ts"
import { draftName } from "../sessions/drafts.ts"
import { inFolder, makeFolder, statAt } from "./disk.ts"
import type { Site } from "./Entry.ts"
import { absolute, fromText, native } from "./paths.ts"

export const digest = (data: string | Buffer): string => createHash("sha1").update(data).digest("hex")

/** Where we keep the objects of the repository whose own are in `objects`, relative to the store. */
export const mirrorOf = (objects: string): string => `kept/${digest(objects)}`

/** Whether something other than a link to `from`, or a copy of it, is at `to`. */
const isOther = (from: string, to: string): boolean => {
  const [a, b] = [statAt(from), statAt(to)]
  return a !== undefined && b !== undefined && (a.dev === b.dev ? a.ino !== b.ino : a.size !== b.size)
}

/** Objects never change, so a hard link is as good as a copy. A link cannot cross file systems. False if `to` is there. */
const linkOrCopy = (from: string, to: string): boolean => {
  try {
    fs.linkSync(native(from), native(to))
  } catch (error) {
    if (codeOf(error) === "EEXIST" || codeOf(error) === "ENOENT") return false
    const draft = native(`${dirname(to)}/${draftName()}`)
    fs.copyFileSync(native(from), draft, fs.constants.COPYFILE_FICLONE | fs.constants.COPYFILE_EXCL)
    fs.renameSync(draft, native(to))
  }
  return true
}

const isObject = (file: fs.Dirent): boolean => file.isFile() && !/^\.?tmp|\.tmp$|^multi-pack|\.keep$/.test(file.name)

const listing = (folder: string): Array<fs.Dirent> =>
  fs.readdirSync(native(folder), { withFileTypes: true, encoding: "latin1" })

/** Keeps the objects in one folder of `objects`. Gives its subfolders, and an id that changes with its objects. */
export const mirror = (site: Site, objects: string, path: string): { names: Array<string>; oid: string } =>
  inFolder(absolute(site, path), (folder) => {
    const all = listing(folder)
    const kept = `${fromText(site.store)}/${mirrorOf(objects)}${path.slice(objects.length)}`
    fs.mkdirSync(native(kept), { recursive: true })
    const files = all.filter(isObject).map(({ name }) => {
      const [from, to] = [`${folder}/${name}`, `${kept}/${name}`]
      return !linkOrCopy(from, to) && isOther(from, to) ? `${name} replaced` : name
    })
    return { names: all.filter((file) => file.isDirectory()).map(({ name }) => name), oid: digest(files.join("/")) }
  })

/** A loose object is a zlib stream, and a pack or its index ends in its own checksum. */
const isSound = (file: string): boolean =>
  Either.try(() => {
    const bytes = fs.readFileSync(native(file))
    return /\/pack-[^/]+$/.test(file)
      ? digest(bytes.subarray(0, -20)) === bytes.subarray(-20).toString("hex")
      : inflateSync(bytes).length > 0
  }).pipe(Either.getOrElse(() => false))

/** Gives a repository every object that it was ever seen to have, also those that a careless `sed -i` has spoilt. */
export const giveBack = (site: Site, objects: string): void => {
  const copy = (kept: string, at: string): void => {
    const all = unlessGone(() => listing(kept))
    if (all === undefined) return
    makeFolder(at)
    inFolder(at, (folder) => {
      for (const { name } of all.filter(isObject)) {
        const [from, to] = [`${kept}/${name}`, `${folder}/${name}`]
        if (linkOrCopy(from, to) || !isOther(from, to) || (statAt(to)?.isFile() && isSound(to))) continue
        fs.unlinkSync(native(to))
        linkOrCopy(from, to)
      }
    })
    for (const { name } of all.filter((file) => file.isDirectory())) copy(`${kept}/${name}`, `${at}/${name}`)
  }
  copy(`${fromText(site.store)}/${mirrorOf(objects)}`, absolute(site, objects))
}
