import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Scope from "effect/Scope"
import type { Agent } from "../agent/Agent.ts"
import { applyChange, undoTurn } from "../agent/review.ts"
import type { Listener } from "../delegation/Event.ts"
import { NotPermitted } from "../delegation/errors.ts"
import type { Tagged } from "../delegation/Result.ts"
import { isActive } from "../delegation/Worker.ts"
import type { Backend, Client } from "./Backend.ts"
import { ShuttingDown } from "./errors.ts"
import type { Replies, Request, Turn } from "./frames.ts"
import type { Tasks } from "./Tasks.ts"

interface Machine {
  readonly agent: Agent["Type"]
  readonly connections: () => number
  readonly tasks: Tasks | undefined
}

type Operation<Type extends keyof Replies> = (
  machine: Machine,
  request: Request<Type>,
  client: Client
) => Effect.Effect<Replies[Type], Tagged, Scope.Scope>

const cancelSession = ({ agent, tasks }: Machine, sessionId: string): Effect.Effect<boolean> =>
  tasks?.open.has(sessionId) ? tasks.cancel(sessionId) : agent.cancel(sessionId)

const cancel: Operation<"cancel"> = (machine, { session_id, worker }) =>
  worker === undefined
    ? Effect.map(cancelSession(machine, session_id), (stopped) => ({ type: "cancelled", stopped }))
    : machine.agent
        .use({ sessionId: session_id }, (_, delegation) => delegation.cancel(session_id, worker))
        .pipe(Effect.map(({ id, status }) => ({ type: "cancelled", worker: id, status })))

const remove: Operation<"delete"> = ({ agent, tasks }, { session_id, worker }) =>
  worker === undefined
    ? Effect.gen(function* () {
        if (tasks !== undefined) yield* tasks.cancel(session_id)
        yield* agent.remove(session_id)
        tasks?.forget(session_id)
        return { type: "deleted" }
      })
    : agent
        .use({ sessionId: session_id }, (_, delegation) => delegation.delete(session_id, worker))
        .pipe(Effect.map(({ id, undelivered }) => ({ type: "deleted", worker: id, undelivered })))

const apply: Operation<"apply"> = ({ agent }, { session_id, worker }) =>
  Effect.map(applyChange(agent, { sessionId: session_id, worker }), (merged) => ({ type: "applied", ...merged }))

const undo: Operation<"undo"> = ({ agent }, { session_id, worker, turn }) =>
  Effect.map(undoTurn(agent, { sessionId: session_id, worker, turn }), (undone) => ({ type: "undone", ...undone }))

/** A turn that a client triggered is part of no task, so the client hears of it here, unless it follows one. */
const relayTurn = (tasks: Tasks | undefined, worker: string, client: Client): Listener => {
  let hasEnded = false
  return (event) => {
    if (hasEnded || event.worker !== worker) return
    if (!tasks?.open.get(event.session_id)?.audience.clients.has(client)) client.event(event)
    hasEnded = event.type === "worker" && !isActive(event.row)
  }
}

const send: Operation<"send"> = ({ agent, tasks }, { session_id, to, message, trigger }, client) =>
  agent.use({ sessionId: session_id }, (_, delegation) =>
    Effect.gen(function* () {
      const { id, ...sent } = yield* delegation.steer(session_id, { to, message, trigger })
      if (sent.triggered) {
        const relay = yield* Scope.fork(yield* Effect.scope, ExecutionStrategy.sequential)
        yield* Scope.extend(agent.listen(session_id, relayTurn(tasks, id, client)), relay)
        yield* Effect.forkScoped(Effect.interruptible(Scope.use(delegation.drain(session_id), relay)))
      }
      return { type: "sent", worker: id, ...sent }
    })
  )

const watch: Operation<"watch"> = ({ agent }, { session_id }, client) =>
  Effect.as(
    agent.use({ sessionId: session_id }, (_, delegation) => delegation.watch(session_id, client.watched)),
    { type: "watching" }
  )

/** Each level below the root adds `sub-` before a session's id, and its slot after it. */
export const rootOf = (sessionId: string): string =>
  sessionId.startsWith("sub-") ? rootOf(sessionId.slice(4, -2)) : sessionId

/** The turns that run in one root session, or else in all. */
export const turnsOf = (agent: Agent["Type"], rootId?: string): ReadonlyArray<Turn> =>
  [...agent.running.values()]
    .filter(({ sessionId }) => rootId === undefined || rootOf(sessionId) === rootId)
    .map(({ sessionId, startedAt, activity }) => ({ session_id: sessionId, started_at: startedAt, activity }))

const status: Operation<"status"> = Effect.fnUntraced(function* ({ agent, tasks, connections }, { session_id }) {
  const turns = turnsOf(agent, session_id)
  if (session_id === undefined) {
    const { heapUsed, rss } = process.memoryUsage()
    const { running = 0, waiting = 0 } = tasks?.queue ?? {}
    const counts = { connections: connections(), tasks: running, queued: waiting, running_turns: turns.length }
    return { type: "status", turns, pid: process.pid, heap_used: heapUsed, rss, ...counts }
  }
  const reply = { type: "status", running: tasks?.open.has(session_id) ?? false, turns } as const
  // Listing the workers of an idle session would take it away from other processes.
  if (turns.length === 0) return reply
  const { workers } = yield* agent.use({ sessionId: session_id }, (_, delegation) => delegation.list(session_id))
  return { ...reply, workers }
})

const noTasks = (): NotPermitted =>
  new NotPermitted({ reason: "This process takes no tasks. Send them to a daemon: subagent serve" })

/** Carries out requests on this machine's agent. Only a daemon has `tasks`. */
export const localBackend = (agent: Agent["Type"], connections: () => number, tasks: Tasks | undefined): Backend => {
  const machine = { agent, connections, tasks }
  return (request, client) => {
    switch (request.type) {
      case "task":
        return tasks?.start(request, client) ?? noTasks()
      case "follow":
        return tasks?.follow(request, client) ?? noTasks()
      case "watch":
        return watch(machine, request, client)
      case "cancel":
        return cancel(machine, request, client)
      case "send":
        return request.trigger && tasks?.isDraining() ? new ShuttingDown() : send(machine, request, client)
      case "answer":
        return Effect.as(agent.answer(request.session_id, request), { type: "answer_ok" })
      case "delete":
        return remove(machine, request, client)
      case "apply":
        return apply(machine, request, client)
      case "undo":
        return undo(machine, request, client)
      case "status":
        return status(machine, request, client)
    }
  }
}
