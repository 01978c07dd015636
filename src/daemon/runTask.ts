// One task on this machine, from plain data to plain data. Whoever stores and schedules tasks calls this.
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as Tracer from "effect/Tracer"
import type { Agent } from "../agent/Agent.ts"
import { tenantRefusal } from "../agent/enter.ts"
import type { Settings } from "../config/Settings.ts"
import type { Listener } from "../delegation/Event.ts"
import { NotPermitted, TurnCancelled } from "../delegation/errors.ts"
import type { Tagged } from "../delegation/Result.ts"
import type { TurnResult } from "../delegation/rootTurn.ts"
import { narrowest } from "../delegation/Tier.ts"
import { exists } from "../sessions/disk.ts"
import { InvalidSessionId } from "../sessions/errors.ts"
import { type Home, isRootId, rootDir } from "../sessions/Home.ts"
import { metaPath, readMeta } from "../sessions/Meta.ts"
import { TaskIdUsed } from "./errors.ts"
import { type Done, failureOf, type Task } from "./frames.ts"
import type { Receipt } from "./TaskStore.ts"

/** A task can only narrow what the operator has set. */
export const refusalOf = (settings: Settings, task: Task): InvalidSessionId | NotPermitted | undefined => {
  const { session_id: sessionId, sandbox, token_budget = 0 } = task
  const { sandbox: widest, tokenBudget = Infinity } = settings
  if (!isRootId(sessionId)) return new InvalidSessionId({ sessionId })
  if (sandbox !== undefined && narrowest(sandbox, widest) !== sandbox) {
    return new NotPermitted({
      reason: `This daemon allows no tier wider than ${widest}. Ask for that, or restart it with --sandbox ${sandbox}.`
    })
  }
  return token_budget > tokenBudget
    ? new NotPermitted({ reason: `This daemon allows no token_budget above ${tokenBudget}. Ask for that or less.` })
    : undefined
}

/** A session is its tenant's. The turn reports one that cannot be read. */
export const sessionRefusal = (home: Home, { session_id, tenant }: Task): NotPermitted | undefined => {
  const dir = rootDir(home, session_id)
  const stored = Either.getOrUndefined(Either.try(() => exists(metaPath(dir)) && readMeta(dir)))
  return stored ? tenantRefusal(stored, tenant) : undefined
}

/** Why a task cannot be taken for the earlier one that had its `task_id`. */
export const reuseRefusal = (
  earlier: Receipt,
  isOpen: boolean,
  digest: string,
  sessionId = earlier.session_id
): TaskIdUsed | undefined => {
  if (earlier.digest !== digest || earlier.session_id !== sessionId)
    return new TaskIdUsed({ by: "a task with another prompt, cwd or session" })
  return isOpen || earlier.done !== undefined
    ? undefined
    : new TaskIdUsed({ by: "a task that has ended, and whose session has been deleted" })
}

const parentSpan = (traceparent: string): Tracer.ExternalSpan => {
  const [, traceId = "", spanId = "", flags = ""] = traceparent.toLowerCase().split("-")
  return Tracer.externalSpan({ traceId, spanId, sampled: Number.parseInt(flags, 16) % 2 === 1 })
}

/** The limits are checked again, since a stored task can outlast the settings that it was accepted under. */
export const runTask = (
  agent: Agent["Type"],
  task: Task,
  onEvent: Listener,
  taskId?: string
): Effect.Effect<TurnResult, Tagged> => {
  const { session_id: sessionId, task_id, cwd, prompt, sandbox, tenant, model, token_budget, traceparent } = task
  const turn = agent.run({ sessionId, cwd, prompt, sandbox, tenant, model, tokenBudget: token_budget, onEvent, taskId })
  const attended = task.interactive
    ? Effect.scoped(Effect.zipRight(agent.attend(sessionId, { mayWiden: agent.settings.allowGrants }), turn))
    : turn
  const traced = traceparent === undefined ? attended : Effect.withParentSpan(attended, parentSpan(traceparent))
  return refusalOf(agent.settings, task) ?? Effect.annotateLogs(traced, { task: task_id, tenant })
}

export const doneOf = (
  { session_id, task_id }: Pick<Task, "session_id" | "task_id">,
  exit: Exit.Exit<TurnResult, Tagged>
): Done => {
  if (Exit.isSuccess(exit)) return { type: "done", status: "ok", task_id, ...exit.value }
  const failure = failureOf(exit.cause, () => new TurnCancelled({ sessionId: session_id }))
  const status = failure.error === "TurnCancelled" ? "cancelled" : "failed"
  return { type: "done", status, session_id, task_id, answer: "", ...failure }
}
