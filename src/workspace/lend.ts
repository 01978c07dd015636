// What a copy needs beyond the files of a snapshot: git directories of its own, and the use of what is ignored.
import * as fs from "node:fs"
import { dirname, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { SnapshotFailed } from "../delegation/Workspace.ts"
import { ancestors, isWithin } from "../sandbox/paths.ts"
import type { Loan } from "../sandbox/privateCopy.ts"
import { attempt, copyPlain, inSlices, moved, namesIn, readPlain, statAt, unless, unreadable } from "./disk.ts"
import type { Site } from "./Entry.ts"
import type { Entries } from "./fill.ts"
import { mirrorOf } from "./mirror.ts"
import { mebibyte } from "./objects.ts"
import {
  absolute,
  foldersAbove,
  fromText,
  inGitDir,
  isHistory,
  isOutside,
  native,
  objectsAround,
  pathIn,
  realPath,
  toText
} from "./paths.ts"
import { ignoredOf, trackedOf } from "./repository.ts"

/** Copies plain files, links and folders, with their times. It follows no link, and asks `wants` about each path. */
export const duplicate = (
  from: string,
  to: string,
  wants: (below: string) => boolean = () => true
): Effect.Effect<void, SnapshotFailed> => {
  const queue = [""]
  return inSlices(queue, (below) => {
    const stat = wants(below) ? statAt(from + below) : undefined
    const target = native(to + below)
    if (stat?.isDirectory()) {
      fs.mkdirSync(target, { recursive: true })
      for (const name of namesIn(from + below)) queue.push(`${below}/${name}`)
    } else if (stat?.isSymbolicLink()) {
      unless(moved, () => fs.symlinkSync(fs.readlinkSync(native(from + below), "buffer"), target))
    } else if (stat?.isFile()) unless(unreadable, () => copyPlain(from + below, target))
  })
}

/** Only the user's stash and logs are left out. Objects are borrowed from the store, where no `git gc` can take them. */
const copyGitDir = Effect.fnUntraced(function* (parent: Site, site: Site, dir: string) {
  const borrowed: Array<string> = []
  const wants = (below: string): boolean => {
    const path = dir + below
    const name = inGitDir(path)?.name ?? ""
    if (name === "objects" && parent.copy === undefined) borrowed.push(path)
    if (/^(logs|refs\/stash)$/.test(name) || path.endsWith(".lock")) return false
    return parent.copy !== undefined || objectsAround(path) === undefined
  }
  yield* duplicate(absolute(parent, dir), absolute(site, dir), wants)
  yield* inSlices(borrowed, (objects) => {
    const [from, to] = [absolute(parent, objects), absolute(site, objects)]
    const further =
      readPlain(`${from}/info/alternates`)
        ?.toString("latin1")
        .match(/^[^#\n].*$/gm) ?? []
    const all = [`${fromText(parent.store)}/${mirrorOf(objects)}`, ...further.map((path) => resolve(from, path))]
    for (const folder of ["info", "pack"]) fs.mkdirSync(native(`${to}/${folder}`), { recursive: true })
    fs.writeFileSync(native(`${to}/info/alternates`), `${all.join("\n")}\n`, "latin1")
  })
})

/** The git directories of a site and the pointers to them, and the ignore files of the folders above it. */
export const gitPathsOf = (site: Site, entries: Entries): ReadonlyArray<string> => {
  const { top = site.workspace, dirs } = site.repository ?? {}
  const paths = ancestors(site.workspace)
    .filter((folder) => isWithin(folder, top))
    .map((folder) => pathIn(site, `${folder}/.gitignore`))
  if (dirs !== undefined && isOutside(pathIn(site, dirs.common))) paths.push(pathIn(site, dirs.common))
  for (const path of entries.keys())
    if (path.endsWith(".git") && isHistory(`${path}/`) && !isHistory(path)) paths.push(path)
  return paths
}

/** Gives a copy its own git state. `repoint` says where a `.git` file or link with an absolute path is to lead. */
export const copyGit = (
  parent: Site,
  site: Site,
  paths: ReadonlyArray<string>,
  repoint: (path: string) => string
): Effect.Effect<unknown, SnapshotFailed> =>
  Effect.forEach(paths, (path) => {
    const [from, to] = [absolute(parent, path), absolute(site, path)]
    const stat = statAt(from)
    if (stat?.isDirectory()) return copyGitDir(parent, site, path)
    return attempt(() => {
      const text = stat?.isSymbolicLink()
        ? `gitdir: ${fs.readlinkSync(native(from), "latin1")}\n`
        : readPlain(from)?.toString("latin1")
      if (text === undefined) return
      fs.mkdirSync(native(dirname(to)), { recursive: true })
      fs.writeFileSync(native(to), text.replace(/(?<=^gitdir: )\/.*/, repoint), "latin1")
    })
  })

const [smallEntries, smallBytes, allSmallEntries] = [1000, 32 * mebibyte, 10_000]

/** How many entries are at and below a path, or Infinity if it is not small. */
const countOf = (at: string): number => {
  const queue = [at]
  let bytes = 0
  for (const path of queue) {
    const stat = statAt(path)
    bytes += stat?.isFile() ? stat.size : 0
    const names = stat?.isDirectory() ? namesIn(path) : []
    if (bytes > smallBytes || queue.length + names.length > smallEntries) return Infinity
    queue.push(...names.map((name) => `${path}/${name}`))
  }
  return queue.length
}

export interface Lender {
  /** The user's own checkout. */
  readonly origin: Site
  readonly parent: Site
  /** What the parent has on loan itself. */
  readonly loans: ReadonlyArray<Loan>
  readonly canLend: (loans: ReadonlyArray<Loan>) => Effect.Effect<boolean>
}

/**
 * Gives a copy the `ignored` paths of its parent. A small one is duplicated, so that a build can delete and remake it.
 * A large one is lent, with a layer in `layers` for what the copy writes. Where none can be, it is duplicated too.
 */
export const lend: (
  lender: Lender,
  site: Site,
  ignored: ReadonlyArray<string>,
  layers: string
) => Effect.Effect<ReadonlyArray<Loan>, SnapshotFailed> = Effect.fnUntraced(function* (lender, site, ignored, layers) {
  const { origin, parent } = lender
  let room = allSmallEntries
  const fits = (path: string): boolean => {
    const count = countOf(absolute(parent, path))
    if (count > room) return false
    room -= count
    return true
  }
  const offered = new Map<string, Loan>()
  yield* inSlices(ignored.entries(), ([at, path]) => {
    const inherited = lender.loans.find((loan) => loan.path === realPath(origin, path))
    if (inherited === undefined && (parent.copy !== undefined || fits(path))) return
    const own = statAt(absolute(parent, path))?.isDirectory() ? [`${layers}/${at}`] : []
    for (const layer of own) fs.mkdirSync(layer, { recursive: true })
    offered.set(path, { path: realPath(origin, path), layers: [...(inherited?.layers ?? []), ...own] })
  })
  const isLent = offered.size > 0 && (parent.copy !== undefined || (yield* lender.canLend([...offered.values()])))
  for (const path of ignored) {
    const [from, to, loan] = [absolute(parent, path), absolute(site, path), isLent ? offered.get(path) : undefined]
    if (loan === undefined)
      yield* duplicate(from, to, (below) => !origin.hidden.includes(realPath(origin, path + below)))
    else yield* attempt(() => (loan.layers.length > 0 ? fs.mkdirSync(native(to)) : fs.writeFileSync(native(to), "")))
  }
  return isLent ? [...offered.values()] : []
})

/** Refuses to write a file that no merge would carry, as that would lose it in silence. */
export const refuseUnmerged = Effect.fnUntraced(function* (site: Site, file: string) {
  const folders = foldersAbove(pathIn(site, file))
  const matched = yield* ignoredOf(
    site,
    folders.map((folder) => `${folder}/`)
  )
  const ignored = folders.filter((folder) => matched.has(`${folder}/`))
  const tracked = yield* trackedOf(site, ignored)
  // What was ignored when the copy was made stays hidden from its snapshots, whatever the rules say since.
  const hidden = new Set(site.hidden.map((real) => pathIn(site, real)))
  const path = [...folders, pathIn(site, file)].find((it) => hidden.has(it)) ?? ignored.find((it) => !tracked.has(it))
  if (path === undefined) return
  return yield* new SnapshotFailed({
    problem: `Nothing was written, because ${toText(path)} is or was ignored, so it is not merged from your private copy`,
    fix: "Write it elsewhere, or in your scratch folder. To try a change there, use bash"
  })
})
