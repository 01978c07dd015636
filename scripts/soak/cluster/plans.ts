// What the scripted model does in a cluster's soak. It keeps no state, so any node can ask it for any step.
import * as Effect from "effect/Effect"
import { Reply, type Script } from "../../../src/testing/index.ts"
import type { Findings } from "../Findings.ts"

/** One session's turn. It is that session's prompt. */
export interface Plan {
  readonly tag: string
  /** A command, which adds a line to the workspace's ledger, or a delegation. */
  readonly steps: ReadonlyArray<"command" | Plan>
  /** It never answers, so only a cancel ends it. */
  readonly hangs?: true
}

export const workersIn = ({ steps }: Plan): number =>
  steps.reduce((sum, step) => sum + (step === "command" ? 0 : 1 + workersIn(step)), 0)

/** Each command that the model was told had finished or been interrupted, by its line in the ledger. */
export const commandsSeen = new Map<string, "finished" | "interrupted">()

export const playPlans =
  (findings: Findings): Script =>
  ({ system, prompt, results }) => {
    if (system.startsWith("You keep notes")) return Reply.text("A note.")
    const { tag, steps, hangs }: Plan = JSON.parse(prompt)
    for (const [index, { text, failed }] of results.entries()) {
      const step = steps[index]
      if (step === "command") {
        const isInterrupted = text.includes("may have had")
        findings.check(isInterrupted || text.includes("added"), `a command of ${tag} gave ${text}, ${failed}`)
        commandsSeen.set(`${tag} ${index}`, isInterrupted ? "interrupted" : "finished")
      } else {
        const expected = step?.hangs ? "ChildCancelled" : `"answer":"done ${step?.tag}"`
        findings.check(text.includes(expected), `a delegation of ${tag} gave ${text}`)
      }
    }
    const next = steps[results.length]
    if (next === undefined)
      return hangs ? Reply.hang() : Effect.as(Effect.sleep("50 millis"), Reply.text(`done ${tag}`))
    return next === "command"
      ? Reply.call("bash", { command: `echo ${tag} ${results.length} >> ledger; sleep 0.1; echo added` })
      : Reply.call("subagent", { prompt: JSON.stringify(next), ...(next.hangs && { name: "hanging", retained: true }) })
  }
