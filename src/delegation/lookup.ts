import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { UnknownWorker } from "./errors.ts"
import { type Branch, WorkerBranch } from "./Journal.ts"
import { addressOf, isActive, isLive, shortlist } from "./Worker.ts"

export const Address: Schema.Schema<string> = Schema.String.annotations({ description: "Worker id or name" })

export const unknownWorker = (address: string, known: Iterable<WorkerBranch>): UnknownWorker =>
  new UnknownWorker({ address, known: shortlist(known).map(({ row }) => addressOf(row)) })

/** One of a session's own workers. */
export const findWorker = (parent: Branch, address: string): Effect.Effect<WorkerBranch, UnknownWorker> =>
  Effect.suspend(() => {
    const worker = parent.find(address)
    return worker === undefined ? unknownWorker(address, parent.workers.values()) : Effect.succeed(worker)
  })

/** The siblings that can take a message. */
export const siblingsOf = (branch: Branch): ReadonlyArray<WorkerBranch> =>
  branch instanceof WorkerBranch
    ? [...branch.parent.workers.values()].filter((worker) => isLive(worker.row) && worker !== branch)
    : []

/** A worker at any depth, as a person means it: one that is active before one that is not, then the nearest, then the newest. */
export const findAnywhere = (top: Branch, address: string): WorkerBranch | undefined => {
  const found = [top, ...top.descendants().toReversed()].flatMap((parent) => parent.find(address) ?? [])
  const nearest = found.toSorted((a, b) => a.line.length - b.line.length)
  return nearest.find(({ row }) => isActive(row)) ?? nearest[0]
}

export const locate = (top: Branch, address: string): Effect.Effect<WorkerBranch, UnknownWorker> =>
  Effect.suspend(() => {
    const worker = findAnywhere(top, address)
    return worker === undefined ? unknownWorker(address, top.workers.values()) : Effect.succeed(worker)
  })
