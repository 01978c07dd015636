import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import { conversationOf, converse } from "./converse.ts"
import { asChildFailed, type ChildFailed, ChildTimedOut, DepthExceeded, type SubagentError } from "./errors.ts"
import type { WorkerBranch } from "./Journal.ts"
import { countOutcome, countSlotWait } from "./metrics.ts"
import type { Opening } from "./opening.ts"
import type { SubagentResult } from "./Result.ts"
import { Run } from "./Run.ts"
import { awaitMemory, forkMemory } from "./reflect.ts"
import { rejoin } from "./rejoin.ts"
import type { Answer } from "./review.ts"
import type { ChildSession, HostError, Session } from "./SessionHost.ts"
import { childId, childPlace, type Ticket } from "./Slots.ts"
import { reportAnswer, reportFailure, settleAnswer, settleFailure } from "./settle.ts"
import { inInnerSpan, inSpan, spanFields } from "./span.ts"
import { narrowest } from "./Tier.ts"
import { type Caller, lookUp } from "./Tree.ts"
import { checkAndMerge, isolate, type Transaction } from "./transaction.ts"
import { within } from "./within.ts"

const maxDepth = 9

/** One turn of one worker. */
export interface Call {
  readonly caller: Caller
  readonly run: Run<WorkerBranch>
  readonly opening: Opening
  readonly outcome: Deferred.Deferred<SubagentResult, SubagentError>
  /** Set once it is stored. It then stands, even if the timeout or an interrupt lands before it is handed over. */
  answer?: SubagentResult
}

/** Starts the turn of a worker whose row has just been stored as waiting. Call it inside `request`. */
export const launch: (caller: Caller, worker: WorkerBranch, opening: Opening) => Effect.Effect<Call> =
  Effect.fnUntraced(function* (caller, worker, opening) {
    const { tree } = caller
    const run = new Run(caller, worker, yield* Effect.clock)
    run.turn = worker.row.turn
    const call: Call = { caller, run, opening, outcome: yield* Deferred.make<SubagentResult, SubagentError>() }
    const { id } = worker.row
    const annotations = { worker: id, root: tree.id, ...(worker.line.length > 1 && { path: worker.line.join("/") }) }
    const program = (span: Tracer.Span): Effect.Effect<void> =>
      Effect.catchAllCause(Effect.interruptible(Effect.scoped(delegate(call, span))), (cause) =>
        labelled(
          run,
          call.answer === undefined
            ? Effect.flatMap(settleFailure(run, cause), (error) =>
                handOver(call, error._tag, Effect.fail(error), reportFailure(run, span, error, cause))
              )
            : handOverAnswer(call, span, call.answer)
        )
      )
    yield* tree.start(
      run,
      inSpan("subagent", { "gen_ai.agent.id": id }, (span) =>
        Effect.annotateLogs(program(span), { ...annotations, ...spanFields(span) })
      )
    )
    return call
  })

/** One delegation, from the call to the close of its slot. An answer leaves early. A failure leaves after the release. */
const delegate = Effect.fnUntraced(function* (call: Call, span: Tracer.Span) {
  const { caller, run } = call
  const { host, timeoutCoversWait } = run.tree.runtime

  // 1. Depth and tier come from the parent's metadata, where no model can reach them.
  const parent = yield* lookUp(host, caller.sessionId)
  if (parent.depth >= maxDepth) return yield* new DepthExceeded({ depth: parent.depth })

  // 2. Take the slot that closed longest ago. The release closes it last, when nothing can write into it any more.
  const ticket = yield* caller.slots.enter(labelled(run, release(run)))
  if (ticket.slot === undefined && !timeoutCoversWait) yield* ticket.admitted
  run.setDeadline(run.branch.row.timeout_s, run.branch.row.stop_at)
  run.slot = ticket.slot ?? (yield* untilDeadline(run, ticket.awaitSlot))
  run.sessionId = childId(parent.id, run.slot)
  countSlotWait(run.elapsedSeconds)
  yield* labelled(run, inSlot(call, span, parent, ticket))
})

const inSlot = Effect.fnUntraced(function* (call: Call, span: Tracer.Span, parent: Session, ticket: Ticket) {
  // 3 to 5 are forked, under what is left of the timeout. A private copy is given back as they end, for the next child.
  const { run } = call
  const turn = childTurn(call, parent)
  const { conversation, answer } = yield* untilDeadline(run, run.branch.row.isolation ? Effect.scoped(turn) : turn)

  // 6. The caller goes on with the answer, and never waits for the reflection.
  yield* forkMemory(conversation)
  yield* ticket.endTurn
  yield* handOverAnswer(call, span, answer)
})

