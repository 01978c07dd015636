import * as Schema from "@effect/schema/Schema"
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import type * as Tracer from "effect/Tracer"
import { argumentsOf, type InvalidArguments } from "./Arguments.ts"
import { type Conversation, type ConverseError, concludeIfQuiet, conversationOf, converse } from "./converse.ts"
import { launch } from "./delegate.ts"
import { type ChildFailed, SessionBusy, type StorageFailed, TurnCancelled, type UnknownSession } from "./errors.ts"
import { deliver } from "./inbox.ts"
import { countRootOutcome } from "./metrics.ts"
import type { SubagentResult, Tagged } from "./Result.ts"
import { Run } from "./Run.ts"
import { giveUpOn } from "./recover.ts"
import { awaitMemory, forkMemory } from "./reflect.ts"
import { rejoin } from "./rejoin.ts"
import { reportAnswer, reportFailure } from "./settle.ts"
import { inSpan, spanFields } from "./span.ts"
import { Transcript } from "./Transcript.ts"
import { lookUp, type Tree } from "./Tree.ts"
import { Prompt } from "./task.ts"
import { beside } from "./within.ts"

/** `usage` and `evidence` cover the whole tree, for this turn. The answer is never cut. */
export type TurnResult = Pick<
  SubagentResult,
  "session_id" | "answer" | "stop" | "rounds" | "elapsed_s" | "usage" | "evidence"
>

export type RootTurnError =
  ConverseError | InvalidArguments | SessionBusy | UnknownSession | ChildFailed | TurnCancelled

export const promptArguments = argumentsOf(Schema.Struct({ prompt: Prompt }))

/**
 * Until a root's history is compacted, its log is no larger than the next request, so it is read again for each turn
 * and an idle session holds none in memory. A log whose size has changed was written since, as by an editor.
 */
const openHistory = (tree: Tree): Effect.Effect<Transcript, StorageFailed> => {
  const [kept, log] = [tree.keptHistory, tree.journal.history([])]
  if (kept === undefined) return Transcript.load(log)
  tree.keptHistory = undefined
  return Effect.flatMap(log.bytes, (bytes) =>
    bytes === kept.logBytes ? Effect.succeed(kept.transcript.next()) : Transcript.load(log)
  )
}

const keepHistory = (tree: Tree, transcript: Transcript): Effect.Effect<unknown, StorageFailed> =>
  transcript.isCompacted && !tree.runtime.checkpoints
    ? Effect.map(tree.journal.history([]).bytes, (logBytes) => (tree.keptHistory = { transcript, logBytes }))
    : Effect.void

const markTask = (tree: Tree, id: string | undefined): Effect.Effect<void, StorageFailed> =>
  id === undefined && !tree.journal.task?.isOpen
    ? Effect.void
    : tree.atomically(() => tree.journal.commit([{ type: "task", id }]))

const begin = Effect.fnUntraced(function* (
  { run, session, transcript }: Conversation,
  prompt: string,
  id: string | undefined
) {
  const { tree, budget } = run
  const spent = budget.spent()
  if (spent !== undefined) return yield* spent
  run.turn = transcript.earlierTurns + 1
  yield* giveUpOn(tree, run.branch)
  yield* markTask(tree, id)
  yield* transcript.endEarlierTurn()
  // They were found as the tree opened, which was before this turn had listeners.
  for (const worker of run.branch.mail.map(({ from }) => run.branch.workers.get(from))) {
    if (worker?.row.status === "interrupted") tree.emit(() => tree.eventOf(worker))
  }
  yield* deliver(run, transcript)
  const task = id === undefined ? undefined : { id, at: run.startedAt }
  yield* transcript.begin(
    { role: "user", text: prompt },
    tree.runtime.checkpoints ? { turn: run.turn, task } : undefined
  )
  yield* Effect.logInfo(`started turn ${run.turn}, ${session.tier}`)
})

