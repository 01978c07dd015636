// One session as a stream: a snapshot, then its events. It comes from the owner while there is one, and else from disk.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { watchOwner } from "../daemon/client.ts"
import { type Event, originOf } from "../delegation/Event.ts"
import { readSession, type View } from "../sessions/browse.ts"
import type { Home } from "../sessions/Home.ts"
import { type Catalog, isRecent, pace } from "./Catalog.ts"
import type { Summary, Update } from "./protocol.ts"

const batchInterval = "50 millis"
/** A page that is this many updates behind has its stream ended, and connects again for a snapshot. */
const backlogLimit = 100_000

interface Source {
  readonly home: Home
  readonly id: string
  readonly emit: (update: Update) => void
  /** Reads the summary, and emits it if it has changed. */
  readonly summarise: Effect.Effect<Summary>
}

const rowsBelow = (id: string, { workers }: View): ReadonlyArray<Event> =>
  workers.flatMap((worker) => [
    { type: "worker", row: worker.row, ...originOf(id, worker.branch.line, worker.row.session_id) },
    ...rowsBelow(id, worker)
  ])

const untilSummary = Effect.fnUntraced(function* ({ summarise }: Source, isDone: (summary: Summary) => boolean) {
  while (true) {
    const restMs = pace()
    if (isDone(yield* summarise)) return
    yield* Effect.sleep(restMs())
  }
})

/** Returns when the owner's events stop or a worker is deleted, which has no event. */
const relay = Effect.fnUntraced(function* (source: Source) {
  const { home, id, emit } = source
  const seen = new Set<string>()
  let snapshot: Array<Event> | undefined = []
  const watch = yield* watchOwner(home, id, (event) => {
    if (event.type === "worker") seen.add(event.row.id)
    if (snapshot === undefined) emit(event)
    else snapshot.push(event)
  })
  if (watch === undefined) return
  emit({ type: "snapshot", events: snapshot })
  snapshot = undefined
  // A row is stored before it is announced, so a later summary counts every one that has been seen.
  let expected = seen.size
  const hasLostOne = ({ workers }: Summary): boolean => {
    const hasFewer = workers < expected
    expected = seen.size
    return hasFewer
  }
  yield* Effect.raceFirst(watch.ended, untilSummary(source, hasLostOne))
}, Effect.scoped)

/** Shows what is stored, and returns when that may be out of date. */
const follow = Effect.fnUntraced(function* (source: Source) {
  const { home, id, emit, summarise } = source
  const restMs = pace()
  const before = yield* summarise
  const mayChange = before.owner !== undefined || isRecent(before.active_at)
  const stored = Effect.map(readSession(home, id), (session) => rowsBelow(id, session))
  emit({ type: "snapshot", events: yield* Effect.orElseSucceed(stored, () => []) })
  const rest = Effect.sleep(restMs())
  // An owner that takes no requests is followed on disk. The summary says why.
  if (before.owner !== undefined && before.problem === undefined) yield* Effect.ignore(relay(source))
  yield* rest
  yield* untilSummary(source, (now) => mayChange || now.owner !== undefined || now.active_at !== before.active_at)
})

/** Updates come in batches, so that the page draws once for each however many workers are writing. */
export const feed = (home: Home, catalog: Catalog, id: string): Stream.Stream<ReadonlyArray<Update>> =>
  Stream.unwrapScoped(
    Effect.gen(function* () {
      const waiting: Array<Update> = []
      const hasSome = yield* Effect.makeLatch()
      const emit = (update: Update): void => {
        if (waiting.length < backlogLimit) waiting.push(update)
        hasSome.unsafeOpen()
      }
      let last = ""
      const summarise = Effect.tap(catalog.summary(id), (summary) => {
        if (last !== JSON.stringify(summary)) emit({ type: "summary", summary })
        last = JSON.stringify(summary)
      })
      yield* Effect.forkScoped(Effect.interruptible(Effect.forever(follow({ home, id, emit, summarise }))))
      const take = Effect.sync(() => {
        hasSome.unsafeClose()
        return waiting.splice(0)
      })
      return Stream.repeatEffect(hasSome.whenOpen(Effect.delay(take, batchInterval))).pipe(
        Stream.takeWhile((batch) => batch.length < backlogLimit)
      )
    })
  )
