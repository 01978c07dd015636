// Calls one tool in a process of its own and prints each outcome: host.ts POLICY_JSON TOOL ARGUMENTS_JSON...
import * as Effect from "effect/Effect"
import { Sandbox } from "../../src/sandbox/Sandbox.ts"
import { workTools } from "../../src/tools/index.ts"
import { makeJobs } from "../../src/tools/Jobs.ts"
import { makeSeen } from "../../src/tools/Seen.ts"

const [policy = "", name, ...calls] = process.argv.slice(2)
const tool = workTools.find(({ definition }) => definition.name === name)!
const program = Effect.gen(function* () {
  const sandbox = yield* Sandbox
  const context = { policy: JSON.parse(policy), sandbox, seen: makeSeen(), jobs: yield* makeJobs(sandbox) }
  for (const args of calls) {
    const outcome = tool.run(args, { ...context, track: (work) => work, witness: () => Effect.void })
    console.log(yield* Effect.catchAll(outcome, (error) => Effect.succeed(error.message)))
  }
})
await Effect.runPromise(program.pipe(Effect.scoped, Effect.provide(Sandbox.layer)))
