import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type { Agent } from "../agent/Agent.ts"
import type { TurnError } from "../agent/errors.ts"
import type { Event as AgentEvent } from "../delegation/Event.ts"
import { NotPermitted, SessionBusy, TurnCancelled } from "../delegation/errors.ts"
import type { TurnResult } from "../delegation/rootTurn.ts"
import { narrowest } from "../delegation/Tier.ts"
import { InvalidSessionId } from "../sessions/errors.ts"
import { isRootId } from "../sessions/Home.ts"
import { newRootId } from "../sessions/roots.ts"
import type { Client } from "./Backend.ts"
import { NoTask } from "./errors.ts"
import { type Done, type Echo, failureOf, type Request } from "./frames.ts"

/** How much is remembered of ended tasks, for clients that reconnect. The latest is kept whatever its size. */
const recentLimits = { sessions: 1000, characters: 16_000_000 }

/** Starts an effect at once, in a fiber that the daemon owns. */
export type Fork = <A, E>(effect: Effect.Effect<A, E>) => Fiber.RuntimeFiber<A, E>

/** The tasks that have been accepted and have yet to get their `done`. They belong to no connection. */
export interface Tasks {
  readonly running: ReadonlyMap<string, Task>
  /** Accepts a task or says why not, in one step, so that the very next frame finds it running. */
  readonly start: (
    request: Request<"task">,
    client: Client
  ) => Effect.Effect<undefined, InvalidSessionId | NotPermitted | SessionBusy>
  /** Has a client hear the rest of a session's task, or at once the `done` of its last. */
  readonly follow: (request: Request<"follow">, client: Client) => Effect.Effect<undefined, NoTask>
  /** Stops the turn of a root or a child, and waits. False when it had none. */
  readonly cancel: (sessionId: string) => Effect.Effect<boolean>
  readonly forget: (sessionId: string) => void
}

interface Task {
  readonly fiber: Fiber.RuntimeFiber<TurnResult, TurnError>
  /** Each with the `id` that its `done` echoes. */
  readonly clients: Map<Client, Echo["id"]>
}

const doneOf = (session_id: string, exit: Exit.Exit<TurnResult, TurnError>): Done => {
  if (Exit.isSuccess(exit)) return { type: "done", status: "ok", ...exit.value }
  const failure = failureOf(exit.cause, () => new TurnCancelled({ sessionId: session_id }))
  const status = failure.error === "TurnCancelled" ? "cancelled" : "failed"
  return { type: "done", status, session_id, answer: "", ...failure }
}

export const makeTasks = (agent: Agent["Type"], fork: Fork): Tasks => {
  const running = new Map<string, Task>()
  /** Oldest first. */
  const recent = new Map<string, Done>()
  let characters = 0

  const forget = (sessionId: string): void => {
    characters -= recent.get(sessionId)?.answer.length ?? 0
    recent.delete(sessionId)
  }

  const remember = (done: Done): void => {
    characters += done.answer.length
    for (const oldest of recent.keys()) {
      if (recent.size < recentLimits.sessions && characters <= recentLimits.characters) break
      forget(oldest)
    }
    recent.set(done.session_id, done)
  }

  return {
    running,
    start: ({ id, session_id: sessionId = newRootId(), cwd, prompt, sandbox }, client) => {
      const widest = agent.settings.sandbox
      if (!isRootId(sessionId)) return new InvalidSessionId({ sessionId })
      if (sandbox !== undefined && narrowest(sandbox, widest) !== sandbox) {
        return new NotPermitted({
          reason: `This daemon allows no tier wider than ${widest}. Ask for that, or restart it with --sandbox ${sandbox}.`
        })
      }
      if (running.has(sessionId)) return new SessionBusy({ sessionId })

      forget(sessionId)
      client.reply({ type: "accepted", id, session_id: sessionId })
      const clients: Task["clients"] = new Map([[client, id]])
      const onEvent = (event: AgentEvent): void => {
        for (const client of clients.keys()) client.event(event)
      }
      const fiber = fork(agent.run({ sessionId, cwd, prompt, sandbox, onEvent }))
      running.set(sessionId, { fiber, clients })
      // An observer runs once however the fiber ends, and only when the session is free for the next task.
      fiber.addObserver((exit) => {
        const done = doneOf(sessionId, exit)
        running.delete(sessionId)
        remember(done)
        for (const [client, id] of clients) client.reply({ ...done, id })
      })
      return Effect.succeed(undefined)
    },
    follow: ({ id, session_id }, client) => {
      const task = running.get(session_id)
      const done = recent.get(session_id)
      if (task === undefined && done === undefined) return new NoTask({ sessionId: session_id })
      client.reply({ type: "following", id, session_id })
      if (done !== undefined) client.reply({ ...done, id })
      if (task?.clients.has(client) === false) task.clients.set(client, id)
      return Effect.succeed(undefined)
    },
    cancel: (sessionId) =>
      Effect.suspend(() => {
        const task = running.get(sessionId)
        // A task that has yet to open its turn has only its fiber to stop.
        if (task !== undefined)
          return Effect.zipRight(agent.cancel(sessionId), Effect.map(Fiber.interrupt(task.fiber), Exit.isFailure))
        return Effect.succeed(false)
      }),
    forget
  }
}
