import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { delegating, makeCli } from "./command.ts"

it.scopedLive("run fails when its model is stuck, and still prints the one result", () =>
  Effect.gen(function* () {
    const { subagent } = yield* makeCli(() => Reply.text('<tool_call>{"name": "bash", "arguments": {}}</tool_call>'))
    const { code, stdout, stderr } = yield* subagent(["run", "go", "--json"], { input: "" })
    expect([code, JSON.parse(stdout).stop]).toEqual([1, "stuck"])
    expect(stderr).toContain("Stopped (stuck)")
  })
)

it.scopedLive("progress and ls say that a worker was cut short", () =>
  Effect.gen(function* () {
    const script = delegating({ subagent_type: "general-purpose" }, ({ results }) =>
      results.length === 0 ? Reply.call("read", { file_path: "a.txt" }) : Reply.text("Half done.")
    )
    const { subagent } = yield* makeCli(script, { SUBAGENT_MAX_ROUNDS: "2" })
    const { stderr } = yield* subagent(["run", "go"], { input: "" })
    expect(stderr).toMatch(/read a.txt.*✗ .*: cut short \(round limit\) after/s)
    expect((yield* subagent(["ls"])).stdout).toContain("done, cut short (round limit)")
  })
)
