import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { argumentsOf } from "../delegation/Arguments.ts"
import { lookUp } from "../delegation/delegate.ts"
import type { ChildFailed } from "../delegation/errors.ts"
import { pageEnd } from "../delegation/Result.ts"
import type { ToolResult } from "../delegation/Tool.ts"
import { boundary } from "../delegation/text.ts"
import type { ChangesClash, Diff, SnapshotFailed, Workspace } from "../delegation/Workspace.ts"
import { NotPermitted } from "./errors.ts"
import type { Family } from "./Family.ts"
import type { ResultError } from "./inspect.ts"
import { Address, findWorker } from "./lookup.ts"
import { isActive } from "./Registry.ts"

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
  family: Family,
  workspace: Workspace["Type"],
  input: unknown
) => Effect.Effect<ToolResult, ResultError | ChildFailed | NotPermitted | SnapshotFailed | ChangesClash> =
  Effect.fnUntraced(function* (family, workspace, input) {
    const { id: address, action, offset = 0 } = yield* changesArguments.decode(input)
    const worker = yield* findWorker(family, address)
    const caller = yield* lookUp(family.runtime.host, family.session.id)
    const turn = { line: [...family.line, worker.id], turn: worker.turn }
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
    const account = family.turn?.account
    const undone = yield* workspace.undo(caller, turn, account?.trail ?? [])
    if (account !== undefined) for (const path of undone.files) yield* account.witness({ kind: "edit", path })
    return { id: worker.id, status: undone.status, ...listed(undone) }
  })
