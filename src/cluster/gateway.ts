// Takes any client's requests: stores tasks and cancels itself, and passes the rest to each session's owner.
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Struct from "effect/Struct"
import type { Agent } from "../agent/Agent.ts"
import type { Backend, Client, Order } from "../daemon/Backend.ts"
import { NoTask, QueueFull, ShuttingDown } from "../daemon/errors.ts"
import type { Done, Reply, Request } from "../daemon/frames.ts"
import { rootOf } from "../daemon/local.ts"
import { refusedTasks } from "../daemon/metrics.ts"
import { refusalOf, reuseRefusal, sessionRefusal } from "../daemon/runTask.ts"
import { ticketOf } from "../daemon/TaskStore.ts"
import { SessionBusy } from "../delegation/errors.ts"
import type { Tagged } from "../delegation/Result.ts"
import { Turnstile } from "../delegation/Turnstile.ts"
import { within } from "../delegation/within.ts"
import { InvalidSessionId } from "../sessions/errors.ts"
import { isRootId } from "../sessions/Home.ts"
import { newRootId } from "../sessions/roots.ts"
import type { Errand, Item } from "./Call.ts"
import { doneIn } from "./carryOut.ts"
import { OutcomeUnknown } from "./errors.ts"
import type { Roots } from "./Roots.ts"
import type { FoundTask, StoredTask, TaskTable } from "./TaskTable.ts"

interface Parts {
  readonly agent: Agent["Type"]
  readonly table: TaskTable
  readonly roots: Roots
  readonly isDraining: () => boolean
  readonly health: Backend
}

interface Followed {
  readonly sessionId: string
  /** Opens once the client has its `done`, or has left. */
  readonly told: Effect.Latch
}

/** Longer than a failover, and shorter than the command's own patience. */
const replySeconds = 25

/** Gives an errand's items one by one, from whichever node owns the session by then, and nothing after the last. */
const itemsOf = (
  roots: Roots,
  sessionId: string,
  errand: Errand,
  whileAway: Effect.Effect<Item | undefined> = Effect.succeed(undefined)
): Effect.Effect<Item | undefined> => {
  const call = randomUUID()
  let [items, taken, after, isOver]: [ReadonlyArray<Item>, number, number, boolean] = [[], 0, 0, false]
  return Effect.gen(function* () {
    while (taken === items.length && !isOver) {
      const batch = yield* roots.poll(sessionId, { call, after, errand })
      if (batch === null) {
        const item = yield* Effect.zipLeft(whileAway, Effect.sleep("50 millis"))
        if (item !== undefined) return item
      } else [items, taken, after, isOver] = [batch.items, 0, after + batch.items.length, batch.isOver]
    }
    return taken < items.length ? items[taken++] : undefined
  })
}

/** Passes on events until a reply comes, or the errand is over. */
const nextReply = Effect.fnUntraced(function* (next: Effect.Effect<Item | undefined>, client: Client) {
  for (let item = yield* next; item !== undefined; item = yield* next) {
    if ("event" in item) client.event(item.event)
    else if ("watched" in item) client.watched(item.watched)
    else if ("reply" in item) return item.reply
    else return yield* Effect.fail<Tagged>({ _tag: item.failure.error, message: item.failure.message })
  }
  return undefined
})

export const nobody: Client = { reply: () => {}, event: () => {}, watched: () => {} }

