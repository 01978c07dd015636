import { appendFileSync, readFileSync, rmSync, symlinkSync, utimesSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { sample } from "../sample.ts"
import { makeWorld } from "./world.ts"

const withoutNumbers = (page: string) => page.replace(/^\d+\t/gm, "")

it.scopedLive("replaces a file only once it has been read, and only while it is as it was", () =>
  Effect.gen(function* () {
    const { call, failure, put, at, facts } = yield* makeWorld()
    const path = put("a", "theirs")
    const args = { path, content: "mine" }
    expect(yield* failure("write", args)).toContain("you have not read it")
    yield* call("read", { path })
    put("a", "THEIRS")
    expect(yield* failure("write", args)).toContain("changed since you read it")
    yield* call("read", { path })
    appendFileSync(path, " and more")
    expect(yield* failure("write", args)).toContain("changed since you read it")
    assert.strictEqual(readFileSync(path, "utf8"), "THEIRS and more")
    assert.isEmpty(facts)

    symlinkSync("a", at("link"))
    yield* call("read", { path: "link" })
    utimesSync(path, 1, 1)
    yield* call("write", args)
    assert.strictEqual(readFileSync(path, "utf8"), "mine")
  })
)

it.scopedLive("needs every page of a file, in any order", () =>
  Effect.gen(function* () {
    const { call, failure, put } = yield* makeWorld()
    const path = put("a", "a\nb\nc\n")
    yield* call("read", { path, start_line: 1, end_line: 1 })
    yield* call("read", { path, offset: 3 })
    expect(yield* failure("write", { path, content: "x" })).toMatch(/only part of it.*from line 2/)
    yield* call("read", { path, offset: 2, limit: 1 })
    yield* call("write", { path, content: "x" })
    assert.strictEqual(readFileSync(path, "utf8"), "x")
  })
)

it.scopedLive("knows what it wrote and edited, but an edit does not stand for a read", () =>
  Effect.gen(function* () {
    const { call, failure, put, at } = yield* makeWorld()
    yield* call("write", { file_path: "a", contents: "one" })
    yield* call("edit", { filePath: "a", old_string: "one", new_string: "" })
    yield* call("write", { path: "a", content: "two" })
    yield* call("edit", { path: "a", oldString: "two", newString: "2", replaceAll: false })
    yield* call("write", { path: "a", content: "three" })
    put("a", "three, theirs")
    yield* call("edit", { path: "a", old: "three", new: "3" })
    expect(yield* failure("write", { path: "a", content: "x" })).toContain("changed since")
    rmSync(at("a"))
    for (const path of ["a", put("empty", ""), put("same", "x")]) {
      yield* call("write", { path, content: "x" })
      assert.strictEqual(readFileSync(at(path), "utf8"), "x")
    }
  })
)

it.scopedLive("gives a file that is read and written back the same bytes", () =>
  Effect.gen(function* () {
    const { call, put } = yield* makeWorld()
    const saved = fc.record({
      lines: fc.array(fc.constantFrom("a", "é 😀", "\tb ", "1\ta", ""), { maxLength: 4 }),
      bom: fc.constantFrom("", "\uFEFF"),
      ending: fc.constantFrom("\n", "\r\n"),
      endsLine: fc.boolean(),
      modelEndsLine: fc.boolean()
    })
    for (const { lines, bom, ending, endsLine, modelEndsLine } of yield* sample(saved, { seed: 1, numRuns: 100 })) {
      const file = (first: string) => bom + [first, ...lines, "last"].join(ending) + (endsLine ? ending : "")
      const path = put("a", file("old"))
      const content = withoutNumbers(yield* call("read", { path })).replace("old", "new") + (modelEndsLine ? "\n" : "")
      yield* call("write", { path, content })
      assert.strictEqual(readFileSync(path, "utf8"), file("new"))
    }
  })
)

it.scopedLive.each<[string, string | Buffer, (page: string) => string]>([
  ["not UTF-8", Buffer.from("caf\xe9\n", "latin1"), withoutNumbers],
  ["not UTF-8", Buffer.from("caf\xe9\n", "latin1"), () => "café\n"],
  ["UTF-16", Buffer.from("\uFEFFa\n", "utf16le"), () => "a\n"],
  ["both LF and CRLF", "a\r\nb\n", withoutNumbers],
  ["line numbers", "a\nb\n", (page) => page],
  ["line numbers", "a\nb\n", (page) => page.toUpperCase()],
  ["line numbers", "a\nb\n", (page) => `added\n${page}`],
  ["line numbers", "1\tann\n2\tbob\n", (page) => page],
  ["note from read", "a\n".repeat(3000), withoutNumbers],
  ["note from read", "a".repeat(60_000), (page) => withoutNumbers(page).replace(/\n.*/, "")],
  ["only part of it", "a".repeat(60_000), () => "a".repeat(50_000)],
  ["placeholder", "a\nb\n", () => "A\n// ... existing code ...\n"],
  ["character that was lost", "é\n", () => "\uFFFD\n"]
])("refuses a write-back that would damage the file: %s (%#)", ([reason, before, contentFrom]) =>
  Effect.gen(function* () {
    const { call, failure, put } = yield* makeWorld()
    const path = put("a", before)
    const page = yield* Effect.orElseSucceed(call("read", { path }), () => "")
    expect(yield* failure("write", { path, content: contentFrom(page) })).toContain(reason)
    assert.isTrue(readFileSync(path).equals(Buffer.from(before)))
  })
)

it.scopedLive("takes a table whose rows start with a number", () =>
  Effect.gen(function* () {
    const { call, at } = yield* makeWorld()
    yield* call("write", { path: "a.tsv", content: "1\tann\n" })
    yield* call("write", { path: "a.tsv", content: "1\tann\n2\tbob\n" })
    assert.strictEqual(readFileSync(at("a.tsv"), "utf8"), "1\tann\n2\tbob\n")
  })
)

it.scopedLive("lets no edit mix encodings or bring in line numbers, and drops none of its arguments", () =>
  Effect.gen(function* () {
    const { call, failure, put } = yield* makeWorld()
    const path = put("a", Buffer.from("caf\xe9\ntea\n", "latin1"))
    expect(yield* failure("edit", { path, old: "tea", new: "thé" })).toContain("only ASCII")
    expect(yield* failure("edit", { path, old: "tea", new: "2\ttea\n3\tmilk" })).toContain("line numbers")
    expect(yield* failure("write", { path, content: "x", append: true })).toContain("Invalid append")
    expect(yield* failure("edit", { file_path: 1, edits: [{}] })).toMatch(/Invalid edits, file_path, old, new:/)
    yield* call("edit", { path, old: "a", new: "A", replace_all: true })
    assert.strictEqual(readFileSync(path, "latin1"), "cAf\xe9\nteA\n")
  })
)
