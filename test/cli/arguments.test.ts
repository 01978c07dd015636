import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { makeCli } from "./command.ts"

const echoing = makeCli(({ prompt }) => Reply.text(prompt))

describe("the command line", () => {
  it.scopedLive("takes flags anywhere, and text that only starts like one", () =>
    Effect.gen(function* () {
      const { subagent } = yield* echoing
      const args = ["no", "- a list", "--json=true", "-5", "--session=s", "--force is broken", "--", "--help"]
      const { stdout } = yield* subagent(["run", ...args])
      expect(JSON.parse(stdout)).toMatchObject({ session_id: "s", answer: "no - a list -5 --force is broken --help" })
    })
  )

  it.scopedLive.each([
    [["run", "x", "--parallel", "two"], "It takes a whole number."],
    [["run", "x", "--sandbox", "none"], "It takes one of read-only, "],
    [["run", "- fix", "it", "--modle", "x"], "Did you mean --model?"],
    [["run", "x", "--model", "--json"], "It needs a value."],
    [["show", "a", "b"], "too many arguments"],
    [["\u001b[2J"], "unknown command '\\u001b[2J'"]
  ] as const)("names what is wrong, and asks no model (%#)", ([args, problem]) =>
    Effect.gen(function* () {
      const { subagent, model } = yield* echoing
      const { code, stderr } = yield* subagent(args)
      expect([code, model.requests.length]).toEqual([1, 0])
      expect(stderr).toContain(problem)
    })
  )
})
