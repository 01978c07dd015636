import * as Effect from "effect/Effect"
import { askOwner } from "../daemon/client.ts"
import { isActive } from "../delegation/Worker.ts"
import { configuredHome, locate } from "./locate.ts"
import { report } from "./output.ts"

interface Input {
  readonly target: string
  readonly session?: string
  readonly json: boolean
}

/** Nothing runs in a session that has no owner, so there is no need to open it. */
export const cancel: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const home = yield* configuredHome
  const { sessionId, worker } = yield* locate(home, input.target, input.session)
  const row = worker?.row
  const reply =
    row === undefined || isActive(row)
      ? yield* askOwner(home, { type: "cancel", session_id: sessionId, worker: row?.id })
      : undefined
  const id = row?.id ?? sessionId
  const stopped = reply?.stopped ?? reply?.status === "cancelled"
  yield* report(input.json, { id, stopped, status: reply?.status ?? row?.status }, [
    stopped ? `Stopped ${id}.` : `${id} has no turn to stop.`
  ])
})
