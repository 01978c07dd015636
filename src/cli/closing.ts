import * as Effect from "effect/Effect"
import type { Agent } from "../agent/Agent.ts"
import { diffTurn } from "../agent/review.ts"
import type { TurnResult } from "../delegation/rootTurn.ts"
import { isUnapplied, type Stop } from "../delegation/Worker.ts"
import { readSession, type SessionView } from "../sessions/browse.ts"
import { Refused } from "./Refused.ts"
import { counted, duration, inline, spending, style } from "./text.ts"

const reasons: Readonly<Record<Exclude<Stop, "answered">, string>> = {
  deadline: "The turn was running out of time",
  stuck: "The model kept repeating a mistake",
  round_limit: "The turn reached its limit of rounds (SUBAGENT_MAX_ROUNDS)",
  budget: "The turn reached its budget (SUBAGENT_TOKEN_BUDGET, SUBAGENT_COST_BUDGET or SUBAGENT_MAX_REQUESTS)",
  output_limit: "The turn reached the model's output limit (SUBAGENT_MAX_OUTPUT_TOKENS)"
}

/** A limit is the operator's choice, and ends a command in success. A model that is stuck does not. */
export const failIfStuck = (stop: Stop): Effect.Effect<void, Refused> =>
  stop === "stuck"
    ? new Refused({ message: "The model was stuck. Say more about how to do the job, or try another model." })
    : Effect.void

/** What a turn cost, and a warning if it ended without a full answer. */
export const summary = ({ stop, elapsed_s, usage }: TurnResult): string => {
  const cost = `${duration(elapsed_s)}, ${counted(usage.requests, "request")}, ${spending(usage)}`
  return stop === "answered"
    ? `Answered in ${cost}.`
    : `Stopped (${stop}) after ${cost}. ${reasons[stop]}, so the answer may be incomplete.`
}

const filesShown = 10

export const changedLines = (files: ReadonlyArray<string>): ReadonlyArray<string> => {
  const rest = files.length > filesShown ? ` and ${files.length - filesShown} more` : ""
  const line = `Changed ${counted(files.length, "file")}: ${inline(files.slice(0, filesShown).join(", "))}${rest}`
  return files.length === 0 ? [] : [line]
}

/** A model's answer can pass over work that never arrived, so the report names it. */
const heldLines = (workers: SessionView["workers"], since: number, command: string): ReadonlyArray<string> =>
  workers
    .filter(({ row }) => isUnapplied(row) && row.started_at >= since)
    .map(({ row: { id, name = id } }) =>
      style.yellow(inline(`The change of ${name} is not merged: ${command}diff ${id}, then ${command}apply ${id}`))
    )

/**
 * How a turn's report ends: the files that it changed, the changes that it left held, and its summary.
 * The turn began at `since`, and `command` is how the person starts a command: `subagent ` or `/`.
 */
export const closing = Effect.fnUntraced(function* (
  { settings, home }: Agent["Type"],
  result: TurnResult,
  since: number,
  command: string
) {
  const { session_id: sessionId, evidence, stop } = result
  // Evidence keeps only the latest edits, and also those that were taken back.
  const recorded = Effect.map(diffTurn(settings, home, { sessionId }), ({ files }) => files)
  const edited = evidence.files_edited
  const files = settings.snapshots && edited.length > 0 ? yield* Effect.orElseSucceed(recorded, () => edited) : edited
  const { workers } = yield* Effect.orElseSucceed(readSession(home, sessionId), () => ({ workers: [] }))
  return [
    ...changedLines(files),
    ...heldLines(workers, since, command),
    (stop === "answered" ? style.dim : style.yellow)(summary(result))
  ].join("\n")
})
