import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { ChangesClash, Diff, SnapshotFailed, TurnId, Undone } from "../delegation/Workspace.ts"
import { watchForDeath } from "./deathwatch.ts"
import type { Site } from "./Entry.ts"
import { withStore } from "./locked.ts"
import { type Patch, patchOf } from "./patch.ts"
import { isOutside, pathIn } from "./paths.ts"
import { Recorder } from "./Recorder.ts"
import { diffOf, filesOf, type May, outcomeOf, undoOf } from "./review.ts"
import { keyOf } from "./Steps.ts"

export type Review = Omit<Diff, "patch"> & { readonly patch: Patch; readonly undone: boolean }

type Trail = ReadonlyArray<TurnId>

/** Snapshots of workspaces, and the record of which turns changed what. */
export interface Snapshots {
  /** Runs work that may write anywhere. However it ends, `onChanged` hears of the files that it changed. */
  readonly command: <A, E>(
    site: Site,
    trail: Trail,
    work: Effect.Effect<A, E>,
    onChanged: (files: ReadonlyArray<string>) => Effect.Effect<void>
  ) => Effect.Effect<A, E | SnapshotFailed>
  /** Runs brief work that writes one real path, and makes the folders above it. */
  readonly write: <A, E>(
    site: Site,
    trail: Trail,
    file: string,
    work: Effect.Effect<A, E>
  ) => Effect.Effect<A, E | SnapshotFailed>
  /** It writes nothing to the workspace, so any process may ask. */
  readonly diff: (site: Site, turn: TurnId, mayRead: May) => Effect.Effect<Review, SnapshotFailed>
  /** The undo counts for the turns `by`. */
  readonly undo: (
    site: Site,
    turn: TurnId,
    by: Trail,
    mayWrite: May
  ) => Effect.Effect<Undone, SnapshotFailed | ChangesClash>
  /** Runs work with the store locked, once what a kill cut short has been finished. */
  readonly exclusively: <A, E>(
    site: Site,
    work: (recorder: Recorder) => Effect.Effect<A, E>
  ) => Effect.Effect<A, E | SnapshotFailed>
  /** Keeps a site's manifest in memory until the scope closes. */
  readonly remember: (site: Site) => Effect.Effect<unknown, never, Scope.Scope>
}

export const storeOf = (rootDir: string): string => `${rootDir}/snapshots`

/** How many idle sessions keep their manifests in memory. */
const idleLimit = 4

interface Kept {
  readonly recorder: Recorder
  users: number
}

const nothing: Undone = { status: "nothing", files: [], shared: [], unrestored: [] }

export const makeSnapshots = (): Snapshots => {
  /** By store, least recently used first. */
  const recorders = new Map<string, Kept>()

  const remember = ({ store }: Site): Effect.Effect<Kept, never, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.sync(() => {
        const kept = recorders.get(store) ?? { recorder: new Recorder(), users: 0 }
        recorders.delete(store)
        recorders.set(store, kept)
        kept.users += 1
        return kept
      }),
      (kept) =>
        Effect.sync(() => {
          kept.users -= 1
          const idle = [...recorders].filter(([, { users }]) => users === 0)
          for (const [oldest] of idle.slice(0, -idleLimit)) recorders.delete(oldest)
        })
    )

  const using = <A, E>(site: Site, work: (recorder: Recorder) => Effect.Effect<A, E, Scope.Scope>) =>
    Effect.scoped(Effect.flatMap(remember(site), ({ recorder }) => work(recorder)))

  const exclusively: Snapshots["exclusively"] = (site, work) =>
    using(site, (recorder) =>
      withStore(
        site,
        Effect.flatMap(recorder.recover(site, true), () => work(recorder))
      )
    )

  return {
    remember,
    exclusively,

    command: (site, trail, work, onChanged) =>
      using(site, (recorder) =>
        Effect.uninterruptibleMask((restore) => {
          const look = restore(Effect.zipRight(recorder.recover(site, true), recorder.prepare(site)))
          const begin = withStore(site, Effect.zipRight(look, recorder.begin(site, trail.map(keyOf))))
          return Effect.flatMap(begin, (command) => {
            const end = Effect.flatMap(recorder.end(site, command), (steps) => filesOf(site, steps))
            const report = Effect.matchEffect(withStore(site, end), {
              onSuccess: onChanged,
              onFailure: (error) => Effect.zipRight(Effect.logWarning(error.message), recorder.abandon(site, command))
            })
            return Effect.ensuring(Effect.zipRight(watchForDeath(site, command.id), restore(work)), report)
          })
        })
      ),

    write: (site, trail, file, work) =>
      isOutside(pathIn(site, file))
        ? work
        : exclusively(site, (recorder) =>
            Effect.acquireUseRelease(
              recorder.beginWrite(site, trail.map(keyOf), pathIn(site, file)),
              () => work,
              () => Effect.catchAll(recorder.endWrite(site), (error) => Effect.logWarning(error.message))
            )
          ),

    diff: (site, turn, mayRead) =>
      using(site, (recorder) =>
        existsSync(site.store)
          ? withStore(site, Effect.zipRight(recorder.recover(site, false), diffOf(site, keyOf(turn), mayRead)))
          : Effect.succeed({ files: [], shared: [], undone: false, patch: patchOf(site, []) })
      ),

    undo: (site, turn, by, mayWrite) =>
      using(site, (recorder) =>
        existsSync(site.store)
          ? withStore(site, undo(site, recorder, keyOf(turn), by.map(keyOf), mayWrite))
          : Effect.succeed(nothing)
      )
  }
}

const undo = Effect.fnUntraced(function* (
  site: Site,
  recorder: Recorder,
  turn: string,
  by: ReadonlyArray<string>,
  mayWrite: May
) {
  const finished = yield* recorder.recover(site, true)
  // Whoever asks again after a kill wants that undo, and not its reverse.
  if (finished?.undoes?.turn === turn) return yield* outcomeOf(site, turn, finished)
  const step = yield* undoOf(site, turn, by, mayWrite)
  if (step.changes.length > 0) yield* recorder.carryOut(site, step)
  return yield* outcomeOf(site, turn, step)
})
