import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { BudgetExhausted, type InvalidOutput, type NoAnswer, type StorageFailed, TurnFailed } from "./errors.ts"
import { deliver } from "./inbox.ts"
import type { Message, UserMessage } from "./Message.ts"
import type { Run } from "./Run.ts"
import { remarks } from "./remarks.ts"
import { type Answer, review } from "./review.ts"
import type { Acting, HostError, OutputCheck, Reply, Round, Session } from "./SessionHost.ts"
import { Steps } from "./Steps.ts"
import type { Transcript } from "./Transcript.ts"
import { noTokens, type Tokens } from "./Usage.ts"

/** One open turn of a session, root or worker. */
export interface Conversation {
  readonly run: Run
  readonly session: Session
  /** It already ends with the prompt, or the prompt is waiting in the mailbox. */
  readonly transcript: Transcript
  readonly model: string | undefined
  readonly check: OutputCheck | undefined
  readonly steps: Steps
  /** The limit that made the latest round the last. */
  limit: "round_limit" | "budget" | undefined
  isWarned: boolean
  /** The host's latest. */
  reply: Reply | undefined
}

export const conversationOf = (
  run: Run,
  session: Session,
  transcript: Transcript,
  model?: string,
  check?: OutputCheck
): Conversation => {
  run.transcript = transcript
  run.role = transcript.role
  return {
    run,
    session,
    transcript,
    model,
    check,
    steps: new Steps(run),
    limit: undefined,
    isWarned: false,
    reply: undefined
  }
}

export type ConverseError = TurnFailed | NoAnswer | InvalidOutput | BudgetExhausted | StorageFailed

/** What an answer has led to, or the remark that sends the session back to work. */
export type Conclusion<A> = Either.Either<A, UserMessage>

/**
 * Has the host work the prompt until `conclude` takes an answer. The host is asked again when a message raced its
 * answer, when the answer was blank, and when it missed its schema; so every host gets all three.
 */
export const converse = <A, E>(
  conversation: Conversation,
  conclude: (answer: Answer) => Effect.Effect<Conclusion<A>, E>
): Effect.Effect<A, E | ConverseError> =>
  Effect.onError(untilAnswered(conversation, conclude), () => conversation.steps.abandon())

const untilAnswered = Effect.fnUntraced(function* <A, E>(
  conversation: Conversation,
  conclude: (answer: Answer) => Effect.Effect<Conclusion<A>, E>
) {
  const { run, transcript, check } = conversation
  const objected = new Set<string>()
  while (true) {
    const reply = yield* askHost(conversation)
    conversation.reply = reply
    for (const started of run.started) {
      if (started.isMailed && !(run.leavesBackground && started.turn === 1)) yield* started.ended.await
    }
    const stop = conversation.limit ?? reply.stop ?? (conversation.isWarned ? "deadline" : "answered")
    const verdict = review(reply.answer, stop, check)
    const late = lateMail(conversation, Either.getOrUndefined(verdict))
    if (late !== undefined) yield* transcript.add(late)
    else if (Either.isRight(verdict)) {
      const conclusion = yield* conclude(verdict.right)
      if (Either.isRight(conclusion)) return conclusion.right
      yield* transcript.add(conclusion.left)
    } else {
      const objection = verdict.left
      if (conversation.limit !== undefined || stop === "stuck" || objected.has(objection._tag)) return yield* objection
      objected.add(objection._tag)
      yield* transcript.add(objection._tag === "NoAnswer" ? remarks.blank : remarks.misfit(objection.problem))
    }
  }
})

/** A person can trigger one of a worker's own while its answer is being checked. */
const isStillToReport = ({ turn, hasEnded }: Run): boolean => turn > 1 && !hasEnded

/** The remark that sets an answer aside, if messages have come or will, and there is a round left in which to read them. */
export const lateMail = ({ run, limit }: Conversation, answer: Answer | undefined): UserMessage | undefined => {
  if (limit !== undefined || (run.branch.mail.length === 0 && !run.started.some(isStillToReport))) return undefined
  run.earlierAnswer = answer?.answer ?? run.earlierAnswer
  return remarks.lateMail
}

