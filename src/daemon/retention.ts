import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Agent } from "../agent/Agent.ts"
import { lastActivity, listSessions } from "../sessions/browse.ts"
import { turnsOf } from "./local.ts"
import type { TaskStore } from "./TaskStore.ts"
import type { Tasks } from "./Tasks.ts"

const sweep = Effect.fnUntraced(function* (agent: Agent["Type"], tasks: Tasks, store: TaskStore, cutoff: number) {
  for (const { id } of (yield* listSessions(agent.home)).filter(({ activeAt }) => activeAt < cutoff)) {
    // Looked at again, since a session can be used while the ones before it are deleted.
    if (tasks.open.has(id) || turnsOf(agent, id).length > 0 || lastActivity(agent.home, id) >= cutoff) continue
    yield* agent.remove(id).pipe(
      Effect.map(() => tasks.forget(id)),
      Effect.zipRight(Effect.logInfo("deleted, as it is past its retention")),
      Effect.catchTag("StorageFailed", ({ message }) => Effect.logWarning(message)),
      // Another process has it open, or has just deleted it.
      Effect.ignore,
      Effect.annotateLogs({ root: id })
    )
  }
  yield* store.forgetBefore(cutoff)
})

export const sweepSchedule = (age: Duration.Duration): Schedule.Schedule<number> =>
  Schedule.spaced(Duration.clamp(age, { minimum: "1 second", maximum: "1 hour" }))

/** Deletes the sessions that have been idle for `age`, and the receipts as old: now, and then at least every hour. */
export const enforceRetention = (
  agent: Agent["Type"],
  tasks: Tasks,
  store: TaskStore,
  age: Duration.Duration
): Effect.Effect<unknown> =>
  Clock.currentTimeMillis.pipe(
    Effect.flatMap((now) => sweep(agent, tasks, store, now - Duration.toMillis(age))),
    Effect.catchAll(({ message }) => Effect.logWarning(message)),
    Effect.repeat(sweepSchedule(age)),
    agent.observe
  )
