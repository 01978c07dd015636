import { describe, expect, it } from "@effect/vitest"
import fc from "fast-check"
import { Flow } from "../../src/cli/chat/Flow.ts"
import { Progress } from "../../src/cli/Progress.ts"
import { inline, jsonLine, widthOf } from "../../src/cli/text.ts"
import { noUsage } from "../../src/delegation/Usage.ts"

const pieces = fc.constantFrom("word", " ", "\n", "\r", "\t", "\u001b", "\u009b", "\u202e", "\u2028", "漢", "😀", "\\")
const anyText = fc.string({ unit: pieces, maxLength: 60 })
const control = /[\p{Cc}\p{Bidi_Control}\u2028]/u

describe("text on a terminal", () => {
  it("has no controls, and as JSON loses nothing", () =>
    fc.assert(
      fc.property(anyText, (text) => {
        expect(inline(text) + jsonLine(text)).not.toMatch(control)
        expect(JSON.parse(jsonLine(text))).toBe(text)
      }),
      { seed: 1 }
    ))

  it("is streamed in lines that fit, with no word lost", () =>
    fc.assert(
      fc.property(fc.array(anyText), (deltas) => {
        const flow = new Flow()
        const lines = [...deltas.flatMap((delta) => flow.add(delta, 12)), ...flow.end()]
        expect(lines.filter((line) => widthOf(line) > 12 || control.test(line))).toEqual([])
        expect(lines.join("").split("word").length).toBe(deltas.join("").split("word").length)
      }),
      { seed: 1 }
    ))

  it("shows each running worker under its parent, with its tool and the tokens of its descendants", () => {
    const progress = new Progress()
    const from = (...path: Array<string>) => ({ session_id: "s", worker: path.at(-1), path })
    const row = { status: "running", retained: false, timeout_s: 9, turn: 1, started_at: 0, usage: noUsage } as const
    for (const path of [["a"], ["b"], ["a", "c"]]) {
      progress.observe({ ...from(...path), type: "worker", row: { ...row, id: path.at(-1) ?? "" } })
    }
    progress.observe({ ...from("a", "c"), type: "usage", input_tokens: 5, output_tokens: 2 })
    progress.observe({ ...from("b"), type: "tool_start", call_id: "1", tool: "bash", arguments: '{"command":"ls"}' })
    const tree = (maxRows: number) => progress.tree(maxRows, true).map(({ text }) => text.replace(/ · [\d.]+s/, ""))
    expect(tree(9)).toEqual([
      "● root · 7 tokens · thinking",
      "└ a · 7 tokens · thinking",
      "  └ c · 7 tokens · thinking",
      "└ b · 0 tokens · bash ls"
    ])
    expect(tree(2).at(-1)).toBe("… and 3 more")
  })
})
