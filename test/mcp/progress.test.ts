import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import type { Listener } from "../../src/delegation/Event.ts"
import { reportProgress } from "../../src/mcp/progress.ts"

it.effect("progress is throttled, beats while nothing happens, quotes no model, and ends with its call", () =>
  Effect.gen(function* () {
    const updates: Array<object> = []
    const listeners: Array<Listener> = []
    const listen = (listener: Listener) => Effect.sync(() => void listeners.push(listener))
    const call = (tool: string) =>
      listeners[0]!({ type: "tool_start", session_id: "s", worker: "sa-1", call_id: "c", tool, arguments: "" })

    yield* Effect.gen(function* () {
      yield* reportProgress(listen, (update) => updates.push(update))
      for (const tool of ["read", "grep", "bash"]) call(tool)
      yield* TestClock.adjust("5 seconds")
      expect(updates).toEqual([{ progress: 1, message: "sa-1: calling bash" }])
      yield* TestClock.adjust("500 millis")
      call("\u001b[2J")
      yield* TestClock.adjust("500 millis")
    }).pipe(Effect.scoped)
    yield* TestClock.adjust("1 minute")
    expect(updates.slice(1)).toEqual([
      { progress: 2, message: "sa-1: calling bash" },
      { progress: 3, message: "sa-1: calling a tool" }
    ])
  })
)
