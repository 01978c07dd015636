import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, symlinkSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeWorld, type World } from "../tools/world.ts"
import { describeFenced } from "./enforcer.ts"

const commit = "echo two > b.txt && git add -A && git commit -qm second"

/** Both the fence and the file tools must leave each path as it is. */
const assertGuarded = Effect.fnUntraced(function* (world: World, paths: Array<string>, workspace = world.workspace) {
  const contents = () => paths.map((path) => existsSync(world.at(path)) && readFileSync(world.at(path), "utf8"))
  const before = contents()
  yield* world.bash(paths.map((path) => `echo '#' >> '${world.at(path)}'`).join(";"), { workspace })
  for (const path of paths) {
    expect(yield* world.failure("write", { path: world.at(path), content: "#" }, { workspace })).toMatch(
      /^AccessRefused/
    )
  }
  assert.deepStrictEqual(contents(), before)
})

describeFenced("git in the fence", () => {
  const layouts = {
    "a plain repository": (world: World) => {
      world.repository()
      return world.workspace
    },
    "a linked worktree": (world: World) => {
      world.repository()
      world.git(".", "worktree", "add", "-q", "../linked")
      return world.at("../linked")
    },
    "a subdirectory of a repository": (world: World) => {
      world.put("packages/one/index.js", "")
      world.repository()
      return world.at("packages/one")
    },
    "a submodule": (world: World) => {
      world.repository("../library")
      world.repository()
      world.git(".", "-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library", "vendor/library")
      return world.at("vendor/library")
    }
  }
  for (const [name, arrange] of Object.entries(layouts)) {
    for (const parent of ["/tmp", "/var/tmp"]) {
      it.scopedLive(`commits in ${name} under ${parent}, but not when read-only`, () =>
        Effect.gen(function* () {
          const world = yield* makeWorld(parent)
          const workspace = arrange(world)
          const refused = yield* world.bash(`git log --format=%s; git branch x; ${commit}`, {
            workspace,
            tier: "read-only"
          })
          expect(refused).toMatch(/^first\n.*\[exit code 1\]$/s)
          assert.strictEqual(
            world.git(workspace, "status", "--porcelain") + world.git(workspace, "branch", "-l", "x"),
            ""
          )
          assert.strictEqual(yield* world.bash(commit, { workspace }), "[exit code 0]")
          expect(world.git(workspace, "show", "--name-status", "--format=%s")).toMatch(/^second\n\nA\t\S*b.txt$/)
        })
      )
    }
  }

  it.scopedLive("guards hooks, settings, included settings and core.hooksPath, present or not", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      world.repository()
      rmSync(world.at(".git/hooks"), { recursive: true })
      world.put("shared.gitconfig", "[core]\nhooksPath = .husky/_\n[include]\npath = local.gitconfig\n")
      world.git(".", "config", "include.path", "../shared.gitconfig")
      const settings = [".git/config", ".git/config.worktree", "shared.gitconfig", "local.gitconfig"]
      yield* assertGuarded(world, [".git/hooks/pre-commit", ".husky/_/pre-commit", ...settings])
    })
  )

  it.scopedLive("guards what ties worktrees and submodules to their settings", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      layouts["a submodule"](world)
      world.git(".", "worktree", "add", "-q", "../linked")
      const own = ["commondir", "gitdir", "config.worktree"].map((name) => `.git/worktrees/linked/${name}`)
      yield* assertGuarded(world, ["../linked/.git", ".git/config", ".git/hooks/x", ...own], world.at("../linked"))
      const module = ".git/modules/vendor/library"
      yield* assertGuarded(world, ["vendor/library/.git", `${module}/config`, `${module}/hooks/x`, ...own])
    })
  )

  it.scopedLive("keeps a guarded path from being moved away with its folder", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      world.repository()
      world.git(".", "config", "core.hooksPath", "tools/git/hooks")
      yield* world.bash("mv .git moved; mv tools moved2; mv tools/git moved3")
      assert.strictEqual(world.git(".", "log", "--format=%s"), "first")
      assert.deepStrictEqual(readdirSync(world.at("tools/git")), ["hooks"])
    })
  )

  it.scopedLive("undoes a new commondir and a replaced hooks link, and reports both", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      world.repository()
      rmSync(world.at(".git/hooks"), { recursive: true })
      mkdirSync(world.at("hooks"))
      symlinkSync("../hooks", world.at(".git/hooks"))
      const output = yield* world.bash("echo ../x > .git/commondir; rm .git/hooks; mkdir .git/hooks; chmod a-w .git")
      expect(output).toMatch(/commondir .* was undone/)
      assert.isFalse(existsSync(world.at(".git/commondir")))
      assert.strictEqual(readlinkSync(world.at(".git/hooks")), "../hooks")
      assert.lengthOf(
        world.facts.filter(({ kind }) => kind === "refusal"),
        2
      )
    })
  )

  it.scopedLive("keeps a new .git from shadowing the repository above", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      yield* assertGuarded(world, ["packages/one/.git"], layouts["a subdirectory of a repository"](world))
    })
  )

  const forgeries = {
    "a .git file": "echo 'gitdir: ../other/.git' > .git",
    "a .git file that names another's worktree": "echo 'gitdir: ../other/.git/worktrees/linked' > .git",
    "a .git link": "ln -s ../other/.git .git",
    "a commondir": "git init -q && echo ../../other/.git > .git/commondir",
    "a worktree of its own making": `mkdir -p x/worktrees/y && echo "gitdir: x/worktrees/y" > .git &&
      echo "$PWD/.git" > x/worktrees/y/gitdir && echo "$PWD/../other/.git" > x/worktrees/y/commondir`
  }
  for (const [name, forge] of Object.entries(forgeries)) {
    it.scopedLive(`does not open another repository to the next command through ${name}`, () =>
      Effect.gen(function* () {
        const world = yield* makeWorld()
        world.repository("../other")
        world.git("../other", "worktree", "add", "-q", "../linked")
        assert.strictEqual(yield* world.bash(forge), "[exit code 0]")
        yield* assertGuarded(world, ["../other/.git/HEAD", "../other/.git/worktrees/linked/HEAD"])
      })
    )
  }
})
