import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { delegate } from "../delegation/delegate.ts"
import { ChildFailed } from "../delegation/errors.ts"
import type { Parent } from "../delegation/Parent.ts"
import type { Role } from "../delegation/Role.ts"
import type { ChildSession, Host, OutputCheck } from "../delegation/SessionHost.ts"
import { Account } from "./Account.ts"
import { type Conversation, converse, inTurn } from "./converse.ts"
import {
  type Deadline,
  type Family,
  makeFamily,
  type OpenTurn,
  type Run,
  refuseRequests,
  updateWorker
} from "./Family.ts"
import { type Finish, makeFinish } from "./Finish.ts"
import { transcriptId } from "./outcomes.ts"
import { Registry, type Worker } from "./Registry.ts"
import { deadlineOf } from "./Rounds.ts"
import { reflectionOn } from "./reflect.ts"
import { remarks } from "./remarks.ts"
import { Transcript, transcriptLog } from "./Transcript.ts"

/** What a worker's first turn starts from. A resumed turn has none: it starts from its transcript and mailbox. */
export interface Task {
  readonly prompt: string
  readonly role: Role | undefined
  readonly schema?: unknown
  readonly check: OutputCheck | undefined
}

/**
 * Starts the turn of a worker whose row has just been stored as waiting. Call it inside `atomically`.
 * `startedBy` is the parent's turn that owns the run, unless the call came from outside any turn.
 */
export const launch: (
  family: Family,
  worker: Worker,
  task: Task | undefined,
  startedBy: OpenTurn | undefined
) => Effect.Effect<Run> = Effect.fnUntraced(function* (family, worker, task, startedBy) {
  const { id, timeout_s: timeoutSeconds, tier: tierCap } = worker
  const { sessions, limits, timeoutCoversWait } = family.runtime
  const account = new Account(family.ledger, [...family.line, id], limits, startedBy?.account)
  account.turn = worker.turn
  const finish = makeFinish(family, worker, account, yield* Effect.clock)
  const start: Start = { family, worker, task, account, finish }
  const path = family.line.length > 0 ? account.line.join("/") : undefined

  const program = (span: Tracer.Span): Effect.Effect<void> =>
    delegate(sessions, family.parent, {
      workerId: id,
      timeoutSeconds,
      timeoutCoversWait,
      tierCap,
      annotations: { worker: id, root: family.rootId, trace: span.traceId, ...(path && { path }) },
      run: (session, parent, scope, timedFrom) =>
        runTurn(start, session, parent, scope, deadlineOf(worker, timedFrom, startedBy?.deadline)),
      handOver: finish.handOver
    }).pipe(Effect.catchAllCause(finish.fail))
  const owner = yield* family.parent.own(inSpan(id, program))
  const launched: Run = { id, outcome: finish.outcome, owner, triggered: task === undefined }
  family.active.set(id, launched)
  startedBy?.runs.push(launched)
  return launched
})

/**
 * This span is made with or without a tracer, since its trace id goes into the log.
 * It lasts as long as the fiber, so there is no earlier parent span to put back.
 */
const inSpan = (id: string, program: (span: Tracer.Span) => Effect.Effect<void>): Effect.Effect<void> =>
  Effect.useSpan("subagent", { attributes: { "gen_ai.agent.id": id }, captureStackTrace: false }, (span) =>
    Effect.zipRight(FiberRef.update(FiberRef.currentContext, Context.add(Tracer.ParentSpan, span)), program(span))
  )

interface Start {
  readonly family: Family
  readonly worker: Worker
  readonly task: Task | undefined
  readonly account: Account
  readonly finish: Finish
}

const runTurn = Effect.fnUntraced(function* (
  { family, worker, task, account, finish }: Start,
  session: ChildSession,
  parent: Parent,
  scope: Scope.Scope,
  deadline: Deadline
) {
  const { id, model } = worker
  const exhausted = account.exhausted()
  if (exhausted !== undefined) return yield* exhausted
  const transcript = yield* openTranscript(family, worker, task)
  const check = task === undefined ? yield* storedCheck(family.runtime.host, transcript) : task.check
  yield* updateWorker(family, id, { status: "running", session_id: session.id, tier: session.tier })
  yield* Effect.logInfo(`started at depth ${session.depth}, ${session.tier}: ${worker.intent ?? "no intent given"}`)

  const own = childFamily(family, worker, transcript.role, session, parent)
  const { children } = family.runtime
  yield* Scope.addFinalizer(
    scope,
    Effect.map(refuseRequests(own), () => children.delete(session.id))
  )
  children.set(session.id, own)

  return yield* inTurn(own, account, deadline, (turn) => {
    const conversation: Conversation = {
      family: own,
      session,
      turn,
      transcript,
      model,
      check,
      conclude: (answer) => finish.conclude(session, answer),
      supersede: finish.supersede
    }
    // The slot will be emptied, so a child's notes are kept with its row.
    const reflection = () => reflectionOn(conversation, (notes) => updateWorker(family, id, { notes }))
    return Effect.as(converse(conversation), reflection)
  })
})

const openTranscript = Effect.fnUntraced(function* (family: Family, worker: Worker, task: Task | undefined) {
  const log = transcriptId(family.session.dir, worker.id)
  if (task === undefined) {
    return yield* Effect.tap(Transcript.load(family.store, log), (transcript) => transcript.add(remarks.resumed))
  }
  const transcript = new Transcript(worker.retained ? transcriptLog(family.store, log) : undefined)
  if (task.role !== undefined) yield* transcript.assume(task.role)
  if (task.schema !== undefined) yield* transcript.require(task.schema)
  yield* transcript.add({ role: "user", text: task.prompt })
  return transcript
})

const storedCheck = (host: Host, { schema }: Transcript): Effect.Effect<OutputCheck | undefined, ChildFailed> => {
  if (schema === undefined) return Effect.succeed(undefined)
  if (host.compileSchema === undefined) return new ChildFailed({ reason: "this host cannot check its output_schema" })
  return Effect.mapError(host.compileSchema(schema), (error) => new ChildFailed({ reason: error.message }))
}

/** The child's own family, which lasts as long as it holds the slot. */
const childFamily = (
  above: Family,
  { id: workerId, retained }: Worker,
  role: Role | undefined,
  session: ChildSession,
  parent: Parent
): Family => {
  const { runtime, ledger } = above
  const store = runtime.newStore()
  const seat = { family: above, workerId, retained, role }
  return makeFamily({ runtime, session, parent, store, ledger, seat, registry: new Registry(store, session.dir) })
}
