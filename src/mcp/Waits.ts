import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import type { Event } from "../delegation/Event.ts"
import { isActive, type StoppedBy } from "../delegation/Worker.ts"

const patience = Duration.minutes(2)

/**
 * A client waits for a long job in a series of calls, and not every client says when its user has given up. So a job
 * that is not in the background lives only as long as somebody waits for it.
 */
export interface Waits {
  /** Give it each event of the session. */
  readonly hear: (event: Event) => void
  readonly needsWaiter: (workerId: string) => boolean
  /** Runs a wait for a worker. If the last wait is interrupted, the worker stops. */
  readonly during: <A>(workerId: string, wait: Effect.Effect<A>) => Effect.Effect<A>
}

export const makeWaits: (session: {
  readonly stop: (workerId: string, by: StoppedBy) => Effect.Effect<void>
  /** Whether the person has a question before them, which a client may wait on in place of the job. */
  readonly isAsking: () => boolean
}) => Effect.Effect<Waits, never, Scope.Scope> = Effect.fnUntraced(function* ({ stop, isAsking }) {
  const timers = yield* FiberMap.make<object>()
  /** By worker id, for as long as one turn lasts. */
  const jobs = new Map<string, { waiters: number }>()

  const patienceRunsOut = Effect.suspend(() => {
    const wasAsking = isAsking()
    return Effect.map(Effect.sleep(patience), () => !wasAsking && !isAsking())
  }).pipe(Effect.repeat({ until: (isOut) => isOut }))

  return {
    hear: (event) => {
      if (event.type !== "worker" || event.path?.length !== 1) return
      const { id, background } = event.row
      if (!isActive(event.row)) jobs.delete(id)
      else if (!background && !jobs.has(id)) jobs.set(id, { waiters: 0 })
    },
    needsWaiter: (workerId) => jobs.has(workerId),
    during: (workerId, wait) =>
      Effect.suspend(() => {
        const job = jobs.get(workerId)
        if (job === undefined) return wait
        const isRunning = (): boolean => jobs.get(workerId) === job
        const stopLater = Effect.zipRight(patienceRunsOut, Effect.when(stop(workerId, "unattended"), isRunning))
        return Effect.acquireUseRelease(
          Effect.zipRight(
            Effect.sync(() => job.waiters++),
            FiberMap.remove(timers, job)
          ),
          () => wait,
          (_, exit) => {
            if (--job.waiters > 0 || !isRunning()) return Effect.void
            return Exit.isInterrupted(exit)
              ? stop(workerId, "caller")
              : FiberMap.run(timers, job, Effect.interruptible(stopLater))
          }
        )
      })
  }
})
