import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { type Call, launch } from "./delegate.ts"
import { NameTaken, NotPermitted, type SubagentError } from "./errors.ts"
import { WorkerBranch } from "./Journal.ts"
import { fromTask } from "./opening.ts"
import type { SubagentResult } from "./Result.ts"
import { allows } from "./Role.ts"
import type { Caller } from "./Tree.ts"
import { type SubagentArguments, subagentArguments, taskOf } from "./task.ts"
import { noUsage } from "./Usage.ts"
import { isLive, workerId } from "./Worker.ts"
import { beside } from "./within.ts"

/** What a call with `background` gives at once. */
export type Started = { readonly id: string; readonly status: "running" }

/** Why a session may neither spawn nor send, if it may not. */
export const containment = ({ branch, run }: Caller): string | undefined => {
  if (branch instanceof WorkerBranch && branch.row.retained)
    return "A retained worker can neither delegate nor send. Do the job yourself."
  return allows(run?.role, "subagent") ? undefined : "Your role does not include delegating. Do the job yourself."
}

const enrol = Effect.fnUntraced(function* (caller: Caller, args: SubagentArguments, callId: string | undefined) {
  const { tree, branch } = caller
  // Compiling a schema takes time, so it happens inside the step, where no later call can overtake this one.
  const task = yield* taskOf(caller, args)
  const name = args.name?.trim()
  const holder = name === undefined ? undefined : branch.find(name)?.row
  if (name !== undefined && holder !== undefined && isLive(holder)) {
    return yield* new NameTaken({ alias: name, holder: holder.id })
  }
  const id = workerId(tree.id, branch.line, branch.lastOrdinal + 1)
  const opening = fromTask(tree, [...branch.line, id], task)
  // With checkpoints the task is stored now, since it would otherwise be lost if the process went during the wait.
  const opened = tree.runtime.checkpoints ? yield* opening : undefined
  const worker = yield* tree.save(branch, {
    id,
    call: opened && callId && caller.run?.keyOf(callId),
    name,
    status: "waiting",
    ...task.terms,
    turn: 1,
    started_at: yield* Clock.currentTimeMillis,
    usage: noUsage
  })
  return yield* launch(caller, worker, opened ? Effect.succeed(opened) : opening)
})

const start = (caller: Caller, input: unknown, callId: string | undefined): Effect.Effect<Call, SubagentError> => {
  const reason = containment(caller)
  if (reason !== undefined) return new NotPermitted({ reason })
  return Effect.flatMap(subagentArguments.decode(input), (args) =>
    caller.tree.request(caller, () => enrol(caller, args, callId))
  )
}

/**
 * Starts a worker and waits on it with `wait`, unless it is to run in the background.
 * If the wait fails or is interrupted, it returns once the child has stopped.
 */
export const spawn = <A, E>(
  caller: Caller,
  input: unknown,
  wait: (call: Call) => Effect.Effect<A, E>,
  callId?: string
): Effect.Effect<A | Started, E | SubagentError> =>
  Effect.acquireUseRelease(
    start(caller, input, callId),
    (call): Effect.Effect<A | Started, E> => {
      const { id, background } = call.run.branch.row
      return background ? Effect.succeed({ id, status: "running" }) : wait(call)
    },
    ({ run }, exit) => (Exit.isFailure(exit) ? caller.tree.stop([run], run.owner?.passedOn ?? "caller") : Effect.void)
  )

export const awaitOutcome = ({ outcome }: Call): Effect.Effect<SubagentResult, SubagentError> => Deferred.await(outcome)

/** `awaitOutcome`, with the run cancelled as soon as `cancelOn` completes. */
export const awaitOrCancel = (
  call: Call,
  cancelOn: Effect.Effect<void>
): Effect.Effect<SubagentResult, SubagentError> =>
  beside(Effect.zipRight(cancelOn, call.run.tree.stop([call.run], "caller")), () => awaitOutcome(call))
