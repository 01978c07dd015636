import { randomUUID } from "node:crypto"
import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import { type Merged, SnapshotFailed } from "../delegation/Workspace.ts"
import { keepCommits } from "./commits.ts"
import { replay, withoutMarkers } from "./conflicts.ts"
import { attempt, remove, statAt } from "./disk.ts"
import { type Change, isFile, type Site } from "./Entry.ts"
import { changesBetween, type Entries, fill } from "./fill.ts"
import { type Held, isWaiting, readHeld, saveHeld, summaryOf } from "./Held.ts"
import { type Landing, land } from "./land.ts"
import { Manifest } from "./Manifest.ts"
import { maxFileBytes, mebibyte } from "./objects.ts"
import { amendLease, endLease, hasLease, type Lease, type Pool } from "./Pool.ts"
import { absolute, named, realPath } from "./paths.ts"
import type { Snapshots } from "./Snapshots.ts"

/**
 * One turn's use of a copy. Its change is what differs from the base: its parent's files when it last matched them.
 * At every moment that change is in the copy, whose lease names the base, or in the worker's record. A kill loses none.
 */
export interface WorkingCopy {
  readonly site: () => Site
  readonly amend: (update: Partial<Lease>) => Effect.Effect<void, SnapshotFailed>
  /** Takes the copy as `manifest` has it for the base, and makes `changes` on top. */
  readonly begin: (manifest: Manifest, changes: ReadonlyArray<Change>) => Effect.Effect<void, SnapshotFailed>
  readonly update: Effect.Effect<ReadonlyArray<string>, SnapshotFailed>
  /** `landing` takes a look at the parent's fence, so it is run only if there is a change. */
  readonly merge: (
    pool: Pool,
    landing: Effect.Effect<Landing, SnapshotFailed>,
    exact: boolean
  ) => Effect.Effect<Merged | undefined, SnapshotFailed>
  readonly hold: Effect.Effect<Merged, SnapshotFailed>
  /** Gives the copy back with nothing of the turn in it. `extras` are the real paths of what it has beside its files. */
  readonly close: (extras: ReadonlyArray<string>) => Effect.Effect<void>
}

const tooLarge = (paths: ReadonlyArray<string>): SnapshotFailed =>
  new SnapshotFailed({
    problem: `Nothing was merged, because ${named(paths).join(", ")} is over the ${maxFileBytes / mebibyte} MiB that a merge carries of one file`,
    fix: 'The rest of the change is held. To make such a file, delegate with isolation "none"'
  })

const takenOver = new SnapshotFailed({ problem: "Another process has taken over this copy", fix: "Its change is held" })

