import type { VNode } from "preact"
import { useState } from "preact/hooks"
import type { Step } from "../../delegation/Steps.ts"
import { counted, duration, inline, subjectOf } from "../../delegation/wording.ts"
import { Dot, Section, Text } from "./parts.tsx"

const pageSize = 100

/** A step with no outcome is still running, unless its turn has ended. */
const Line = ({ step, isOfRunningTurn }: { step: Step; isOfRunningTurn: boolean }): VNode => {
  const { tool, arguments: args, outcome = isOfRunningTurn ? "running" : "interrupted", elapsed_s, evidence } = step
  const exitCode = evidence?.commands.at(-1)?.exit_code
  const trouble = exitCode ? `exit ${exitCode}` : outcome !== "ok" && outcome
  const state = exitCode ? "failed" : outcome
  const notes = [
    args,
    ...(evidence?.files_edited ?? []).map((path) => `Edited ${path}`),
    ...(evidence?.refusals ?? []).map(({ reason }) => `Refused: ${reason}`)
  ]
  return (
    <details class="step">
      <summary>
        <Dot state={state} />
        <b>{inline(tool)}</b>
        <code>{inline(subjectOf(args))}</code>
        {trouble && <span data-state={state}>{trouble}</span>}
        <span class="dim number">{elapsed_s !== undefined && duration(elapsed_s)}</span>
      </summary>
      <Text kind="code">{notes.join("\n")}</Text>
    </details>
  )
}

export const Steps = ({
  steps,
  runningTurn
}: {
  steps: ReadonlyArray<Step>
  runningTurn: number | undefined
}): VNode => {
  const [limit, setLimit] = useState(pageSize)
  const hidden = Math.max(0, steps.length - limit)
  const hasTurns = steps.some(({ turn }) => turn > 1)
  return (
    <Section title="Steps">
      {steps.length === 0 && <p class="dim">No tool calls{runningTurn === undefined ? "" : " yet"}.</p>}
      {hidden > 0 && (
        <button type="button" class="quiet" onClick={() => setLimit(limit + pageSize)}>
          {counted(hidden, "earlier step")}
        </button>
      )}
      {steps.slice(hidden).map((step, at, shown) => (
        <div key={hidden + at}>
          {hasTurns && step.turn !== shown[at - 1]?.turn && <h4>Turn {step.turn}</h4>}
          <Line step={step} isOfRunningTurn={step.turn === runningTurn} />
        </div>
      ))}
    </Section>
  )
}
