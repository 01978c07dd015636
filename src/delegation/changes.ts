import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { argumentsOf } from "./Arguments.ts"
import { type ChildFailed, NotPermitted } from "./errors.ts"
import type { ResultError } from "./inspect.ts"
import { Address, findWorker } from "./lookup.ts"
import { pageEnd } from "./Result.ts"
import type { ToolResult } from "./Tool.ts"
import { type Caller, lookUp } from "./Tree.ts"
import { boundary } from "./text.ts"
import { isActive } from "./Worker.ts"
import type { ChangesClash, Diff, SnapshotFailed, Workspace } from "./Workspace.ts"

export const changesArguments = argumentsOf(
  Schema.Struct({
    id: Address,
    action: Schema.optional(Schema.Literal("diff", "undo").annotations({ description: "diff (default) or undo" })),
    offset: Schema.optional(Schema.NonNegative.annotations({ jsonSchema: { type: "integer" } }))
  })
)

const maxFiles = 100

const listed = ({ files, shared }: Omit<Diff, "patch">): ToolResult => ({
  files: files.slice(0, maxFiles),
  ...(files.length > maxFiles && { omitted: files.length - maxFiles }),
  ...(shared.length > 0 && { maybe_by_another_worker: shared.slice(0, maxFiles) })
})

/** Shows or undoes the latest turn of one of the session's own workers, under the session's tier. */
export const changes: (
  parent: Caller,
  workspace: Workspace["Type"],
  input: unknown
) => Effect.Effect<ToolResult, ResultError | ChildFailed | NotPermitted | SnapshotFailed | ChangesClash> =
  Effect.fnUntraced(function* (parent, workspace, input) {
    const { id: address, action, offset = 0 } = yield* changesArguments.decode(input)
    const { line, row: worker } = yield* findWorker(parent.branch, address)
    const caller = yield* lookUp(parent.tree.runtime.host, parent.sessionId)
    const turn = { line, turn: worker.turn }
    if (action !== "undo") {
      const { patch, ...changed } = yield* workspace.diff(caller, turn)
      const start = boundary(patch, Math.floor(offset))
      const end = pageEnd(patch, start)
      return {
        id: worker.id,
        ...listed(changed),
        patch: patch.slice(start, end),
        ...(end < patch.length && { next_offset: end })
      }
    }
    if (caller.tier === "read-only")
      return yield* new NotPermitted({
        reason: "A read-only session cannot undo. Say in your answer what should be undone."
      })
    if (isActive(worker))
      return yield* new NotPermitted({ reason: `${worker.id} is still running. Wait for it, and then undo.` })
    const undone = yield* workspace.undo(caller, turn, parent.run?.trail ?? [])
    for (const path of undone.files) parent.run?.witness({ kind: "edit", path })
    const unrestored = undone.unrestored.length > 0 && { unrestored: undone.unrestored.slice(0, maxFiles) }
    return { id: worker.id, status: undone.status, ...listed(undone), ...unrestored }
  })
