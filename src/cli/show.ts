import * as Effect from "effect/Effect"
import { asItStands } from "../delegation/Result.ts"
import { isPrompt } from "../delegation/Transcript.ts"
import { isActive } from "../delegation/Worker.ts"
import {
  historyOf,
  lastActivity,
  latestTurn,
  mailOf,
  notesOf,
  outcomeOf,
  readSession,
  stepsOf,
  type WorkerView
} from "../sessions/browse.ts"
import type { Home } from "../sessions/Home.ts"
import type { Targeted } from "./flags.ts"
import { columns } from "./layout.ts"
import { configuredHome, locate } from "./locate.ts"
import { report } from "./output.ts"
import { counted, quoted, spending } from "./text.ts"
import {
  mailLines,
  mailState,
  outcomeLines,
  section,
  sessionData,
  sessionLine,
  stepLines,
  timeOf,
  treeLines,
  workerData
} from "./views.ts"

interface Input extends Targeted {
  readonly steps: boolean
  readonly follow: boolean
}

const showSession = Effect.fnUntraced(function* (home: Home, id: string, input: Input) {
  const session = yield* readSession(home, id)
  const activeAt = lastActivity(home, id)
  const history = yield* historyOf(session)
  const { prompt, answer } = latestTurn(history)
  const messages = yield* mailOf(session)
  const steps = input.steps ? yield* stepsOf(session) : undefined
  const runningTurn = session.owner === undefined ? undefined : history.filter(isPrompt).length
  yield* report(input.json, { ...sessionData(session, activeAt), messages, prompt, answer, steps }, [
    `${sessionLine(session, activeAt)}  ${session.meta.tier}`,
    ...treeLines(session.workers),
    ...section("Messages pending", mailLines(messages)),
    ...section("Steps", stepLines(steps ?? [], runningTurn)),
    ...section("Latest prompt", prompt === undefined ? [] : [quoted(prompt)]),
    ...section("Answer", answer === undefined ? [] : [quoted(answer)])
  ])
})

const showWorker = Effect.fnUntraced(function* (sessionId: string, worker: WorkerView, input: Input) {
  const { row } = worker
  const [messages, notes] = [yield* mailOf(worker), (yield* notesOf(worker)) || undefined]
  const steps = input.steps ? yield* stepsOf(worker) : undefined
  const outcome = yield* outcomeOf(worker)
  const facts = {
    worker: row.id,
    name: row.name,
    session: sessionId,
    status: `${row.status}${row.retained ? ", retained" : ""}${row.background ? ", background" : ""}, turn ${row.turn}`,
    "stopped by": row.stopped_by,
    intent: row.intent,
    role: row.agent,
    model: row.model,
    sandbox: row.tier,
    isolation: row.isolation,
    verify: row.verify,
    started: new Date(row.started_at).toISOString(),
    time: `${timeOf(row)} of ${row.timeout_s}s`,
    usage: `${counted(row.usage.requests, "request")}, ${spending(row.usage)}`
  }
  yield* report(input.json, { ...workerData(worker), root: sessionId, notes, messages, outcome, steps }, [
    ...columns(Object.entries(facts).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]))),
    ...section("Workers", treeLines(worker.workers)),
    ...section(`Messages ${mailState(row)}`, mailLines(messages)),
    ...section("Steps", stepLines(steps ?? [], isActive(row) ? row.turn : undefined)),
    ...section("Notes", notes === undefined ? [] : [quoted(notes)]),
    ...(outcome === undefined ? [] : outcomeLines(asItStands(outcome, row.merge)))
  ])
})

export const show: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const home = yield* configuredHome
  const found = locate(home, input.target, input.session)
  if (input.follow) yield* (yield* Effect.promise(() => import("./follow.ts"))).follow(home, yield* found)
  const { sessionId, worker } = yield* found
  yield* worker === undefined ? showSession(home, sessionId, input) : showWorker(sessionId, worker, input)
})
