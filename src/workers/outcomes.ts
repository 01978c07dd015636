import * as Effect from "effect/Effect"
import { type Evidence, noEvidence } from "../delegation/Evidence.ts"
import { ChildInterrupted, type Progress, type StorageFailed } from "../delegation/errors.ts"
import { cut, errorResult, forModel, Outcome } from "../delegation/Result.ts"
import { announce, type Family, saveWorker } from "./Family.ts"
import { logOf } from "./Log.ts"
import {
  canContinue,
  type Entry,
  isActive,
  isLive,
  type Mail,
  parentAddress,
  type Status,
  type Worker
} from "./Registry.ts"
import type { LogId, Store } from "./WorkerStore.ts"

const outcomeLog = logOf(Outcome)

export const outcomeId = (dir: string, id: string, turn: number): LogId => ({ dir, name: `${id}.outcome-${turn}` })

export const transcriptId = (dir: string, id: string): LogId => ({ dir, name: `${id}.transcript` })

/** The outcome of a worker's turn, with its whole answer. */
export const readOutcome = (
  store: Store,
  dir: string,
  worker: Pick<Worker, "id" | "turn">
): Effect.Effect<Outcome | undefined, StorageFailed> =>
  Effect.map(outcomeLog(store, outcomeId(dir, worker.id, worker.turn)).read, (outcomes) => outcomes.at(-1))

const statusByError: Readonly<Record<string, Status>> = {
  ChildTimedOut: "timed_out",
  ChildCancelled: "cancelled",
  ChildInterrupted: "interrupted"
}

export interface Ending {
  readonly outcome: Outcome
  readonly elapsed_s?: number
  /** Queue the outcome to the parent, because no call is waiting for it. */
  readonly mailed: boolean
}

export const progressOf = (family: Family, worker: Worker, evidence: Evidence): Progress => ({
  id: worker.id,
  retained: canContinue(worker),
  usage: family.ledger.usage([...family.line, worker.id]),
  evidence,
  undelivered: family.registry.pending(worker.id).length
})

const ended = (family: Family, worker: Worker, { outcome, elapsed_s }: Ending): Worker => {
  const error = "error" in outcome ? outcome.error : undefined
  const retained = canContinue(worker)
  const status = error === undefined ? (retained ? "idle" : "done") : (statusByError[error] ?? "failed")
  return { ...worker, status, retained, error, elapsed_s, usage: family.ledger.usage([...family.line, worker.id]) }
}

const mailFor = (family: Family, worker: Worker, ending: Ending): ReadonlyArray<Entry> => {
  if (!ending.mailed) return []
  // A kill can fall between storing the mail and storing the row.
  const isOfThisTurn = (mail: Mail): boolean => mail.from === worker.id && mail.turn === worker.turn
  if (family.registry.pending(parentAddress).some(isOfThisTurn)) return []
  const text = JSON.stringify(forModel(cut(ending.outcome, worker.turn)))
  return [
    { type: "mail", n: family.registry.lastMail + 1, to: parentAddress, from: worker.id, turn: worker.turn, text }
  ]
}

const retire = (family: Family, worker: Worker): void => {
  family.active.delete(worker.id)
  if (!isLive(worker)) family.rates.delete(worker.id)
}

/** Ends a worker's turn: its outcome first, then its row and its parent's mail in one write. Needs `atomically`. */
export const settle = (family: Family, active: Worker, ending: Ending): Effect.Effect<void, StorageFailed> => {
  const worker = ended(family, active, ending)
  return outcomeLog(family.store, outcomeId(family.session.dir, worker.id, worker.turn))
    .append(ending.outcome)
    .pipe(
      Effect.flatMap(() => saveWorker(family, worker, ...mailFor(family, worker, ending))),
      Effect.map(() => retire(family, worker))
    )
}

/** When nothing can be stored, the turn has still ended. A restart will find it interrupted. */
export const settleUnstored = (family: Family, active: Worker, ending: Ending): void => {
  const worker = ended(family, active, ending)
  family.registry.apply([{ type: "worker", ...worker }, ...mailFor(family, worker, ending)])
  announce(family, worker)
  retire(family, worker)
}

/** Ends the turns that a dead process left open, and tells the parent of each, once. */
export const recover: (family: Family) => Effect.Effect<void, StorageFailed> = Effect.fnUntraced(function* (family) {
  for (const worker of [...family.registry.workers.values()].filter(isActive)) {
    const stored = yield* readOutcome(family.store, family.session.dir, worker)
    const child = progressOf(family, worker, noEvidence)
    // The evidence died with the process, and an empty list would say that nothing was done.
    const outcome = stored ?? { ...errorResult(new ChildInterrupted({ child })), evidence: undefined }
    yield* settle(family, worker, { outcome, mailed: true })
  }
})
