import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { afterwards } from "../delegation/afterwards.ts"
import type { BudgetExhausted, InvalidOutput, NoAnswer, StorageFailed } from "../delegation/errors.ts"
import type { Message, UserMessage } from "../delegation/Message.ts"
import type { OutputCheck, Round, Session } from "../delegation/SessionHost.ts"
import { traced } from "../delegation/traced.ts"
import { noTokens } from "../delegation/Usage.ts"
import type { Account } from "./Account.ts"
import { SessionBusy, TurnFailed } from "./errors.ts"
import { atomically, type Deadline, type Family, type OpenTurn } from "./Family.ts"
import { hasMail } from "./inbox.ts"
import { beginRound, type Rounds } from "./Rounds.ts"
import { remarks } from "./remarks.ts"
import { type Answer, review } from "./review.ts"
import type { Transcript } from "./Transcript.ts"

/** One turn of a session, root or worker. */
export interface Conversation {
  readonly family: Family
  readonly session: Session
  readonly turn: OpenTurn
  /** It already ends with the prompt, or the prompt is waiting in the mailbox. */
  readonly transcript: Transcript
  readonly model?: string | undefined
  readonly check?: OutputCheck | undefined
  /** Takes the answer, in the same step that finds the mailbox empty. */
  readonly conclude?: (answer: Answer) => Effect.Effect<void, ConverseError>
  /** Takes an answer that a late message has set aside. */
  readonly supersede?: (answer: string) => void
}

export type ConverseError = TurnFailed | NoAnswer | InvalidOutput | BudgetExhausted | StorageFailed

/** Makes a turn the owner of the runs that its session starts. If it does not answer, they are stopped with it. */
export const inTurn = <A, E>(
  family: Family,
  account: Account,
  deadline: Deadline | undefined,
  use: (turn: OpenTurn) => Effect.Effect<A, E>
): Effect.Effect<A, E | SessionBusy> =>
  Effect.uninterruptibleMask((restore): Effect.Effect<A, E | SessionBusy> => {
    if (family.turn !== undefined) return new SessionBusy({ sessionId: family.session.id })
    const turn: OpenTurn = { account, deadline, runs: [] }
    const work = restore(use(turn))
    const close = (): undefined => {
      account.close()
      family.turn = undefined
    }
    family.turn = turn
    account.open()
    return afterwards(work, (exit) =>
      Exit.isSuccess(exit) ? close() : Effect.map(Fiber.interruptAll(turn.runs.map((run) => run.owner)), close)
    )
  })

/**
 * Has the host work the prompt until there is an answer to hand over. The host is asked again when a message
 * raced its answer, when the answer was blank, and when it missed its schema; so every host gets all three.
 */
export const converse: (conversation: Conversation) => Effect.Effect<Answer, ConverseError> = Effect.fnUntraced(
  function* (conversation) {
    const { family, turn, transcript, check, conclude, supersede } = conversation
    const rounds: Rounds = { limit: undefined, isWarned: false }
    const objected = new Set<string>()
    while (true) {
      const reply = yield* askHost(conversation, rounds)
      for (const run of turn.runs) if (run.triggered) yield* Effect.exit(Deferred.await(run.outcome))

      const mayGoOn = rounds.limit === undefined
      const stop = rounds.limit ?? reply.stop ?? (rounds.isWarned ? "deadline" : "answered")
      const verdict = review(reply.answer, stop, check)
      const next = yield* atomically(
        family.seat?.family ?? family,
        (): Effect.Effect<Answer | UserMessage, ConverseError> => {
          if (mayGoOn && hasMail(family)) {
            if (Either.isRight(verdict)) supersede?.(verdict.right.answer)
            return Effect.succeed(remarks.lateMail)
          }
          if (Either.isRight(verdict)) return Effect.as(conclude?.(verdict.right) ?? Effect.void, verdict.right)
          const objection = verdict.left
          if (!mayGoOn || stop === "stuck" || objected.has(objection._tag)) return objection
          objected.add(objection._tag)
          return Effect.succeed(objection._tag === "NoAnswer" ? remarks.blank : remarks.misfit(objection.problem))
        }
      )
      if ("answer" in next) return next
      yield* transcript.add(next)
    }
  },
  (turn, { session }) =>
    traced(turn, "invoke_agent", { "gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": session.id })
)

const sinceLastReply = (messages: ReadonlyArray<Message>): string =>
  messages
    .slice(messages.findLastIndex((message) => message.role !== "user") + 1)
    .map((message) => message.text)
    .join("\n\n")

/** Fills in the round, the request and the reply for a host that reports none of them. */
const askHost = Effect.fnUntraced(function* (
  { family, session, turn, transcript, model }: Conversation,
  rounds: Rounds
) {
  const { account } = turn
  const { host, toolsOf } = family.runtime
  const tools = yield* toolsOf(family)
  let first: Round | undefined = yield* beginRound(family, transcript, turn, rounds)
  const requestsBefore = account.ownRequests
  const reply = yield* host
    .runTurn({
      session,
      trail: account.trail,
      prompt: sinceLastReply(transcript.added),
      history: first.messages,
      role: transcript.role,
      model,
      tools,
      nextRound: Effect.suspend(() => {
        const round = first
        first = undefined
        return round === undefined ? beginRound(family, transcript, turn, rounds) : Effect.succeed(round)
      }),
      record: (message) => transcript.add(message),
      compact: (messages) => transcript.compact(messages),
      reportUsage: account.reportUsage,
      witness: account.witness
    })
    .pipe(Effect.mapError((error) => new TurnFailed({ reason: error.message })))
  if (account.ownRequests === requestsBefore) yield* account.reportUsage(noTokens)
  if (transcript.messages.at(-1)?.role === "user") {
    yield* transcript.add({ role: "assistant", text: reply.answer, calls: [] })
  }
  return reply
})
