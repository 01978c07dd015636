import { existsSync, lstatSync, readFileSync, rmSync, symlinkSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { workTools } from "../../src/tools/index.ts"
import { makeWorld } from "./world.ts"

it("describes the six tools in at most 2,100 bytes", () => {
  const tools = workTools.map(({ definition }) => ({ type: "function", function: definition }))
  assert.lengthOf(tools, 6)
  assert.isAtMost(Buffer.byteLength(JSON.stringify(tools)), 2100)
})

it.scopedLive("refuses a write that leads out of the workspace, however it is spelt", () =>
  Effect.gen(function* () {
    const { failure, put, at, base, facts } = yield* makeWorld()
    const outside = put(`${base}/outside/file`, "old")
    symlinkSync(outside, at("link"))
    symlinkSync(`${base}/outside`, at("folder"))
    symlinkSync(`${base}/new`, at("dangling"))
    const paths = [
      outside,
      "../new",
      "link",
      "folder/file",
      "folder/../new",
      "dangling",
      "missing/../link",
      "../project2/x"
    ]
    for (const path of paths) {
      expect(yield* failure("write", { path, content: "x" })).toMatch(/^AccessRefused.*only in the workspace/)
    }
    expect(yield* failure("edit", { path: "link", old: "old", new: "x" })).toMatch(/^AccessRefused/)
    assert.strictEqual(readFileSync(outside, "utf8"), "old")
    assert.isFalse(existsSync(`${base}/new`))
    assert.deepStrictEqual(
      facts.map(({ kind }) => kind),
      Array(paths.length + 1).fill("refusal")
    )
  })
)

it.scopedLive("writes by tier, through links, and witnesses where the write landed", () =>
  Effect.gen(function* () {
    const { call, failure, at, scratch, base, facts } = yield* makeWorld()
    symlinkSync("deep/er/file", at("link"))
    yield* call("write", { path: "link", content: "" })
    assert.isTrue(lstatSync(at("link")).isSymbolicLink())
    yield* call("write", { path: `${scratch}/note`, content: "x" }, { tier: "read-only" })
    yield* call("write", { path: "../free", content: "x" }, { tier: "danger-full-access" })
    assert.deepStrictEqual(
      facts,
      ["deep/er/file", `${scratch}/note`, `${base}/free`].map((path) => ({ kind: "edit", path }))
    )
    expect(yield* failure("write", { path: "a", content: "" }, { tier: "read-only" })).toMatch(
      /^AccessRefused.*read-only/
    )
  })
)

it.scopedLive("refuses to read or search a hidden place", () =>
  Effect.gen(function* () {
    const { call, failure, put, at, home, sessionDir, configFile } = yield* makeWorld()
    const child = `${sessionDir}/sub-agent/sub1`
    const secrets = [configFile, `${home}/.aws/credentials`, `${sessionDir}/meta.json`, `${child}/meta.json`]
    for (const path of secrets) put(path, "SECRET")
    symlinkSync(configFile, at("link"))
    const indirect = ["link", "~/.aws/credentials", `${child}/scratch/../meta.json`, `/proc/self/root${configFile}`]
    for (const path of [...secrets, ...indirect, "/proc/self/environ", "/dev/fd/0", "/dev/zero"]) {
      expect(yield* failure("read", { path })).toMatch(/^AccessRefused.*hidden/)
      expect(yield* failure("grep", { pattern: ".", path })).toMatch(/^AccessRefused.*hidden/)
    }
    expect(yield* failure("glob", { pattern: `${sessionDir}/*` })).toMatch(/^AccessRefused/)
    const notes = put(`${sessionDir}/workers/sa-1/scratch/notes`, "notes")
    assert.strictEqual(yield* call("read", { path: notes }), "1\tnotes")
    expect(yield* failure("write", { path: notes, content: "" })).toMatch(/^AccessRefused/)
  })
)

it.scopedLive("leaves hidden places out of a search from above them", () =>
  Effect.gen(function* () {
    const { call, put, at, base, home, configFile } = yield* makeWorld()
    const stateHome = `${base}/st[a]te {x,y}* é😀\\ `
    for (const path of [configFile, `${home}/.ssh/id`, `${home}/.netrc`, `${stateHome}/token`, "open"])
      put(path, "SECRET")
    symlinkSync(`${home}/.ssh`, at("link"))
    const changes = { tier: "read-only", workspace: base, stateHome } as const
    assert.strictEqual(yield* call("grep", { pattern: "SECRET" }, changes), "project/open:1:SECRET")
    for (const pattern of ["**", "**/?*"]) {
      assert.strictEqual(yield* call("glob", { pattern }, changes), "project/open")
    }
  })
)

it.scopedLive("says that the workspace is gone, and does not bring it back", () =>
  Effect.gen(function* () {
    const { failure, workspace } = yield* makeWorld()
    rmSync(workspace, { recursive: true })
    const args = { path: "a", content: "", old: "a", new: "b", pattern: "a", command: "true" }
    for (const { definition } of workTools) expect(yield* failure(definition.name, args)).toMatch(/^WorkspaceMissing/)
    assert.isFalse(existsSync(workspace))
  })
)

it.scopedLive("names what is wrong with a path or a command", () =>
  Effect.gen(function* () {
    const { failure, at, put } = yield* makeWorld()
    symlinkSync("loop", at("loop"))
    put("file", "")
    expect(yield* failure("read", { path: "loop" })).toContain("too many symbolic links")
    expect(yield* failure("read", { path: "absent" })).toContain("no such file")
    expect(yield* failure("write", { path: "file/x", content: "" })).toContain("a file, not a folder")
    expect(yield* failure("write", { path: ".", content: "" })).toContain("it is a folder")
    expect(yield* failure("read", { path: "a\0b" })).toMatch(/^InvalidArguments.*path.*NUL/)
    expect(yield* failure("bash", { command: "x".repeat(40_001) })).toMatch(/^InvalidArguments.*command.*limit/)
  })
)
