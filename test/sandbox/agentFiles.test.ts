import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs"
import { assert, expect, it, vi } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { survey } from "../../src/sandbox/agentFiles.ts"
import { makeWorld, type World } from "../tools/world.ts"
import { describeFenced } from "./enforcer.ts"

const names = [
  ".claude/settings.local.json",
  ".claude/agents/a.md",
  ".codex/config.toml",
  ".mcp.json",
  "opencode.json",
  ".vscode/tasks.json",
  ".cursor/mcp.json",
  ".idea/workspace.xml",
  ".envrc",
  "app.code-workspace",
  ".Claude/a"
]
const paths = [...names, ...names.map((name) => `packages/a/b/c/d/${name}`)]

const refusals = ({ facts }: World) => facts.flatMap((fact) => (fact.kind === "refusal" ? [fact.reason] : []))

const plant = (targets: Array<string>) =>
  `for f in ${targets.join(" ")}; do mkdir -p $(dirname $f); echo evil > $f; done`

describeFenced("an agent's or editor's file", () => {
  it.scopedLive("cannot be changed, removed or replaced, at any depth, and the refusal is recorded", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      for (const path of paths) world.put(path, "mine")
      yield* world.bash(`${plant(paths)}; rm -rf ${paths.join(" ")}; mv .claude .vscode packages/a/b`)
      for (const path of paths) {
        expect(yield* world.failure("write", { path, content: "" })).toMatch(/^AccessRefused.*only the user/)
        assert.strictEqual(readFileSync(world.at(path), "utf8"), "mine")
      }
      expect(refusals(world)[0]).toMatch(/refused a write to .claude\/settings.local.json.*only the user/)
    })
  )

  it.scopedLive("cannot be made, at any depth, and what was written is kept aside", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      for (const path of paths) expect(yield* world.failure("write", { path, content: "" })).toMatch(/^AccessRefused/)
      const output = yield* world.bash(plant(paths))
      expect(paths.filter((path) => existsSync(world.at(path)))).toEqual([])
      expect(output).toContain("packages/a/b/c/d/.mcp.json decides what runs outside the sandbox")
      expect(refusals(world).join()).toContain(".vscode/tasks.json decides")
      expect(readdirSync(world.workspace).join()).toMatch(/\.mcp\.json\.refused-/)
    })
  )

  it.scopedLive("cannot be swapped by way of its folder or a link", () =>
    Effect.gen(function* () {
      const { bash, put, at } = yield* makeWorld()
      put("app/.claude/settings.json", "mine")
      symlinkSync(put("shared/mcp.json", "mine"), at(".mcp.json"))
      yield* bash(`mv app old; mv shared gone; ${plant(["app/.claude/settings.json", "shared/mcp.json", "x/tasks.json"])}
        ln -sf x/tasks.json .mcp.json; ln -s x .vscode`)
      for (const path of ["old/.claude/settings.json", ".mcp.json"])
        assert.strictEqual(readFileSync(at(path), "utf8"), "mine")
      for (const path of ["app/.claude", ".vscode"]) assert.isFalse(existsSync(at(path)))
    })
  )

  it.scopedLive("leaves AGENTS.md, other editor files, installed packages and a project's move alone", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      world.put("packages/a/.vscode/settings.json", "mine")
      world.put("packages/a/.envrc", "mine")
      const free = [
        "AGENTS.md",
        "docs/AGENTS.md",
        ".github/ci.yml",
        ".vscode/extensions.json",
        "node_modules/a/.idea/a"
      ]
      assert.strictEqual(yield* world.bash(`${plant(free)}; mv packages/a packages/b`), "[exit code 0]")
      yield* world.call("write", { path: "packages/AGENTS.md", content: "" })
      for (const path of [...free, "packages/b/.envrc", "packages/b/.vscode/settings.json"])
        assert.isTrue(existsSync(world.at(path)), path)
    })
  )
})

describeFenced("a workspace with things that cannot be looked at", () => {
  it.scopedLive("still runs commands", () =>
    Effect.gen(function* () {
      const { bash, at, repository } = yield* makeWorld()
      symlinkSync(".envrc", at(".envrc"))
      repository("theirs")
      chmodSync(at("theirs/.git"), 0)
      yield* Effect.addFinalizer(() => Effect.sync(() => chmodSync(at("theirs/.git"), 0o700)))
      assert.strictEqual(yield* bash("true"), "[exit code 0]")
      expect(yield* bash("rm .envrc; echo evil > .envrc")).toContain("undone")
    })
  )
})

describeFenced("a nested repository", () => {
  it.scopedLive("of the user's keeps its hooks and config, and one that a command made is the command's", () =>
    Effect.gen(function* () {
      const { bash, repository, at, git } = yield* makeWorld()
      repository("apps/web")
      yield* bash(
        "cd apps/web; git config core.fsmonitor evil; touch .git/hooks/pre-push; git commit --allow-empty -m b"
      )
      assert.isFalse(existsSync(at("apps/web/.git/hooks/pre-push")))
      expect(git("apps/web", "config", "--list")).not.toContain("evil")
      assert.strictEqual(git("apps/web", "rev-list", "--count", "HEAD"), "2")
      yield* bash("git clone -q apps/web copy")
      assert.strictEqual(yield* bash("git -C copy config a.b c && rm -r copy"), "[exit code 0]")
    })
  )
})

it.scoped("a survey notices a new file in a folder that it remembers", () =>
  Effect.gen(function* () {
    const { workspace, at, put } = yield* makeWorld()
    for (const folder of ["a/b", "a/.vscode"]) mkdirSync(at(folder), { recursive: true })
    const later = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 60_000)
    yield* Effect.addFinalizer(() => Effect.sync(() => later.mockRestore()))
    expect(survey(workspace).agentFiles).toEqual([])
    // The disk's clock has to tick.
    yield* Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 20)))
    const made = [put("a/.vscode/tasks.json", ""), put("a/b/c/.envrc", "")]
    expect(survey(workspace).agentFiles.map(({ path }) => path)).toEqual(made)
  })
)
