import * as Effect from "effect/Effect"
import type { Settings } from "../config/Settings.ts"
import type { Acting, Session } from "../delegation/SessionHost.ts"
import { SnapshotFailed, type TurnId, type Workspace } from "../delegation/Workspace.ts"
import { fenceForReading, fenceOf, isGuarded } from "../sandbox/Fence.ts"
import { findRepository } from "../sandbox/git.ts"
import { canWrite, type Policy } from "../sandbox/Policy.ts"
import { isWithin } from "../sandbox/paths.ts"
import { asSeen } from "../sandbox/privateCopy.ts"
import { attempt, type SandboxFailed } from "../sandbox/programs.ts"
import type { Sandbox } from "../sandbox/Sandbox.ts"
import { zoneAt } from "../sandbox/zones.ts"
import { type Home, rootDir } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import type { Sessions } from "../sessions/Sessions.ts"
import type { Track } from "../tools/WorkTool.ts"
import type { Site } from "../workspace/Entry.ts"
import { diffOfWorker, isolatedAbove } from "../workspace/Held.ts"
import { refuseUnmerged } from "../workspace/lend.ts"
import { type OpenCopy, recoverPool } from "../workspace/openCopy.ts"
import { Pool } from "../workspace/Pool.ts"
import type { May } from "../workspace/review.ts"
import { makeSnapshots, storeOf } from "../workspace/Snapshots.ts"
import { makeCopies } from "./copies.ts"
import { policyOf } from "./policy.ts"

/** The bundled host's snapshots and private copies. */
export interface Changes {
  /** Undefined when the operator has turned snapshots off. */
  readonly workspace: Workspace["Type"] | undefined
  /** What a session may touch under the tier of `meta`, in the copy that it works in if there is one. */
  readonly policyFor: (meta: Meta) => Policy
  /** Waits until the copy that a session works in has been written. None of its tools may run before. */
  readonly ready: (meta: Meta) => Effect.Effect<void, SnapshotFailed>
  readonly trackFor: (meta: Meta, turn: Acting) => Track
  /** Finishes or undoes a merge into a workspace that a kill cut short, whichever session it was of. */
  readonly recover: (workspace: string) => Effect.Effect<void>
}

const noFence = ({ reason }: SandboxFailed): SnapshotFailed =>
  new SnapshotFailed({ problem: `The sandbox's rules cannot be worked out: ${reason}`, fix: "Put that right" })

const inCopyOf = (worker: string): SnapshotFailed =>
  new SnapshotFailed({
    problem: `That turn worked in the private copy of ${worker}, and is part of its change`,
    fix: `Undo ${worker} instead`
  })

type Line = TurnId["line"]

