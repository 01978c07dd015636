// A person's diff, undo and apply. Unlike a parent's, they reach a session's own turns, earlier turns and workers at any depth.
import * as Effect from "effect/Effect"
import type { Settings } from "../config/Settings.ts"
import { InvalidArguments } from "../delegation/Arguments.ts"
import { NotPermitted } from "../delegation/errors.ts"
import { unknownWorker } from "../delegation/lookup.ts"
import { isPrompt } from "../delegation/Transcript.ts"
import { isActive, isUnapplied } from "../delegation/Worker.ts"
import { historyOf, readSession, type SessionView, workerIn } from "../sessions/browse.ts"
import type { Home } from "../sessions/Home.ts"
import type { Agent } from "./Agent.ts"
import { fencedSnapshots } from "./changes.ts"

export interface Subject {
  readonly sessionId: string
  /** Its id or name. Without it, the session itself, or its latest worker if it has had no turn of its own. */
  readonly worker?: string | undefined
  /** Without it, the latest. */
  readonly turn?: number | undefined
}

const resolve = Effect.fnUntraced(function* (session: SessionView, { worker: address, turn }: Subject) {
  const own = address === undefined ? (yield* historyOf(session)).filter(isPrompt).length : 0
  const rows = session.workers.map(({ row }) => row)
  const [latest] = rows.toReversed().sort((a, b) => b.started_at - a.started_at)
  const wanted = address ?? (own === 0 && turn !== 0 ? latest?.id : undefined)
  const worker = wanted === undefined ? undefined : workerIn(session, wanted)
  if (address !== undefined && worker === undefined)
    return yield* unknownWorker(address, session.branch.workers.values())
  const last = worker?.row.turn ?? own
  if (turn !== undefined && (turn > last || turn < (worker ? 1 : 0)))
    return yield* new InvalidArguments({ field: "turn", problem: `expected 1 to ${last}, the latest` })
  return {
    worker: worker?.row,
    turn: { line: worker?.branch.line ?? [], turn: turn ?? last },
    isLatest: (turn ?? last) === last
  }
})

/** Takes no ownership, so it works beside a running turn. */
export const diffTurn = Effect.fnUntraced(function* (settings: Settings, home: Home, subject: Subject) {
  const session = yield* readSession(home, subject.sessionId)
  const { worker, turn } = yield* resolve(session, subject)
  const diff = yield* fencedSnapshots(settings, home).diff(session.meta, turn)
  return { worker: worker?.id, turn: turn.turn, ...diff }
})

const undoOwned = Effect.fnUntraced(function* ({ settings, home, running }: Agent["Type"], subject: Subject) {
  const session = yield* readSession(home, subject.sessionId)
  const { meta } = session
  const { worker, turn, isLatest } = yield* resolve(session, subject)
  if (isLatest && (worker ? isActive(worker) : running.has(meta.id))) {
    const id = worker?.id ?? meta.id
    return yield* new NotPermitted({ reason: `${id} is still running. Stop it first with: subagent cancel ${id}` })
  }
  // The person may write what the session could. It can have been made read-only since.
  const tier = meta.tier === "read-only" ? "workspace-write" : meta.tier
  const undone = yield* fencedSnapshots(settings, home).undo({ ...meta, tier }, turn, "person")
  return { worker: worker?.id, turn: turn.turn, ...undone }
})

export const undoTurn = (agent: Agent["Type"], subject: Subject) =>
  agent.use({ sessionId: subject.sessionId }, () => undoOwned(agent, subject))

/** Without a worker, it takes the session's latest that has a change held. */
export const applyChange = (agent: Agent["Type"], { sessionId, worker: address }: Subject) =>
  agent.use(
    { sessionId },
    Effect.fnUntraced(function* (_, delegation) {
      const session = yield* readSession(agent.home, sessionId)
      const worker =
        address === undefined ? session.workers.findLast(({ row }) => isUnapplied(row)) : workerIn(session, address)
      if (worker !== undefined) return { worker: worker.row.id, ...(yield* delegation.apply(sessionId, worker.row.id)) }
      return yield* address === undefined
        ? new NotPermitted({ reason: `No worker of ${sessionId} has a held change.` })
        : unknownWorker(address, session.branch.workers.values())
    })
  )
