import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { argumentsOf } from "./Arguments.ts"
import { type ChildFailed, NotPermitted, type StorageFailed, type UnknownWorker } from "./errors.ts"
import type { ResultError } from "./inspect.ts"
import type { WorkerBranch } from "./Journal.ts"
import { Address, findWorker, unknownWorker } from "./lookup.ts"
import { pageEnd } from "./Result.ts"
import type { Session } from "./SessionHost.ts"
import type { ToolResult } from "./Tool.ts"
import { type Caller, lookUp } from "./Tree.ts"
import { boundary } from "./text.ts"
import { isActive, isUnapplied } from "./Worker.ts"
import type { ChangesClash, Diff, Merged, SnapshotFailed, Workspace } from "./Workspace.ts"

export const changesArguments = argumentsOf(
  Schema.Struct({
    id: Address,
    action: Schema.optional(
      Schema.Literal("diff", "undo", "apply").annotations({ description: "diff (default), undo or apply" })
    ),
    offset: Schema.optional(Schema.NonNegative.annotations({ jsonSchema: { type: "integer" } }))
  })
)

const maxFiles = 100

const listed = ({ files, shared }: Omit<Diff, "patch">): ToolResult => ({
  files: files.slice(0, maxFiles),
  ...(files.length > maxFiles && { omitted: files.length - maxFiles }),
  ...(shared.length > 0 && { maybe_by_another_worker: shared.slice(0, maxFiles) })
})

/** Merges the change that a worker's latest turn left held, as `caller`. A conflict applies nothing. */
const apply: (
  parent: Caller,
  caller: Session,
  worker: WorkerBranch
) => Effect.Effect<Merged, NotPermitted | SnapshotFailed | StorageFailed> = Effect.fnUntraced(function* (
  { tree, run },
  caller,
  worker
) {
  const { id, turn, merge: before } = worker.row
  const copies = tree.runtime.workspace?.copies
  if (copies === undefined || !isUnapplied(worker.row)) {
    return yield* new NotPermitted({
      reason: `${id} has no held change${before === "applied" ? ": it has been applied" : ""}.`
    })
  }
  const turnId = { line: worker.line, turn }
  const merge = yield* copies.apply(caller, turnId, [...(run?.trail ?? []), turnId])
  if (merge.status === "applied") for (const path of merge.files) run?.witness({ kind: "edit", path })
  const isCurrent = (): boolean => tree.journal.at(worker.line) === worker && worker.row.turn === turn
  yield* tree.atomically(() =>
    isCurrent() ? Effect.asVoid(tree.save(worker.parent, { ...worker.row, merge: merge.status })) : Effect.void
  )
  return merge
}, Effect.uninterruptible)

export type ApplyError = UnknownWorker | NotPermitted | SnapshotFailed

/** A person's `apply`, of a worker at any depth. They may write the workspace though the session is now read-only. */
export const applyAsPerson = Effect.fnUntraced(function* (root: Caller, id: string) {
  const worker = root.branch.descendants().find(({ row }) => row.id === id)
  if (worker === undefined) return yield* unknownWorker(id, root.branch.workers.values())
  if (isActive(worker.row))
    return yield* new NotPermitted({ reason: `${id} is still running. Stop it first with: subagent cancel ${id}` })
  const session = yield* lookUp(root.tree.runtime.host, root.sessionId)
  return yield* apply(root, session.tier === "read-only" ? { ...session, tier: "workspace-write" } : session, worker)
})

/** Shows, undoes or applies the latest turn of one of the session's own workers, under the session's tier. */
export const changes: (
  parent: Caller,
  workspace: Workspace["Type"],
  input: unknown
) => Effect.Effect<ToolResult, ResultError | ChildFailed | NotPermitted | SnapshotFailed | ChangesClash> =
  Effect.fnUntraced(function* (parent, workspace, input) {
    const { id: address, action, offset = 0 } = yield* changesArguments.decode(input)
    const found = yield* findWorker(parent.branch, address)
    const { line, row: worker } = found
    const caller = yield* lookUp(parent.tree.runtime.host, parent.sessionId)
    const turn = { line, turn: worker.turn }
    if (action === undefined || action === "diff") {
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
        reason: `A read-only session cannot ${action}. Say in your answer what should be done.`
      })
    if (isActive(worker))
      return yield* new NotPermitted({ reason: `${worker.id} is still running. Wait for it, and then ${action}.` })
    if (action === "apply") {
      const merged = yield* apply(parent, caller, found)
      return { id: worker.id, ...merged, ...listed({ ...merged, shared: [] }) }
    }
    const undone = yield* workspace.undo(caller, turn, parent.run?.trail ?? [])
    for (const path of undone.files) parent.run?.witness({ kind: "edit", path })
    const unrestored = undone.unrestored.length > 0 && { unrestored: undone.unrestored.slice(0, maxFiles) }
    return { id: worker.id, status: undone.status, ...listed(undone), ...unrestored }
  })
