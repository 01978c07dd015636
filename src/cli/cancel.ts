import * as Effect from "effect/Effect"
import { askDaemon, askOwner, hasTask } from "../daemon/client.ts"
import { isActive } from "../delegation/Worker.ts"
import type { Targeted } from "./flags.ts"
import { configuredHome, isWorkerId, locate } from "./locate.ts"
import { report } from "./output.ts"

/** Unlike `perform`, it opens no session, since nothing runs in one that has no owner. Only a task can wait for it. */
export const cancel: (input: Targeted) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const home = yield* configuredHome
  const isTask = input.session === undefined && !isWorkerId(input.target) && (yield* hasTask(home, input.target))
  const ask = isTask ? askDaemon : askOwner
  const { sessionId, worker } = isTask ? { sessionId: input.target } : yield* locate(home, input.target, input.session)
  const row = worker?.row
  const reply =
    row === undefined || isActive(row)
      ? yield* ask(home, { type: "cancel", session_id: sessionId, worker: row?.id })
      : undefined
  const id = row?.id ?? sessionId
  const stopped = reply?.stopped ?? reply?.status === "cancelled"
  yield* report(input.json, { id, stopped, status: reply?.status ?? row?.status }, [
    stopped ? `Stopped ${id}.` : `${id} has no turn to stop.`
  ])
})
