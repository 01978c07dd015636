import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import type { Settings } from "../config/Settings.ts"
import type { Replies } from "../daemon/frames.ts"
import { perform } from "../daemon/perform.ts"
import { sharedRemarks } from "./diff.ts"
import type { Targeted } from "./flags.ts"
import { withAgent } from "./host.ts"
import { locate } from "./locate.ts"
import { remark, report } from "./output.ts"
import { counted, inline } from "./text.ts"

interface Input extends Targeted {
  readonly turn?: number
}

type Undone = Omit<Replies["undo"], "type">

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

export const undo = (input: Input): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const agent = yield* Agent
    const { sessionId, worker: found } = yield* locate(agent.home, input.target, input.session)
    const undone = yield* perform(agent, {
      type: "undo",
      session_id: sessionId,
      worker: found?.row.id,
      turn: input.turn
    })
    const { worker, turn, status, files, shared, unrestored } = undone
    const data = { session: sessionId, worker, turn, status, files, shared, unrestored }
    yield* report(input.json, data, undoLines(agent.settings, sessionId, undone, "--turn"))
    if (!input.json) yield* Effect.forEach(undoRemarks(undone), remark)
  }).pipe(withAgent)
