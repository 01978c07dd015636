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
import type { HostError, OutputCheck, Round, Session } from "./SessionHost.ts"
import { Steps } from "./Steps.ts"
import type { Transcript } from "./Transcript.ts"
import { noTokens, type Tokens } from "./Usage.ts"

/** One open turn of a session, root or worker. */
export interface Conversation {
  readonly run: Run
  readonly session: Session
  /** It already ends with the prompt, or the prompt is waiting in the mailbox. */
  readonly transcript: Transcript
  readonly model?: string | undefined
  readonly check?: OutputCheck | undefined
}

export type ConverseError = TurnFailed | NoAnswer | InvalidOutput | BudgetExhausted | StorageFailed

/** What one round needs to know of those before it. */
interface Rounds {
  /** The limit that made the latest round the last. */
  limit: "round_limit" | "budget" | undefined
  isWarned: boolean
  readonly steps: Steps
}

/**
 * Has the host work the prompt until there is an answer. The host is asked again when a message raced its answer,
 * when the answer was blank, and when it missed its schema; so every host gets all three.
 * `conclude` takes the answer, in the same step that finds the mailbox empty and shuts the turn.
 */
export const converse = <A>(
  conversation: Conversation,
  conclude: (answer: Answer) => Effect.Effect<A, StorageFailed>
): Effect.Effect<A, ConverseError> => {
  const rounds: Rounds = { limit: undefined, isWarned: false, steps: new Steps(conversation.run) }
  return Effect.onError(untilAnswered(conversation, rounds, conclude), () => rounds.steps.abandon())
}

const untilAnswered = Effect.fnUntraced(function* <A>(
  conversation: Conversation,
  rounds: Rounds,
  conclude: (answer: Answer) => Effect.Effect<A, StorageFailed>
) {
  const { run, transcript, check } = conversation
  const objected = new Set<string>()
  while (true) {
    const reply = yield* askHost(conversation, rounds)
    for (const started of run.started) if (started.isMailed) yield* started.ended.await

    const mayGoOn = rounds.limit === undefined
    const stop = rounds.limit ?? reply.stop ?? (rounds.isWarned ? "deadline" : "answered")
    const verdict = review(reply.answer, stop, check)
    const next = yield* run.tree.atomically((): Effect.Effect<Either.Either<A, UserMessage>, ConverseError> => {
      if (mayGoOn && run.branch.mail.length > 0) {
        if (Either.isRight(verdict)) run.earlierAnswer = verdict.right.answer
        return Effect.succeed(Either.left(remarks.lateMail))
      }
      if (Either.isRight(verdict)) {
        run.shut()
        return Effect.map(conclude(verdict.right), Either.right)
      }
      const objection = verdict.left
      if (!mayGoOn || stop === "stuck" || objected.has(objection._tag)) return objection
      objected.add(objection._tag)
      return Effect.succeed(
        Either.left(objection._tag === "NoAnswer" ? remarks.blank : remarks.misfit(objection.problem))
      )
    })
    if (Either.isRight(next)) return next.right
    yield* transcript.add(next.left)
  }
})

/** Lets waiting messages in, and warns of a deadline or limit. It fails once the last round has been given. */
const beginRound = Effect.fnUntraced(function* ({ run, transcript }: Conversation, rounds: Rounds) {
  const { budget, deadline } = run
  if (rounds.limit !== undefined) {
    const limit = rounds.limit === "budget" ? "the budget" : `${budget.rounds} rounds in this turn`
    return yield* new BudgetExhausted({ limit })
  }
  yield* deliver(run, transcript)
  if (deadline !== undefined && !rounds.isWarned) {
    const now = yield* Clock.currentTimeMillis
    rounds.isWarned = now >= deadline.warnAt
    if (rounds.isWarned) yield* transcript.add(remarks.wrapUp(Math.ceil((deadline.stopAt - now) / 1000)))
  }
  const limit = budget.lastRoundReason()
  rounds.limit = limit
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
const askHost = Effect.fnUntraced(function* (conversation: Conversation, rounds: Rounds) {
  const { run, session, transcript, model } = conversation
  const { budget, tree } = run
  const tools = yield* tree.runtime.toolsOf(run.caller)
  const first = yield* beginRound(conversation, rounds)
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
      session,
      trail: run.trail,
      prompt: sinceLastReply(transcript.added),
      history: first.messages,
      role: run.role,
      model,
      tools,
      nextRound: Effect.suspend(() => {
        if (asksForRounds) return beginRound(conversation, rounds)
        asksForRounds = true
        return Effect.succeed(first)
      }),
      record: (message) => Effect.zipRight(transcript.add(message), rounds.steps.record(message)),
      begin: (call) => rounds.steps.begin(call),
      compact: (messages) => transcript.compact(messages),
      reportUsage: (tokens: Tokens) => Effect.zipRight(run.charge(tokens), stopAtLimit),
      witness: (fact) => rounds.steps.witness(fact),
      emit: (happening) => run.emit(happening)
    })
    .pipe(Effect.mapError(turnFailed))
  if (budget.ownRequests === requestsBefore) yield* run.charge(noTokens)
  if (transcript.messages.at(-1)?.role === "user") {
    yield* transcript.add({ role: "assistant", text: reply.answer, calls: [] })
  }
  return reply
})
