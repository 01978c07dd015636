import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import { addFact, noEvidence } from "../../src/delegation/Evidence.ts"
import { Delegation, subagentTool } from "../../src/index.ts"
import { delegating, echo, makePuppets } from "./harness.ts"

describe("the subagent tool", () => {
  it("asks the model only for what it can decide", () => {
    expect(Object.keys(subagentTool.parameters.properties)).toEqual(["prompt", "timeout_s", "intent"])
    expect(subagentTool.parameters.required).toEqual(["prompt"])
    for (const property of Object.values(subagentTool.parameters.properties)) expect(property.description).toBeTruthy()
  })

  it.scoped("understands numbers and flags sent as strings, and takes blank as absent", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({ turn: puppets.turn })
      const timeOut = Effect.fnUntraced(function* (args: unknown, seconds: number) {
        const pending = yield* Effect.fork(
          Effect.provideService(subagentTool.handler("root", args), Delegation, delegation)
        )
        yield* puppets.next
        yield* TestClock.adjust(seconds * 1000)
        return (yield* Fiber.join(pending)).message
      })
      expect(yield* timeOut('{"prompt":"a","timeout_s":" 2.5 ","retained":"True"}', 2.5)).toMatch(/after 2.5s/)
      expect((yield* delegation.list("root")).workers[0]!.retained).toBe(true)
      expect(
        yield* timeOut({ prompt: "a", timeout_s: "", retained: null, name: " ", agent: "", output_schema: {} }, 600)
      ).toMatch(/after 600s\. Give/)
      const borrowed = { task: "a", description: "why", run_in_background: false, model: null }
      expect(yield* timeOut({ ...borrowed, timeout: 120_000 }, 120)).toMatch(/after 120s/)
      expect(yield* timeOut({ ...borrowed, timeout: 30, timeoutMs: "30000" }, 30)).toMatch(/after 30s/)
    })
  )

  it.scoped.each([
    [{ prompt: "a", timeout_s: "soon" }, "timeout_s"],
    [{ prompt: "a", timeout_s: 0 }, "timeout_s"],
    [{ prompt: "a", timeout_s: -5 }, "timeout_s"],
    [{ prompt: "a", timeout_s: 86_401 }, "timeout_s"],
    [{ prompt: "a", timeout_s: Number.NaN }, "timeout_s"],
    [{ prompt: "a", timeout_s: "1e999" }, "timeout_s"],
    [{ prompt: "a", retained: "perhaps" }, "retained"],
    [{ prompt: "a", name: "sa-1-00000000" }, "name"],
    [{ prompt: "a", name: "one\ntwo" }, "name"],
    [{ prompt: "a", name: "Parent" }, "name"],
    [{ prompt: "a", agent: "nobody" }, "agent"],
    [{ prompt: "a", output_schema: { type: "object" } }, "output_schema"],
    [{ prompt: " \n" }, "prompt"],
    [{ prompt: "x".repeat(1_000_001) }, "prompt"],
    [{ prompt: ["a"] }, "prompt"],
    [undefined, "prompt"],
    [{ prompt: "a", subagent_type: "nobody" }, "agent"],
    [{ prompt: "a", task: "b" }, "task"],
    [{ prompt: "a", instruction: "Change nothing." }, "instruction"],
    [{ prompt: "a", timeout: 300 }, "timeout"],
    [{ prompt: "a", run_in_background: true }, "background"],
    [{ prompt: "a", network: false }, "network"],
    [{ prompt: "a", tools: [] }, "tools"],
    [{ prompt: "a", cwd: "/", slot: 2, tier: "read-only" }, "cwd, slot, tier"],
    [{ promt: "a", timeout_ms: -1 }, "promt, prompt, timeout_ms"],
    ['{"prompt":"a","__proto__":1,"constructor":1}', "__proto__, constructor"],
    ['{"prompt": "unfinished', "arguments"],
    ["[1]", "arguments"]
  ] as const)("names the field of bad arguments and starts nothing (%#)", ([args, field]) =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: echo })
      const result = yield* Effect.provideService(subagentTool.handler("root", args), Delegation, delegation)
      expect(result).toEqual({
        error: "InvalidArguments",
        message: expect.stringMatching(`^Invalid ${field}: .{5,400}$`)
      })
      expect((yield* delegation.list("root")).total).toBe(0)
    })
  )
})

describe("evidence", () => {
  it("stays small, keeps the latest, and counts what it leaves out", () => {
    let evidence = noEvidence
    for (let n = 0; n < 1000; n++) {
      evidence = addFact(evidence, { kind: "command", command: "x".repeat(5000), exit_code: n })
      evidence = addFact(evidence, { kind: "edit", path: "same.ts" })
    }
    expect(JSON.stringify(evidence).length).toBeLessThan(6000)
    expect([evidence.files_edited, evidence.commands.at(-1)?.exit_code, evidence.omitted]).toEqual([
      ["same.ts"],
      999,
      980
    ])
  })
})
