// What becomes of the turns that a dead process left open.
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import { type Evidence, noEvidence } from "./Evidence.ts"
import { ChildCancelled, ChildInterrupted, type StorageFailed } from "./errors.ts"
import { type Branch, type Journal, WorkerBranch } from "./Journal.ts"
import { errorResult, type Outcome } from "./Result.ts"
import { withEvidenceIn } from "./Steps.ts"
import { progressOf, storeEnding } from "./settle.ts"
import { lookUp, type Tree } from "./Tree.ts"
import { isActive, isUnawaited, type StoppedBy } from "./Worker.ts"
import type { Merge } from "./Workspace.ts"

/** What a turn that began at `since` has stored of its evidence, with that of the turns below it. */
export const storedEvidence: (
  journal: Journal,
  branch: Branch,
  turn: number,
  since: number
) => Effect.Effect<Evidence, StorageFailed> = Effect.fnUntraced(function* (journal, branch, turn, since) {
  let evidence = withEvidenceIn(noEvidence, yield* journal.work(branch.line).read, turn)
  for (const { line, row } of branch.descendants().filter(({ row }) => row.started_at >= since)) {
    evidence = withEvidenceIn(evidence, yield* journal.work(line).read, row.turn)
  }
  return evidence
})

/** How a turn ended whose process died. It may have stored its outcome, and not its row. */
export const interruptedOutcome: (
  journal: Journal,
  worker: WorkerBranch,
  merge?: Merge,
  by?: StoppedBy
) => Effect.Effect<Outcome, StorageFailed> = Effect.fnUntraced(function* (journal, worker, merge, by) {
  const stored = yield* journal.outcome(worker.line, worker.row.turn)
  if (stored !== undefined) return stored
  const evidence = yield* storedEvidence(journal, worker, worker.row.turn, worker.row.started_at)
  const child = progressOf(worker, { evidence, merge })
  return errorResult(by === undefined ? new ChildInterrupted({ child }) : new ChildCancelled({ by, child }))
})

/** What has become of the change in a dead turn's copy. */
export const reclaim = (
  { id, runtime: { host, workspace } }: Tree,
  { line, row }: WorkerBranch
): Effect.Effect<Merge | undefined> => {
  const copies = workspace?.copies
  if (copies === undefined || row.isolation === undefined) return Effect.succeed(undefined)
  return Effect.flatMap(lookUp(host, id), (root) => copies.reclaim(root, { line, turn: row.turn })).pipe(
    Effect.map(Struct.omit("files")),
    Effect.catchAll((error) => Effect.as(Effect.logError(error.message), undefined))
  )
}

/** Ends the turns of a branch and those below it that no process runs. The root is told of its own workers', once each. Needs `atomically`. */
export const endOrphans: (tree: Tree, top: Branch, by?: StoppedBy) => Effect.Effect<number, StorageFailed> =
  Effect.fnUntraced(function* (tree, top, by) {
    const { journal } = tree
    const active = [...(top instanceof WorkerBranch ? [top] : []), ...top.descendants()].filter(({ row }) =>
      isActive(row)
    )
    const running = new Set(active.length === 0 ? [] : tree.runsOf((run) => !run.hasEnded).map(({ branch }) => branch))
    const orphans = active.filter((worker) => !running.has(worker))
    for (const worker of orphans) {
      const outcome = yield* interruptedOutcome(journal, worker, yield* reclaim(tree, worker), by)
      yield* storeEnding(tree, worker, {
        outcome,
        isMailed: worker.parent === journal.root || (tree.runtime.checkpoints && isUnawaited(worker.row))
      })
    }
    if (orphans.length === 0) return 0
    const warning = Effect.logWarning(`recovered ${orphans.length} turns that a dead process left open`)
    yield* Effect.annotateLogs(warning, { root: tree.id, kind: "ChildInterrupted", status: "interrupted" })
    return orphans.length
  })

/** With checkpoints, a dead process's turns wait to be continued. This ends those of a branch instead, as cancelled if `by` says so, and counts them. */
export const giveUpOn = (tree: Tree, top: Branch, by?: StoppedBy): Effect.Effect<number> =>
  tree.runtime.checkpoints
    ? Effect.catchAll(
        tree.atomically(() => endOrphans(tree, top, by)),
        (error) => Effect.as(Effect.logError(error.message), 0)
      )
    : Effect.succeed(0)

/** Mends what a dead process left in a tree that has just been opened. */
export const recover = (tree: Tree): Effect.Effect<unknown, StorageFailed> => {
  const { journal, runtime } = tree
  const isToContinue = runtime.checkpoints && journal.task?.isOpen
  return Effect.zipRight(journal.finishErasing(), isToContinue ? Effect.void : endOrphans(tree, journal.root))
}
