// The promise entry from Effect 4, whose interruption stops the child and waits for it. It compiles on Effect 3 too.
import { once } from "node:events"
import { Effect } from "effect"
import { createSubagent, type SubagentArguments } from "effect-subagent/promise"

const subagent = createSubagent({
  // Your model and tools go here. This child works until it is stopped, unless the job is quick.
  runTurn: async ({ prompt, signal }) => {
    if (prompt === "quick") return "Done."
    await once(signal, "abort")
    console.log("The child has stopped.")
    return ""
  }
})

const delegate = (parentId: string, args: SubagentArguments) =>
  Effect.acquireUseRelease(
    Effect.sync(() => {
      const abort = new AbortController()
      return { abort, result: subagent.run(parentId, args, { signal: abort.signal }) }
    }),
    ({ result }) => Effect.promise(() => result),
    ({ abort, result }) =>
      Effect.promise(() => {
        abort.abort()
        return result
      })
  )

const program = Effect.gen(function* () {
  console.log((yield* delegate("example", { prompt: "quick" })).answer)
  yield* Effect.timeoutOption(delegate("example", { prompt: "slow" }), "1 second")
  console.log("The caller goes on.")
})

await Effect.runPromise(program)
await subagent.remove("example")
await subagent.dispose()
