// Making changes to the working files, three ways and all or nothing: `plan` decides and writes nothing, `write` writes.
import * as fs from "node:fs"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { draftName } from "../sessions/drafts.ts"
import { attempt, inPlace, inSlices, makeFolder, statAt, unless } from "./disk.ts"
import { type Change, differs, type Entry, hasBlob, runsOf, type Site, same } from "./Entry.ts"
import { mergeAll, reversed } from "./merge.ts"
import { captureNow, contentsOf, mebibyte } from "./objects.ts"
import { absolute, byPath, childOf, foldersAbove, native } from "./paths.ts"

export interface Plan {
  /** Each starts from what is on disk, which has been kept. */
  readonly changes: ReadonlyArray<Change>
  readonly clashes: ReadonlyArray<string>
}

export const currentOf = (
  site: Site,
  paths: Iterable<string>
): Effect.Effect<ReadonlyMap<string, Entry | undefined>, SnapshotFailed> =>
  Effect.suspend(() => {
    const current = new Map<string, Entry | undefined>()
    return Effect.as(
      inSlices(paths, (path) => void current.set(path, captureNow(site, path))),
      current
    )
  })

/** Leaves a folder that others have put things in, and finds the paths that something else is in the way of. */
export const fitted = (site: Site, wanted: ReadonlyArray<Change>): Plan => {
  const changes = new Map(wanted.map((change) => [change.path, change]))
  const clashes: Array<string> = []
  for (const { path, before, after } of wanted.toSorted(byPath).reverse()) {
    if (before?.kind !== "folder" || after?.kind === "folder") continue
    const stays = (name: string): boolean => changes.get(childOf(path, name))?.after !== undefined
    const goes = (name: string): boolean => changes.has(childOf(path, name)) && !stays(name)
    if (fs.readdirSync(native(absolute(site, path)), "latin1").every(goes)) continue
    changes.delete(path)
    if (after !== undefined) clashes.push(path)
  }
  const canHold = (folder: string): boolean =>
    changes.has(folder)
      ? (changes.get(folder)?.after?.kind ?? "folder") === "folder"
      : (statAt(absolute(site, folder))?.isDirectory() ?? true)
  const isBlocked = ({ path, after }: Change): boolean => {
    const folders = ["", ...foldersAbove(path)]
    // What is below a link or file that gives way to a folder is not there yet, whatever the disk says.
    const made = folders.findIndex((folder) => changes.has(folder) && changes.get(folder)?.before?.kind !== "folder")
    return after !== undefined && !(made < 0 ? folders : folders.slice(0, made + 1)).every(canHold)
  }
  const all = [...changes.values()]
  return { changes: all, clashes: [...clashes, ...all.filter(isBlocked).map(({ path }) => path)] }
}

/** What it takes to make `changes`, oldest first, to the files as they are now. Pass the result through `fitted`. */
export const plan: (site: Site, changes: ReadonlyArray<Change>) => Effect.Effect<Plan, SnapshotFailed> =
  Effect.fnUntraced(function* (site, wanted) {
    const runs = runsOf(wanted)
    const changes: Array<Change> = []
    const clashes: Array<string> = []
    for (const [path, before] of yield* currentOf(site, runs.keys())) {
      const after = yield* mergeAll(site, before, runs.get(path) ?? [])
      if (after === "clash") clashes.push(path)
      else changes.push({ path, before, after })
    }
    return { changes: changes.filter(differs), clashes }
  })

const place = (at: string, { kind, mode }: Entry, bytes: Buffer): void => {
  makeFolder(dirname(at))
  inPlace(at, (target, folder) => {
    const draft = native(`${folder}/${draftName()}`)
    try {
      if (kind === "link") fs.symlinkSync(bytes, draft)
      else {
        const fd = fs.openSync(draft, "wx", 0o600)
        try {
          fs.writeFileSync(fd, bytes)
          // A file keeps its owner, or takes its folder's. Only root may give one away, and only root needs to.
          const { uid, gid } = statAt(at) ?? fs.statSync(native(folder))
          unless(["EPERM", "EINVAL"], () => fs.fchownSync(fd, uid, gid))
          fs.fchmodSync(fd, mode)
        } finally {
          fs.closeSync(fd)
        }
      }
      fs.renameSync(draft, target)
    } finally {
      fs.rmSync(draft, { force: true })
    }
  })
}

