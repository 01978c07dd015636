import * as Metric from "effect/Metric"

export const runningTasks = Metric.gauge("subagent.tasks.running", { description: "Tasks that are running" })

export const queuedTasks = Metric.gauge("subagent.tasks.queued", { description: "Tasks that wait for their turn" })

export const refusedTasks = Metric.frequency("subagent.tasks.refused", { description: "Refused tasks by error" })
