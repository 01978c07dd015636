import * as Schema from "@effect/schema/Schema"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { argumentsOf, type InvalidArguments, Text } from "./Arguments.ts"
import { launch } from "./delegate.ts"
import {
  MailboxFull,
  NotPermitted,
  NotRetained,
  RateLimited,
  type StorageFailed,
  TranscriptFull,
  type UnknownSession,
  type UnknownWorker
} from "./errors.ts"
import { parentAddress, userAddress } from "./inbox.ts"
import { WorkerBranch } from "./Journal.ts"
import { Address, findWorker, locate, siblingsOf, unknownWorker } from "./lookup.ts"
import { fromHistory } from "./opening.ts"
import type { Entry } from "./records.ts"
import { containment } from "./spawn.ts"
import type { Caller, Tree } from "./Tree.ts"
import { isActive, isLive, isUnapplied, type Status, type Worker } from "./Worker.ts"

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

/** A token bucket for each pair, kept as the time at which it will be full again. A full one is not kept. */
const withinRate = ({ rates }: Tree, pair: string, now: number): boolean => {
  for (const [other, fullAt] of rates) if (fullAt <= now) rates.delete(other)
  const window = rate.burst * rate.refillMs
  // The upper bound keeps a clock that steps back from locking the pair out.
  const fullAt = Math.min(rates.get(pair) ?? now, now + window)
  const isAllowed = fullAt + rate.refillMs <= now + window
  rates.set(pair, isAllowed ? fullAt + rate.refillMs : fullAt)
  return isAllowed
}

/** The one path by which a message reaches a worker of `parent`. It never waits for the worker. Needs `request`. */
const post = Effect.fnUntraced(function* (parent: Caller, from: string, { to, message, trigger }: SendArguments) {
  const { tree } = parent
  const worker = yield* findWorker(parent.branch, to)
  const { line, row } = worker
  const { id } = row
  if (!isLive(row)) return yield* new NotRetained({ workerId: id, started: row.session_id !== undefined })
  if (row.retained && (yield* tree.journal.history(line).bytes) >= transcriptLimitMiB * 2 ** 20) {
    return yield* new TranscriptFull({ workerId: id, limitMiB: transcriptLimitMiB })
  }
  const triggered = trigger === true && !isActive(row)
  const pending = worker.mail.length
  // A trigger is what empties an idle worker's mailbox, so a full one must let it in.
  if (pending >= backlogLimit && !triggered) return yield* new MailboxFull({ workerId: id, pending })
  const now = yield* Clock.currentTimeMillis
  if (!withinRate(tree, `${from} ${line.join("/")}`, now)) return yield* new RateLimited({ workerId: id })

  const mail: Entry = { type: "mail", line, mail: { n: tree.journal.lastMail + 1, from, text: message } }
  if (triggered) {
    const unset = {
      session_id: undefined,
      waited_s: undefined,
      elapsed_s: undefined,
      stop: undefined,
      error: undefined,
      stopped_by: undefined,
      // A change that is held stays so, should this turn never get as far as its copy.
      merge: isUnapplied(row) ? row.merge : undefined,
      stop_at: undefined
    }
    // A worker that has run has a tier, so a row without one is damaged, and must not inherit a wider one.
    const tier = row.tier ?? "read-only"
    const resumed: Worker = { ...row, ...unset, tier, status: "waiting", turn: row.turn + 1, started_at: now }
    yield* tree.save(parent.branch, resumed, mail)
    yield* launch(parent, worker, fromHistory(tree, line, resumed))
  } else yield* tree.journal.commit([mail])
  return { id, status: triggered ? "running" : row.status, triggered, pending: pending + 1 } satisfies Sent
})

/** A session's message, to one of its own workers or else to a sibling. Nothing further away resolves. */
export const send: (caller: Caller, input: unknown) => Effect.Effect<Sent, SendError> = Effect.fnUntraced(
  function* (caller, input) {
    const { tree, branch } = caller
    const reason = containment(caller)
    if (reason !== undefined) return yield* new NotPermitted({ reason })
    const args = yield* sendArguments.decode(input)
    if (branch.find(args.to) !== undefined) return yield* tree.request(caller, () => post(caller, parentAddress, args))

    const sibling = branch instanceof WorkerBranch ? branch.parent.find(args.to) : undefined
    if (!(branch instanceof WorkerBranch) || sibling === undefined || sibling === branch) {
      return yield* unknownWorker(args.to, [...branch.workers.values(), ...siblingsOf(branch)])
    }
    if (args.trigger) {
      return yield* new NotPermitted({
        reason: "Only its parent can trigger a worker. Send to a sibling without trigger."
      })
    }
    return yield* tree.request(caller, () => post({ ...caller, branch: sibling.parent }, branch.row.id, args))
  }
)

/** A person's message, to a worker at any depth. A root's turn does not own a turn that this triggers. */
export const steer: (asker: Caller, input: unknown) => Effect.Effect<Sent, SendError> = Effect.fnUntraced(function* (
  { tree, branch },
  input
) {
  const args = yield* sendArguments.decode(input)
  const { row, parent } = yield* locate(branch, args.to)
  // A worker has only the one turn, so nobody could stop or hear from a run that outlived it.
  const caller =
    parent === tree.journal.root ? tree.outside : tree.runsOf((run) => run.branch === parent && run.isOpen)[0]?.caller
  const tooLate = () =>
    new NotPermitted({
      reason: `The parent of ${row.id} has finished, so it takes no messages. Delegate the job again.`
    })
  if (caller === undefined) return yield* tooLate()
  return yield* tree.request<Sent, SendError>(caller, () =>
    caller.run?.isMerging ? tooLate() : post(caller, userAddress, { ...args, to: row.id })
  )
})
