import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { Agent } from "../../agent/Agent.ts"
import { addressOf, isActive } from "../../delegation/Worker.ts"
import { outcomeOf } from "../../sessions/browse.ts"
import { changedLines } from "../closing.ts"
import type { Display } from "../Display.ts"
import { findWorker } from "../locate.ts"
import { complaint, inline, quoted, style } from "../text.ts"
import { transactionLines } from "../views.ts"

const report = Effect.fnUntraced(function* (agent: Agent["Type"], sessionId: string, id: string, display: Display) {
  const { worker } = yield* findWorker(agent.home, id, sessionId)
  const outcome = yield* outcomeOf(worker)
  if (outcome === undefined) return
  display.note(`\n${style.bold(inline(`From ${addressOf(worker.row)}, in the background:`))}`)
  if (outcome.answer !== undefined) display.quote(outcome.answer)
  if ("error" in outcome) display.note(quoted(outcome.message))
  const isApplied = outcome.merge === undefined || outcome.merge.status === "applied"
  const changed = changedLines(isApplied ? (outcome.evidence?.files_edited ?? []) : [])
  display.note(
    [...transactionLines(outcome), ...changed, style.dim("The model reads this with your next message.")].join("\n")
  )
})

/** Shows the outcome of each background worker that ends between turns. During one, the model tells of it. */
export const reportBackground = Effect.fnUntraced(function* (
  agent: Agent["Type"],
  sessionId: string,
  display: Display
) {
  const start = yield* FiberSet.makeRuntime()
  const running = new Set<string>()
  yield* agent.listen(sessionId, (event) => {
    if (event.type !== "worker" || event.path?.length !== 1) return
    const { row } = event
    if (!row.background || row.turn > 1) return
    if (isActive(row)) return void running.add(row.id)
    if (!running.delete(row.id) || row.status === "cancelled" || agent.running.has(sessionId)) return
    const complain = ({ message }: Error) => Effect.sync(() => display.note(complaint(message)))
    start(Effect.catchAll(report(agent, sessionId, row.id, display), complain))
  })
})
