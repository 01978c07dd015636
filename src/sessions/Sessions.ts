import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { type StorageFailed, UnknownSession } from "../delegation/errors.ts"
import type { ChildSession } from "../delegation/SessionHost.ts"
import { childId, type Place, slotNumbers } from "../delegation/Slots.ts"
import type { Tier } from "../delegation/Tier.ts"
import { Turnstile } from "../delegation/Turnstile.ts"
import { together } from "../delegation/together.ts"
import { createChild, deleteChild } from "./directories.ts"
import { onDisk, replaceFile } from "./disk.ts"
import { type Home, lockPath } from "./Home.ts"
import { holdsLock } from "./lock.ts"
import { type Meta, metaPath, metaText } from "./Meta.ts"
import { type ClaimError, claimRoot, deleteRoot, type NewRoot, readRootMeta, releaseRoot } from "./roots.ts"

/** How many root sessions stay open, and owned, after their last use. They keep their slot order and registry. */
const idleLimit = 64

/** The sessions that this process owns. `get`, `create` and `delete` are those of a `SessionHost`. */
export interface Sessions {
  readonly get: (id: string) => Effect.Effect<Meta | undefined>
  readonly create: (child: ChildSession) => Effect.Effect<void, StorageFailed | UnknownSession>
  readonly delete: (child: Place) => Effect.Effect<void, StorageFailed>
  /** Owns a root session, creating it if `fresh` says how. Pair it with `letGo`, and run it uninterruptibly. */
  readonly hold: (id: string, fresh: NewRoot | undefined) => Effect.Effect<Hold, ClaimError>
  /** Stops what runs in a root session, and gives it up. */
  readonly close: (id: string) => Effect.Effect<void>
  readonly closeAll: Effect.Effect<void>
  /** Closes a root session and deletes it with all that is in it. */
  readonly remove: (id: string) => Effect.Effect<void, ClaimError>
}

export interface Hold {
  /** As it is on disk. */
  readonly stored: Meta
  /** Sets the tier that the session runs under, and stores it too if `keep` is set. */
  readonly useTier: (tier: Tier, keep: boolean) => Effect.Effect<Meta, StorageFailed>
  readonly letGo: Effect.Effect<void>
}

interface Root {
  stored: Meta
  holders: number
}

/**
 * `stop` ends whatever runs in a root session, and returns when nothing will write to it again.
 * A session that `isBusy` is not given up, though nobody holds it.
 */
export const makeSessions = (
  home: Home,
  stop: (id: string) => Effect.Effect<void>,
  isBusy: (id: string) => Effect.Effect<boolean> = () => Effect.succeed(false)
): Sessions => {
  const metas = new Map<string, Meta>()
  const roots = new Map<string, Root>()
  /** Least recently used first. */
  const idle = new Set<string>()
  const changes = new Turnstile<string>()

  const forget = (id: string): void => {
    if (metas.delete(id)) forgetSlots(id)
  }

  const forgetSlots = (parentId: string): void => {
    for (const slot of slotNumbers) forget(childId(parentId, slot))
  }

  /** One opening, closing or removal at a time for each id. */
  const inOrder = <A, E>(id: string, change: () => Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Effect.uninterruptible(changes.pass(id, change))

  const shut = (id: string): Effect.Effect<void> => {
    const root = roots.get(id)
    if (root === undefined) return Effect.void
    roots.delete(id)
    idle.delete(id)
    // Unknown from now on, so that a holder cannot start a turn behind the one that is being stopped.
    metas.delete(id)
    return Effect.flatMap(stop(id), () => {
      forgetSlots(id)
      return releaseRoot(root.stored.dir)
    })
  }

  const close = (id: string): Effect.Effect<void> => inOrder(id, () => shut(id))

  const open = Effect.fnUntraced(function* (id: string, fresh: NewRoot | undefined) {
    const known = roots.get(id)
    if (known !== undefined) {
      const { dir } = known.stored
      // Someone can have removed the directory, and another process can have made it again.
      const stored = yield* onDisk(dir, () => (holdsLock(lockPath(dir)) ? readRootMeta(dir, id) : undefined))
      if (stored !== undefined) return Object.assign(known, { stored })
      yield* shut(id)
    }
    const root: Root = { stored: yield* claimRoot(home, id, fresh), holders: 0 }
    roots.set(id, root)
    metas.set(id, root.stored)
    return root
  })

  const giveUpOldest = Effect.suspend(() => {
    const [id] = idle
    if (id === undefined || idle.size <= idleLimit) return Effect.void
    idle.delete(id)
    return inOrder(id, () =>
      Effect.flatMap(isBusy(id), (busy) => {
        if (roots.get(id)?.holders !== 0) return Effect.void
        return busy ? Effect.sync(() => void idle.add(id)) : shut(id)
      })
    )
  })

  const holdOf = (id: string, root: Root): Hold => {
    root.holders += 1
    idle.delete(id)
    return {
      stored: root.stored,
      useTier: (tier, keep) =>
        onDisk(root.stored.dir, () => {
          const meta = { ...root.stored, tier }
          if (keep && tier !== root.stored.tier) {
            replaceFile(metaPath(meta.dir), metaText(meta))
            root.stored = meta
          }
          if (roots.get(id) === root) metas.set(id, meta)
          return meta
        }),
      letGo: Effect.suspend(() => {
        root.holders -= 1
        if (root.holders === 0 && roots.get(id) === root) idle.add(id)
        // Two for each one that comes, so that the list shrinks back after a burst.
        return Effect.zipRight(giveUpOldest, giveUpOldest)
      })
    }
  }

  return {
    get: (id) => Effect.sync(() => metas.get(id)),
    create: Effect.fnUntraced(function* ({ id, dir, depth, tier, parentId, workerId }: ChildSession) {
      const parent = metas.get(parentId)
      if (parent === undefined) return yield* new UnknownSession({ sessionId: parentId })
      const created_at = yield* Clock.currentTimeMillis
      const meta = { ...parent, id, dir, depth, tier, line: [...parent.line, workerId], created_at }
      yield* createChild(home, meta)
      metas.set(id, meta)
    }),
    delete: (child) => Effect.map(deleteChild(home, child), () => forget(child.id)),
    hold: (id, fresh) => inOrder(id, () => Effect.map(open(id, fresh), (root) => holdOf(id, root))),
    close,
    closeAll: Effect.suspend(() => together(Array.from(new Set([...roots.keys(), ...changes.busyKeys]), close))),
    remove: (id) => inOrder(id, () => Effect.zipRight(shut(id), deleteRoot(home, id)))
  }
}
