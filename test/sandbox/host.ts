// Calls one tool in a process of its own and prints the outcome: host.ts POLICY_JSON TOOL ARGUMENTS_JSON
import * as Effect from "effect/Effect"
import { Sandbox } from "../../src/sandbox/Sandbox.ts"
import { workTools } from "../../src/tools/index.ts"
import { makeSeen } from "../../src/tools/Seen.ts"

const [policy = "", name, args] = process.argv.slice(2)
const tool = workTools.find(({ definition }) => definition.name === name)!
const outcome = Sandbox.pipe(
  Effect.flatMap((sandbox) =>
    tool.run(args, {
      policy: JSON.parse(policy),
      sandbox,
      seen: makeSeen(),
      track: (work) => work,
      witness: () => Effect.void
    })
  ),
  Effect.catchAll((error) => Effect.succeed(error.message)),
  Effect.provide(Sandbox.layer)
)
console.log(await Effect.runPromise(outcome))
