import * as Effect from "effect/Effect"
import { type AskError, askOwner, watchOwner } from "../daemon/client.ts"
import { isActive } from "../delegation/Worker.ts"
import type { Home } from "../sessions/Home.ts"
import { showProgress } from "./Display.ts"
import type { Located } from "./locate.ts"

/** No event marks the end of a root's turn, so its owner is asked. */
const untilIdle = (home: Home, sessionId: string): Effect.Effect<unknown, AskError> =>
  askOwner(home, { type: "status", session_id: sessionId }).pipe(
    Effect.delay("250 millis"),
    Effect.repeat({ until: (status) => status === undefined || (!status.running && status.turns.length === 0) })
  )

/** Shows what a session or a worker does, whoever owns it, and returns once it has no turn. */
export const follow = (home: Home, { sessionId, worker }: Located): Effect.Effect<void, AskError> =>
  Effect.gen(function* () {
    const id = worker?.row.id
    const show = yield* showProgress(id === undefined)
    const settled = yield* Effect.makeLatch()
    const watch = yield* watchOwner(home, sessionId, (event) => {
      if (id === undefined || event.path?.includes(id)) show(event)
      if (event.type === "worker" && event.worker === id && !isActive(event.row)) settled.unsafeOpen()
    })
    if (watch !== undefined) yield* Effect.raceFirst(untilIdle(home, sessionId), settled.await)
  }).pipe(
    Effect.scoped,
    // The owner ended as it was being asked, which is the end of the turn too.
    Effect.catchIf(
      ({ _tag }) => _tag === "OwnerUnreachable" || _tag === "ShuttingDown",
      () => Effect.zipRight(Effect.sleep("250 millis"), follow(home, { sessionId, worker }))
    )
  )
