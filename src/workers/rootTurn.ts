import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { argumentsOf, type InvalidArguments } from "../delegation/Arguments.ts"
import { lookUp } from "../delegation/delegate.ts"
import { BudgetExhausted, type ChildFailed, type UnknownSession } from "../delegation/errors.ts"
import type { SubagentResult } from "../delegation/Result.ts"
import { secondsSince } from "../delegation/secondsSince.ts"
import { totalTokens } from "../delegation/Usage.ts"
import { Account } from "./Account.ts"
import { type Conversation, type ConverseError, converse, inTurn } from "./converse.ts"
import type { SessionBusy } from "./errors.ts"
import type { Family, OpenTurn } from "./Family.ts"
import { deliver } from "./inbox.ts"
import { reflectionOn } from "./reflect.ts"
import { keepHistory, openHistory, rootTranscriptId } from "./rootHistory.ts"
import { Prompt } from "./spawn.ts"

/** `usage` and `evidence` cover the whole tree, for this turn. The answer is never cut. */
export type TurnResult = Pick<
  SubagentResult,
  "session_id" | "answer" | "stop" | "rounds" | "elapsed_s" | "usage" | "evidence"
>

export type RootTurnError = ConverseError | InvalidArguments | SessionBusy | UnknownSession | ChildFailed

export const promptArguments = argumentsOf(Schema.Struct({ prompt: Prompt }))

const work = Effect.fnUntraced(function* (family: Family, turn: OpenTurn, prompt: string) {
  const session = yield* lookUp(family.runtime.host, family.session.id)
  const log = rootTranscriptId(session.dir)
  const transcript = yield* openHistory(family, log)
  turn.account.turn = transcript.earlierTurns + 1
  yield* deliver(family, transcript)
  yield* transcript.add({ role: "user", text: prompt })
  const conversation = { family, session, turn, transcript }
  const answer = yield* converse(conversation)
  yield* keepHistory(family, log, transcript)
  return { conversation, ...answer }
})

/** Leaves the reflection to run behind the answer. Call it once the turn has given back its share of the budget. */
const reflectLater = (conversation: Conversation): Effect.Effect<unknown> => {
  const { family, turn } = conversation
  const closing = turn.runs.map((run) => run.owner).filter((owner) => owner.unsafePoll() === null)
  const memory =
    closing.length > 0
      ? Effect.flatMap(Effect.forEach(closing, Fiber.await), () => reflectionOn(conversation) ?? Effect.void)
      : reflectionOn(conversation)
  return memory === undefined ? Effect.void : Effect.uninterruptible(family.parent.own(Effect.interruptible(memory)))
}

/** A turn of a session that is nobody's worker, with a stored history and the same rules as a worker's. */
export const rootTurn: (family: Family, prompt: string) => Effect.Effect<TurnResult, RootTurnError> = Effect.fnUntraced(
  function* (family, prompt) {
    yield* promptArguments.decode({ prompt })
    const { limits } = family.runtime
    if (totalTokens(family.ledger.usage([])) >= (limits.tokenBudget ?? Infinity)) {
      return yield* new BudgetExhausted({ limit: `${limits.tokenBudget} tokens in one session` })
    }
    const account = new Account(family.ledger, [], limits, undefined)
    const clock = yield* Effect.clock
    const began = clock.unsafeCurrentTimeNanos()
    const { conversation, answer, stop } = yield* inTurn(family, account, undefined, (turn) =>
      work(family, turn, prompt)
    )
    const { rounds, usage, evidence } = account
    const elapsed_s = secondsSince(clock, began)
    yield* reflectLater(conversation)
    return { session_id: family.session.id, answer, stop, rounds, elapsed_s, usage, evidence }
  }
)
