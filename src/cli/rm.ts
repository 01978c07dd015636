import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { Agent } from "../agent/Agent.ts"
import { readAge } from "../config/table.ts"
import { askOwner, hasTask } from "../daemon/client.ts"
import { doneOf } from "../daemon/runTask.ts"
import { TaskStore } from "../daemon/TaskStore.ts"
import { TurnCancelled } from "../delegation/errors.ts"
import type { Tagged } from "../delegation/Result.ts"
import { lastActivity, listSessions } from "../sessions/browse.ts"
import { withAgent } from "./host.ts"
import { type Located, locate } from "./locate.ts"
import { remark, report } from "./output.ts"
import { Refused } from "./Refused.ts"
import { counted, inline } from "./text.ts"

interface Input {
  readonly targets: ReadonlyArray<string>
  readonly olderThan?: string
  readonly session?: string
  readonly json: boolean
}

interface Removal {
  readonly id: string
  readonly deleted: boolean
  /** A worker's messages that it never saw. */
  readonly undelivered?: number | undefined
  readonly error?: string
  readonly message?: string
}

const kept = (id: string, { _tag, message }: Tagged): Removal => ({
  id,
  deleted: false,
  error: _tag,
  message
})

const cutoffOf = (text: string): Effect.Effect<number, Refused> => {
  const age = readAge(text)
  return age === undefined
    ? new Refused({ message: "--older-than takes a number and one of s, m (minutes), h, d or w, such as 30d." })
    : Effect.succeed(Date.now() - Duration.toMillis(age))
}

const removeSession = Effect.fnUntraced(function* (agent: Agent["Type"], id: string) {
  const status = yield* askOwner(agent.home, { type: "status", session_id: id })
  if (status?.running || status?.turns.length || (yield* hasTask(agent.home, id))) {
    return yield* new Refused({ message: `It is running. Stop it first with: subagent cancel ${id}` })
  }
  // A task that a stopped daemon left would make the session again, and run without its history.
  const store = new TaskStore(agent.home)
  for (const ticket of (yield* store.unended()).filter(({ session_id }) => session_id === id)) {
    yield* store.end(ticket, doneOf(ticket, Exit.fail(new TurnCancelled({ sessionId: id, by: "delete" }))))
  }
  if ((yield* askOwner(agent.home, { type: "delete", session_id: id })) === undefined) yield* agent.remove(id)
  return { id, deleted: true }
})

const remove = Effect.fnUntraced(function* (agent: Agent["Type"], { sessionId, worker }: Located) {
  if (worker === undefined) return yield* removeSession(agent, sessionId)
  const { id } = worker.row
  const [top] = worker.branch.line
  if (top !== id) {
    return yield* new Refused({ message: `It belongs to ${top}, and goes when that worker is deleted.` })
  }
  const { undelivered } =
    (yield* askOwner(agent.home, { type: "delete", session_id: sessionId, worker: id })) ??
    (yield* agent.use({ sessionId }, (_, delegation) => delegation.delete(sessionId, id)))
  return { id, deleted: true, undelivered }
})

const removeEach = (agent: Agent["Type"], { targets, session }: Input): Effect.Effect<ReadonlyArray<Removal>> =>
  Effect.forEach(new Set(targets), (target) =>
    locate(agent.home, target, session).pipe(
      Effect.flatMap((found) => remove(agent, found)),
      Effect.catchAll((error) => Effect.succeed(kept(target, error)))
    )
  )

/** Deleting takes the session's lock, so one that any process has open is refused. One with a task is not idle. */
const removeOlder = Effect.fnUntraced(function* (agent: Agent["Type"], age: string) {
  const cutoff = yield* cutoffOf(age)
  const withTasks = new Set((yield* new TaskStore(agent.home).unended()).map(({ session_id }) => session_id))
  const removals: Array<Removal> = []
  for (const { id } of yield* listSessions(agent.home)) {
    // Looked at only now, since a session can be used while the ones before it are deleted.
    if (withTasks.has(id) || lastActivity(agent.home, id) >= cutoff) continue
    const onSuccess = (): Removal => ({ id, deleted: true })
    removals.push(yield* Effect.match(agent.remove(id), { onSuccess, onFailure: (error) => kept(id, error) }))
  }
  return removals
})

const lineOf = ({ id, deleted, undelivered, message = "" }: Removal): string => {
  const lost = undelivered ? `, with ${counted(undelivered, "undelivered message")}` : ""
  return inline(deleted ? `Deleted ${id}${lost}.` : `Kept ${id}: ${message}`)
}

export const rm = (input: Input): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const { targets, olderThan, session, json } = input
    if (olderThan === undefined ? targets.length === 0 : targets.length > 0 || session !== undefined) {
      return yield* new Refused({ message: "Name the sessions or workers to delete, or give --older-than alone." })
    }
    const agent = yield* Agent
    const removals = yield* olderThan === undefined ? removeEach(agent, input) : removeOlder(agent, olderThan)
    if (removals.length === 0 && !json) return yield* remark("No session is that old.")
    const isPassedOver = ({ error }: Removal): boolean => olderThan !== undefined && error === "SessionLocked"
    const failures = removals.filter((removal) => !removal.deleted && !isPassedOver(removal))
    const others = removals.filter((removal) => removal.deleted || isPassedOver(removal))
    if (json || others.length > 0) yield* report(json, removals, others.map(lineOf))
    if (failures.length > 0) return yield* new Refused({ message: failures.map(lineOf).join("\n") })
  }).pipe(withAgent)
