import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeWorld, withEnv } from "./world.ts"

const project = Effect.gen(function* () {
  const world = yield* makeWorld()
  for (const path of ["z.ts", "src/b.ts", "src/deep/a.ts", ".github/ci.yml", "node_modules/x/i.ts"]) {
    world.put(path, "first\r\n--needle\r\n")
  }
  world.put(".gitignore", "node_modules\n")
  world.repository()
  world.put(".git/needle.ts", "--needle")
  return world
})

it.scopedLive("grep finds hidden files in order, and skips .git and what git ignores", () =>
  Effect.gen(function* () {
    const { call, put } = yield* project
    yield* withEnv({ RIPGREP_CONFIG_PATH: put("../rgrc", "--invert-match\n") })
    const hits = (...paths: Array<string>) => paths.map((path) => `${path}:2:--needle`).join("\n")
    assert.strictEqual(
      yield* call("grep", { pattern: "--needle$" }),
      hits(".github/ci.yml", "src/b.ts", "src/deep/a.ts", "z.ts")
    )
    assert.strictEqual(yield* call("grep", { pattern: "(?i)NEEDLE", path: "src/deep" }), hits("src/deep/a.ts"))
    assert.strictEqual(yield* call("grep", { pattern: "needle", path: "src/b.ts" }), hits("src/b.ts"))
    assert.strictEqual(yield* call("grep", { pattern: "absent" }), "[No matches.]")
  })
)

it.scopedLive("glob matches from the workspace, or from the folder that the pattern names", () =>
  Effect.gen(function* () {
    const { call, at } = yield* project
    const cases = {
      "*.ts": "z.ts",
      "**/*.ts": "src/b.ts src/deep/a.ts z.ts",
      "**/*": ".github/ci.yml .gitignore a.txt src/b.ts src/deep/a.ts z.ts",
      "*": ".gitignore a.txt z.ts",
      "./src/*": "src/b.ts",
      "{src,.github}/*.{ts,yml}": ".github/ci.yml src/b.ts",
      "node_modules/**/*.ts": "node_modules/x/i.ts",
      [at("src/**/a.ts")]: "src/deep/a.ts"
    }
    for (const [pattern, expected] of Object.entries(cases)) {
      assert.strictEqual((yield* call("glob", { pattern })).replaceAll("\n", " "), expected)
    }
    expect(yield* call("glob", { pattern: "--help" })).toContain("No files match")
  })
)

