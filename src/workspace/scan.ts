import type { Stats } from "node:fs"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { SnapshotFailed } from "../delegation/Workspace.ts"
import { inSlices, moved, namesIn, orTurnOff, statAt, unless, unreadable } from "./disk.ts"
import { hasBlob, type Site } from "./Entry.ts"
import { looksSame, type Manifest, type Seen, seen } from "./Manifest.ts"
import { mirror } from "./mirror.ts"
import { capture, maxFileBytes, mebibyte, modeOf, unkept } from "./objects.ts"
import { absolute, childOf, foldersAbove, isHistory, isOutside, objectsAround, parentOf, pathIn } from "./paths.ts"
import { ignoredOf, noSeed, seedOf, trackedOf } from "./repository.ts"

const maxIgnoredBytes = 8 * mebibyte
const maxEntries = 500_000
const maxFirstBytes = 4096 * mebibyte

export const ignoreIt = (what: string): string =>
  `Add ${what} to .gitignore, which leaves it out of snapshots and so of undo, or move it away, ${orTurnOff}`

const tooMuch = (amount: string): SnapshotFailed =>
  new SnapshotFailed({
    problem: `The workspace has more than ${amount}, which is too much for a snapshot`,
    fix: ignoreIt("each large folder")
  })

/** What is at each path that no longer looks as it did. */
export type Found = Map<string, Seen | undefined>

type Sighting = readonly [path: string, stat: Stats]

/**
 * Looks at `suspects` and at all that is new in them, and keeps the content of what differs from the manifest.
 *
 * The ignore rules are put only to what is new. So a command cannot hide a loss by rewriting them, nor seem to have
 * made a folder by no longer ignoring it. `reconsider` puts them again to the suspects that were left out.
 */
export const scan: (
  site: Site,
  manifest: Manifest,
  suspects: ReadonlyArray<string>,
  reconsider?: boolean
) => Effect.Effect<Found, SnapshotFailed> = Effect.fnUntraced(function* (site, manifest, suspects, reconsider) {
  const { entries } = manifest
  const began = Date.now()
  const hidden = new Set(site.hidden.map((real) => pathIn(site, real)))
  const found: Found = new Map()
  /** Each as it will be seen if the seed has it. Holding on to every `Stats` would cost a quarter of the time. */
  const toRead: Array<[path: string, file: Seen]> = []
  const toJudge: Array<Sighting> = []
  const toVisit: Array<string> = []

  const omit = ([path, stat]: Sighting): void => void found.set(path, seen(unkept("omitted"), stat, began))

  const read = ([path, stat]: Sighting): void => {
    const kind = stat.isFile() ? "file" : "omitted"
    toRead.push([path, seen({ kind, mode: modeOf(stat), oid: "", size: stat.size }, stat, began)])
  }

  const list = (path: string): { readonly names: ReadonlyArray<string>; readonly oid: string } => {
    const objects = objectsAround(path)
    if (objects !== undefined) return mirror(site, objects, path)
    return { names: namesIn(absolute(site, path)), oid: "" }
  }

  const enter = ([path, stat]: Sighting): void => {
    const { names = [], oid = "" } = unless([...moved, ...unreadable], () => list(path)) ?? {}
    found.set(path, seen({ kind: "folder", mode: modeOf(stat), oid, size: 0 }, stat, began))
    // A lock that came back would stop git for good.
    const wanted = isHistory(`${path}/`) ? names.filter((name) => !name.endsWith(".lock")) : names
    for (const child of wanted.map((name) => childOf(path, name))) if (!entries.has(child)) toVisit.push(child)
  }

  /** Such a folder is kept even if it is ignored, since an undo must clear it away to bring the file back. */
  const displacesFile = (path: string): boolean => [...foldersAbove(path), path].some((at) => manifest.hasHeldFile(at))

  const visit = (path: string): void => {
    const known = entries.get(path)
    const parent = parentOf(path)
    const isOrphan = path !== "" && found.has(parent) && found.get(parent)?.kind !== "folder"
    const looked = unless(unreadable, () => ({ stat: isOrphan ? undefined : statAt(absolute(site, path)) }))
    if (looked === undefined) return
    const { stat } = looked
    if (stat === undefined) {
      if (known !== undefined) found.set(path, undefined)
      return
    }
    if (known !== undefined && !reconsider) {
      if (looksSame(known, stat)) return
      if (known.kind === "omitted" && known.ino === stat.ino && stat.isDirectory()) return
    }
    if (entries.size + found.size + toRead.length > maxEntries) throw tooMuch(`${maxEntries} files`)
    const isInDoubt = stat.isDirectory()
      ? known?.kind !== "folder" && path !== "" && !displacesFile(path)
      : stat.size > (hasBlob(known) ? maxFileBytes : maxIgnoredBytes)
    if (hidden.has(path) || (site.copy && isHistory(`${path}/`))) omit([path, stat])
    else if (isInDoubt && !isHistory(`${path}/`)) toJudge.push([path, stat])
    else if (stat.isDirectory()) enter([path, stat])
    else if (stat.size > maxFileBytes) omit([path, stat])
    else read([path, stat])
  }

  const common = site.repository?.dirs && pathIn(site, site.repository.dirs.common)
  const roots = ["", ...(common !== undefined && isOutside(common) && !site.copy ? [common] : [])]
  // In this order a folder comes before what is in it.
  for (const path of [...suspects, ...roots.filter((root) => !entries.has(root))].sort()) toVisit.push(path)
  const walk = Effect.suspend(() => Effect.map(inSlices(toVisit, visit), () => toVisit.splice(0)))
  yield* walk
  // The git directory has been walked whole. git lists what it holds while we walk the rest.
  const seeding = yield* Effect.fork(entries.size === 0 ? seedOf(site) : Effect.succeed(noSeed))
  while (toJudge.length > 0) {
    const doubts = toJudge.splice(0)
    const ignored = yield* ignoredOf(
      site,
      doubts.map(([path]) => path)
    )
    const folders = doubts.flatMap(([path, stat]) => (stat.isDirectory() && ignored.has(path) ? [path] : []))
    const tracked = yield* trackedOf(site, folders)
    yield* inSlices(doubts, (sighting) => {
      const [path, stat] = sighting
      if (ignored.has(path) && !tracked.has(path)) omit(sighting)
      else if (stat.isDirectory()) enter(sighting)
      else read(sighting)
    })
    yield* walk
  }

  const { blobs, writtenAt } = yield* Fiber.join(seeding)
  const unseeded = toRead.filter(([path, file]) => {
    const blob = blobs.get(path)
    if (blob?.size !== file.size || file.ctime === 0 || file.ctime >= writtenAt || file.kind !== "file") return true
    found.set(path, Object.assign(file, blob))
    return false
  })
  const bytes = unseeded.reduce((sum, [, { size }]) => sum + (size > maxFileBytes ? 0 : size), 0)
  if (entries.size === 0 && bytes > maxFirstBytes) return yield* tooMuch("4 GiB that is not committed")
  yield* inSlices(unseeded, ([path]) => {
    const [known, stat] = [entries.get(path), statAt(absolute(site, path))]
    if (stat === undefined || stat.isDirectory()) return void found.set(path, undefined)
    const entry = capture(site, path, stat, known?.oid)
    const isOnlyLocked = entry?.kind === "omitted" && known?.kind === "file" && known.mtime === stat.mtimeMs
    found.set(path, entry && seen(isOnlyLocked ? { ...known, mode: modeOf(stat) } : entry, stat, began))
  })
  return found
})
