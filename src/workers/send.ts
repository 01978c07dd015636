import * as Schema from "@effect/schema/Schema"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { argumentsOf, type InvalidArguments, Text } from "../delegation/Arguments.ts"
import type { StorageFailed, UnknownSession } from "../delegation/errors.ts"
import { MailboxFull, NotPermitted, NotRetained, RateLimited, TranscriptFull, type UnknownWorker } from "./errors.ts"
import { type Family, type OpenTurn, request, saveWorker } from "./Family.ts"
import { userAddress } from "./inbox.ts"
import { launch } from "./launch.ts"
import { Address, locate, siblingsOf, unknownWorker } from "./lookup.ts"
import { transcriptId } from "./outcomes.ts"
import { type Entry, isActive, isLive, parentAddress, type Status, type Worker } from "./Registry.ts"
import { containment } from "./spawn.ts"

const messageLimit = 16_000
const backlogLimit = 20
const transcriptLimitMiB = 16
const rate = { burst: 30, refillMs: 1000 }

const SendArguments = Schema.Struct({
  to: Address,
  message: Text(messageLimit, "What to tell it"),
  trigger: Schema.optional(Schema.Boolean.annotations({ description: "Start a turn if it is idle" }))
})
export type SendArguments = typeof SendArguments.Type

export const sendArguments = argumentsOf(SendArguments)

export type Sent = {
  readonly id: string
  readonly status: Status
  /** This message started a turn. */
  readonly triggered: boolean
  /** Messages that the worker has not yet seen, this one included. */
  readonly pending: number
}

export type SendError =
  | InvalidArguments
  | UnknownSession
  | UnknownWorker
  | NotPermitted
  | NotRetained
  | MailboxFull
  | RateLimited
  | TranscriptFull
  | StorageFailed

/** A token bucket for each pair, kept as the time at which it will be full again. */
const withinRate = (family: Family, from: string, to: string, now: number): boolean => {
  const senders = family.rates.get(to) ?? new Map<string, number>()
  const window = rate.burst * rate.refillMs
  // The upper bound keeps a clock that steps back from locking the pair out.
  const fullAt = Math.min(Math.max(senders.get(from) ?? now, now), now + window)
  const isAllowed = fullAt + rate.refillMs <= now + window
  family.rates.set(to, senders.set(from, isAllowed ? fullAt + rate.refillMs : fullAt))
  return isAllowed
}

/** The one path by which a message reaches a worker's mailbox. It never waits for the worker. */
const post = (
  family: Family,
  from: string,
  { to, message, trigger }: SendArguments,
  startedBy: OpenTurn | undefined
): Effect.Effect<Sent, SendError> =>
  request(family, () =>
    Effect.gen(function* () {
      const { registry, store, session } = family
      const worker = registry.find(to)
      if (worker === undefined) return yield* unknownWorker(to, registry.workers.values())
      const { id } = worker
      if (!isLive(worker)) return yield* new NotRetained({ workerId: id, started: worker.session_id !== undefined })
      if (worker.retained && (yield* store.bytes(transcriptId(session.dir, id))) >= transcriptLimitMiB * 2 ** 20) {
        return yield* new TranscriptFull({ workerId: id, limitMiB: transcriptLimitMiB })
      }
      const triggered = trigger === true && !isActive(worker)
      const pending = registry.pending(id).length
      // A trigger is what empties an idle worker's mailbox, so a full one must let it in.
      if (pending >= backlogLimit && !triggered) return yield* new MailboxFull({ workerId: id, pending })
      const now = yield* Clock.currentTimeMillis
      if (!withinRate(family, from, id, now)) return yield* new RateLimited({ workerId: id })

      const mail: Entry = { type: "mail", n: registry.lastMail + 1, to: id, from, text: message }
      if (triggered) {
        const unset = { session_id: undefined, elapsed_s: undefined, error: undefined }
        // A worker that has run has a tier, so a row without one is damaged, and must not inherit a wider one.
        const tier = worker.tier ?? "read-only"
        const resumed: Worker = { ...worker, ...unset, tier, status: "waiting", turn: worker.turn + 1, started_at: now }
        yield* saveWorker(family, resumed, mail)
        yield* launch(family, resumed, undefined, startedBy)
      } else yield* registry.commit(mail)
      return { id, status: triggered ? "running" : worker.status, triggered, pending: pending + 1 }
    })
  )

/** A session's message, to one of its own workers or else to a sibling. Nothing further away resolves. */
export const send: (family: Family, input: unknown) => Effect.Effect<Sent, SendError> = Effect.fnUntraced(
  function* (family, input) {
    const reason = containment(family)
    if (reason !== undefined) return yield* new NotPermitted({ reason })
    const args = yield* sendArguments.decode(input)
    if (family.registry.find(args.to) !== undefined) return yield* post(family, parentAddress, args, family.turn)

    const { seat } = family
    const sibling = seat?.family.registry.find(args.to)
    if (seat === undefined || sibling === undefined || sibling.id === seat.workerId) {
      return yield* unknownWorker(args.to, [...family.registry.workers.values(), ...siblingsOf(family)])
    }
    if (args.trigger) {
      return yield* new NotPermitted({
        reason: "Only its parent can trigger a worker. Send to a sibling without trigger."
      })
    }
    return yield* post(seat.family, seat.workerId, args, undefined)
  }
)

/** A person's message, to a worker at any depth. A root's turn does not own a turn that this triggers. */
export const steer = (root: Family, input: unknown): Effect.Effect<Sent, SendError> =>
  Effect.flatMap(sendArguments.decode(input), (args) => {
    const family = locate(root, args.to)
    // A worker has only the one turn, so nobody could stop or hear from a run that outlived it.
    return post(family, userAddress, args, family === root ? undefined : family.turn)
  })
