import { execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join, relative } from "node:path"
import { afterEach, assert, beforeEach, describe, expect, it, vi } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { maxFolderEntries } from "../../../src/agent/roles/findRoleFiles.ts"
import { loadRoles } from "../../../src/agent/roles/loadRoles.ts"
import { maxFileBytes } from "../../../src/config/files.ts"

describe("roles", () => {
  let root: string
  beforeEach(() => {
    root = mkdtempSync(join(tmpdir(), "roles-"))
  })
  afterEach(() => {
    vi.restoreAllMocks()
    rmSync(root, { recursive: true })
  })

  const place = (path: string) => {
    mkdirSync(dirname(join(root, path)), { recursive: true })
    return join(root, path)
  }
  const write = (path: string, text: string) => writeFileSync(place(path), text)
  const link = (path: string, target: string) => symlinkSync(join(root, target), place(path))
  const agent = (description: string, more = "") => `---\ndescription: ${description}\n${more}\n---\nGo.\nStop.\n`
  const load = (modelAliases = {}) =>
    loadRoles({ workspace: join(root, "work"), userHome: join(root, "me"), modelAliases })
  const summary = Effect.map(Effect.suspend(load), ({ roles, problems }) => ({
    roles: Object.fromEntries(roles.map(({ name, description }) => [name, description])),
    problems: Object.fromEntries(problems.map(({ path, reason }) => [relative(root, path), reason]))
  }))

  it.effect("come from every format at any depth, and the workspace wins a name", () =>
    Effect.gen(function* () {
      write("work/.claude/agents/team/critic.MD", agent("ours"))
      write("work/.claude/agents/README.md", "# Our agents")
      write("work/.claude/agents/notes.txt", "")
      write("work/.opencode/agent/team/docs.md", agent("nested"))
      write("work/.opencode/agents/twin.md", agent("twin", "name: Critic"))
      write("work/.codex/agents/x.toml", 'name = "scout"\ndescription = "toml"')
      write("me/.claude/agents/critic.md", agent("mine"))
      write("me/.config/opencode/agents/global.md", agent("global"))
      assert.deepStrictEqual(yield* summary, {
        roles: { critic: "ours", "team/docs": "nested", scout: "toml", global: "global" },
        problems: {
          "work/.opencode/agents/twin.md": `the name Critic is taken by ${root}/work/.claude/agents/team/critic.MD`
        }
      })
    })
  )

  it.effect("a hopeless file is reported by path, and the others load", () =>
    Effect.gen(function* () {
      write("work/.claude/agents/good.md", agent("good"))
      write("work/.claude/agents/tools.md", agent("bad", "tools: [Read"))
      write("work/.claude/agents/prose.md", "Just prose.")
      write("work/.claude/agents/open.md", "---\nname: open\n")
      write("work/.claude/agents/binary.md", "\0\u0001")
      write("work/.claude/agents/huge.md", agent("huge").padEnd(maxFileBytes + 1))
      write("work/.codex/agents/broken.toml", '\nname = "x')
      link("work/.claude/agents/dangling.md", "work/nothing")
      execFileSync("mkfifo", [place("work/.claude/agents/pipe.md")])
      expect(yield* summary).toEqual({
        roles: { good: "good" },
        problems: {
          "work/.claude/agents/tools.md": expect.stringContaining("its tools cannot be read"),
          "work/.claude/agents/prose.md": expect.stringContaining("front matter"),
          "work/.claude/agents/open.md": expect.stringContaining("no closing ---"),
          "work/.claude/agents/binary.md": "it is not UTF-8 text",
          "work/.claude/agents/huge.md": expect.stringContaining(`the limit is ${maxFileBytes}`),
          "work/.claude/agents/dangling.md": expect.stringContaining("ENOENT"),
          "work/.claude/agents/pipe.md": "it is not a regular file",
          "work/.codex/agents/broken.toml": expect.stringContaining("line 2 is not valid TOML")
        }
      })
    })
  )

  it.effect("a workspace's links stay inside it, while the user's may lead anywhere", () =>
    Effect.gen(function* () {
      write("work-private/agents/secret.md", agent("secret"))
      write("work/shared/inside.md", agent("inside"))
      write("dotfiles/mine.md", agent("mine"))
      link("work/.claude/agents/file.md", "work-private/agents/secret.md")
      link("work/.claude/agents/folder", "work-private")
      link("work/.claude/agents/shared", "work/shared")
      link("work/.claude/agents/loop", "work/.claude/agents")
      link("work/.opencode", "work-private")
      link("me/.claude/agents", "dotfiles")
      const out = "it is a link that leads out of the project"
      assert.deepStrictEqual(yield* summary, {
        roles: { inside: "inside", mine: "mine" },
        problems: {
          "work/.claude/agents/file.md": out,
          "work/.claude/agents/folder": out,
          "work/.opencode/agents": out
        }
      })
    })
  )

  it.effect("a BOM and CRLF change nothing", () =>
    Effect.gen(function* () {
      const files = {
        "work/.claude/agents/a.md": agent("one\n  two", "tools:\n  bash: false"),
        "work/.codex/agents/b.toml": 'description = "b"\ndeveloper_instructions = """\nGo.\nStop.\n"""\n'
      }
      for (const [path, text] of Object.entries(files)) write(path, text)
      const clean = yield* load()
      assert.lengthOf(clean.roles, 2)
      for (const [path, text] of Object.entries(files)) write(path, `\ufeff${text.replaceAll("\n", "\r\n")}`)
      assert.deepStrictEqual(yield* load(), clean)
    })
  )

  it.effect.each([0, 60_000])("the array is the same one until something changes (files %d ms old)", (age) =>
    Effect.gen(function* () {
      const now = Date.now()
      vi.spyOn(Date, "now").mockReturnValue(now + age)
      const none = (yield* load()).roles
      assert.strictEqual((yield* load()).roles, none)
      write("work/.claude/agents/a.md", agent("one", "model: fast"))
      const first = (yield* load()).roles
      write("work/.claude/agents/broken.md", "")
      assert.strictEqual((yield* load()).roles, first)
      assert.strictEqual((yield* load({ fast: "a/b" })).roles[0]!.model, "a/b")
      write("work/.claude/agents/a.md", agent("another"))
      assert.strictEqual((yield* load()).roles[0]!.description, "another")
      rmSync(join(root, "work/.claude/agents/a.md"))
      assert.isEmpty((yield* load()).roles)
    })
  )

  it.effect("a folder past the limit is read in part and reported", () =>
    Effect.gen(function* () {
      write("work/.claude/agents/a.md", agent("first"))
      for (let n = 0; n < maxFolderEntries; n++) writeFileSync(join(root, `work/.claude/agents/x${n}`), "")
      expect(yield* summary).toEqual({
        roles: { a: "first" },
        problems: { "work/.claude/agents": expect.stringContaining(`${maxFolderEntries} entries`) }
      })
    })
  )
})
