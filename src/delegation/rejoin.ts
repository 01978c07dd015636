// Picks up a turn from its last finished step, after the process that ran it has gone.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Conversation } from "./converse.ts"
import type { Call } from "./delegate.ts"
import type { StorageFailed, UnknownSession } from "./errors.ts"
import { dismiss, outcomeMail } from "./inbox.ts"
import type { WorkerBranch } from "./Journal.ts"
import type { ToolCall } from "./Message.ts"
import { fromHistory, type Opening } from "./opening.ts"
import { errorResult, forModel } from "./Result.ts"
import type { Run } from "./Run.ts"
import { endOrphans, reclaim, storedEvidence } from "./recover.ts"
import { remarks } from "./remarks.ts"
import type { ToolResult } from "./Tool.ts"
import type { Caller } from "./Tree.ts"
import { together } from "./together.ts"
import { isActive } from "./Worker.ts"

type Launch = (caller: Caller, worker: WorkerBranch, opening: Opening) => Effect.Effect<Call>

/** Starts again those of a run's workers that were under way. Needs `request`. */
const relaunch = Effect.fnUntraced(function* ({ tree, branch, caller }: Run, launch: Launch) {
  const calls = new Map<WorkerBranch, Call>()
  for (const worker of branch.workers.values()) {
    const { line, row } = worker
    if (!isActive(row) || tree.runsOf((run) => run.branch === worker).length > 0) continue
    if ((yield* tree.journal.outcome(line, row.turn)) !== undefined) yield* endOrphans(tree, worker)
    else {
      yield* reclaim(tree, worker)
      calls.set(worker, yield* launch(caller, worker, fromHistory(tree, line, row)))
    }
  }
  return calls
})

const storedResult = ({ tree }: Run, worker: WorkerBranch): Effect.Effect<ToolResult | undefined, StorageFailed> =>
  tree.atomically(() =>
    Effect.zipRight(
      dismiss(tree.journal, worker.parent, outcomeMail(worker, 1)),
      Effect.map(tree.journal.outcome(worker.line, 1), (outcome) => outcome && forModel(outcome))
    )
  )

/** An open `subagent` call finds its worker. Only one that never made a worker is made again. */
const resultOf = Effect.fnUntraced(function* (
  run: Run,
  { id, name, arguments: args }: ToolCall,
  calls: Map<WorkerBranch, Call>
) {
  const worker = [...run.branch.workers.values()].findLast(({ row }) => row.call === run.keyOf(id))
  if (worker === undefined) {
    const tool = (yield* run.tree.runtime.toolsOf(run.caller)).find(({ definition }) => definition.name === name)
    return name === "subagent" && tool !== undefined ? yield* tool.call(args, id) : undefined
  }
  if (worker.row.background) return { id: worker.row.id, status: "running" }
  const call = calls.get(worker)
  if (call === undefined) return yield* storedResult(run, worker)
  return forModel(yield* Effect.merge(Effect.mapError(Deferred.await(call.outcome), errorResult)))
})

/**
 * Restores what an open turn had spent and seen, and gives each of its open calls a result. A work tool that was in
 * flight is never run again. `since` is when the turn began, in milliseconds since 1970.
 */
export const rejoin: (
  conversation: Conversation,
  since: number,
  launch: Launch
) => Effect.Effect<void, StorageFailed | UnknownSession> = Effect.fnUntraced(function* (
  { run, transcript, steps },
  since,
  launch
) {
  const { tree, branch } = run
  run.budget.rounds = transcript.added.filter(({ role }) => role === "assistant").length
  run.evidence = yield* storedEvidence(tree.journal, branch, run.turn, since)
  steps.continueFrom(yield* tree.journal.work(branch.line).read)
  yield* Effect.logInfo(`continuing after ${run.budget.rounds} rounds`)

  const calls = yield* tree.request(run.caller, () => relaunch(run, launch))
  const finish = (call: ToolCall): Effect.Effect<void, StorageFailed> =>
    Effect.flatMap(resultOf(run, call, calls), (result) =>
      result === undefined
        ? Effect.void
        : transcript.add({
            role: "tool",
            callId: call.id,
            name: call.name,
            text: JSON.stringify(result),
            failed: "error" in result
          })
    )
  yield* together(transcript.openCalls.map(finish))
  yield* transcript.closeOpenCalls()
  if (transcript.messages.at(-1)?.role === "assistant") yield* transcript.add(remarks.answerAgain)
})
