import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { releaseLock, takeLock } from "../sessions/lock.ts"
import { attempt } from "./disk.ts"
import type { Site } from "./Entry.ts"
import { findGit } from "./git.ts"
import { prepareStore } from "./objects.ts"

/** By lock, while anyone in this process wants it. */
const queues = new Map<string, { readonly turns: Effect.Semaphore; users: number }>()

/** A lock that is taken can only be polled, so one fiber does that and the others wait behind it. */
const inTurn = <A, E>(lock: string, work: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.acquireUseRelease(
    Effect.sync(() => {
      const queue = queues.getOrInsertComputed(lock, () => ({ turns: Effect.unsafeMakeSemaphore(1), users: 0 }))
      queue.users += 1
      return queue
    }),
    ({ turns }) => turns.withPermits(1)(work),
    (queue) => Effect.sync(() => --queue.users === 0 && queues.delete(lock))
  )

/** In real time, whichever clock is provided, since it is another process that we wait for. */
const pause = Effect.async<void>((resume) => void setTimeout(() => resume(Effect.void), 20))

/** Runs work under a lock that all processes share, and that none holds for long. `prepare` makes the lock's folder. */
export const locked = <A, E>(
  lock: string,
  prepare: () => unknown,
  work: Effect.Effect<A, E>
): Effect.Effect<A, E | SnapshotFailed> => {
  const tryOnce: Effect.Effect<A, E | SnapshotFailed> = Effect.acquireUseRelease(
    attempt(() => {
      prepare()
      return takeLock(lock)._tag === "Taken"
    }),
    (isTaken) => (isTaken ? work : Effect.zipRight(pause, tryOnce)),
    (isTaken) => Effect.ignore(attempt(() => isTaken && releaseLock(lock)))
  )
  return inTurn(lock, tryOnce)
}

/** Runs work with the store locked, and itself writes nothing to the workspace. */
export const withStore = <A, E>(site: Site, work: Effect.Effect<A, E>): Effect.Effect<A, E | SnapshotFailed> =>
  Effect.zipRight(
    findGit,
    locked(`${site.store}/lock`, () => prepareStore(site), work)
  )
