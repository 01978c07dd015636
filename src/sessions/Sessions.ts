import { mkdirSync } from "node:fs"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Delegation, type DelegationOptions, makeDelegation } from "../delegation/Delegation.ts"
import { StorageFailed, UnknownSession } from "../delegation/errors.ts"
import type { ChildSession, Host } from "../delegation/SessionHost.ts"
import { childId, type Place, slotNumbers } from "../delegation/Slots.ts"
import type { Tier } from "../delegation/Tier.ts"
import type { Tree } from "../delegation/Tree.ts"
import type { Trees } from "../delegation/Trees.ts"
import type { Workspace } from "../delegation/Workspace.ts"
import { exists, onDisk, privateFolder, removeDirectory, replaceFile } from "./disk.ts"
import { fileStore } from "./fileStore.ts"
import { type Home, lockPath, rootDir } from "./Home.ts"
import { holdsLock } from "./lock.ts"
import { type Meta, metaPath, metaText } from "./Meta.ts"
import { type ClaimError, claimRoot, deleteRoot, type NewRoot, readRootMeta, releaseRoot } from "./roots.ts"

/** How many root sessions stay open, and owned, after their last use. They keep their slot order and journal. */
const idleLimit = 64

/** The sessions that this process owns. `get`, `create` and `delete` are those of a `SessionHost`. */
export interface Sessions {
  readonly get: (id: string) => Effect.Effect<Meta | undefined>
  /** Refuses a session or a directory that exists, and never brings back a parent's that has gone. */
  readonly create: (child: ChildSession) => Effect.Effect<void, StorageFailed | UnknownSession>
  readonly delete: (child: Place) => Effect.Effect<void, StorageFailed>
  /** Sets the tier that an open root runs under, and stores it too if `keep` is set. */
  readonly useTier: (stored: Meta, tier: Tier, keep: boolean) => Effect.Effect<Meta, StorageFailed>
  /** Starts delegating among these sessions. Closing the scope stops all that runs, and gives up every root. */
  readonly serve: (
    host: Host,
    options: DelegationOptions,
    workspace?: Workspace["Type"]
  ) => Effect.Effect<Roots, never, Scope.Scope>
}

export interface Roots {
  readonly delegation: Delegation["Type"]
  readonly trees: Trees
  /** Owns a root session while `work` runs, creating it if `fresh` says how. `stored` is as it is on disk. */
  readonly use: <A, E, R>(
    id: string,
    fresh: NewRoot | undefined,
    work: (stored: Meta, tree: Tree) => Effect.Effect<A, E, R>
  ) => Effect.Effect<A, E | ClaimError, R>
  /** Closes a root session and deletes it with all that is in it. */
  readonly remove: (id: string) => Effect.Effect<void, ClaimError>
}

/** `onRelease` is told when a root has been given up, and nothing of it runs any more. */
export const makeSessions = (home: Home, onRelease?: (rootId: string) => void): Sessions => {
  const metas = new Map<string, Meta>()

  const forget = (id: string): void => {
    if (metas.delete(id)) for (const slot of slotNumbers) forget(childId(id, slot))
  }

  const lease = (id: string, fresh: NewRoot | undefined): Effect.Effect<Meta, ClaimError, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.tap(claimRoot(home, id, fresh), (meta) => void metas.set(id, meta)),
      ({ dir }) => {
        forget(id)
        onRelease?.(id)
        return releaseRoot(dir)
      }
    )

  const rootsOf = (delegation: Delegation["Type"], trees: Trees): Roots => {
    const use = <A, E, R>(
      id: string,
      fresh: NewRoot | undefined,
      work: (stored: Meta, tree: Tree) => Effect.Effect<A, E, R>
    ): Effect.Effect<A, E | ClaimError, R> =>
      Effect.suspend(() => {
        let claimed: Meta | undefined
        const claim = Effect.map(lease(id, fresh), (meta) => (claimed = meta))
        return trees.use(id, claim, (tree) => {
          if (claimed !== undefined) return work(claimed, tree)
          // Since it was opened, someone can have removed the directory, and another process can have made it again.
          const dir = rootDir(home, id)
          return Effect.flatMap(
            onDisk(dir, () =>
              (home.shared ? exists(dir) : holdsLock(lockPath(dir))) ? readRootMeta(dir, id) : undefined
            ),
            (stored) => (stored ? work(stored, tree) : Effect.zipRight(trees.close(id, "close"), use(id, fresh, work)))
          )
        })
      })
    return { delegation, trees, use, remove: (id) => trees.close(id, "delete", deleteRoot(home, id)) }
  }

  return {
    get: (id) => Effect.sync(() => metas.get(id)),
    create: ({ id, dir, depth, tier, parentId, workerId }) =>
      Effect.suspend((): Effect.Effect<void, StorageFailed | UnknownSession> => {
        const parent = metas.get(parentId)
        if (parent === undefined) return new UnknownSession({ sessionId: parentId })
        if (metas.has(id)) return new StorageFailed({ path: dir, reason: `session ${id} already exists.` })
        return onDisk(dir, () => {
          if (!exists(dirname(dir))) mkdirSync(dirname(dir), privateFolder)
          mkdirSync(dir, privateFolder)
          metas.set(id, { ...parent, id, dir, depth, tier, line: [...parent.line, workerId] })
        })
      }),
    delete: ({ id, dir }) => Effect.map(removeDirectory(dir), () => forget(id)),
    useTier: (stored, tier, keep) =>
      onDisk(stored.dir, () => {
        const meta = { ...stored, tier }
        if (keep && tier !== stored.tier) replaceFile(metaPath(meta.dir), metaText(meta))
        if (metas.has(meta.id)) metas.set(meta.id, meta)
        return meta
      }),
    serve: (host, options, workspace) =>
      Effect.map(
        makeDelegation({ host, store: home.shared?.store ?? fileStore, workspace, idleLimit }, options),
        ({ delegation, trees }) => rootsOf(delegation, trees)
      )
  }
}
