import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import * as Struct from "effect/Struct"
import type { Agent } from "../agent/Agent.ts"
import { SessionBusy, type StorageFailed } from "../delegation/errors.ts"
import type { Tagged } from "../delegation/Result.ts"
import { onDisk } from "../sessions/disk.ts"
import { newRootId } from "../sessions/roots.ts"
import { Audience, Recent } from "./Audience.ts"
import type { Client } from "./Backend.ts"
import { NoTask, ShuttingDown, TaskInterrupted } from "./errors.ts"
import { FairQueue, type Place } from "./FairQueue.ts"
import type { Done, Request, Task } from "./frames.ts"
import { refusedTasks } from "./metrics.ts"
import { doneOf, refusalOf, reuseRefusal, runTask, sessionRefusal } from "./runTask.ts"
import { type Receipt, type TaskStore, type Ticket, ticketOf } from "./TaskStore.ts"

/** The tasks that have been accepted and have yet to get their `done`. They belong to no connection. */
export interface Tasks {
  /** By session id. */
  readonly open: ReadonlyMap<string, Open>
  readonly queue: Pick<FairQueue, "running" | "waiting" | "isFull">
  /** Stores a task or says why not, in one step, so that the very next frame finds it. */
  readonly start: (request: Request<"task">, client: Client) => Effect.Effect<undefined, Tagged, Scope.Scope>
  /** Has a client hear the rest of a session's task, or at once the `done` of its last. */
  readonly follow: (request: Request<"follow">, client: Client) => Effect.Effect<undefined, NoTask, Scope.Scope>
  /** Stops a session's task, and waits for its `done`. False when it had answered first. */
  readonly cancel: (sessionId: string) => Effect.Effect<boolean>
  readonly forget: (sessionId: string) => void
  readonly isDraining: () => boolean
  /** From now on no task is accepted or started. Waits for those that run. The rest stay stored for the next daemon. */
  readonly drain: Effect.Effect<void>
}

interface Open {
  readonly ticket: Ticket
  readonly place: Place
  readonly audience: Audience
  /** Until it has started or been cancelled, a daemon that stops leaves it to the next. */
  isOwedDone: boolean
  done?: Done
}

