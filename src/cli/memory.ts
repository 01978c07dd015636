import * as Effect from "effect/Effect"
import { workspaceAt } from "../agent/enter.ts"
import { clearMemory, memoryKey, ownFile, ownNotes, separateNotes, sessionNotes } from "../agent/memory.ts"
import { configuredHome } from "./locate.ts"
import { remark, report } from "./output.ts"
import { inline, quoted } from "./text.ts"

interface Input {
  readonly workspace?: string
  readonly tenant?: string
  readonly clear: boolean
  readonly json: boolean
}

/** What is cleared is printed first, so that the user's own notes are not lost by a slip. */
export const memory: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const home = yield* configuredHome
  const workspace = yield* workspaceAt(input.workspace ?? ".")
  const key = memoryKey({ workspace, tenant: input.tenant })
  yield* separateNotes(home, key)
  const file = ownFile(home, key)
  const own = yield* ownNotes(home, key)
  const sessions = yield* sessionNotes(home, key)
  const lines = [
    ...(own === ""
      ? [`You have no notes here. Write them in ${inline(file)}`]
      : [`Your notes, in ${inline(file)}`, quoted(own)]),
    ...sessions.flatMap(({ session_id, notes }) => ["", `From session ${session_id}`, quoted(notes)])
  ]
  yield* report(input.json, { workspace, file, own, sessions }, lines)
  if (!input.clear) return
  yield* clearMemory(home, key)
  yield* remark(`Cleared the memory of ${inline(workspace)}.`)
})
