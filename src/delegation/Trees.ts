import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberMap from "effect/FiberMap"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import type { Listener } from "./Event.ts"
import type { StorageFailed } from "./errors.ts"
import { openJournal } from "./migrate.ts"
import { Questions } from "./Questions.ts"
import type { Run } from "./Run.ts"
import { recover } from "./recover.ts"
import type { Place } from "./Slots.ts"
import { type Runtime, Tree } from "./Tree.ts"
import { Turnstile } from "./Turnstile.ts"
import { together } from "./together.ts"
import type { StoppedBy } from "./Worker.ts"
import { type LogId, memoryStore, type Store } from "./WorkerStore.ts"

/** Finds a root session, and owns it until the scope closes. */
export type Lease<E> = Effect.Effect<Place, E, Scope.Scope>

/** Opens trees on first use, and gives up those that have long been idle. Closing its scope closes them all. */
export interface Trees {
  readonly running: ReadonlyMap<string, Run>
  /** Keeps a tree open while `work` runs, opening it under `lease` if it is not. */
  readonly use: <A, E, R, E2>(
    id: string,
    lease: Lease<E2>,
    work: (tree: Tree) => Effect.Effect<A, E, R>
  ) => Effect.Effect<A, E | E2 | StorageFailed, R>
  /** Without opening it, but waiting for an opening that is under way. */
  readonly ifOpen: (id: string) => Effect.Effect<Tree | undefined>
  readonly questions: Questions
  readonly listen: (rootId: string, listener: Listener) => Effect.Effect<void, never, Scope.Scope>
  /** Waits for every tree's runs, and for the store to sync. */
  readonly drainAll: Effect.Effect<void>
  /** Gives up every tree that nobody is using and in which nothing runs. */
  readonly giveUpIdle: Effect.Effect<void>
  /** Stops what runs in a tree and gives it up. `then` runs before anyone can open it again. */
  readonly close: <E = never>(id: string, by: StoppedBy, then?: Effect.Effect<void, E>) => Effect.Effect<void, E>
  readonly closeAll: (by: StoppedBy) => Effect.Effect<void>
}

export type TreesOptions = Omit<Runtime, "running" | "listeners" | "turnstile" | "sync" | "questions"> & {
  /** Without one, each tree has its own in memory, which goes when it does. */
  readonly store: Store | undefined
  /** How many trees stay open after their last use. */
  readonly idleLimit: number
}

interface Open {
  readonly tree: Tree
  readonly scope: Scope.CloseableScope
  users: number
}

/** One sync at a time, each for all the logs that have come up since the last began. */
const makeSyncer = Effect.fnUntraced(function* (store: Store | undefined) {
  const fibers = yield* FiberSet.make<void, never>()
  const fork = yield* FiberSet.runtime(fibers)()
  let queued: Array<LogId> = []
  let isSyncing = false
  const syncQueued: Effect.Effect<void> = Effect.suspend(() => {
    const logs = queued
    queued = []
    isSyncing = logs.length > 0
    if (!isSyncing || store?.sync === undefined) return Effect.void
    return Effect.zipRight(
      Effect.catchAll(store.sync(logs), (error) => Effect.logWarning(error.message)),
      syncQueued
    )
  })
  const sync = (logs: ReadonlyArray<LogId>): void => {
    if (store?.sync === undefined) return
    for (const log of logs) queued.push(log)
    if (!isSyncing) fork(syncQueued)
  }
  return { sync, synced: Effect.suspend(() => Effect.asVoid(Fiber.awaitAll([...fibers]))) }
})

