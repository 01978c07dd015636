import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Memory } from "../delegation/delegate.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import { clip, messageOf } from "../delegation/text.ts"
import { within } from "../delegation/within.ts"
import type { Conversation } from "./converse.ts"

const boundSeconds = 60
const notesLimit = 4000

type Keep = (notes: string) => Effect.Effect<void, StorageFailed>

const logFailure = (error: unknown): Effect.Effect<void> => Effect.logWarning(`reflection failed: ${messageOf(error)}`)

const hostsReflection = ({ family, session, turn: { account, runs }, transcript, model }: Conversation) => {
  const ids = new Set(runs.map((run) => run.id))
  const childNotes = [...ids].flatMap((id) => family.registry.workers.get(id)?.notes ?? [])
  const { reportUsage } = account
  return family.runtime.host.reflect?.({ session, model, messages: transcript.added, childNotes, reportUsage })
}

/**
 * The host's reflection on a turn that answered, if it has one, with its notes going to `keep`. Ask for it once the
 * turn's own workers have closed, so that their notes are in. It is bounded, and its failure is only logged.
 */
export const reflectionOn = (conversation: Conversation, keep: Keep = () => Effect.void): Memory => {
  if (conversation.turn.account.exhausted() !== undefined) return undefined
  const asked = Either.try(() => hostsReflection(conversation))
  if (Either.isLeft(asked)) return logFailure(asked.left)
  if (asked.right === undefined) return undefined
  return within(
    asked.right,
    `${boundSeconds} seconds`,
    () => new Cause.TimeoutException(`it took ${boundSeconds}s`)
  ).pipe(
    Effect.flatMap((notes) => (notes ? keep(clip(notes, notesLimit)) : Effect.void)),
    Effect.catchAllCause((cause) => logFailure(Cause.squash(cause)))
  )
}