it.scopedLive("bounds its results, and says so", () =>
  Effect.gen(function* () {
    const { call, put } = yield* makeWorld()
    const many = yield* call("grep", { pattern: "hit", path: put("many", "hit\n".repeat(1e6)) })
    assert.deepStrictEqual(many.split("\n").slice(199), ["many:200:hit", "[More results follow. Narrow the search.]"])
    const long = yield* call("grep", { pattern: "hit", path: put("long", `hit${"😀".repeat(1e6)}`) })
    expect(long).toMatch(/^long:1:hit(😀){1,300} \[.*omitted/u)
  })
)

it.scopedLive("grep gives the same results on several threads as on one", () =>
  Effect.gen(function* () {
    const { call, put } = yield* makeWorld()
    const names = ["a", "a.b", "a-b", "A", "a b", "é", "\uFF5E", "😀"]
    for (const folder of names) for (const name of names) put(`${folder}/${name}`, "few\nfew\n")
    put("a.c", "few\n".repeat(300))
    put("z", "many\n")
    for (let file = 0; file < 40; file++) put(`many/${file}`, `many${" ".repeat(200)}\n`.repeat(100))
    for (const pattern of ["few$", "many"]) {
      // No file has a line after its matches, and so wide a context is searched on one thread.
      assert.strictEqual(yield* call("grep", { pattern }), yield* call("grep", { pattern, after: 1000 }))
    }
  })
)

it.scopedLive("explains a pattern that does not parse", () =>
  Effect.gen(function* () {
    const { failure } = yield* makeWorld()
    expect(yield* failure("grep", { pattern: "call(" })).toMatch(/^InvalidArguments.*pattern.*unclosed group/s)
    expect(yield* failure("glob", { pattern: "{a" })).toMatch(/^InvalidArguments.*pattern/)
  })
)

it.scopedLive.each([true, false])("skips ignored files whatever the pattern (in a repository: %s)", (isRepository) =>
  Effect.gen(function* () {
    const { call, put, repository } = yield* makeWorld()
    for (const path of ["src/a.ts", "src/a.gen.ts", "dist/a.ts"]) put(path, "needle")
    put(".gitignore", "dist\r\n*.gen.ts\r\n")
    if (isRepository) repository()
    for (const pattern of ["**/*.ts", "src/*", "*/*.ts"])
      assert.strictEqual(yield* call("glob", { pattern }), "src/a.ts")
    for (const args of [{}, { path: "src" }, { include: "*.ts" }, { glob: "src/**/*.{ts,js}" }]) {
      assert.strictEqual(yield* call("grep", { pattern: "needle", ...args }), "src/a.ts:1:needle")
    }
    expect(yield* call("glob", { pattern: "**/*.gen.ts" })).toContain("except ones that git ignores")
    assert.strictEqual(yield* call("glob", { pattern: "src/a.gen.ts" }), "src/a.gen.ts")
    put("../.gitignore", "*\n")
    assert.strictEqual(yield* call("glob", { pattern: "**/*.ts" }), "src/a.ts")
  })
)

it.scopedLive.each([true, false])(
  "skips nothing in an ignored folder that it starts in (in a repository: %s)",
  (isRepository) =>
    Effect.gen(function* () {
      const { call, put, repository } = yield* makeWorld()
      put(".gitignore", "node_modules\ndist\nlogs/*\nclones\n")
      put(".venv/.gitignore", "*\n")
      if (isRepository) repository()
      repository("clones/[a] é")
      put("clones/[a] é/.gitignore", "dist\n")
      put("node_modules/x/README", "")
      const found = {
        "node_modules/x": "dist/a.js",
        ".venv": "lib/a.js",
        ".venv/lib": "a.js",
        logs: "a.js",
        "clones/[a] é/src": "a.js",
        "app/[id] é/src": "a.js"
      }
      for (const [path, name] of Object.entries(found)) put(`${path}/${name}`, "needle")
      for (const path of ["clones/[a] é/src", "app/[id] é/src"]) put(`${path}/dist/a.js`, "needle")
      for (const [path, name] of Object.entries(found)) {
        assert.strictEqual(yield* call("grep", { pattern: "needle", path }), `${path}/${name}:1:needle`)
        assert.strictEqual(yield* call("glob", { pattern: "**/*.js", path }), `${path}/${name}`)
      }
    })
)

it.scopedLive("grep shows the match in a long line, and the column to read from", () =>
  Effect.gen(function* () {
    const { call, put } = yield* makeWorld()
    put("a", `first\r\n${"é".repeat(1500)}needle=1\r\nlast`)
    assert.strictEqual(
      yield* call("grep", { pattern: "needle" }),
      `a:2:…${"é".repeat(50)}needle=1 [rest of long line omitted; the match is at column 3001]`
    )
    assert.strictEqual(yield* call("read", { path: "a", offset: 2, column: 3001 }), "2\tneedle=1\n3\tlast")
  })
)

it.scopedLive("honours the options of other agents' search tools", () =>
  Effect.gen(function* () {
    const { call, put, failure } = yield* makeWorld()
    put("a.ts", "one\nf(x)\nthree\n")
    put("lib/b.py", "F(X)\n")
    const cases: ReadonlyArray<readonly [object, string]> = [
      [{ "-i": true, "-n": true, output_mode: "files_with_matches" }, "a.ts lib/b.py"],
      [{ case_sensitive: false, include_pattern: "*.py" }, "lib/b.py:1:F(X)"],
      [{ ignoreCase: "true", exclude_pattern: "*.py", output_mode: "count" }, "a.ts:1"],
      [{ "-i": true, type: "py" }, "lib/b.py:1:F(X)"],
      [{ "-C": 1, "-A": 0 }, "a.ts-1-one a.ts:2:f(x)"],
      [{ "-i": true, head_limit: 1 }, "a.ts:2:f(x) [More results follow. Narrow the search.]"]
    ]
    for (const [args, expected] of cases) {
      const found = yield* call("grep", { query: "f(x)", fixed_strings: true, ...args })
      assert.strictEqual(found.replaceAll("\n", " "), expected)
    }
    assert.strictEqual(yield* call("glob", { pattern: "*", path: "lib" }), "lib/b.py")
    expect(yield* failure("grep", { pattern: "f", glob: "*/x/*.ts" })).toContain("Invalid glob")
    expect(yield* failure("grep", { pattern: "f", multiline: true })).toContain("Invalid multiline")
  })
)
