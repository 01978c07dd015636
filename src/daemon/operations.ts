import * as Effect from "effect/Effect"
import type { Agent } from "../agent/Agent.ts"
import { undoTurn } from "../agent/review.ts"
import type { Listener } from "../delegation/Event.ts"
import type { Tagged } from "../delegation/Result.ts"
import { isActive } from "../delegation/Worker.ts"
import type { Replies, Request, Turn } from "./frames.ts"
import type { Outbox } from "./Outbox.ts"
import type { Fork, Tasks } from "./Tasks.ts"

/** What all connections share. */
export interface Hub {
  readonly agent: Agent["Type"]
  readonly tasks: Tasks
  readonly fork: Fork
  readonly token: string
  readonly connections: () => number
  readonly isClosing: () => boolean
}

type Operation<Type extends keyof Replies> = (
  hub: Hub,
  request: Request<Type>,
  client: Outbox
) => Effect.Effect<Replies[Type], Tagged>

export const cancel: Operation<"cancel"> = ({ agent, tasks }, { session_id, worker }) =>
  worker === undefined
    ? Effect.map(tasks.cancel(session_id), (stopped) => ({ type: "cancelled", stopped }))
    : agent
        .use({ sessionId: session_id }, (_, delegation) => delegation.cancel(session_id, worker))
        .pipe(Effect.map(({ id, status }) => ({ type: "cancelled", worker: id, status })))

export const remove: Operation<"delete"> = ({ agent, tasks }, { session_id, worker }) =>
  worker === undefined
    ? Effect.gen(function* () {
        if (tasks.running.has(session_id)) yield* tasks.cancel(session_id)
        yield* agent.remove(session_id)
        tasks.forget(session_id)
        return { type: "deleted" }
      })
    : agent
        .use({ sessionId: session_id }, (_, delegation) => delegation.delete(session_id, worker))
        .pipe(Effect.map(({ id, undelivered }) => ({ type: "deleted", worker: id, undelivered })))

export const undo: Operation<"undo"> = ({ agent }, { session_id, worker, turn }) =>
  Effect.map(undoTurn(agent, { sessionId: session_id, worker, turn }), (undone) => ({ type: "undone", ...undone }))

export const send: Operation<"send"> = (hub, { session_id, to, message, trigger }, client) =>
  hub.agent.use({ sessionId: session_id }, (session, delegation) =>
    Effect.map(delegation.steer(session.id, { to, message, trigger }), ({ id, ...sent }) => {
      if (sent.triggered) {
        const listening = hub.agent.listen(session.id, relayTurn(hub.tasks, id, client))
        hub.fork(Effect.scoped(Effect.zipRight(listening, delegation.drain(session.id))))
      }
      return { type: "sent", worker: id, ...sent }
    })
  )

/** A turn that a client triggered is part of no task, so the client hears of it here, unless it follows one. */
const relayTurn = (tasks: Tasks, worker: string, client: Outbox): Listener => {
  let hasEnded = false
  return (event) => {
    if (hasEnded || event.worker !== worker) return
    if (!tasks.running.get(event.session_id)?.clients.has(client)) client.event(event)
    hasEnded = event.type === "worker" && !isActive(event.row)
  }
}

/** Each level below the root adds `sub-` before a session's id, and its slot after it. */
const rootOf = (sessionId: string): string =>
  sessionId.startsWith("sub-") ? rootOf(sessionId.slice(4, -2)) : sessionId

export const status: Operation<"status"> = Effect.fnUntraced(function* ({ agent, tasks, connections }, { session_id }) {
  const all = Array.from(
    agent.running.values(),
    ({ sessionId, startedAt, activity }): Turn => ({ session_id: sessionId, started_at: startedAt, activity })
  )
  if (session_id === undefined) {
    const { heapUsed, rss } = process.memoryUsage()
    const counts = { connections: connections(), tasks: tasks.running.size, running_turns: all.length }
    return { type: "status", turns: all, pid: process.pid, heap_used: heapUsed, rss, ...counts }
  }
  const turns = all.filter((turn) => rootOf(turn.session_id) === session_id)
  const reply = { type: "status", running: tasks.running.has(session_id), turns } as const
  // Listing the workers of an idle session would take it away from other processes.
  if (turns.length === 0) return reply
  const { workers } = yield* agent.use({ sessionId: session_id }, (_, delegation) => delegation.list(session_id))
  return { ...reply, workers }
})
