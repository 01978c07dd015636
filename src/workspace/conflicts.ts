// Making a worker's change again on newer files, and telling whether it has resolved what conflicted.
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { fitted, type Plan, plan, write } from "./apply.ts"
import { attempt, readPlain, statAt } from "./disk.ts"
import { type Change, type Entry, hasBlob, type Site } from "./Entry.ts"
import { mergeText, ownMarker } from "./merge.ts"
import { captureNow, contentsOf, keep } from "./objects.ts"
import { absolute, foldersAbove } from "./paths.ts"
import { ignoredOf, trackedOf } from "./repository.ts"

export interface Conflict {
  /** As the worker made it, and so free of markers. It stands until the conflict is resolved. */
  readonly change: Change
  /** Where the worker's version is, if markers cannot show it. Deleting that resolves the conflict. */
  readonly aside?: string
  /** How many lines of the two versions look like markers. */
  readonly lookalikes?: number
}

const byproduct =
  /\.(log|out|pid|tmp|sw[op]|py[co]|[oad]|obj|so|class|exe|tsbuildinfo|prof|lcov|DS_Store)$|cache|coverage|(^|\/)[^./]+$/i

/** Those of `paths` that are ignored, and named like what a build or a test run leaves. They never stop a merge. */
export const byproductsOf = Effect.fnUntraced(function* (site: Site, paths: ReadonlyArray<string>) {
  const ignored = yield* ignoredOf(
    site,
    paths.filter((path) => byproduct.test(path))
  )
  for (const path of yield* trackedOf(site, [...ignored])) ignored.delete(path)
  return ignored
})

/** Both names of each file that was renamed, and that others have meanwhile deleted or given another name. */
const lostRenames = (site: Site, changes: ReadonlyArray<Change>): Array<string> => {
  const isAbsent = (path: string): boolean => statAt(absolute(site, path)) === undefined
  const gone = new Map(
    changes.flatMap(({ path, before, after }) => (before?.size && !after && isAbsent(path) ? [[before.oid, path]] : []))
  )
  return changes.flatMap(({ path, before, after }) => {
    const from = before === undefined && after !== undefined ? gone.get(after.oid) : undefined
    return from !== undefined && isAbsent(path) ? [from, path] : []
  })
}

/** What it takes to make a worker's changes at a site, without those that clash. */
export const planMerge: (site: Site, wanted: ReadonlyArray<Change>) => Effect.Effect<Plan, SnapshotFailed> =
  Effect.fnUntraced(function* (site, wanted) {
    const planned = yield* plan(site, wanted)
    const { changes, clashes: blocked } = yield* attempt(() => fitted(site, planned.changes))
    const clashes = new Set([...planned.clashes, ...blocked, ...(yield* attempt(() => lostRenames(site, wanted)))])
    const passed = yield* byproductsOf(site, [...clashes])
    return {
      changes: changes.filter(({ path }) => !clashes.has(path)),
      clashes: [...clashes].filter((path) => !passed.has(path))
    }
  })

const markersIn = (bytes: Buffer | undefined): number =>
  bytes?.toString("latin1").match(/^(<{7}|>{7}|={7})( .*)?\r?$/gm)?.length ?? 0

const suffix = ".yours"

const deletion = Buffer.from(
  "You deleted this, and others have changed or moved it. Decide what is right, then delete this note.\n"
)

/** The conflict at one path, and the change that shows it to the worker. */
const show = Effect.fnUntraced(function* (site: Site, change: Change) {
  const { path, before, after } = change
  const current = yield* attempt(() => captureNow(site, path))
  if (current?.kind === "file" && after?.kind === "file") {
    const { conflicts, bytes } = yield* mergeText(site, [after, before?.kind === "file" ? before : undefined, current])
    const [yours, theirs] = yield* contentsOf(site, [after, current])
    if (conflicts !== "binary") {
      const marked: Entry = { ...after, ...(yield* attempt(() => keep(site, bytes))) }
      const conflict: Conflict = { change, lookalikes: markersIn(yours) + markersIn(theirs) }
      return { conflict, shown: [{ path, before: current, after: marked }] }
    }
  }
  return yield* attempt(() => {
    const start = foldersAbove(path).find((folder) => statAt(absolute(site, folder))?.isDirectory() === false) ?? path
    let aside = start + suffix
    while (statAt(absolute(site, aside)) !== undefined) aside += suffix
    const yours: Entry = after ?? { kind: "file", mode: 0o644, ...keep(site, deletion) }
    const conflict: Conflict = { change, aside }
    return { conflict, shown: [{ path: aside + path.slice(start.length), after: yours }] }
  })
})

/** Makes `changes` in a copy that matches its parent. Where they clash, the worker is shown both versions. */
export const replay: (site: Site, changes: ReadonlyArray<Change>) => Effect.Effect<Array<Conflict>, SnapshotFailed> =
  Effect.fnUntraced(function* (site, changes) {
    const planned = yield* planMerge(site, changes)
    const clashes = new Set(planned.clashes)
    const found = yield* Effect.forEach(
      changes.filter(({ path }) => clashes.has(path)),
      (change) => show(site, change)
    )
    yield* write(site, [...planned.changes, ...found.flatMap(({ shown }): Array<Change> => shown)])
    return found.map(({ conflict }) => conflict)
  })

/** A copy's change with no trace of a conflict in it: where one is unresolved, it has what the worker had before. */
export const withoutMarkers = (
  site: Site,
  changes: ReadonlyArray<Change>,
  conflicts: ReadonlyArray<Conflict>
): { readonly changes: ReadonlyArray<Change>; readonly unresolved: ReadonlyArray<string> } => {
  if (conflicts.length === 0) return { changes, unresolved: [] }
  const bytesAt = (path: string): Buffer | undefined => readPlain(absolute(site, path))
  const known = new Set(conflicts.map(({ change }) => change.path))
  // A file with markers can have been renamed or copied, and then it is not known which conflict they are of.
  const strays = changes.filter(
    ({ path, after }) => hasBlob(after) && !known.has(path) && bytesAt(path)?.includes(ownMarker)
  )
  const open = conflicts.filter(
    ({ change, aside, lookalikes = 0 }) =>
      strays.length > 0 ||
      (aside === undefined ? markersIn(bytesAt(change.path)) > lookalikes : statAt(absolute(site, aside)) !== undefined)
  )
  const unresolved = open.map(({ change }) => change.path)
  const replaced = new Set([
    ...unresolved,
    ...strays.map(({ path }) => path),
    ...open.flatMap(({ aside }) => aside ?? [])
  ])
  const asides = new Set(open.map(({ aside }) => aside))
  const rest = changes.filter(({ path }) => !replaced.has(path) && !foldersAbove(path).some((it) => asides.has(it)))
  return { changes: [...rest, ...open.map(({ change }) => change)], unresolved }
}
