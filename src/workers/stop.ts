import * as Schema from "@effect/schema/Schema"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { argumentsOf } from "../delegation/Arguments.ts"
import { StorageFailed } from "../delegation/errors.ts"
import type { UnknownWorker } from "./errors.ts"
import { type Family, request } from "./Family.ts"
import { dismissOutcome } from "./inbox.ts"
import type { ResultError } from "./inspect.ts"
import { Address, findWorker } from "./lookup.ts"
import { outcomeId, transcriptId } from "./outcomes.ts"
import type { Status } from "./Registry.ts"

export type Stopped = { readonly id: string; readonly status: Status }

/** Stops a worker's turn, if it has one, and returns once it has stopped. A call that waits on it gets `ChildCancelled`. */
export const cancel: (family: Family, address: string) => Effect.Effect<Stopped, UnknownWorker> = Effect.fnUntraced(
  function* (family, address) {
    const { id, status } = yield* findWorker(family, address)
    const run = family.active.get(id)
    if (run !== undefined) yield* Fiber.interrupt(run.owner)
    return { id, status: family.registry.workers.get(id)?.status ?? status }
  }
)

export const deleteArguments = argumentsOf(Schema.Struct({ id: Address }))

export type Deleted = {
  readonly id: string
  readonly deleted: true
  /** Messages that were queued for it and that it never saw. */
  readonly undelivered: number
}

const erase = Effect.fnUntraced(function* (family: Family, address: string) {
  const { registry, store, session } = family
  const { id, turn, status } = yield* findWorker(family, address)
  if (family.active.has(id)) return undefined
  const deleted: Deleted = { id, deleted: true, undelivered: registry.pending(id).length }
  yield* Effect.mapError(
    family.runtime.host.forget?.(family.rootId, [...family.line, id]) ?? Effect.void,
    (error) => new StorageFailed({ path: session.dir, reason: error.message })
  )
  // News of the cancel would only advise the parent to continue a worker that is gone.
  if (status === "cancelled") yield* dismissOutcome(family, id, turn)
  yield* registry.commit({ type: "deleted", id })
  family.rates.delete(id)
  const logs = [transcriptId(session.dir, id), ...Arr.makeBy(turn, (index) => outcomeId(session.dir, id, index + 1))]
  yield* Effect.forEach(logs, (log) => store.remove(log), { discard: true })
  return deleted
})

/** Stops a worker, leaves a tombstone in place of its row, and removes its transcript and answers. */
export const remove: (family: Family, input: unknown) => Effect.Effect<Deleted, ResultError> = Effect.fnUntraced(
  function* (family, input) {
    const args = yield* deleteArguments.decode(input)
    // A trigger can land between the stop and the erasing, and then there is another turn to stop.
    while (true) {
      const { id } = yield* cancel(family, args.id)
      const deleted = yield* request(family, () => erase(family, id))
      if (deleted !== undefined) return deleted
    }
  }
)
