// What stands between a worker's answer and its outcome: the check that its caller asked for, and the merge.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Scope from "effect/Scope"
import { actingIn, type Conclusion, type Conversation, concludeIfQuiet, lateMail } from "./converse.ts"
import { asChildFailed, ChildFailed, type StorageFailed, VerifyFailed } from "./errors.ts"
import type { WorkerBranch } from "./Journal.ts"
import type { UserMessage } from "./Message.ts"
import type { Run } from "./Run.ts"
import { remarks } from "./remarks.ts"
import type { Answer } from "./review.ts"
import type { ChildSession, Session } from "./SessionHost.ts"
import { clipStart } from "./text.ts"
import type { Copy, Merged } from "./Workspace.ts"

const maxRepairs = 2
/** A workspace that moves under this many checks in a row will not hold still, so the change is held. */
const maxRechecks = 5
const outputLimit = 4000

/** One turn's way to its merge. */
export interface Transaction {
  readonly run: Run<WorkerBranch>
  readonly conversation: Conversation
  readonly copy: Copy | undefined
  repairs: number
  hasSeenConflict: boolean
}

export type TransactionError = ChildFailed | VerifyFailed | StorageFailed

/** The turns above count a file as edited only once it has been applied. */
const note = (run: Run, { files, ...merge }: Merged): void => {
  run.merge = merge
  if (merge.status === "applied") for (const path of files) run.owner?.witness({ kind: "edit", path })
}

/** Gives a run its private copy. If the scope closes before the merge, the change is held, once nothing writes to it. */
export const isolate: (
  run: Run<WorkerBranch>,
  parent: Session,
  child: ChildSession
) => Effect.Effect<Copy, ChildFailed, Scope.Scope> = Effect.fnUntraced(function* (run, parent, child) {
  const copies = run.tree.runtime.workspace?.copies
  if (copies === undefined) {
    return yield* new ChildFailed({ reason: "it works in a private copy, and none can be made with snapshots off" })
  }
  const copy = yield* asChildFailed(copies.open(parent, child, run.turnId))
  yield* Effect.addFinalizer(() => {
    if (run.merge !== undefined) return Effect.void
    run.shut()
    return Effect.matchEffect(Effect.zipRight(run.stopStarted(), copy.hold), {
      onSuccess: (held) => Effect.sync(() => note(run, held)),
      onFailure: ({ _tag }) => Effect.annotateLogs(Effect.logError("its change could not be held"), { kind: _tag })
    })
  })
  return copy
}, Effect.uninterruptible)

/** Runs the caller's command as a step of the turn. A failure goes back to the worker while it can still repair it. */
const verify = Effect.fnUntraced(function* (transaction: Transaction, command: string, mayGoBack: boolean) {
  const { run, conversation } = transaction
  const { host } = run.tree.runtime
  if (host.runCheck === undefined) return yield* new ChildFailed({ reason: "this host cannot run its verify command" })
  const attempts = (run.verify?.attempts ?? 0) + 1
  const call = { id: `verify-${attempts}`, name: "verify", arguments: JSON.stringify({ command }) }
  run.verify = { command, exit_code: null, attempts }
  yield* conversation.steps.record({ role: "assistant", text: "", calls: [call] })
  yield* conversation.steps.begin(call)
  yield* Effect.logInfo(`verifying, attempt ${attempts}`)
  const { exit_code, output } = yield* asChildFailed(host.runCheck(actingIn(conversation), command))
  run.verify = { command, exit_code, attempts }
  yield* conversation.steps.record({
    role: "tool",
    callId: call.id,
    name: call.name,
    text: output,
    failed: exit_code !== 0
  })
  if (exit_code === 0) return undefined
  if (mayGoBack && transaction.repairs++ < maxRepairs) return remarks.checkFailed(command, output)
  return yield* new VerifyFailed({ ...run.verify, output: clipStart(output, outputLimit) })
})

/** What keeps a change from being merged: something for the worker to put right, or a reason to hold it. */
type Obstacle = UserMessage | "hold" | undefined

/** Brings the copy up to date if `update` is set, and then checks it. */
const prepare = Effect.fnUntraced(function* (transaction: Transaction, { stop }: Answer, update: boolean) {
  const { run, conversation, copy } = transaction
  const command = run.branch.row.verify
  const isFinished = stop === "answered"
  const conflicts = copy !== undefined && update && isFinished ? yield* asChildFailed(copy.update) : []
  const mayGoBack = isFinished && conversation.limit === undefined
  if (conflicts.length > 0) {
    if (!mayGoBack || transaction.hasSeenConflict) return "hold" as Obstacle
    transaction.hasSeenConflict = true
    return remarks.conflict(conflicts)
  }
  const failure = command === undefined ? undefined : yield* verify(transaction, command, mayGoBack)
  return failure ?? (isFinished ? undefined : "hold")
})

/** Gives the remark on late mail, or else keeps a person from starting another turn in the copy. */
const beginMerge = (conversation: Conversation, answer: Answer): Effect.Effect<UserMessage | undefined> =>
  conversation.run.tree.atomically(() => {
    const late = lateMail(conversation, answer)
    conversation.run.isMerging = late === undefined
    return Effect.succeed(late)
  })

const mergeWhenCurrent = Effect.fnUntraced(function* <A>(
  transaction: Transaction,
  copy: Copy,
  answer: Answer,
  first: Obstacle,
  store: () => Effect.Effect<A, StorageFailed>
) {
  const { run, conversation } = transaction
  const options = { exact: run.branch.row.verify !== undefined, by: [...(run.owner?.trail ?? []), run.turnId] }
  for (let [obstacle, rechecks] = [first, 0]; ; rechecks++) {
    const remark = typeof obstacle === "object" ? obstacle : yield* beginMerge(conversation, answer)
    if (remark !== undefined) return Either.left(remark)
    const ending = obstacle === "hold" || rechecks > maxRechecks ? copy.hold : copy.merge(options)
    // Once a change has been applied its answer stands, whatever stops the turn meanwhile.
    const concluded = yield* Effect.uninterruptible(
      Effect.flatMap(asChildFailed(ending), (merged) => {
        if (merged === undefined) return Effect.succeed(undefined)
        note(run, merged)
        run.shut()
        return Effect.map(run.tree.atomically(store), Either.right)
      })
    )
    if (concluded !== undefined) return concluded
    run.isMerging = false
    obstacle = yield* prepare(transaction, answer, true)
  }
})

/**
 * Checks an answer's change and merges it, so that what is applied is what passed. Siblings make their first check
 * at once. They then merge in order of arrival, and one that must check again keeps its place, so none is starved.
 */
export const checkAndMerge = <A>(
  transaction: Transaction,
  answer: Answer,
  store: () => Effect.Effect<A, StorageFailed>
): Effect.Effect<Conclusion<A>, TransactionError> => {
  const { run, conversation, copy } = transaction
  const needsCheck = run.branch.row.verify !== undefined
  if (copy === undefined && !needsCheck) return concludeIfQuiet(conversation, answer, store)
  run.earlierAnswer = answer.answer
  return Effect.flatMap(prepare(transaction, answer, needsCheck), (obstacle) => {
    if (typeof obstacle === "object") return Effect.succeed(Either.left(obstacle))
    if (copy === undefined) return concludeIfQuiet(conversation, answer, store)
    const merging = mergeWhenCurrent(transaction, copy, answer, obstacle, store)
    return obstacle === "hold" ? merging : run.tree.merges.pass(run.branch.parent, () => Effect.interruptible(merging))
  })
}