/** Takes up what the last daemon left. Closing the scope stops every turn, and sends each running task's `done`. */
export const makeTasks: (agent: Agent["Type"], store: TaskStore) => Effect.Effect<Tasks, StorageFailed, Scope.Scope> =
  Effect.fnUntraced(function* (agent, store) {
    const { home, settings, observe } = agent
    const queue = new FairQueue(settings)
    const recent = new Recent()
    const open = new Map<string, Open>()
    const byKey = new Map<string, Open>()
    const fibers = yield* FiberMap.make<Open, void, never>()
    const fork = yield* FiberMap.runtime(fibers)()
    let isDraining = false

    const work = Effect.fnUntraced(function* (task: Open) {
      const { ticket, place, audience } = task
      const secured = yield* Effect.exit(store.secure(ticket))
      audience.open()
      const begin = Effect.suspend(() => {
        task.isOwedDone = true
        return Effect.zipRight(secured, store.start(ticket))
      })
      const exit = yield* Effect.interruptible(place.turn.await).pipe(
        Effect.zipRight(begin),
        Effect.flatMap((stored) => Effect.interruptible(runTask(agent, stored, audience.tell))),
        Effect.exit
      )
      if (!task.isOwedDone) return
      const done = doneOf(ticket, exit)
      yield* observe(store.end(ticket, done))
      task.done = done
      open.delete(ticket.session_id)
      byKey.delete(ticket.key)
      recent.add(done)
      audience.end(done)
      place.leave()
    }, Effect.uninterruptible)

    const admit = (ticket: Ticket): Open => {
      const task = { ticket, place: queue.enter(ticket.tenant), audience: new Audience(), isOwedDone: false }
      open.set(ticket.session_id, task)
      byKey.set(ticket.key, task)
      recent.forget(ticket.session_id)
      return task
    }

    const fibersOf = (isWanted: (task: Open) => boolean) =>
      Array.from(fibers).flatMap(([task, fiber]) => (isWanted(task) ? [fiber] : []))

    const stopTaking = Effect.sync(() => {
      isDraining = true
      queue.pause()
    })

    // The first close gives running turns their reason, and the second takes any that were just opening.
    const interrupt = Effect.suspend(() => Fiber.interruptAll(fibersOf(() => true)))
    yield* Effect.addFinalizer(() => Effect.all([stopTaking, agent.closeAll, interrupt, agent.closeAll]))

    const left = yield* observe(store.recover())
    for (const { ticket } of left.filter(({ hasStarted }) => hasStarted)) {
      const done = doneOf(ticket, Exit.fail(new TaskInterrupted({ sessionId: ticket.session_id })))
      const fields = { root: ticket.session_id, task: ticket.task_id, tenant: ticket.tenant }
      yield* observe(Effect.annotateLogs(Effect.logWarning("task was interrupted, and will not run again"), fields))
      yield* observe(store.end(ticket, done))
      recent.add(done)
    }
    for (const task of left.flatMap(({ ticket, hasStarted }) => (hasStarted ? [] : [admit(ticket)])))
      fork(task, work(task))

    const known = new WeakSet<Client>()
    const untilItLeaves = (client: Client): Effect.Effect<undefined, never, Scope.Scope> => {
      if (known.has(client)) return Effect.succeed(undefined)
      known.add(client)
      const leave = Effect.sync(() => open.forEach(({ audience }) => void audience.clients.delete(client)))
      return Effect.as(
        Effect.addFinalizer(() => leave),
        undefined
      )
    }

    const newRefusal = (task: Task): Tagged | undefined => {
      const { session_id: sessionId, tenant } = task
      const refusal = isDraining ? new ShuttingDown() : refusalOf(settings, task)
      if (refusal !== undefined) return refusal
      if (open.has(sessionId)) return new SessionBusy({ sessionId })
      return sessionRefusal(home, task) ?? queue.refusal(tenant)
    }

    /** Returns the refusal, if there is one. Throws when the disk fails. */
    const take = (request: Request<"task">, client: Client): Tagged | undefined => {
      const { id, ...fields } = Struct.omit(request, "type")
      const task = { ...fields, session_id: fields.session_id ?? newRootId() }
      const ticket = ticketOf(task)
      const { task_id } = ticket
      const accepted = { type: "accepted", id, task_id } as const
      const same = byKey.get(ticket.key)
      const earlier: Receipt | undefined = task_id === undefined ? undefined : (same?.ticket ?? store.receipt(ticket))
      if (earlier === undefined) {
        const refusal = newRefusal(task)
        if (refusal !== undefined) return refusal
        store.add(ticket, task)
        const admitted = admit(ticket)
        const queued = admitted.place.isWaiting() || undefined
        admitted.audience.join(client, { ...accepted, session_id: ticket.session_id, queued })
        return void fork(admitted, work(admitted))
      }
      const { session_id, done } = earlier
      const reused = reuseRefusal(earlier, same !== undefined, ticket.digest, fields.session_id)
      if (reused !== undefined) return reused
      const again = { ...accepted, session_id, duplicate: true, queued: same?.place.isWaiting() || undefined }
      if (same !== undefined) same.audience.join(client, again)
      else if (done !== undefined) for (const frame of [again, { ...done, id }]) client.reply(frame)
      return undefined
    }

    return {
      open,
      queue,
      start: (request, client) =>
        onDisk(home.path, () => take(request, client)).pipe(
          Effect.flatMap((refusal) => (refusal === undefined ? untilItLeaves(client) : Effect.fail(refusal))),
          Effect.tapError(({ _tag }) => refusedTasks(Effect.succeed(_tag)))
        ),
      follow: ({ id, session_id }, client) =>
        Effect.suspend(() => {
          const [task, done] = [open.get(session_id), recent.get(session_id)]
          const following = { type: "following", id, session_id } as const
          if (task !== undefined) task.audience.join(client, following)
          else if (done === undefined) return new NoTask({ sessionId: session_id })
          else for (const frame of [following, { ...done, id }]) client.reply(frame)
          return untilItLeaves(client)
        }),
      cancel: Effect.fnUntraced(function* (sessionId) {
        const task = open.get(sessionId)
        if (task === undefined) return false
        task.isOwedDone = true
        const fiber = FiberMap.unsafeGet(fibers, task)
        // A task that has yet to open its turn has only its fiber to stop.
        yield* agent.cancel(sessionId)
        if (fiber._tag === "Some") yield* Fiber.interrupt(fiber.value)
        return task.done !== undefined && task.done.status !== "ok"
      }),
      forget: (sessionId) => recent.forget(sessionId),
      isDraining: () => isDraining,
      drain: stopTaking.pipe(
        Effect.flatMap(() => Fiber.awaitAll(fibersOf(({ place }) => !place.isWaiting()))),
        Effect.zipRight(agent.drain)
      )
    }
  })
