import { mkdirSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join, relative } from "node:path"
import { expect, it, vi } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { findInstructions, instructionsLimit } from "../../src/agent/instructions.ts"
import { Reply } from "../../src/testing/index.ts"
import { delegateOnce, makeStage, obedient, temporaryFolder } from "./stage.ts"

const putAll = (base: string, files: Record<string, string | Buffer>) => {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(base, path)), { recursive: true })
    writeFileSync(join(base, path), content)
  }
}

const laidOut = Effect.fnUntraced(function* (files: Record<string, string | Buffer>) {
  const base = yield* temporaryFolder
  putAll(base, files)
  const find = (workspace: string, env = {}) =>
    findInstructions({ workspace: join(base, workspace), userHome: join(base, "me"), env })
  return { base, find, texts: (workspace: string, env = {}) => find(workspace, env).map(({ text }) => text) }
})

it.scoped("finds what Codex and Claude Code find, the nearest last", () =>
  Effect.gen(function* () {
    const { base, texts } = yield* laidOut({
      "CLAUDE.md": "outside the home",
      "me/.codex/AGENTS.md": "codex user",
      "me/.claude/CLAUDE.md": "claude user",
      "me/code/CLAUDE.md": "above",
      "me/code/AGENTS.md": "above the repository",
      "me/code/repo/.git": "gitdir: elsewhere",
      "me/code/repo/AGENTS.override.md": " \n",
      "me/code/repo/AGENTS.md": "top",
      "me/code/repo/CLAUDE.md": "\ufefftop\r\n",
      "me/code/repo/.claude/rules/a/b.md": "rule",
      "me/code/repo/CLAUDE.local.md": "local",
      "me/code/repo/src/AGENTS.override.md": "override",
      "me/code/repo/src/AGENTS.md": "overridden",
      "me/code/repo/src/claude.md": "near",
      "me/code/repo/src/.claude/rules/api.md": '---\npaths:\n  - "api/**"\n---\nLong.',
      "me/code/repo/other/AGENTS.md": "sibling",
      "moved/AGENTS.md": "moved"
    })
    const user = ["codex user", "claude user", "above"]
    const pointer = 'Read this file before you work on "api/**"'
    expect(texts("me/code/repo/src")).toEqual([...user, "top", "rule", "local", "override", "near", pointer])
    expect(texts("me/code/repo", { CODEX_HOME: join(base, "moved") })[0]).toBe("moved")
  })
)

it.scoped("follows imports of Markdown, but brings in nothing from outside the project", () =>
  Effect.gen(function* () {
    const mentions = "See @../docs/a.md. Not `@../docs/code.md`, @../.env, @../../secret.md or @~/secret.md"
    const { base, find, texts } = yield* laidOut({
      "secret.md": "hunter2",
      "me/secret.md": "hunter2",
      "repo/.git/HEAD": "",
      "repo/.env": "hunter2",
      "repo/docs/a.md": "@b.md",
      "repo/docs/b.md": "@a.md",
      "repo/docs/code.md": "hunter2",
      "repo/src/CLAUDE.md": mentions
    })
    symlinkSync("../.env", join(base, "repo/src/AGENTS.md"))
    symlinkSync("gone", join(base, "repo/AGENTS.md"))
    expect(texts("repo/src").filter(Boolean)).toEqual([mentions, "@b.md", "@a.md"])
    expect(find("repo/src").flatMap(({ path, problem }) => (problem ? [relative(base, path)] : []))).toEqual([
      "repo/AGENTS.md",
      "repo/src/AGENTS.md",
      "secret.md",
      "me/secret.md"
    ])
  })
)

it.scoped("takes a repository of dotfiles for no project", () =>
  Effect.gen(function* () {
    const { texts } = yield* laidOut({ "me/.git/HEAD": "", "me/diary.md": "dear", "me/w/CLAUDE.md": "@../diary.md" })
    expect(texts("me/w")).toEqual(["@../diary.md", ""])
  })
)

it.scoped("cuts the long file and keeps the near one", () =>
  Effect.gen(function* () {
    const { find } = yield* laidOut({
      ".git/HEAD": "",
      "r/.git/HEAD": "",
      "r/AGENTS.md": "x".repeat(50_000),
      "r/s/AGENTS.md": "near"
    })
    const [long, near] = find("r/s")
    expect([long?.text.length, near?.text]).toEqual([instructionsLimit - 4, "near"])
    expect(long?.problem).toMatch(/cut short/)
  })
)

it.scopedLive("a child that starts in a subfolder has the repository's CLAUDE.md and roles", () =>
  Effect.gen(function* () {
    const { start, workspace, model } = yield* makeStage(delegateOnce({ agent: "critic" }, () => Reply.text("ok")))
    putAll(workspace, {
      ".git/HEAD": "",
      "CLAUDE.md": "Use tabs.",
      ".claude/agents/critic.md": "---\ndescription: far\n---\nFind fault.",
      "src/a": ""
    })
    yield* (yield* start()).run({ prompt: "root", cwd: join(workspace, "src") })
    const child = model.requests.find(({ prompt }) => prompt.includes("job"))
    for (const text of ["Use tabs.", "Find fault."]) expect(child?.body).toContain(text)
  })
)

it.scopedLive.each(["utf16le", "latin1"] as const)("tells the user once of a file in %s", (encoding) =>
  Effect.gen(function* () {
    const warning = vi.spyOn(process, "emitWarning").mockImplementation(() => {})
    yield* Effect.addFinalizer(() => Effect.sync(() => warning.mockRestore()))
    const { start, workspace, model } = yield* makeStage(() => Reply.text("ok"))
    putAll(workspace, { "AGENTS.md": Buffer.from("Café rules", encoding) })
    const agent = yield* start()
    for (const prompt of ["one", "two"]) yield* agent.run({ prompt, cwd: workspace })
    expect(warning.mock.calls).toEqual([[expect.stringMatching(/AGENTS.md.* not UTF-8/)]])
    expect(model.requests[0]?.body).toContain("not UTF-8")
  })
)

it.scopedLive("gives a subfolder's instructions with the first read there", () =>
  Effect.gen(function* () {
    const { start, workspace } = yield* makeStage(obedient)
    putAll(workspace, {
      "p/AGENTS.md": "No classes.",
      "p/q/a": "a",
      "p/b": "b",
      "node_modules/AGENTS.md": "x",
      "node_modules/c": "c"
    })
    const prompt = JSON.stringify(["p/q/a", "p/b", "node_modules/c"].map((path) => ["read", { path }]))
    const { answer } = yield* (yield* start()).run({ prompt, cwd: workspace })
    expect(JSON.parse(answer)).toEqual([expect.stringMatching(/^1\ta\n.*p\/AGENTS.md:\nNo classes.$/s), "1\tb", "1\tc"])
  })
)