/** Snapshots as a session's fence lets it have them. The tier of `meta` decides. */
export const fencedSnapshots = (settings: Settings, home: Home) => {
  const snapshots = makeSnapshots()
  /** The copies that are open, by the root and line of their workers. */
  const copies = new Map<string, OpenCopy>()
  const keyOf = (root: string, line: Line): string => [root, ...line].join("/")

  /** A worker with no copy of its own shares its parent's. */
  const copyOf = ({ root, line }: Pick<Meta, "root" | "line">): OpenCopy | undefined =>
    line.length === 0 ? undefined : (copies.get(keyOf(root, line)) ?? copyOf({ root, line: line.slice(0, -1) }))

  const policyFor = (meta: Meta): Policy => {
    const [policy, copy] = [policyOf(settings, home, meta, meta.tier), copyOf(meta)?.view]
    return copy === undefined
      ? policy
      : { ...policy, copy, workspace: (copy.isBound ? "" : copy.root) + meta.workspace }
  }

  /** The user's own checkout. Sessions of every tier share one store, so it holds only what the narrowest may read. */
  const originOf = (meta: Meta): Effect.Effect<Site, SnapshotFailed> => {
    const { workspace } = meta
    const policy = policyOf(settings, home, meta, "read-only")
    return Effect.all([fenceForReading(policy), attempt(() => findRepository(policy))]).pipe(
      Effect.map(([{ zones }, repository]) => {
        const hidden = zones.flatMap(({ path, access }) => (access === "hidden" && path !== workspace ? [path] : []))
        return { store: storeOf(rootDir(home, meta.root)), workspace, repository, hidden }
      }),
      Effect.mapError(noFence)
    )
  }

  const siteOf = (meta: Meta): Effect.Effect<Site, SnapshotFailed> =>
    Effect.suspend(() => {
      const copy = copyOf(meta)
      return copy === undefined ? originOf(meta) : Effect.succeed(copy.working.site())
    })

  const writable = (meta: Meta, fenceFor: typeof fenceOf): Effect.Effect<May, SnapshotFailed> =>
    Effect.mapBoth(fenceFor(policyFor(meta)), {
      onFailure: noFence,
      onSuccess: (fence) => (real) => {
        const seen = asSeen(fence.copy, real)
        const isOpen = zoneAt(fence.zones, seen).access === "write" && !isGuarded(fence, seen)
        return isOpen && !fence.guarded.some(({ path }) => isWithin(seen, path))
      }
    })

  return {
    snapshots,
    copyOf,
    policyFor,
    originOf,
    siteOf,
    writable,

    /** Until the scope closes, the worker at `line` and those below it work in `copy`. */
    enter: (root: string, line: Line, copy: OpenCopy) =>
      Effect.acquireRelease(
        Effect.sync(() => copies.set(keyOf(root, line), copy)),
        () => Effect.sync(() => copies.delete(keyOf(root, line)))
      ),

    track:
      (meta: Meta, { trail, witness, grants }: Pick<Acting, "trail" | "witness" | "grants">): Track =>
      (work, file) => {
        const copy = copyOf(meta)?.working.site()
        const isInCopy = copy !== undefined && file !== undefined && isWithin(file, copy.workspace)
        const isOurs = file !== undefined && !isInCopy && isWithin(file, home.path)
        if (!canWrite({ tier: meta.tier, grants: grants() }) || isOurs) return work
        if (isInCopy) return Effect.zipRight(refuseUnmerged(copy, file), snapshots.write(copy, trail, file, work))
        const onChanged = (files: ReadonlyArray<string>) =>
          Effect.forEach(files, (path) => witness({ kind: "edit", path }), { discard: true })
        return Effect.flatMap(siteOf(meta), (site) =>
          file === undefined
            ? snapshots.command(site, trail, work, onChanged)
            : snapshots.write(site, trail, file, work)
        )
      },

    diff: Effect.fnUntraced(function* (meta: Meta, turn: TurnId) {
      const { zones } = yield* Effect.mapError(fenceForReading(policyOf(settings, home, meta, meta.tier)), noFence)
      const mayRead: May = (real) => zoneAt(zones, real).access !== "hidden"
      return yield* diffOfWorker(snapshots, yield* originOf(meta), turn, mayRead)
    }),

    /** `by` is a model's trail, or a person, who may also put back the files that are guarded from models. */
    undo: Effect.fnUntraced(function* (meta: Meta, turn: TurnId, by: ReadonlyArray<TurnId> | "person") {
      const [fenceFor, trail] = by === "person" ? [fenceForReading, []] : [fenceOf, by]
      const site = yield* siteOf(meta)
      const undone = yield* snapshots.undo(site, turn, trail, yield* writable(meta, fenceFor))
      const above = undone.status === "nothing" && site.copy === undefined && isolatedAbove(site, turn.line).at(-1)
      return above ? yield* inCopyOf(above) : undone
    })
  }
}

export type FencedSnapshots = ReturnType<typeof fencedSnapshots>

export const makeChanges = (settings: Settings, home: Home, sessions: Sessions, sandbox: Sandbox["Type"]): Changes => {
  const fenced = fencedSnapshots(settings, home)
  const { policyFor, track, diff, undo } = fenced
  const ready = (meta: Meta) => fenced.copyOf(meta)?.ready ?? Effect.void
  if (!settings.snapshots)
    return { workspace: undefined, policyFor, ready, trackFor: () => (work) => work, recover: () => Effect.void }
  const metaOf = ({ id, tier }: Session): Effect.Effect<Meta, SnapshotFailed> =>
    Effect.flatMap(sessions.get(id), (meta) =>
      meta === undefined
        ? new SnapshotFailed({ problem: `Session ${id} has been closed`, fix: "Open it again" })
        : Effect.succeed({ ...meta, tier })
    )
  return {
    policyFor,
    ready,
    trackFor: (meta, turn) => track({ ...meta, tier: turn.session.tier }, turn),
    recover: (workspace) =>
      Effect.catchAll(recoverPool(fenced.snapshots, Pool.of(home, workspace)), (error) =>
        Effect.logError(error.message)
      ),
    workspace: {
      diff: (caller, turn) =>
        metaOf(caller).pipe(
          Effect.flatMap((meta) => diff(meta, turn)),
          Effect.flatMap((found) =>
            Effect.map(found.patch("readable"), (patch) => ({ ...found, patch: patch.toString() }))
          )
        ),
      undo: (caller, turn, by) => Effect.flatMap(metaOf(caller), (meta) => undo(meta, turn, by)),
      copies: makeCopies(fenced, home, sandbox, metaOf)
    }
  }
}
