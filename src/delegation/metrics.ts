import * as Metric from "effect/Metric"
import * as MetricBoundaries from "effect/MetricBoundaries"
import * as MetricKey from "effect/MetricKey"
import type { Tokens } from "./Usage.ts"

const seconds = MetricBoundaries.fromIterable([0.001, 0.01, 0.1, 1, 5, 15, 60, 180, 600, 1800])

const slotWait = Metric.histogram("subagent.slot_wait", seconds, "Seconds that a call waited for a slot")
const duration = Metric.histogram("subagent.duration", seconds, "Seconds from a call to its outcome")
const outcomes = Metric.frequency("subagent.outcomes", { description: "Delegations by how they ended" })

const tokens = MetricKey.counter("subagent.tokens", { description: "Tokens used by all sessions", incremental: true })
const inputTokens = Metric.fromMetricKey(MetricKey.tagged(tokens, "gen_ai.token.type", "input"))
const outputTokens = Metric.fromMetricKey(MetricKey.tagged(tokens, "gen_ai.token.type", "output"))
const cachedTokens = Metric.counter("subagent.cached_tokens", {
  description: "Input tokens read from a provider's cache",
  incremental: true
})
const cost = Metric.counter("subagent.cost_usd", {
  description: "US dollars spent on requests of known price",
  incremental: true
})

export const countSlotWait = (waitedSeconds: number): void => slotWait.unsafeUpdate(waitedSeconds, [])

export const countOutcome = (how: string, elapsedSeconds: number): void => {
  outcomes.unsafeUpdate(how, [])
  duration.unsafeUpdate(elapsedSeconds, [])
}

export const countTokens = ({ input_tokens, output_tokens, cached_tokens = 0, cost_usd }: Tokens): void => {
  inputTokens.unsafeUpdate(input_tokens, [])
  outputTokens.unsafeUpdate(output_tokens, [])
  cachedTokens.unsafeUpdate(cached_tokens, [])
  if (cost_usd !== undefined) cost.unsafeUpdate(cost_usd, [])
}

const runningTurns = Metric.gauge("subagent.turns.running", {
  description: "Turns of roots and workers that are running"
})
const rootOutcomes = Metric.frequency("subagent.root_outcomes", { description: "Turns of roots by how they ended" })
const providerErrors = Metric.frequency("subagent.provider_errors", { description: "Failed model requests by kind" })

export const countProviderError = (kind: string): void => providerErrors.unsafeUpdate(kind, [])

export const countTurns = (change: 1 | -1): void => runningTurns.unsafeModify(change, [])

export const countRootOutcome = (how: string): void => rootOutcomes.unsafeUpdate(how, [])
