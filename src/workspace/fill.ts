// Making a copy's files match a snapshot. Nothing may be running in the copy meanwhile.
import * as fs from "node:fs"
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { attempt, inSlices, statAt, unless } from "./disk.ts"
import { type Change, entryOf, hasBlob, isUnkept, type Site, same } from "./Entry.ts"
import { git } from "./git.ts"
import { indexOf, type Manifest, type Seen, seen } from "./Manifest.ts"
import { modeOf } from "./objects.ts"
import { absolute, isHistory, native } from "./paths.ts"
import type { Found } from "./scan.ts"

export type Entries = ReadonlyMap<string, Seen>

/** Whether a merge carries it. Git's own files do not go that way, nor does what no snapshot holds. */
const isCarried = (path: string, entry: Seen | undefined): boolean => !isUnkept(entry) && !isHistory(`${path}/`)

const isAlike = (a: Seen | undefined, b: Seen | undefined): boolean =>
  a?.kind === "folder" ? b?.kind === "folder" : same(a, b)

/** What a merge would carry from one snapshot to the other. As in git, a folder's mode does not count. */
export const changesBetween = (from: Entries, to: Entries): Array<Change> => {
  const changes: Array<Change> = []
  const add = (path: string, before?: Seen, after?: Seen): void => {
    if (!isAlike(before, after) && isCarried(path, before) && isCarried(path, after))
      changes.push({ path, before: entryOf(before), after: entryOf(after) })
  }
  to.forEach((after, path) => add(path, from.get(path), after))
  from.forEach((before, path) => to.has(path) || add(path, before))
  return changes
}

/** git writes many files in half the time that we would, as it uses every core. It must convert none of them. */
const checkOut = Effect.fnUntraced(function* (site: Site, files: ReadonlyArray<readonly [string, Seen]>) {
  if (files.length === 0) return
  const env = { GIT_INDEX_FILE: `${site.store}/fill-index`, GIT_WORK_TREE: site.workspace }
  yield* attempt(() => {
    fs.writeFileSync(`${site.store}/info/attributes`, "* -text -filter -ident -working-tree-encoding\n")
    fs.writeFileSync(env.GIT_INDEX_FILE, indexOf(files))
  })
  yield* git(site, ["-c", "checkout.workers=0", "checkout-index", "--all", "--force"], { env, cwd: site.workspace })
})

const hasMode = ({ kind }: Seen): boolean => kind === "file" || kind === "folder"

/** We must be able to write in every folder. */
const modeFor = ({ kind, mode }: Seen): number => (kind === "folder" ? mode | 0o700 : mode)

const byKey = ([a]: readonly [string, Seen], [b]: readonly [string, Seen]): number => (a < b ? -1 : 1)

/**
 * Rewrites only what differs, and leaves alone what is ignored. Build tools go by times, so files get those of `wanted`
 * when the copy's ignored folders are about to be lent, and keep the present once it may have built something itself.
 */
export const fill: (
  site: Site,
  manifest: Manifest,
  wanted: Entries,
  times: "original" | "present"
) => Effect.Effect<void, SnapshotFailed> = Effect.fnUntraced(function* (site, manifest, wanted, times) {
  const { entries } = manifest
  const at = (path: string) => native(absolute(site, path))
  const found: Found = new Map()
  const [fresh, stale, touched] = [[], [], []] as [Array<[string, Seen]>, Array<[string, Seen]>, Array<[string, Seen]>]
  const isMistimed = (entry: Seen, known: Seen | undefined): boolean =>
    times === "original" && entry.kind === "file" && entry.mtime > 0 && Math.abs(entry.mtime - (known?.mtime ?? 0)) > 1
  wanted.forEach((entry, path) => {
    const known = entries.get(path)
    if (!isAlike(entry, known)) {
      if (isCarried(path, entry)) fresh.push([path, entry])
    } else if (isMistimed(entry, known) || (hasMode(entry) && modeFor(entry) !== known?.mode))
      touched.push([path, entry])
  })
  entries.forEach((known, path) => {
    const entry = wanted.get(path)
    if (!isAlike(known, entry) && (isUnkept(known) ? entry && isCarried(path, entry) : true)) stale.push([path, known])
  })

  yield* inSlices(stale.sort(byKey).reverse(), ([path, { kind }]) => {
    if (kind === "folder" && !hasBlob(wanted.get(path))) unless(["ENOTEMPTY", "ENOENT"], () => fs.rmdirSync(at(path)))
    else fs.rmSync(at(path), { recursive: true, force: true })
    if (statAt(absolute(site, path)) === undefined) found.set(path, undefined)
  })
  yield* inSlices(fresh.sort(byKey), ([path, { kind }]) => {
    if (kind === "folder") fs.mkdirSync(at(path), { recursive: true })
  })
  yield* checkOut(
    site,
    fresh.filter(([, entry]) => hasBlob(entry))
  )
  const written = [...fresh, ...touched]
  yield* inSlices(written, ([path, entry]) => {
    if (isMistimed(entry, undefined)) fs.utimesSync(at(path), entry.mtime / 1000, entry.mtime / 1000)
  })
  const began = Date.now()
  yield* inSlices(written, ([path, entry]) => {
    const stat = fs.lstatSync(at(path))
    const mode = modeFor(entry)
    if (hasMode(entry) && modeOf(stat) !== mode) fs.chmodSync(at(path), mode)
    found.set(path, seen(mode === entry.mode ? entry : { ...entry, mode }, stat, began))
  })
  yield* attempt(() => manifest.update(found))
})