const childTurn = Effect.fnUntraced(function* (call: Call, parent: Session) {
  const { run } = call
  const { tree, branch } = run
  const { host } = tree.runtime
  const waited_s = run.elapsedSeconds

  // 3. Give the child its workspace, empty the slot, and create it there. The parent's tier may have narrowed during the wait.
  const { tier } = yield* lookUp(host, parent.id)
  const shared: ChildSession = {
    ...childPlace(parent, run.slot),
    depth: parent.depth + 1,
    tier: narrowest(narrowest(parent.tier, tier), branch.row.tier),
    ...(parent.workspace !== undefined && { workspace: parent.workspace }),
    parentId: parent.id,
    workerId: branch.row.id
  }
  const copy = branch.row.isolation === undefined ? undefined : yield* isolate(run, parent, shared)
  const session = copy?.workspace === undefined ? shared : { ...shared, workspace: copy.workspace }
  yield* hostStep(host.delete(session))
  yield* hostStep(host.create(session))

  // 4. Open its turn.
  const exhausted = run.budget.exhausted()
  if (exhausted !== undefined) return yield* exhausted
  const { transcript, check, isContinued } = yield* call.opening
  const conversation = conversationOf(run, session, transcript, branch.row.model, check)
  const stop_at = tree.runtime.checkpoints ? run.deadline?.stopAt : undefined
  run.open()
  const running = { status: "running", session_id: session.id, tier: session.tier, waited_s, stop_at } as const
  yield* tree.atomically(() => tree.save(branch.parent, { ...branch.row, ...running }))
  yield* Effect.logInfo(`started at depth ${session.depth}, ${session.tier}: ${branch.row.intent ?? "no intent given"}`)
  if (isContinued) yield* rejoin(conversation, branch.row.started_at, launch)

  // 5. Converse until an answer has been checked, merged and stored.
  const transaction: Transaction = { run, conversation, copy, repairs: 0, hasSeenConflict: false }
  const store = (answer: Answer) => Effect.map(settleAnswer(run, shared, answer), (result) => (call.answer = result))
  const attributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": session.id }
  const answer = yield* inInnerSpan(
    "invoke_agent",
    attributes,
    converse(conversation, (given) => checkAndMerge(transaction, given, () => store(given)))
  )
  return { conversation, answer }
})

/** 7. Await the memory fiber, and through it every descendant. After a failure there is none, and they are stopped. */
const release = (run: Run): Effect.Effect<void> =>
  Effect.flatMap(awaitMemory(run), () => (run.slot > 0 ? Effect.logInfo("slot closed") : Effect.void))

const untilDeadline = <A, E, R>(
  run: Run<WorkerBranch>,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E | ChildTimedOut, R> => {
  const timedOut = (): ChildTimedOut => {
    run.stoppedBy ??= "timeout"
    return new ChildTimedOut({ seconds: run.branch.row.timeout_s, hadSlot: run.slot > 0 })
  }
  return within(work, -run.secondsPastDeadline * 1000, timedOut, run.halt)
}

/** A call that has no slot yet is `[sub-0]`. */
const labelled = <A, E, R>(run: Run, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.suspend(() => Effect.annotateLogs(work, { label: `[sub-${run.slot}]`, session: run.sessionId }))

/** Interruption does not stop a write that has begun, so the slot must not close until it has ended. */
const hostStep = (step: Effect.Effect<void, HostError>): Effect.Effect<void, ChildFailed> =>
  Effect.uninterruptible(asChildFailed(step))

/** Makes the outcome known, once. */
const handOver = (
  { run, outcome }: Call,
  how: string,
  result: Effect.Effect<SubagentResult, SubagentError>,
  report: Effect.Effect<void>
): Effect.Effect<void> => {
  if (run.hasEnded) return Effect.void
  run.end()
  countOutcome(how, run.elapsedSeconds)
  Deferred.unsafeDone(outcome, result)
  return report
}

const handOverAnswer = (call: Call, span: Tracer.Span, answer: SubagentResult): Effect.Effect<void> =>
  handOver(call, answer.stop, Effect.succeed(answer), reportAnswer(call.run, span, answer.stop))
