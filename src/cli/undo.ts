import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import type { undoTurn } from "../agent/review.ts"
import type { Settings } from "../config/Settings.ts"
import { perform } from "../daemon/perform.ts"
import { type Input, sharedRemarks } from "./diff.ts"
import { locate } from "./locate.ts"
import { remark, report } from "./output.ts"
import { counted, inline } from "./text.ts"
import { withAgent } from "./turns.ts"

type Undone = Omit<Effect.Effect.Success<ReturnType<typeof undoTurn>>, "worker"> & {
  readonly worker?: string | undefined
}

/** `earlier` is how the person would name another turn. */
export const undoLines = (
  { snapshots }: Settings,
  sessionId: string,
  undone: Undone,
  earlier: string
): ReadonlyArray<string> => {
  const { worker = sessionId, turn, status, files } = undone
  const what = `turn ${turn} of ${worker}`
  const hint = snapshots ? (turn > 1 ? ` ${earlier} names an earlier one.` : "") : " Snapshots are off."
  const headline = {
    nothing: `There is nothing to undo in ${what}.${hint}`,
    undone: `Undid ${what}, in ${counted(files.length, "file")}. Run this again to bring it back.`,
    redone: `Brought back ${what}, in ${counted(files.length, "file")}.`
  }[status]
  return [headline, ...files.map((file) => `  ${inline(file)}`)]
}

export const undoRemarks = ({ unrestored, shared }: Undone): ReadonlyArray<string> => {
  const lost = inline(`Snapshots leave these out, so they did not come back: ${unrestored.join(", ")}`)
  return [...(unrestored.length === 0 ? [] : [lost]), ...sharedRemarks(shared)]
}

const undoWith = Effect.fnUntraced(function* (agent: Agent["Type"], input: Input) {
  const { sessionId, worker: found } = yield* locate(agent.home, input.target, input.session)
  const undone = yield* perform(agent, { type: "undo", session_id: sessionId, worker: found?.row.id, turn: input.turn })
  const { worker, turn, status, files, shared, unrestored } = undone
  const data = { session: sessionId, worker, turn, status, files, shared, unrestored }
  yield* report(input.json, data, undoLines(agent.settings, sessionId, undone, "--turn"))
  if (!input.json) yield* Effect.forEach(undoRemarks(undone), remark)
})

export const undo = (input: Input): Effect.Effect<void, unknown> =>
  withAgent(
    Effect.flatMap(Agent, (agent) => undoWith(agent, input)),
    {}
  )