const work = Effect.fnUntraced(function* (run: Run, prompt: string, taskId: string | undefined) {
  const { tree, budget } = run
  const session = yield* lookUp(tree.runtime.host, tree.id)
  const transcript = yield* openHistory(tree)
  const conversation = conversationOf(run, session, transcript, run.model)
  const { checkpoint } = transcript
  if (checkpoint?.task === undefined || checkpoint.task.id !== taskId) yield* begin(conversation, prompt, taskId)
  else {
    run.turn = checkpoint.turn
    yield* markTask(tree, taskId)
    budget.continueFrom(tree.journal.task?.usage ?? budget.usage)
    yield* rejoin(conversation, checkpoint.task.at, launch)
  }
  const { answer, stop } = yield* converse(conversation, (answer) =>
    concludeIfQuiet(conversation, answer, () => Effect.as(keepHistory(tree, transcript), answer))
  )
  yield* markTask(tree, undefined)
  const { rounds, usage } = budget
  const result = {
    session_id: tree.id,
    answer,
    stop,
    rounds,
    elapsed_s: run.elapsedSeconds,
    usage,
    evidence: run.evidence
  }
  return { conversation, result }
})

const program = Effect.fnUntraced(function* <E extends Tagged>(
  run: Run,
  turn: Effect.Effect<Effect.Effect.Success<ReturnType<typeof work>>, E | RootTurnError>,
  outcome: Deferred.Deferred<TurnResult, E | RootTurnError>,
  span: Tracer.Span
) {
  const exit = yield* Effect.exit(beside(turn, Effect.interruptible, run.halt))
  if (Exit.isSuccess(exit)) {
    const { conversation, result } = exit.value
    yield* forkMemory(conversation)
    countRootOutcome(result.stop)
    yield* Deferred.succeed(outcome, result)
    yield* reportAnswer(run, span, result.stop)
    return yield* awaitMemory(run)
  }
  yield* Effect.zipRight(Effect.ignore(markTask(run.tree, undefined)), awaitMemory(run))
  const { cause } = exit
  const cancelled = Cause.isInterruptedOnly(cause)
    ? new TurnCancelled({ sessionId: run.sessionId, by: run.stoppedBy })
    : undefined
  const error =
    (run.stoppedBy === "limit" && run.budget.spent()) || cancelled || Option.getOrUndefined(Cause.failureOption(cause))
  countRootOutcome(error?._tag ?? "Defect")
  yield* reportFailure(run, span, error ?? { _tag: "Defect", message: "" }, cause)
  yield* error === undefined ? Deferred.failCause(outcome, cause) : Deferred.fail(outcome, error)
})

export interface TurnOptions<E> {
  /** Runs first, once the session is known to have no other turn. */
  readonly prepare?: Effect.Effect<unknown, E>
  /** With checkpoints, the id of the latest turn's task continues that turn. */
  readonly taskId?: string | undefined
  readonly leavesBackground?: boolean | undefined
  /** In place of the host's model and the configured `childModel`, for this turn and the workers that it starts. */
  readonly model?: string | undefined
  readonly childModel?: string | undefined
  /** Tokens for this turn and its workers. The session's own budget holds too. */
  readonly tokenBudget?: number | undefined
}

/**
 * A turn of the root, with a stored history and the same rules as a worker's.
 * Interrupting it stops the turn and all that it started, and returns once they have stopped.
 */
export const rootTurn = <E extends Tagged = never>(
  tree: Tree,
  prompt: string,
  {
    prepare = Effect.void,
    leavesBackground = false,
    taskId,
    model,
    childModel,
    tokenBudget = Infinity
  }: TurnOptions<E> = {}
): Effect.Effect<TurnResult, E | RootTurnError> => {
  const start = Effect.fnUntraced(function* () {
    yield* promptArguments.decode({ prompt })
    if (tree.runtime.running.has(tree.id)) return yield* new SessionBusy({ sessionId: tree.id })
    const run = new Run(tree.outside, tree.journal.root, yield* Effect.clock)
    const outcome = yield* Deferred.make<TurnResult, E | RootTurnError>()
    const turn = Effect.zipRight(prepare, work(run, prompt, tree.runtime.checkpoints ? taskId : undefined))
    const attributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": tree.id }
    run.leavesBackground = leavesBackground
    run.model = model
    run.childModel = childModel ?? run.childModel
    run.budget.turnTokens = tokenBudget
    run.open()
    yield* tree.start(
      run,
      inSpan("invoke_agent", attributes, (span) =>
        Effect.annotateLogs(program(run, turn, outcome, span), { session: tree.id, root: tree.id, ...spanFields(span) })
      )
    )
    return { run, outcome }
  })
  return Effect.acquireUseRelease(
    tree.request(tree.outside, start),
    ({ outcome }) => Deferred.await(outcome),
    ({ run }, exit) => (Exit.isFailure(exit) ? tree.stop([run], "caller") : Effect.void)
  )
}
