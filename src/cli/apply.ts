import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import { perform } from "../daemon/perform.ts"
import type { Input } from "./diff.ts"
import { locate } from "./locate.ts"
import { report } from "./output.ts"
import { Refused } from "./Refused.ts"
import { counted, inline } from "./text.ts"
import { withAgent } from "./turns.ts"

const applyWith = Effect.fnUntraced(function* (agent: Agent["Type"], input: Input) {
  const { sessionId, worker: found } = yield* locate(agent.home, input.target, input.session)
  const request = { type: "apply", session_id: sessionId, worker: found?.row.id } as const
  const { worker, status, files, conflicts, branch } = yield* perform(agent, request)
  const data = { session: sessionId, worker, status, files, conflicts, branch }
  if (status === "conflict") {
    if (input.json) yield* report(true, data, [])
    return yield* new Refused({
      message: inline(
        `Nothing was applied, because the change of ${worker} conflicts with later edits in: ${conflicts.join(", ")}. It is still held: subagent diff ${worker}`
      )
    })
  }
  yield* report(input.json, data, [
    `Applied the change of ${worker}, in ${counted(files.length, "file")}. To reverse it: subagent undo ${worker}`,
    ...files.map((file) => `  ${inline(file)}`),
    ...(branch === undefined ? [] : [`Its commits are on the branch ${branch}.`])
  ])
})

export const apply = (input: Input): Effect.Effect<void, unknown> =>
  withAgent(
    Effect.flatMap(Agent, (agent) => applyWith(agent, input)),
    {}
  )
