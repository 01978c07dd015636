import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Event as AgentEvent, Listener } from "../delegation/Event.ts"

const tick = Duration.millis(500)
const ticksPerHeartbeat = 10

/** A client may print this, so nothing that a model wrote goes into it but a plain tool name. */
const activityOf = (event: AgentEvent): string | undefined => {
  switch (event.type) {
    case "question":
      return "asking"
    case "answered":
      return undefined
    case "worker":
      return event.row.status
    case "tool_start":
      return `calling ${/^\w+$/.test(event.tool) ? event.tool : "a tool"}`
    case "tool_end":
      return "asking the model"
    case "delta":
      return "writing"
    case "retry":
      return "retrying a model request"
    case "usage":
      return undefined
  }
}

/** Says what workers are doing until the scope closes: on a change, at most once a tick, and as a heartbeat. */
export const reportProgress: (
  listen: (listener: Listener) => Effect.Effect<void, never, Scope.Scope>,
  notify: (update: { readonly progress: number; readonly message: string }) => void
) => Effect.Effect<void, never, Scope.Scope> = Effect.fnUntraced(function* (listen, notify) {
  let latest = "waiting"
  yield* listen((event) => {
    const activity = activityOf(event)
    if (activity !== undefined) latest = `${event.worker}: ${activity}`
  })
  yield* Effect.forkScoped(
    Effect.gen(function* () {
      let message: string | undefined
      for (let progress = 1; ; progress++) {
        yield* Effect.sleep(tick)
        for (let ticks = 1; ticks < ticksPerHeartbeat && latest === message; ticks++) yield* Effect.sleep(tick)
        message = latest
        notify({ progress, message })
      }
    })
  )
})
