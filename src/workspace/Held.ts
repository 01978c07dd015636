// The record of a worker's latest change. It is in its root session's store, so it outlives the copy and the process.

import { existsSync, mkdirSync } from "node:fs"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { Merge, type Merged, type SnapshotFailed, type TurnId } from "../delegation/Workspace.ts"
import { replaceFile } from "../sessions/disk.ts"
import { attempt, decodeRecords } from "./disk.ts"
import { Change, isFile, type Site } from "./Entry.ts"
import { withStore } from "./locked.ts"
import { patchOf } from "./patch.ts"
import { named, realPath } from "./paths.ts"
import { diffOf, type May } from "./review.ts"
import type { Review, Snapshots } from "./Snapshots.ts"
import { keyOf, readSteps } from "./Steps.ts"

const Held = Schema.Struct({
  ...Merge.fields,
  /** The step that merges it has this name, so a kill cannot leave in doubt whether it was merged. */
  id: Schema.String,
  turn: Schema.Number,
  changes: Schema.Array(Change)
})
export type Held = typeof Held.Type

type Line = ReadonlyArray<string>

/** Holds what is kept of an isolated worker, and the folders of those below it. */
export const recordsOf = (store: string, line: Line): string => [`${store}/workers`, ...line].join("/")

/** It exists once the worker has had a copy. */
export const stepsIn = (store: string, line: Line): string => `${recordsOf(store, line)}/steps.jsonl`

/** A root's site, with the steps that were made in one worker's copy in place of its own. */
export const withStepsOf = (origin: Site, line: Line): Site =>
  line.length === 0 ? origin : { ...origin, copy: { steps: stepsIn(origin.store, line) } }

export const readHeld = (origin: Site, line: Line): Held | undefined => {
  const [held] = decodeRecords(Held, `${recordsOf(origin.store, line)}/change.json`)
  if (held === undefined) return undefined
  const isMergedAt = (_: string, depth: number): boolean =>
    readSteps(withStepsOf(origin, line.slice(0, depth))).some(({ merges }) => merges === held.id)
  return isWaiting(held) && line.some(isMergedAt) ? { ...held, status: "applied", conflicts: [] } : held
}

export const isWaiting = ({ status }: Held): boolean => status === "held" || status === "conflict"

export const summaryOf = ({ status, conflicts, branch, changes }: Held): Merged => ({
  status,
  conflicts,
  ...(branch !== undefined && { branch }),
  files: named(changes.filter(isFile).map(({ path }) => path))
})

export const saveHeld = (origin: Site, line: Line, held: Held): void => {
  mkdirSync(recordsOf(origin.store, line), { recursive: true })
  replaceFile(`${recordsOf(origin.store, line)}/change.json`, JSON.stringify(held))
}

/** The line of the nearest worker above that has had a copy, in which the one at `line` then worked. Else empty. */
export const isolatedAbove = (origin: Site, line: Line): Line => {
  const above = line.slice(0, -1)
  return above.length === 0 || existsSync(stepsIn(origin.store, above)) ? above : isolatedAbove(origin, above)
}

/** What a turn changed: the change that it has held, or else its steps, wherever they were made. */
export const diffOfWorker: (
  snapshots: Snapshots,
  origin: Site,
  turn: TurnId,
  mayRead: May
) => Effect.Effect<Review, SnapshotFailed> = Effect.fnUntraced(function* (snapshots, origin, turn, mayRead) {
  const held = yield* attempt(() => readHeld(origin, turn.line))
  if (held !== undefined && held.turn <= turn.turn && isWaiting(held)) {
    const changes = held.changes.filter(({ path }) => mayRead(realPath(origin, path)))
    return { files: summaryOf({ ...held, changes }).files, shared: [], undone: false, patch: patchOf(origin, changes) }
  }
  // A merge is a step where it landed. Before that there are only the steps in the worker's own copy.
  let found = yield* snapshots.diff(origin, turn, mayRead)
  const own = held?.turn === turn.turn ? [] : [turn.line]
  for (const line of [isolatedAbove(origin, turn.line), ...own]) {
    if (found.files.length > 0 || line.length === 0 || !existsSync(stepsIn(origin.store, line))) continue
    found = yield* withStore(origin, diffOf(withStepsOf(origin, line), keyOf(turn), mayRead))
  }
  return found
})
