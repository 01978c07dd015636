import * as Schema from "@effect/schema/Schema"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { argumentsOf, InvalidArguments, maxSeconds, Whole } from "./Arguments.ts"
import { StorageFailed, type UnknownSession, type UnknownWorker } from "./errors.ts"
import { dismiss, outcomeMail } from "./inbox.ts"
import type { WorkerBranch } from "./Journal.ts"
import { Address, findWorker, siblingsOf } from "./lookup.ts"
import { asItStands, type Outcome, pageEnd } from "./Result.ts"
import type { Run } from "./Run.ts"
import type { Caller } from "./Tree.ts"
import { boundary, clip } from "./text.ts"
import { totalTokens } from "./Usage.ts"
import { addressOf, isActive, isLive, isUnapplied, type Status, shortlist, type Worker } from "./Worker.ts"
import { within } from "./within.ts"

export type Listed = {
  readonly id: string
  readonly name: string | undefined
  readonly status: Status
  readonly retained: boolean
  readonly intent: string | undefined
  readonly tokens: number
  /** When its change has not been applied. */
  readonly merge?: Worker["merge"]
  /** Messages that it has yet to see. */
  readonly pending?: number
  /** Messages that it will never see. */
  readonly undelivered?: number
}

export type Listing = {
  /** At most 20, active and retained ones first. */
  readonly workers: ReadonlyArray<Listed>
  readonly total: number
  readonly siblings?: ReadonlyArray<string>
}

export const list = ({ tree, branch }: Caller): Listing => {
  const siblings = shortlist(siblingsOf(branch)).map(({ row }) => addressOf(row))
  const stopping = new Set(tree.runsOf((run) => run.isOpen && run.stoppedBy !== undefined).map((run) => run.branch))
  const listed = (worker: WorkerBranch): Listed => {
    const { id, name, retained, intent } = worker.row
    const status = stopping.has(worker) ? "stopping" : worker.row.status
    const unseen = worker.mail.length
    const mail = isLive(worker.row) ? { pending: unseen } : { undelivered: unseen }
    return {
      id,
      name,
      status,
      retained,
      intent: intent && clip(intent, 80),
      tokens: totalTokens(worker.usage),
      ...(isUnapplied(worker.row) && { merge: worker.row.merge }),
      ...(unseen > 0 && mail)
    }
  }
  return {
    workers: shortlist(branch.workers.values()).map(listed),
    total: branch.workers.size,
    ...(siblings.length > 0 && { siblings })
  }
}

const ResultArguments = Schema.Struct({
  id: Address,
  offset: Schema.optional(Whole(0, "Character to start from")),
  turn: Schema.optional(Whole(1, "Default the latest")),
  wait_s: Schema.optional(
    Schema.Number.pipe(
      Schema.filter((n) => (n >= 0 && n <= maxSeconds) || `expected seconds from 0 to ${maxSeconds}, got ${n}`),
      Schema.annotations({ jsonSchema: { type: "number", description: "Wait this long for it to finish" } })
    )
  )
})
export type ResultArguments = typeof ResultArguments.Type

export const resultArguments = argumentsOf(ResultArguments)

export type StillRunning = { readonly id: string; readonly status: "running"; readonly message: string }

export const stillRunning = (id: string): StillRunning => ({
  id,
  status: "running",
  message: `Not finished yet. Call subagent_result with id "${id}" and wait_s to wait for it.`
})

/** An outcome whose `answer` is one page. The pages join up to the whole answer, with nothing added. */
export type Page = Outcome & {
  readonly status: Status
  readonly turn: number
  readonly total_chars?: number
  /** The offset of the next page, when there is one. */
  readonly next_offset?: number
}

export type ResultError = InvalidArguments | UnknownSession | UnknownWorker | StorageFailed

/** Whether the run had its outcome in time. Giving up leaves it running. */
export const endsWithin = (run: Run, seconds: number): Effect.Effect<boolean> =>
  Effect.isSuccess(within(run.ended.await, Duration.seconds(seconds), () => undefined))

const pageOf = (outcome: Page, offset: number): Effect.Effect<Page, InvalidArguments> => {
  const { answer } = outcome
  if (answer === undefined) return Effect.succeed(outcome)
  if (offset > answer.length) {
    return new InvalidArguments({ field: "offset", problem: `the answer has only ${answer.length} characters` })
  }
  const start = boundary(answer, offset)
  const end = pageEnd(answer, start)
  return Effect.succeed({
    ...outcome,
    ...(end - start < answer.length && { output: undefined }),
    answer: answer.slice(start, end),
    truncated: end < answer.length,
    total_chars: answer.length,
    ...(end < answer.length && { next_offset: end })
  })
}

/** Needs `request`. */
const read = Effect.fnUntraced(function* (
  { tree: { journal }, branch }: Caller,
  id: string,
  turn: number,
  offset: number
) {
  const worker = yield* findWorker(branch, id)
  if (isActive(worker.row) && turn === worker.row.turn) return stillRunning(id)
  const stored = yield* journal.outcome(worker.line, turn)
  if (stored === undefined) {
    return yield* new StorageFailed({
      path: journal.dir,
      reason: `the outcome of ${id} is missing from it. Delegate again.`
    })
  }
  const page = yield* pageOf(
    {
      id,
      ...(turn === worker.row.turn ? asItStands(stored, worker.row.merge) : stored),
      status: worker.row.status,
      turn
    },
    offset
  )
  // The parent has now seen this outcome, so it should not get it again as mail.
  if (offset === 0) yield* dismiss(journal, branch, outcomeMail(worker, turn))
  return page
})

/** `maxWait` bounds `wait_s` and is then also its default, for a caller whose calls must return in time. */
export const result: (
  caller: Caller,
  input: unknown,
  maxWait?: number
) => Effect.Effect<Page | StillRunning, ResultError> = Effect.fnUntraced(function* (caller, input, maxWait) {
  const { id: address, offset = 0, turn: asked, wait_s = maxWait ?? 0 } = yield* resultArguments.decode(input)
  const worker = yield* findWorker(caller.branch, address)
  const { id, turn: latest } = worker.row
  const turn = asked ?? latest
  if (turn > latest) return yield* new InvalidArguments({ field: "turn", problem: `its latest turn is ${latest}` })
  const [run] = caller.tree.runsOf((run) => run.branch === worker && run.turn === turn && !run.hasEnded)
  if (run !== undefined && wait_s > 0) yield* endsWithin(run, Math.min(wait_s, maxWait ?? wait_s))
  return yield* caller.tree.request(caller, () => read(caller, id, turn, offset))
})