export const makeTrees: (options: TreesOptions) => Effect.Effect<Trees, never, Scope.Scope> = Effect.fnUntraced(
  function* ({ store, idleLimit, ...shared }) {
    const { sync, synced } = yield* makeSyncer(store)
    const listeners = new Map<string, Set<Listener>>()
    const runtime: Runtime = {
      ...shared,
      running: new Map(),
      questions: new Questions(),
      listeners,
      turnstile: new Turnstile(),
      sync
    }
    const open = new Map<string, Open>()
    /** Least recently used first. */
    const idle = new Set<string>()
    /** One opening or closing at a time for each id. */
    const changes = new Turnstile<string>()

    const fork = yield* FiberSet.makeRuntime()

    /** Only the opening that had the claim. A later one has its own. */
    const abandon = (id: string, scope: Scope.Scope): void =>
      void fork(changes.pass(id, () => (open.get(id)?.scope === scope ? shut(id, "shutdown") : Effect.void)))

    const load = Effect.fnUntraced(function* <E>(id: string, lease: Lease<E>) {
      const root = yield* lease
      if (store?.claim !== undefined) {
        const scope = yield* Effect.scope
        yield* store.claim(root.dir, () => abandon(id, scope))
      }
      const journal = yield* openJournal(store ?? memoryStore(), root)
      const tree = new Tree(id, runtime, journal, yield* FiberMap.make<Run, void, never>())
      yield* recover(tree)
      return tree
    })

    const acquire = Effect.fnUntraced(function* <E>(id: string, lease: Lease<E>) {
      let found = open.get(id)
      if (found === undefined) {
        const scope = yield* Scope.make()
        const tree = yield* Effect.onError(Scope.extend(load(id, lease), scope), () => Scope.close(scope, Exit.void))
        open.set(id, (found = { tree, scope, users: 0 }))
      }
      found.users += 1
      idle.delete(id)
      return found
    })

    const shut = (id: string, by: StoppedBy): Effect.Effect<void> => {
      const found = open.get(id)
      if (found === undefined) return Effect.void
      open.delete(id)
      idle.delete(id)
      return Effect.zipRight(found.tree.close(by), Scope.close(found.scope, Exit.void))
    }

    const giveUp = (id: string): Effect.Effect<void> => {
      idle.delete(id)
      return changes.pass(id, () => {
        const found = open.get(id)
        if (found?.users !== 0) return Effect.void
        return found.tree.unfinished().length > 0 ? Effect.sync(() => void idle.add(id)) : shut(id, "close")
      })
    }

    const giveUpOldest = Effect.suspend(() => {
      const [id] = idle
      return id === undefined || idle.size <= idleLimit ? Effect.void : giveUp(id)
    })

    const release = (found: Open): Effect.Effect<void> => {
      found.users -= 1
      if (found.users === 0 && open.get(found.tree.id) === found) idle.add(found.tree.id)
      // Two for each one that comes, so that the list shrinks back after a burst.
      return idle.size > idleLimit ? Effect.zipRight(giveUpOldest, giveUpOldest) : Effect.void
    }

    const ifOpen = (id: string): Effect.Effect<Tree | undefined> =>
      changes.pass(id, () => Effect.succeed(open.get(id)?.tree))

    const close: Trees["close"] = (id, by, then) =>
      Effect.uninterruptible(changes.pass(id, () => Effect.zipRight(shut(id, by), then ?? Effect.void)))

    const ids = (): ReadonlyArray<string> => [...new Set([...open.keys(), ...changes.busyKeys])]

    const closeAll = (by: StoppedBy): Effect.Effect<void> =>
      Effect.suspend(() => together(ids().map((id) => close(id, by))))

    yield* Effect.addFinalizer(() => Effect.zipRight(closeAll("shutdown"), synced))

    return {
      running: runtime.running,
      questions: runtime.questions,
      use: (id, lease, work) =>
        Effect.acquireUseRelease(
          changes.pass(id, () => acquire(id, lease)),
          ({ tree }) => work(tree),
          release
        ),
      ifOpen,
      listen: (rootId, listener) => {
        const entry: Listener = (event) => listener(event)
        const add = Effect.sync(() => void listeners.getOrInsert(rootId, new Set()).add(entry))
        return Effect.acquireRelease(add, () =>
          Effect.sync(() => {
            if (listeners.get(rootId)?.delete(entry) && listeners.get(rootId)?.size === 0) listeners.delete(rootId)
          })
        )
      },
      drainAll: Effect.suspend(() =>
        Effect.forEach(ids(), (id) => Effect.flatMap(ifOpen(id), (tree) => tree?.drain() ?? Effect.void), {
          discard: true
        })
      ).pipe(Effect.zipRight(synced)),
      giveUpIdle: Effect.uninterruptible(Effect.suspend(() => Effect.forEach([...idle], giveUp, { discard: true }))),
      close,
      closeAll
    }
  }
)
