import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Settings } from "../config/Settings.ts"
import type { Acting, Session } from "../delegation/SessionHost.ts"
import { SnapshotFailed, type TurnId, type Workspace } from "../delegation/Workspace.ts"
import { type Fence, fenceForReading, fenceOf, isGuarded } from "../sandbox/Fence.ts"
import { findRepository } from "../sandbox/git.ts"
import { canWrite, type Policy } from "../sandbox/Policy.ts"
import { isWithin } from "../sandbox/paths.ts"
import { attempt, type SandboxFailed } from "../sandbox/programs.ts"
import { zoneAt } from "../sandbox/zones.ts"
import { type Home, rootDir } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import type { Sessions } from "../sessions/Sessions.ts"
import type { Track } from "../tools/WorkTool.ts"
import type { Site } from "../workspace/Entry.ts"
import { makeSnapshots, storeOf } from "../workspace/Snapshots.ts"
import { policyOf } from "./policy.ts"

/** The bundled host's snapshots. */
export interface Changes {
  /** Undefined when the operator has turned snapshots off. */
  readonly workspace: Workspace["Type"] | undefined
  readonly trackFor: (meta: Meta, turn: Acting) => Track
}

const noFence = ({ reason }: SandboxFailed): SnapshotFailed =>
  new SnapshotFailed({ problem: `The sandbox's rules cannot be worked out: ${reason}`, fix: "Put that right" })

const mayWrite = (fence: Fence, real: string): boolean =>
  zoneAt(fence.zones, real).access === "write" &&
  !isGuarded(fence, real) &&
  !fence.guarded.some(({ path }) => isWithin(real, path))

/** Snapshots as a session's fence lets it have them. The tier of `meta` decides. */
export const fencedSnapshots = (settings: Settings, home: Home) => {
  const snapshots = makeSnapshots()
  const policyFor = (meta: Meta): Policy => policyOf(settings, home, meta, meta.tier)

  /** Sessions of every tier share one store, so it holds only what the narrowest may read. */
  const siteOf = (meta: Meta): Effect.Effect<Site, SnapshotFailed> => {
    const { workspace } = meta
    const policy = policyFor({ ...meta, tier: "read-only" })
    return Effect.all([fenceForReading(policy), attempt(() => findRepository(policy))]).pipe(
      Effect.map(([{ zones }, repository]) => {
        const hidden = zones.flatMap(({ path, access }) => (access === "hidden" && path !== workspace ? [path] : []))
        return { store: storeOf(rootDir(home, meta.root)), workspace, repository, hidden }
      }),
      Effect.mapError(noFence)
    )
  }

  return {
    track:
      (meta: Meta, { trail, witness, grants }: Pick<Acting, "trail" | "witness" | "grants">): Track =>
      (work, file) => {
        if (!canWrite({ tier: meta.tier, grants: grants() }) || (file !== undefined && isWithin(file, home.path)))
          return work
        const onChanged = (files: ReadonlyArray<string>) =>
          Effect.forEach(files, (path) => witness({ kind: "edit", path }), { discard: true })
        return Effect.flatMap(siteOf(meta), (site) =>
          file === undefined
            ? snapshots.command(site, trail, work, onChanged)
            : snapshots.write(site, trail, file, work)
        )
      },

    diff: Effect.fnUntraced(function* (meta: Meta, turn: TurnId) {
      const { zones } = yield* Effect.mapError(fenceForReading(policyFor(meta)), noFence)
      return yield* snapshots.diff(yield* siteOf(meta), turn, (real) => zoneAt(zones, real).access !== "hidden")
    }),

    /** `by` is a model's trail, or a person, who may also put back the files that are guarded from models. */
    undo: Effect.fnUntraced(function* (meta: Meta, turn: TurnId, by: ReadonlyArray<TurnId> | "person") {
      const [fenceFor, trail] = by === "person" ? [fenceForReading, []] : [fenceOf, by]
      const fence = yield* Effect.mapError(fenceFor(policyFor(meta)), noFence)
      return yield* snapshots.undo(yield* siteOf(meta), turn, trail, (real) => mayWrite(fence, real))
    })
  }
}

export const makeChanges = (
  settings: Settings,
  home: Home,
  sessions: Sessions
): Effect.Effect<Changes, never, Scope.Scope> =>
  Effect.sync(() => {
    if (!settings.snapshots) return { workspace: undefined, trackFor: () => (work) => work }
    const { track, diff, undo } = fencedSnapshots(settings, home)
    const metaOf = ({ id, tier }: Session): Effect.Effect<Meta, SnapshotFailed> =>
      Effect.flatMap(sessions.get(id), (meta) =>
        meta === undefined
          ? new SnapshotFailed({ problem: `Session ${id} has been closed`, fix: "Open it again" })
          : Effect.succeed({ ...meta, tier })
      )
    return {
      trackFor: (meta, turn) => track({ ...meta, tier: turn.session.tier }, turn),
      workspace: {
        diff: (caller, turn) =>
          metaOf(caller).pipe(
            Effect.flatMap((meta) => diff(meta, turn)),
            Effect.map(({ patch, ...changed }) => ({ ...changed, patch: patch.toString() }))
          ),
        undo: (caller, turn, by) => Effect.flatMap(metaOf(caller), (meta) => undo(meta, turn, by))
      }
    }
  })
