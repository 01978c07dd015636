import { execFileSync } from "node:child_process"
import { chmodSync, readFileSync, statSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { splice } from "../../src/tools/splice.ts"
import { hostCommand, makeWorld } from "./world.ts"

const bytes = (text: string) => Buffer.from(text, "latin1")

it.each([
  ["an LF `old` in a CRLF file", "a\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", "a\r\nx\r\ny\r\nc\r\n"],
  ["a CRLF `old` in an LF file", "a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"],
  ["mixed endings", "a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", "A\r\nb\nc\r\nD\n"],
  ["a line added after the last", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
  ["a deleted line", "a\r\nb\r\nc", "\nb", "", "a\r\nc"],
  ["a BOM", "\xef\xbb\xbfa\n", "a", "b", "\xef\xbb\xbfb\n"],
  ["Latin-1", "caf\xe9 a \xff\xc3", " a ", " é ", "caf\xe9 \xc3\xa9 \xff\xc3"],
  ["replacement patterns", "a(b)", "(b)", "$&$1$$\n$`", "a$&$1$$\n$`"]
])("keeps every other byte with %s", (_, before, old, replacement, after) => {
  assert.strictEqual(splice(bytes(before), old, replacement).toString("latin1"), after)
})

it("agrees with plain replacement, whatever the endings and the bytes around it", async () => {
  const text = fc.array(fc.constantFrom("a", "b", "é", "😀", "\n")).map((parts) => parts.join(""))
  const around = fc.uint8Array().map((array) => array.filter((byte) => byte !== 60 && byte !== 10))
  await fc.assert(
    fc.property(around, text, text, around, fc.constantFrom("\n", "\r\n"), (head, old, fresh, tail, ending) => {
      fc.pre(old !== fresh)
      const file = (middle: string) =>
        Buffer.concat([head, Buffer.from(`<${middle}>\n`.replaceAll("\n", ending)), tail])
      assert.deepStrictEqual(splice(file(old), `<${old}>`, `<${fresh}>`), file(fresh))
    }),
    { seed: 1, numRuns: 300 }
  )
})

it.scopedLive("keeps the mode, witnesses the edit, and loses none of several at once", () =>
  Effect.gen(function* () {
    const { call, put, facts } = yield* makeWorld()
    const path = put("bin/run", "a b c")
    chmodSync(path, 0o751)
    const edit = (old: string) => call("edit", { path, old, new: old.toUpperCase() })
    yield* Effect.forEach(["a", "b", "c"], edit, { concurrency: 3 })
    assert.strictEqual(readFileSync(path, "utf8"), "A B C")
    assert.strictEqual(statSync(path).mode & 0o777, 0o751)
    assert.deepStrictEqual(facts[0], { kind: "edit", path: "bin/run" })
  })
)

it.scopedLive("says when `old` is missing, repeated or empty, and changes nothing", () =>
  Effect.gen(function* () {
    const { failure, put, facts } = yield* makeWorld()
    const content = bytes("x\naaa\nx \xe9\n")
    const path = put("a", content)
    const edit = (old: string) => failure("edit", { path, old, new: "y" })
    expect(yield* edit("z")).toContain("not found")
    expect(yield* edit("x")).toMatch(/not unique.*lines 1 and 3/)
    expect(yield* edit("aa")).toContain("not unique")
    expect(yield* edit("x \uFFFD")).toContain("not UTF-8")
    expect(yield* edit("")).toMatch(/^InvalidArguments.*old/)
    assert.deepStrictEqual(readFileSync(path), content)
    assert.isEmpty(facts)
  })
)

it.scopedLive("keeps the old content when a write fails part of the way", () =>
  Effect.gen(function* () {
    const { policy, put, workspace } = yield* makeWorld()
    const path = put("a", "old")
    const host = hostCommand(policy, "edit", { path, old: "old", new: "x".repeat(50_000) })
    const output = execFileSync("sh", ["-c", 'ulimit -f 16; exec "$@"', "sh", ...host], { encoding: "utf8" })
    expect(output).toContain("EFBIG")
    assert.strictEqual(readFileSync(path, "utf8"), "old")
    assert.strictEqual(execFileSync("ls", ["-A", workspace], { encoding: "utf8" }), "a\n")
  })
)

it("replaces every occurrence when asked, each with the endings of its own line", () => {
  assert.strictEqual(splice(bytes("a\r\nb a\naa"), "a", "x\ny", true).toString(), "x\r\ny\r\nb x\ny\nx\nyx\ny")
})

const source = "// Sums.\r\nfunction add(a, b) {\r\n\tconst sum = a + b \r\n\r\n\treturn sum // it’s\u00a0done\r\n}\r\n"

it.each([
  ["function add(a, b) {\n  const sum", /line 3, and differs in indentation \(tabs against spaces\).*"\\tconst sum/],
  ["    const sum = a + b", /line 3, and differs in indentation/],
  ["\tconst sum = a + b\n\n\treturn", /line 3, and differs in trailing white space.*a \+ b " and/],
  ["\tconst sum = a + b \n\treturn sum", /line 4, .*the file has "" and `old` has "\\treturn sum"/],
  ["function Add(a, b) {", /line 2, and differs in letter case/],
  ["async function add(a, b) {\n\tconst", /line 2, .*has "function add\(a, b\) {"/],
  ["return sum // it's done", /line 5, .*it’s\\u\{a0\}done/],
  ["2\tfunction add(a, b) {\n3\t\tconst", /line 2, but without read's line numbers/],
  ["import zod from 'zod'", /Nothing in the file is close/]
])("names the near miss of %j", (old, expected) => {
  expect(() => splice(Buffer.from(source), old, "x")).toThrow(expected)
})

it("finds the near miss in a large file in which every line is almost a match", () => {
  const lines = (count: number) => "same();\n".repeat(count)
  const file = Buffer.from(`${lines(500_000)}\tother();\n${lines(20_000)}`)
  expect(() => splice(file, `${lines(20_000)}  other();\n${lines(20_000)}`, "x")).toThrow(/line 500001, .*indentation/)
})
