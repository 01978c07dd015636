import { stripVTControlCharacters as plain } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import * as fc from "fast-check"
import stringWidth from "string-width"
import { columns } from "../../src/cli/layout.ts"
import { Progress } from "../../src/cli/Progress.ts"
import { Flow } from "../../src/cli/terminal/Flow.ts"
import { markdown } from "../../src/cli/terminal/markdown.ts"
import { inline, jsonLine } from "../../src/cli/text.ts"
import { transactionLines } from "../../src/cli/views.ts"
import { noUsage } from "../../src/delegation/Usage.ts"

const pieces = fc.constantFrom("word", " ", "\n", "\r", "\t", "\u001b", "\u009b", "\u202e", "\u2028", "漢", "😀", "\\")
const anyText = fc.string({ unit: pieces, maxLength: 60 })
const marks = fc.constantFrom(
  "**",
  "`",
  "\n```\n",
  "\n\n",
  "\n- ",
  "\n7. ",
  "\n> ",
  "\n# ",
  "&#27;",
  "&#x9b;",
  "<b>",
  "[a](b)"
)
const anyMarkdown = fc.string({ unit: fc.oneof(pieces, marks), maxLength: 20 })
const unpainted = (line: string) => line.replace(/\p{Cc}\[\d+m/gu, "")

const streamed = (deltas: ReadonlyArray<string>, width: number) => {
  const flow = new Flow()
  return [...deltas.flatMap((delta) => flow.add(delta, width)), ...flow.end(width)].map(unpainted)
}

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
      fc.property(fc.array(anyMarkdown), (deltas) => {
        const lines = streamed(deltas, 12)
        expect(lines.filter((line) => stringWidth(line) > 12 || control.test(line))).toEqual([])
        expect(lines.join("").split("w").length).toBe(deltas.join("").split("w").length)
      }),
      { seed: 1 }
    ))

  it("looks the same however Markdown is cut into pieces", () => {
    const source = [
      "# Plan\nSee [the docs](http://a.test) on `Array<T>`.",
      "3. one two three four five six seven\n   - [x] done\n7. last",
      "```py\nif a:\n\n\tb\n```",
      "| 名前 | Note |\n|-|-|\n| a | one two three four five six seven |"
    ].join("\n\n")
    const lines = markdown(source, 30).map(unpainted)
    expect(lines.map((line) => line.trimEnd()).join("\n")).toMatchInlineSnapshot(`
      "Plan

      See the docs (http://a.test)
      on Array<T>.

      3. one two three four five six
         seven
         • [x] done
      7. last

        if a:

            b

      名前  Note
      ────  ────────────────────────
      a     one two three four five
            six seven"
    `)
    expect(streamed(Array.from(source), 30)).toEqual(lines)
  })

  it("keeps long code as code, and survives any depth of nesting", () => {
    const code = streamed(["```\n", "# *a*\n".repeat(3000), "```\n"], 30)
    expect(code).toEqual(Array.from({ length: 3000 }, () => "  # *a*"))
    expect(streamed([">".repeat(20_000)], 80).join("")).toHaveLength(20_000)
  })

  it("lines columns up by their cells", () => {
    expect(
      columns([
        ["漢字", "x"],
        ["abc", "y"]
      ])
    ).toEqual(["漢字  x", "abc   y"])
  })

  it("says that a change was not merged, and how to get it", () => {
    const progress = new Progress()
    const origin = { session_id: "s", worker: "a", path: ["a"], type: "worker" } as const
    const row = { id: "a", retained: false, timeout_s: 9, turn: 1, started_at: 0, usage: noUsage }
    const started = progress.observe({ ...origin, row: { ...row, status: "running", isolation: "worktree" } })
    const ended = progress.observe({ ...origin, row: { ...row, status: "done", merge: "conflict" } })
    expect(`${started}\n${ended}`).toMatch(/started, in a private copy.*\n.*✗ a: .*conflicts, and is not merged/)
    const outcome = { id: "a", error: "", message: "", merge: { status: "conflict", conflicts: ["x.ts"] } } as const
    expect(transactionLines(outcome).join("\n")).toMatch(/conflicts +x\.ts\n.*subagent apply a$/)
  })

  it("shows each running worker under its parent, with its tool and the tokens of its descendants", () => {
    const progress = new Progress()
    const from = (...path: Array<string>) => ({ session_id: "s", worker: path.at(-1), path })
    const row = { status: "running", retained: false, timeout_s: 9, turn: 1, started_at: 0, usage: noUsage } as const
    for (const path of [["a"], ["b"], ["a", "c"]]) {
      progress.observe({ ...from(...path), type: "worker", row: { ...row, id: path.at(-1) ?? "" } })
    }
    progress.observe({ ...from("a", "c"), type: "usage", input_tokens: 5, output_tokens: 2 })
    progress.observe({ ...from("b"), type: "tool_start", call_id: "1", tool: "bash", arguments: '{"command":"ls"}' })
    const tree = (maxRows: number) => progress.tree(maxRows, true).map((row) => plain(row).replace(/ · [\d.]+s/, ""))
    expect(tree(9)).toEqual([
      "● root · 7 tokens · thinking",
      "└ a · 7 tokens · thinking",
      "  └ c · 7 tokens · thinking",
      "└ b · 0 tokens · bash ls"
    ])
    expect(tree(2).at(-1)).toBe("… and 3 more")
  })
})