export const makeGateway = ({ agent, table, roots, isDraining, health }: Parts): Backend => {
  /** A frame finds what the one before it stored. */
  const inOrder = new Turnstile<string>()
  /** The tasks that each client follows, by id. */
  const followed = new WeakMap<Client, Map<string, Followed>>()

  /** The table has the `done` too, for when its node dies before it has told anyone. */
  const untilDone = (task: StoredTask, client: Client): Effect.Effect<Done> => {
    const stored = Effect.match(table.withKey(task.key), {
      onFailure: () => undefined,
      onSuccess: (found) => {
        const reply = doneIn(found, task)
        return reply && { reply }
      }
    })
    return Effect.suspend(() => nextReply(itemsOf(roots, task.session_id, { task }, stored), client)).pipe(
      Effect.filterOrFail((reply) => reply?.type === "done"),
      Effect.tapError(() => Effect.sleep("1 second")),
      Effect.eventually
    )
  }

  const join = (task: StoredTask & Partial<FoundTask>, client: Client, greeting: Reply) =>
    Effect.suspend(() => {
      client.reply(greeting)
      const tell = (done: Done): void => client.reply({ ...done, id: greeting.id })
      if (task.done !== undefined) tell(task.done)
      const tasks = followed.get(client) ?? new Map<string, Followed>()
      if (task.done !== undefined || tasks.has(task.id)) return Effect.succeed(undefined)
      const told = Effect.unsafeMakeLatch()
      followed.set(client, tasks.set(task.id, { sessionId: task.session_id, told }))
      const relay = Effect.map(untilDone(task, client), (done) => tasks.delete(task.id) && tell(done))
      return Effect.map(Effect.forkScoped(Effect.interruptible(relay)), (fiber) => {
        fiber.addObserver(() => told.unsafeOpen())
        return undefined
      })
    })

  const accept = Effect.fnUntraced(function* (request: Request<"task">, session_id: string) {
    const { id: echo, ...fields } = Struct.omit(request, "type")
    const task = { ...fields, session_id }
    const [id, ticket] = [randomUUID(), ticketOf(task)]
    const accepted = { type: "accepted", id: echo, task_id: task.task_id, session_id } as const
    const refusal =
      (isDraining() ? new ShuttingDown() : refusalOf(agent.settings, task)) ?? sessionRefusal(agent.home, task)
    const load = refusal ? undefined : yield* table.add(id, ticket, task, roots.shardOf(session_id), agent.settings)
    const greeting: Reply = { ...accepted, queued: load?.isQueued || undefined }
    if (load?.isAdded) return { stored: { ...ticket, id, isCancelled: false }, greeting }
    const earlier = yield* table.withKey(ticket.key)
    if (earlier === undefined) {
      const busy = load?.isFull ? new QueueFull(load) : new SessionBusy({ sessionId: session_id })
      return yield* Effect.fail(refusal ?? busy)
    }
    // It is this very task if the database's first reply was lost.
    if (earlier.id === id) return { stored: earlier, greeting }
    const reused = reuseRefusal(earlier, !earlier.hasEnded, ticket.digest, fields.session_id)
    if (reused !== undefined) return yield* reused
    return { stored: earlier, greeting: { ...accepted, session_id: earlier.session_id, duplicate: true } }
  })

  const start = (request: Request<"task">, client: Client): ReturnType<Backend> => {
    const sessionId = request.session_id ?? newRootId()
    return inOrder
      .pass(sessionId, () => accept(request, sessionId))
      .pipe(
        Effect.tapError(({ _tag }) => refusedTasks(Effect.succeed(_tag))),
        Effect.flatMap(({ stored, greeting }) => join(stored, client, greeting))
      )
  }

  const latestOf = (sessionId: string) => inOrder.pass(sessionId, () => table.latestOf(sessionId))

  /** Nothing if the session has no open task. A client that follows the task has its `done` first. */
  const cancelTask = Effect.fnUntraced(function* (sessionId: string, client: Client) {
    const task = yield* inOrder.pass(sessionId, () => table.cancel(sessionId))
    if (task === undefined) return undefined
    const done = yield* untilDone(task, nobody)
    yield* followed.get(client)?.get(task.id)?.told.await ?? Effect.void
    return done
  })

  const forward = Effect.fnUntraced(function* (order: Order, sessionId: string, client: Client) {
    const next = itemsOf(roots, rootOf(sessionId), { order })
    // A client that follows the session's task hears of a triggered turn through that.
    const isFollowing = (): boolean =>
      [...(followed.get(client)?.values() ?? [])].some((task) => task.sessionId === sessionId)
    const listener = { ...client, event: order.type === "send" && isFollowing() ? nobody.event : client.event }
    const reply = yield* within(
      nextReply(next, listener),
      `${replySeconds} seconds`,
      () => new OutcomeUnknown({ sessionId })
    )
    if (reply?.type === "watching" || (reply?.type === "sent" && reply.triggered)) {
      // Each new owner answers a watch again, after its snapshot.
      const rest = Effect.repeat(nextReply(next, listener), { while: (again) => again?.type === "watching" })
      yield* Effect.forkScoped(Effect.interruptible(Effect.ignore(rest)))
    }
    return reply
  })

  const serve = Effect.fnUntraced(function* (
    request: Exclude<Order, Request<"task">>,
    sessionId: string,
    client: Client
  ): Effect.fn.Return<Reply | undefined, Tagged, Scope.Scope> {
    if (!isRootId(rootOf(sessionId))) return yield* new InvalidSessionId({ sessionId })
    if (request.type === "follow") {
      const task = yield* latestOf(sessionId)
      if (task === undefined || (task.hasEnded && task.done === undefined)) return yield* new NoTask({ sessionId })
      return yield* join(task, client, { type: "following", id: request.id, session_id: sessionId })
    }
    if (request.type === "send" && request.trigger && isDraining()) return yield* new ShuttingDown()
    if ((request.type === "cancel" || request.type === "delete") && request.worker === undefined) {
      const done = yield* cancelTask(sessionId, client)
      if (done !== undefined && request.type === "cancel") return { type: "cancelled", stopped: done.status !== "ok" }
    }
    const running = request.type === "status" && (yield* latestOf(sessionId))?.hasEnded === false
    const reply = yield* forward(request, sessionId, client)
    return reply?.type === "status" ? { ...reply, running } : reply
  })

  return (request, client) => {
    if (request.type === "task") return start(request, client)
    return request.session_id === undefined ? health(request, client) : serve(request, request.session_id, client)
  }
}
