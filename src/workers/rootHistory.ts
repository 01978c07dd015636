// A root session's history between its turns. Until it is compacted, the log is no larger than the next request, so it
// is read again and an idle session holds none in memory. After that, the log outgrows the history without bound.
import * as Effect from "effect/Effect"
import type { StorageFailed } from "../delegation/errors.ts"
import type { Family } from "./Family.ts"
import { Transcript } from "./Transcript.ts"
import type { LogId } from "./WorkerStore.ts"

export const rootTranscriptId = (dir: string): LogId => ({ dir, name: "transcript" })

/** A log whose size has changed was written since, by an editor or by a host that recorded late. */
export const openHistory = (family: Family, log: LogId): Effect.Effect<Transcript, StorageFailed> => {
  const { store, keptHistory: kept } = family
  if (kept === undefined) return Transcript.load(store, log)
  family.keptHistory = undefined
  return Effect.flatMap(store.bytes(log), (bytes) =>
    bytes === kept.logBytes ? kept.transcript.next() : Transcript.load(store, log)
  )
}

/** For a turn that has answered. After any other end, the log says what happened. */
export const keepHistory = (family: Family, log: LogId, transcript: Transcript): Effect.Effect<void> =>
  transcript.isCompacted
    ? Effect.ignore(Effect.map(family.store.bytes(log), (logBytes) => (family.keptHistory = { transcript, logBytes })))
    : Effect.void
