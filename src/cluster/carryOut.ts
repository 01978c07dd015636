// Sees one task to its end on this node, from wherever an earlier node left it.
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import type { Agent } from "../agent/Agent.ts"
import type { FairQueue } from "../daemon/FairQueue.ts"
import type { Done, Task } from "../daemon/frames.ts"
import { doneOf, runTask } from "../daemon/runTask.ts"
import type { Listener } from "../delegation/Event.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import type { Tagged } from "../delegation/Result.ts"
import type { TurnResult } from "../delegation/rootTurn.ts"
import { beside } from "../delegation/within.ts"
import { TaskAbandoned } from "./errors.ts"
import type { FoundTask, StoredTask, TaskTable } from "./TaskTable.ts"

/** A node takes all its tasks down with it. Those that have seen this many die run one at a time, which finds the cause. */
const suspectAt = 2
const abandonAt = 4

export interface TaskParts {
  readonly agent: Agent["Type"]
  readonly table: TaskTable
  readonly queue: FairQueue
  readonly suspects: Effect.Semaphore
  /** Tells the table, in the background, that this process has outlived its attempt at a task. */
  readonly letGo: (id: string) => void
}

export interface Job {
  readonly task: StoredTask
  readonly shard: string
  readonly cancelled: Effect.Latch
  readonly onEvent: Listener
  readonly flush: Effect.Effect<void, StorageFailed>
  /** How often the session's claim has been lost. */
  readonly losses: () => number
}

const cancelledExit = Exit.interrupt(FiberId.none)

/** Nothing while the task is open. One that has ended loses its `done` when its session is deleted, and deleting cancels. */
export const doneIn = (found: FoundTask | undefined, asked: StoredTask): Done | undefined => {
  if (found?.id !== asked.id) return doneOf(asked, cancelledExit)
  return found.hasEnded ? (found.done ?? doneOf(asked, cancelledExit)) : undefined
}

const runTurn = Effect.fnUntraced(function* (agent: Agent["Type"], { task, cancelled, onEvent }: Job, fields: Task) {
  const turn = yield* Effect.fork(Effect.exit(runTask(agent, fields, onEvent, task.id)))
  // A task that has yet to open its turn has only its fiber to stop.
  const stop = Effect.all([cancelled.await, agent.cancel(task.session_id), Fiber.interrupt(turn)])
  return Exit.flatten(yield* beside(stop, () => Fiber.await(turn)))
})

const warn = ({ message }: StorageFailed): Effect.Effect<void> =>
  Effect.zipRight(Effect.logWarning(message), Effect.sleep("1 second"))

/** Nothing if it has to be tried again. What a turn reports after its claim was lost is never stored. */
const attempt: (parts: TaskParts, job: Job, isAlone: boolean) => Effect.Effect<Done | undefined, StorageFailed> =
  Effect.fnUntraced(function* (parts, job, isAlone) {
    const { agent, table, suspects } = parts
    const { task, shard, cancelled } = job
    const { session_id: sessionId } = task
    const losses = job.losses()
    const begun = yield* table.begin(task.id, shard, isAlone ? abandonAt : suspectAt)
    if (begun === undefined) return doneIn(yield* table.withKey(task.key), task)
    const { deaths, isCancelled, wasStarted } = begun
    const mayRun = !isCancelled && deaths < abandonAt
    if (mayRun && deaths >= suspectAt && !isAlone) {
      const taken = yield* Effect.makeLatch()
      const alone = suspects.withPermits(1)(Effect.zipRight(taken.open, attempt(parts, job, true)))
      const isTaken = Effect.raceFirst(Effect.as(taken.await, true), Effect.as(cancelled.await, false))
      return yield* beside(alone, (done) => Effect.flatMap(isTaken, (is) => (is ? done : Effect.succeed(undefined))))
    }
    const refused = isCancelled ? cancelledExit : Exit.fail(new TaskAbandoned({ sessionId, deaths }))
    const exit: Exit.Exit<TurnResult, Tagged> = mayRun ? yield* runTurn(agent, job, begun.task) : refused
    // The workers that an earlier node left would otherwise wait to be continued.
    if (wasStarted && Exit.isFailure(exit) && job.losses() === losses)
      yield* Effect.ignore(agent.use({ sessionId }, () => agent.cancel(sessionId)))
    yield* job.flush
    if (job.losses() !== losses) return undefined
    const done = doneOf(task, exit)
    return (yield* Effect.eventually(Effect.tapError(table.end(task.id, shard, done), warn))) ? done : undefined
  })

/** Interrupt it only once the session's store is sealed, or its workers would be recorded as cancelled. */
export const carryOut = (parts: TaskParts, job: Job): Effect.Effect<Done> => {
  const { task, cancelled } = job
  const untilDone: Effect.Effect<Done> = attempt(parts, job, false).pipe(
    Effect.catchAll((error) => Effect.as(warn(error), undefined)),
    Effect.flatMap((done) => (done ? Effect.succeed(done) : Effect.delay(untilDone, "500 millis")))
  )
  return Effect.acquireUseRelease(
    Effect.sync(() => parts.queue.enter(task.tenant)),
    (place) =>
      Effect.zipRight(
        place.isWaiting() ? Effect.raceFirst(place.turn.await, cancelled.await) : Effect.void,
        Effect.onError(untilDone, () => Effect.sync(() => parts.letGo(task.id)))
      ),
    (place) => Effect.sync(place.leave)
  ).pipe(Effect.annotateLogs({ root: task.session_id, task: task.task_id }), parts.agent.observe)
}
