import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { makeCli } from "./command.ts"

it.scopedLive("run fails when its model is stuck, and still prints the one result", () =>
  Effect.gen(function* () {
    const { subagent } = yield* makeCli(() => Reply.text('<tool_call>{"name": "bash", "arguments": {}}</tool_call>'))
    const { code, stdout, stderr } = yield* subagent(["run", "go", "--json"], { input: "" })
    expect([code, JSON.parse(stdout).stop]).toEqual([1, "stuck"])
    expect(stderr).toContain("Stopped (stuck)")
  })
)
