import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { BudgetExhausted, type StorageFailed } from "../delegation/errors.ts"
import type { Round } from "../delegation/SessionHost.ts"
import type { Deadline, Family, OpenTurn } from "./Family.ts"
import { deliver } from "./inbox.ts"
import type { Worker } from "./Registry.ts"
import { remarks } from "./remarks.ts"
import type { Transcript } from "./Transcript.ts"

/** The warning comes with a fifth of the time left. A worker stops when its parent does, so it is never told later. */
export const deadlineOf = ({ timeout_s }: Worker, timedFrom: number, parent: Deadline | undefined): Deadline => ({
  warnAt: Math.min(timedFrom + timeout_s * 800, parent?.warnAt ?? Infinity),
  stopAt: Math.min(timedFrom + timeout_s * 1000, parent?.stopAt ?? Infinity)
})

/** What one round of a turn needs to know of those before it. */
export interface Rounds {
  /** The limit that made the latest round the last. */
  limit: "round_limit" | "budget" | undefined
  isWarned: boolean
}

/** Lets waiting messages in, and warns of a deadline or limit. It fails once the last round has been given. */
export const beginRound: (
  family: Family,
  transcript: Transcript,
  turn: OpenTurn,
  rounds: Rounds
) => Effect.Effect<Round, StorageFailed | BudgetExhausted> = Effect.fnUntraced(function* (
  family,
  transcript,
  { account, deadline },
  rounds
) {
  if (rounds.limit !== undefined) {
    const limit = rounds.limit === "budget" ? "the budget" : `${account.rounds} rounds in this turn`
    return yield* new BudgetExhausted({ limit })
  }
  yield* deliver(family, transcript)
  if (deadline !== undefined && !rounds.isWarned) {
    const now = yield* Clock.currentTimeMillis
    rounds.isWarned = now >= deadline.warnAt
    if (rounds.isWarned) yield* transcript.add(remarks.wrapUp(Math.ceil((deadline.stopAt - now) / 1000)))
  }
  const limit = account.lastRoundReason()
  rounds.limit = limit
  if (limit !== undefined) yield* transcript.add(remarks.lastRound(limit))
  account.rounds += 1
  return { messages: transcript.messages, last: limit !== undefined }
})