const setMode = (at: string, mode: number): void => inPlace(at, (target) => fs.chmodSync(target, mode))

const batchBytes = 64 * mebibyte

const batchesOf = (changes: ReadonlyArray<Change>): Array<Array<Change>> => {
  const batches: Array<Array<Change>> = []
  let room = 0
  for (const change of changes) {
    if (room <= 0) {
      batches.push([])
      room = batchBytes
    }
    batches.at(-1)?.push(change)
    room -= change.after?.size ?? 0
  }
  return batches
}

/**
 * Writes planned changes, each file in one step. It passes over a path that is done already or that somebody has
 * changed since, so it can finish what a kill cut short, and with the changes reversed it takes that back.
 * Gives the changes that somebody's edit has overtaken.
 */
export const write: (site: Site, changes: ReadonlyArray<Change>) => Effect.Effect<Array<Change>, SnapshotFailed> =
  Effect.fnUntraced(function* (site, planned) {
    const current = yield* currentOf(
      site,
      planned.map(({ path }) => path)
    )
    const isDue = ({ path, before, after }: Change): boolean => {
      const now = current.get(path)
      return now === undefined || same(now, before) || (now.kind === "folder" && after?.kind === "folder")
    }
    const changes = planned.filter(isDue).sort(byPath)
    const folders = changes.filter(({ after }) => after?.kind === "folder")
    const overtaken = planned.filter((change) => !isDue(change) && !same(current.get(change.path), change.after))
    /** Looks again in the very step that replaces a file. */
    const isOvertaken = (change: Change): boolean => {
      const now = captureNow(site, change.path)
      const isEdited = hasBlob(now) && !same(now, current.get(change.path))
      if (isEdited) overtaken.push(change)
      return isEdited
    }
    yield* inSlices(changes, ({ path }) => {
      const now = current.get(path)
      if (now?.kind === "folder" && (now.mode & 0o700) !== 0o700) setMode(absolute(site, path), now.mode | 0o700)
    })
    yield* inSlices(changes.toReversed(), (change) => {
      const { path, after } = change
      const now = current.get(path)
      if (now === undefined || (hasBlob(now) ? hasBlob(after) : after?.kind === "folder") || isOvertaken(change)) return
      inPlace(absolute(site, path), (target) =>
        now.kind === "folder" ? unless(["ENOTEMPTY"], () => fs.rmdirSync(target)) : fs.unlinkSync(target)
      )
    })
    yield* inSlices(folders, ({ path }) => makeFolder(absolute(site, path)))
    for (const batch of batchesOf(changes.filter(({ after }) => hasBlob(after)))) {
      const contents = yield* contentsOf(
        site,
        batch.map(({ after }) => after)
      )
      yield* inSlices(batch.entries(), ([at, change]) => {
        if (!isOvertaken(change)) place(absolute(site, change.path), change.after as Entry, contents[at] as Buffer)
      })
    }
    yield* attempt(() => {
      for (const { path, after } of folders.toReversed()) setMode(absolute(site, path), after?.mode ?? 0o755)
    })
    return overtaken
  })

/** Writes changes whole: around edits that have overtaken them, or else not at all. Gives the paths that stopped it. */
export const writeWhole: (
  site: Site,
  changes: ReadonlyArray<Change>
) => Effect.Effect<ReadonlyArray<string>, SnapshotFailed> = Effect.fnUntraced(function* (site, changes) {
  for (let rest = yield* write(site, changes); rest.length > 0;) {
    const again = yield* plan(site, rest)
    if (again.clashes.length > 0) {
      yield* write(site, (yield* plan(site, reversed(changes))).changes)
      return again.clashes
    }
    rest = yield* write(site, again.changes)
  }
  return []
})
