// Merging a change into the files of a parent: one at a time for each workspace, and all or nothing.

import { existsSync, rmSync } from "node:fs"
import * as Effect from "effect/Effect"
import { SnapshotFailed, type TurnId } from "../delegation/Workspace.ts"
import { replaceFile } from "../sessions/disk.ts"
import { byproductsOf, planMerge } from "./conflicts.ts"
import { attempt, readRecords } from "./disk.ts"
import { isFile, type Site } from "./Entry.ts"
import { changesBetween, type Entries } from "./fill.ts"
import type { Held } from "./Held.ts"
import type { Pool } from "./Pool.ts"
import { named, realPath } from "./paths.ts"
import type { Recorder } from "./Recorder.ts"
import type { May } from "./review.ts"
import type { Snapshots } from "./Snapshots.ts"
import { keyOf } from "./Steps.ts"

export interface Landing {
  readonly parent: Site
  readonly mayWrite: May
  /** The turns that it counts for. */
  readonly by: ReadonlyArray<TurnId>
  /** What the parent must still hold, if the change was checked against that. */
  readonly expected?: Entries | undefined
}

/** The files that conflict, unless it was merged or the parent is not as expected. */
export type Landed = "merged" | "moved" | ReadonlyArray<string>

const forbidden = (paths: ReadonlyArray<string>): SnapshotFailed =>
  new SnapshotFailed({
    problem: `Nothing was merged, because the parent's sandbox does not allow writing ${named(paths).slice(0, 10).join(", ")}`,
    fix: "The change is held. A person can review it with `subagent diff`, and make it with `subagent apply` or `git apply`"
  })

/** Finishes or undoes the merge that a dead process was writing, in whichever session. Needs the pool's lock. */
export const finishMerge = Effect.fnUntraced(function* (snapshots: Snapshots, pool: Pool) {
  const [site] = (yield* attempt(() => readRecords(pool.merging))) as Array<Site>
  if (site === undefined) return
  if (existsSync(`${site.store}/objects`)) yield* snapshots.exclusively(site, () => Effect.void)
  yield* attempt(() => rmSync(pool.merging))
})

const landAlone = Effect.fnUntraced(function* (recorder: Recorder, pool: Pool, held: Held, landing: Landing) {
  const { parent, mayWrite, expected } = landing
  if (expected !== undefined) {
    const { entries } = yield* recorder.look(parent)
    const paths = changesBetween(expected, entries).flatMap((change) => (isFile(change) ? [change.path] : []))
    if ((yield* byproductsOf(parent, paths)).size < paths.length) return "moved" as Landed
  }
  const { changes: wanted, clashes } = yield* planMerge(parent, held.changes)
  if (clashes.length > 0) return named(clashes)
  const isAllowed = (path: string): boolean => mayWrite(realPath(parent, path))
  // The sandbox makes the folders that it guards.
  const refused = wanted.filter((change) => isFile(change) && !isAllowed(change.path))
  if (refused.length > 0) return yield* forbidden(refused.map(({ path }) => path))
  const step = { turns: landing.by.map(keyOf), changes: wanted.filter(({ path }) => isAllowed(path)), merges: held.id }
  yield* attempt(() => replaceFile(pool.merging, JSON.stringify(parent)))
  const overtaken = yield* recorder.carryOut(parent, step)
  yield* attempt(() => rmSync(pool.merging))
  return overtaken.length > 0 ? named(overtaken) : "merged"
})

export const land = (
  snapshots: Snapshots,
  pool: Pool,
  held: Held,
  landing: Landing
): Effect.Effect<Landed, SnapshotFailed> =>
  pool.locked(
    Effect.zipRight(
      finishMerge(snapshots, pool),
      snapshots.exclusively(landing.parent, (recorder) => landAlone(recorder, pool, held, landing))
    )
  )
