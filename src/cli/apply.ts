import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import type { Replies } from "../daemon/frames.ts"
import { perform } from "../daemon/perform.ts"
import type { Targeted } from "./flags.ts"
import { withAgent } from "./host.ts"
import { locate } from "./locate.ts"
import { report } from "./output.ts"
import { Refused } from "./Refused.ts"
import { counted, inline } from "./text.ts"

/** Fails on a conflict. `command` is how the person starts a command: `subagent ` or `/`. */
export const appliedLines = (
  { worker, status, files, conflicts, branch }: Omit<Replies["apply"], "type">,
  command: string
): Effect.Effect<ReadonlyArray<string>, Refused> =>
  status === "conflict"
    ? new Refused({
        message: inline(
          `Nothing was applied, because the change of ${worker} conflicts with later edits in: ${conflicts.join(", ")}. It is still held. Take those edits back and apply it again, or redo it from: ${command}diff ${worker}`
        )
      })
    : Effect.succeed([
        `Applied the change of ${worker}, in ${counted(files.length, "file")}. To reverse it: ${command}undo ${worker}`,
        ...files.map((file) => `  ${inline(file)}`),
        ...(branch === undefined ? [] : [`Its commits are on the branch ${branch}.`])
      ])

export const apply = (input: Targeted): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const agent = yield* Agent
    const { sessionId, worker: found } = yield* locate(agent.home, input.target, input.session)
    const applied = yield* perform(agent, { type: "apply", session_id: sessionId, worker: found?.row.id })
    const { worker, status, files, conflicts, branch } = applied
    const data = { session: sessionId, worker, status, files, conflicts, branch }
    if (status === "conflict" && input.json) yield* report(true, data, [])
    yield* report(input.json, data, yield* appliedLines(applied, "subagent "))
  }).pipe(withAgent)
