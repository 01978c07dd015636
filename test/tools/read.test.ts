import { execFileSync } from "node:child_process"
import { truncateSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeWorld } from "./world.ts"

it.scopedLive("reads a file the same with CRLF, a BOM or no last newline", () =>
  Effect.gen(function* () {
    const { call, put } = yield* makeWorld()
    for (const content of ["é\n\nb\n", "é\r\n\r\nb\r\n", "\uFEFFé\n\nb"]) {
      assert.strictEqual(yield* call("read", { path: put("a", content) }), "1\té\n2\t\n3\tb")
    }
    assert.strictEqual(yield* call("read", { path: put("a", "") }), "[The file is empty.]")
  })
)

it.scopedLive("pages through a large file without losing a line or a character", () =>
  Effect.gen(function* () {
    const { call, put } = yield* makeWorld()
    const lines = Array.from({ length: 9000 }, (_, index) => `${"😀".repeat(index % 40)}${index}`)
    const path = put("big", lines.join("\r\n"))
    const seen: Array<string> = []
    for (let offset: string | undefined = "1"; offset !== undefined;) {
      const page: string = yield* call("read", { path, offset })
      assert.isBelow(page.length, 55_000)
      offset = /Continue with offset (\d+)/.exec(page)?.[1]
      seen.push(...page.split("\n").slice(0, offset === undefined ? undefined : -1))
    }
    assert.deepStrictEqual(
      seen,
      lines.map((line, index) => `${index + 1}\t${line}`)
    )
    assert.strictEqual(
      yield* call("read", { path, offset: 41, limit: 1 }),
      "41\t40\n[More follows. Continue with offset 42.]"
    )
    assert.strictEqual(yield* call("read", { path, offset: 9001 }), "[The file ends at line 9000.]")
  })
)

it.scopedLive("cuts a 50 MB line, and lets other work run meanwhile", () =>
  Effect.gen(function* () {
    const { call, put } = yield* makeWorld()
    const path = put("line", Buffer.concat([Buffer.from("x"), Buffer.alloc(50e6, "😀"), Buffer.from("\nnext")]))
    let hasGivenWay = false
    setImmediate(() => (hasGivenWay = true))
    assert.strictEqual(
      yield* call("read", { path }),
      `1\tx${"😀".repeat(12_499)}… [line cut]\n[More follows. Continue with offset 1 and column 49998, or skip to offset 2.]`
    )
    assert.strictEqual(yield* call("read", { path, offset: 2 }), "2\tnext")
    assert.isTrue(hasGivenWay)
  })
)

it.scopedLive("refuses what is not a text file, without hanging", () =>
  Effect.gen(function* () {
    const { failure, put, at } = yield* makeWorld()
    execFileSync("mkfifo", [at("fifo")])
    truncateSync(put("huge", ""), 2 ** 33)
    const args = { read: {}, write: { content: "" }, edit: { old: "a", new: "b" }, grep: { pattern: "a" } }
    for (const [tool, own] of Object.entries(args)) {
      expect(yield* failure(tool, { ...own, path: "fifo" })).toContain("pipe, socket or device")
    }
    expect(yield* failure("read", { path: "/dev/zero" }, { tier: "danger-full-access" })).toContain("device")
    expect(yield* failure("read", { path: "huge" })).toContain("binary")
    expect(yield* failure("edit", { ...args.edit, path: "huge" })).toContain("edit takes up to")
    expect(yield* failure("read", { path: "." })).toContain("folder")
  })
)

it.scopedLive("shows all of a long line, in pages that join up", () =>
  Effect.gen(function* () {
    const { call, put } = yield* makeWorld()
    const short = `${"x".repeat(3000)}END`
    assert.strictEqual(yield* call("read", { path: put("a", `${short}\n`) }), `1\t${short}`)

    const line = `${"é😀x".repeat(20_000)}END`
    const path = put("b", `first\r\n${line}\r\nlast`)
    let joined = ""
    for (let column: string | undefined = "1"; column !== undefined;) {
      const page: string = yield* call("read", { path, offset: 2, column })
      joined += /^2\t([^…\n]*)/.exec(page)?.[1]
      column = /offset 2 and column (\d+)/.exec(page)?.[1]
    }
    assert.strictEqual(joined, line)
    expect(yield* call("read", { path, offset: 2, column: 4 })).toMatch(/^2\t😀x/)
    assert.strictEqual(yield* call("read", { path, column: 50 }), "[Line 1 ends before column 50.]")
  })
)

it.scoped("names the path that was probably meant, unless it is hidden", () =>
  Effect.gen(function* () {
    const { failure, put, stateHome } = yield* makeWorld()
    put("src/parser.ts", "")
    for (const path of ["src/parsre.ts", "src/Parser.ts", "scr/parser.ts", "src/parser.python", "lib/deep/parser.ts"]) {
      expect(yield* failure("read", { path })).toContain("You may mean src/parser.ts.")
    }
    expect(yield* failure("edit", { path: "parser.ts", old: "a", new: "b" })).toContain("You may mean src/parser.ts.")
    expect(yield* failure("glob", { pattern: "scr/*.ts" })).toContain("You may mean src.")
    expect(yield* failure("bash", { command: "true", cwd: "Src" })).toContain("You may mean src.")
    expect(yield* failure("read", { path: "other.md" })).toContain("Find the right path with glob")
    put(`${stateHome}/private.txt`, "")
    expect(yield* failure("read", { path: `${stateHome}x/privat.txt` })).not.toContain("private.txt")
  })
)
