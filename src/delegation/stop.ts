import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { argumentsOf } from "./Arguments.ts"
import { StorageFailed, type UnknownWorker } from "./errors.ts"
import { dismiss, outcomeMail } from "./inbox.ts"
import type { ResultError } from "./inspect.ts"
import { Address, findWorker, locate } from "./lookup.ts"
import { endOrphans, giveUpOn } from "./recover.ts"
import type { Caller } from "./Tree.ts"
import { isActive, type Status, type StoppedBy } from "./Worker.ts"

export type Stopped = { readonly id: string; readonly status: Status }

/** Stops the turn of a worker at any depth, and returns once it has stopped. A call that waits on it gets `ChildCancelled`. */
export const cancel: (asker: Caller, address: string, by?: StoppedBy) => Effect.Effect<Stopped, UnknownWorker> =
  Effect.fnUntraced(function* ({ tree, branch }, address, by = "operator") {
    const worker = yield* locate(branch, address)
    yield* tree.stop(
      tree.runsOf((run) => run.branch === worker && !run.hasEnded),
      by
    )
    yield* giveUpOn(tree, worker, "operator")
    return { id: worker.row.id, status: worker.row.status }
  })

export const deleteArguments = argumentsOf(Schema.Struct({ id: Address }))

export type Deleted = {
  readonly id: string
  readonly deleted: true
  /** Messages that were queued for it and that it never saw. */
  readonly undelivered: number
}

const erase = Effect.fnUntraced(function* ({ tree, branch }: Caller, address: string) {
  const { journal } = tree
  const worker = yield* findWorker(branch, address)
  const { id, turn, status } = worker.row
  if (isActive(worker.row)) return undefined
  yield* Effect.mapError(
    tree.runtime.host.forget?.(tree.id, worker.line) ?? Effect.void,
    (error) => new StorageFailed({ path: journal.dir, reason: error.message })
  )
  // News of the cancel would only advise the parent to continue a worker that is gone.
  if (status === "cancelled") yield* dismiss(journal, branch, outcomeMail(worker, turn))
  yield* journal.erase(worker)
  return { id, deleted: true, undelivered: worker.mail.length } satisfies Deleted
})

/** Stops a worker and its reflection, leaves a tombstone in place of its row, and removes its words. */
export const remove: (caller: Caller, input: unknown) => Effect.Effect<Deleted, ResultError> = Effect.fnUntraced(
  function* (caller, input) {
    const { tree } = caller
    const args = yield* deleteArguments.decode(input)
    // A trigger can land between the stop and the erasing, and then there is another turn to stop.
    while (true) {
      const worker = yield* findWorker(caller.branch, args.id)
      yield* tree.stop(
        tree.runsOf((run) => run.branch === worker),
        "delete"
      )
      if (tree.runtime.checkpoints) yield* tree.atomically(() => endOrphans(tree, worker))
      const deleted = yield* tree.request(caller, () => erase(caller, worker.row.id))
      if (deleted !== undefined) return deleted
    }
  }
)