export const makeWorkingCopy = (snapshots: Snapshots, slot: string, first: Lease, parent: Site): WorkingCopy => {
  const { origin, turn } = first
  let lease = first
  let base: Entries = first.base === undefined ? new Map() : new Manifest(first.site, first.base).entries

  const isLeased = attempt(() => hasLease(slot, lease))
  const requireLease = Effect.filterOrFail(
    isLeased,
    (is) => is,
    () => takenOver
  )

  const amend: WorkingCopy["amend"] = (update) =>
    Effect.zipRight(
      requireLease,
      attempt(() => {
        amendLease(slot, { ...lease, ...update })
        lease = { ...lease, ...update }
      })
    )

  const look = (site: Site): Effect.Effect<Manifest, SnapshotFailed> =>
    snapshots.exclusively(site, (recorder) => recorder.look(site))

  const begin: WorkingCopy["begin"] = Effect.fnUntraced(function* (manifest, changes) {
    const length = yield* attempt(() => manifest.length)
    base = new Map(manifest.entries)
    const conflicts = changes.length === 0 ? [] : yield* replay(lease.site, changes)
    yield* amend({ base: length, conflicts })
  })

  const branchOf = ({ site, tips }: Lease): Effect.Effect<string | undefined> => {
    if (tips === undefined) return Effect.succeed(undefined)
    const name = `${turn.line.at(-1)}${turn.turn > 1 ? `-turn-${turn.turn}` : ""}`
    return Effect.catchAll(keepCommits(site, tips, { parent, origin, name }), () =>
      Effect.as(Effect.logWarning("its commits could not be kept, only its files"), undefined)
    )
  }

  /** Moves the change to the worker's record, unless it is there already. */
  const save = Effect.gen(function* () {
    yield* requireLease
    const { site } = lease
    const earlier = yield* attempt(() => readHeld(origin, turn.line))
    if (lease.base === undefined && earlier !== undefined) return { held: earlier, oversize: [] }
    const manifest = yield* look(site)
    const { changes, unresolved } = yield* attempt(() =>
      withoutMarkers(site, changesBetween(base, manifest.entries), lease.conflicts)
    )
    const held: Held = {
      id: randomUUID(),
      turn: turn.turn,
      status: unresolved.length > 0 ? "conflict" : changes.some(isFile) ? "held" : "nothing",
      conflicts: named(unresolved),
      branch: (yield* branchOf(lease)) ?? (earlier && isWaiting(earlier) ? earlier.branch : undefined),
      changes
    }
    yield* attempt(() => saveHeld(origin, turn.line, held))
    yield* amend({ base: undefined })
    return { held, oversize: manifest.unkept().flatMap(([path, { kind }]) => (kind === "oversize" ? [path] : [])) }
  })

  const hold = Effect.uninterruptible(Effect.map(save, ({ held }) => summaryOf(held)))

  const update = Effect.gen(function* () {
    const before = lease
    const { held } = yield* save
    const wanted = new Map((yield* look(parent)).entries)
    if (changesBetween(base, wanted).length === 0) return yield* Effect.as(amend(before), held.conflicts)
    const manifest = yield* look(lease.site)
    yield* fill(lease.site, manifest, wanted, "present")
    yield* begin(manifest, held.changes)
    return named(lease.conflicts.map(({ change }) => change.path))
  }).pipe(Effect.uninterruptible)

  const merge: WorkingCopy["merge"] = Effect.fnUntraced(function* (pool, landing, exact) {
    const before = lease
    const { held, oversize } = yield* save
    if (oversize.length > 0) return yield* tooLarge(oversize)
    if (held.status === "nothing") return summaryOf(held)
    const expected = exact ? base : undefined
    if (
      held.status === "conflict" ||
      (yield* land(snapshots, pool, held, { ...(yield* landing), expected })) !== "merged"
    )
      return yield* Effect.as(amend(before), undefined)
    const applied: Held = { ...held, status: "applied" }
    // Should this fail, the step says that it was merged.
    yield* Effect.ignore(attempt(() => saveHeld(origin, turn.line, applied)))
    return summaryOf(applied)
  }, Effect.uninterruptible)

  const tidy = Effect.fnUntraced(function* (extras: ReadonlyArray<string>) {
    const { site } = lease
    for (const path of extras) yield* remove(path)
    const manifest = yield* look(site)
    const unkept = manifest.unkept().map(([path]) => path)
    for (const path of unkept) yield* remove(realPath(site, path))
    const isClosed = manifest.entries.values().some(({ kind, mode }) => kind === "folder" && ~mode & 0o700)
    if (isClosed || !base.has("") || unkept.some((path) => statAt(absolute(site, path)))) return yield* remove(slot)
    yield* attempt(() => manifest.update(new Map(unkept.map((path) => [path, undefined]))))
    yield* fill(site, manifest, base, "present")
    yield* attempt(() => manifest.compact())
  })

  // A change that cannot be saved now is left for whoever next looks for dead holders.
  const close: WorkingCopy["close"] = (extras) =>
    Effect.suspend(() => (lease.base === undefined ? Effect.void : hold)).pipe(
      Effect.zipRight(Effect.catchAllCause(tidy(extras), () => remove(slot))),
      Effect.zipRight(attempt(() => endLease(slot))),
      Effect.whenEffect(isLeased),
      Effect.catchAll((error) => Effect.zipRight(Effect.logError(error.message), Effect.ignore(amend({ holder: "" }))))
    )

  return { site: () => lease.site, amend, begin, update, merge, hold, close }
}

/** Saves the change in a copy whose holder has died, and deletes the copy. Needs the pool's lock. */
export const rescue = Effect.fnUntraced(function* (snapshots: Snapshots, slot: string, lease: Lease) {
  const isWhole = [lease.origin.store, lease.site.workspace, `${lease.site.store}/manifest.jsonl`].every(existsSync)
  if (lease.base !== undefined && isWhole)
    yield* (yield* attempt(() => makeWorkingCopy(snapshots, slot, lease, lease.origin))).hold
  yield* remove(slot)
  yield* attempt(() => endLease(slot))
})
