import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import { undoTurn } from "../agent/review.ts"
import { askOwner } from "../daemon/client.ts"
import { type Input, remarkShared } from "./diff.ts"
import { locate } from "./locate.ts"
import { remark, report } from "./output.ts"
import { counted, inline } from "./text.ts"
import { withAgent } from "./turns.ts"

const undoWith = Effect.fnUntraced(function* (agent: Agent["Type"], input: Input) {
  const { sessionId, worker: found } = yield* locate(agent.home, input.target, input.session)
  const subject = { worker: found?.row.id, turn: input.turn }
  const { worker, turn, status, files, shared, unrestored } =
    (yield* askOwner(agent.home, { type: "undo", session_id: sessionId, ...subject })) ??
    (yield* undoTurn(agent, { sessionId, ...subject }))
  const what = `turn ${turn} of ${worker ?? sessionId}`
  const hint = agent.settings.snapshots ? (turn > 1 ? " --turn names an earlier one." : "") : " Snapshots are off."
  const headline = {
    nothing: `There is nothing to undo in ${what}.${hint}`,
    undone: `Undid ${what}, in ${counted(files.length, "file")}. Run this again to bring it back.`,
    redone: `Brought back ${what}, in ${counted(files.length, "file")}.`
  }[status]
  const data = { session: sessionId, worker, turn, status, files, shared, unrestored }
  yield* report(input.json, data, [headline, ...files.map((file) => `  ${inline(file)}`)])
  if (input.json) return
  if (unrestored.length > 0)
    yield* remark(inline(`Snapshots leave these out, so they did not come back: ${unrestored.join(", ")}`))
  yield* remarkShared(shared)
})

export const undo = (input: Input): Effect.Effect<void, unknown> =>
  withAgent(
    Effect.flatMap(Agent, (agent) => undoWith(agent, input)),
    {}
  )
