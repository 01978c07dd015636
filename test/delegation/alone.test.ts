import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Delegation, subagentTool } from "../../src/index.ts"
import { ScriptedHost } from "../../src/testing/index.ts"

const host = () =>
  ScriptedHost.make({
    turn: ({ prompt }) =>
      prompt === "fail" ? Effect.fail({ message: "No luck." }) : Effect.succeed("x".repeat(30_000))
  }).layer

it.effect("the one-tool embedding offers and mentions only what it has", () =>
  Effect.gen(function* () {
    const call = (args: object) => subagentTool.handler("root", args)
    const results = [
      yield* call({ prompt: "long", retained: true, name: "w" }),
      yield* call({ prompt: "long", name: "w" }),
      yield* call({ prompt: "fail", retained: true }),
      yield* call({ prompt: "long", background: true }),
      yield* call({ prompt: "long", colour: "red" })
    ]
    expect(results).toMatchObject([
      {
        truncated: true,
        answer: expect.stringMatching(/\[Truncated at 20000 of 30000 characters\. For the rest, .*\]$/)
      },
      { error: "NameTaken", message: expect.stringMatching(/Choose another\.$/) },
      { error: "ChildFailed", message: "The child failed: No luck." },
      { error: "InvalidArguments", message: expect.stringContaining("background") },
      { message: expect.stringContaining("The tool takes prompt, timeout_s, intent.") }
    ])
    expect(JSON.stringify([subagentTool, results])).not.toMatch(/subagent_|retained/)
  }).pipe(Effect.provide(Layer.provide(Delegation.layer, host())))
)
