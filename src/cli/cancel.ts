import * as Effect from "effect/Effect"
import { askDaemon, askOwner, hasTask } from "../daemon/client.ts"
import { isActive } from "../delegation/Worker.ts"
import { configuredHome, isWorkerId, locate } from "./locate.ts"
import { report } from "./output.ts"

interface Input {
  readonly target: string
  readonly session?: string
  readonly json: boolean
}

/** Nothing runs in a session that has no owner, so there is no need to open it. */
export const cancel: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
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