/** Finds the mailbox empty, shuts the turn and stores its answer in one step, so that no message falls between. */
export const concludeIfQuiet = <A>(
  conversation: Conversation,
  answer: Answer,
  store: () => Effect.Effect<A, StorageFailed>
): Effect.Effect<Conclusion<A>, StorageFailed> =>
  conversation.run.tree.atomically((): Effect.Effect<Conclusion<A>, StorageFailed> => {
    const late = lateMail(conversation, answer)
    if (late !== undefined) return Effect.succeed(Either.left(late))
    conversation.run.shut()
    return Effect.map(store(), Either.right)
  })

export const actingIn = ({ run, session, steps }: Conversation): Acting => ({
  session,
  trail: run.trail,
  role: run.role,
  grants: () => run.grants,
  witness: (fact) => steps.witness(fact)
})

/** Lets waiting messages in, and warns of a deadline or limit. It fails once the last round has been given. */
const beginRound = Effect.fnUntraced(function* (conversation: Conversation) {
  const { run, transcript } = conversation
  const { budget, deadline } = run
  if (conversation.limit !== undefined) {
    const limit = conversation.limit === "budget" ? "the budget" : `${budget.rounds} rounds in this turn`
    return yield* new BudgetExhausted({ limit })
  }
  yield* deliver(run, transcript)
  if (deadline !== undefined && !conversation.isWarned) {
    const now = yield* Clock.currentTimeMillis
    conversation.isWarned = now >= deadline.warnAt
    if (conversation.isWarned) yield* transcript.add(remarks.wrapUp(Math.ceil((deadline.stopAt - now) / 1000)))
  }
  const limit = budget.lastRoundReason()
  conversation.limit = limit
  if (limit !== undefined) yield* transcript.add(remarks.lastRound(limit))
  budget.rounds += 1
  run.activity = "model"
  return { messages: transcript.messages, last: limit !== undefined } satisfies Round
})

const sinceLastReply = (messages: ReadonlyArray<Message>): string =>
  messages
    .slice(messages.findLastIndex((message) => message.role !== "user") + 1)
    .map((message) => message.text)
    .join("\n\n")

const turnFailed = ({ message: reason, kind, status }: HostError): TurnFailed =>
  new TurnFailed({
    reason,
    kind: Predicate.isString(kind) ? kind : undefined,
    status: Predicate.isNumber(status) ? status : undefined
  })

/** Fills in the round, the request and the reply for a host that reports none of them. */
const askHost = Effect.fnUntraced(function* (conversation: Conversation) {
  const { run, transcript, model, steps } = conversation
  const { budget, tree } = run
  const tools = yield* tree.runtime.toolsOf(run.caller)
  const first = yield* beginRound(conversation)
  const requestsBefore = budget.ownRequests
  let asksForRounds = false

  /** A host that never asks for a round cannot be given a last one. Each request is a round, and a limit stops it. */
  const stopAtLimit = Effect.suspend(() => {
    if (asksForRounds || !run.isOpen || budget.ownRequests <= requestsBefore + 1) return Effect.void
    budget.rounds += 1
    if (budget.spent() === undefined) return Effect.void
    tree.signal([run], "limit")
    return Effect.interrupt
  })

  const reply = yield* tree.runtime.host
    .runTurn({
      ...actingIn(conversation),
      prompt: sinceLastReply(transcript.added),
      history: first.messages,
      model,
      deadline: run.deadline?.stopAt,
      tools,
      nextRound: Effect.suspend(() => {
        if (asksForRounds) return beginRound(conversation)
        asksForRounds = true
        return Effect.succeed(first)
      }),
      record: (message) => Effect.zipRight(transcript.add(message), steps.record(message)),
      // A delegation has no effect but through its worker's own calls.
      begin: (call) =>
        call.name === "subagent" ? steps.begin(call) : Effect.zipRight(steps.begin(call), run.tree.journal.flush),
      compact: (messages) => transcript.compact(messages),
      reportUsage: (tokens: Tokens) => Effect.zipRight(run.charge(tokens), stopAtLimit),
      emit: (happening) => run.emit(happening)
    })
    .pipe(Effect.mapError(turnFailed))
  if (budget.ownRequests === requestsBefore) yield* run.charge(noTokens)
  if (transcript.messages.at(-1)?.role === "user") {
    yield* transcript.add({ role: "assistant", text: reply.answer, calls: [] })
  }
  return reply
})
