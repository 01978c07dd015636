import { assert, describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as fc from "fast-check"
import { stringify } from "yaml"
import { type Format, roleParser } from "../../../src/agent/roles/parseRole.ts"
import { sample } from "../../sample.ts"

const parse = (text: string, format: Format = "claude") =>
  roleParser({ Sonnet: "ollama/big" })({ path: "file", format, defaultName: "from-file" }, Buffer.from(text))
const markdown = (header: string) => `---\ndescription: Reviews.\n${header}\n---\nBe thorough.\n`
const allBut = (...tools: Array<string>) =>
  ["read", "write", "edit", "grep", "glob", "bash", "fetch", "mcp", "subagent"].filter((tool) => !tools.includes(tool))

describe("an agent file", () => {
  it.effect("gives a role, with a note of all that was mapped or dropped", () =>
    Effect.gen(function* () {
      const header =
        "name: critic\nmodel: SONNET # fast\ntools: Read, MultiEdit, WebSearch, Bash(git:*)\nhooks:\n  a: b\ncolor: red"
      assert.deepStrictEqual(yield* parse(markdown(header)), {
        name: "critic",
        description: "Reviews.",
        isolation: undefined,
        prompt: "Be thorough.",
        model: "ollama/big",
        tools: ["read", "edit"],
        tier: undefined,
        mcp: undefined,
        path: "file",
        notes: [
          "MultiEdit is read as edit",
          "bash is withheld, as the file allows it only by pattern or after asking",
          "unknown tools are dropped: WebSearch",
          "model sonnet is mapped to ollama/big",
          "these keys are ignored: hooks"
        ]
      })
    })
  )

  it.effect.each(["openai/expensive", "inherit", "constructor"])(
    "selects a model only through an alias (%s)",
    (model) => Effect.map(parse(markdown(`model: ${model}`)), (role) => assert.isUndefined(role.model))
  )

  it.effect.each([
    ["Use when: tests fail, as in #12", "Use when: tests fail, as in #12"],
    ["Wrapped\n  over: two\nor three lines", "Wrapped over: two or three lines"],
    [">-\n  Folded\n\n  tools: none", "Folded tools: none"],
    ['"Says \\"no\\"\\nand caf\\u00e9" # why', 'Says "no" and café'],
    ["'It''s\n  fine'", "It's fine"],
    ['"Fast" is its word', '"Fast" is its word'],
    ["Plans.\\n\\nuser: go", "Plans. user: go"],
    [
      'Plans.\n<example>\nContext: a\nuser: "b"\nassistant: c\n</example>\ntype: x',
      'Plans. <example> Context: a user: "b" assistant: c </example>'
    ],
    ["a\u001b[2Jb\u202ec", "ab c"]
  ])("keeps its description and its tools, valid YAML or not (%#)", ([written, description]) =>
    Effect.map(parse(`---\ndescription: ${written}\ntools: Read\n---\nGo.`), (role) =>
      expect(role).toMatchObject({ name: "from-file", description, tools: ["read"] })
    )
  )

  it.effect.each<[string, Array<string> | undefined, Format?]>([
    ["", undefined],
    ['tools: "*"', undefined],
    ["tools:", []],
    ["tools: []", []],
    ["tools: mcp__db__query", ["mcp"]],
    ["Tools: GREP, read,", ["read", "grep"]],
    ["tools: Read TodoWrite Bash(*)", ["read", "bash"]],
    ["tools: [\"Read\",\n  'Task']", ["read", "subagent"]],
    ["tools:\n- Read # safe\n# - Bash\n- Glob", ["read", "glob"]],
    ["allowed-tools: Read", ["read"]],
    ["tools: Read, Bash(git add:*, Write, x), Agent(helper)", ["read"]],
    ["tools: Bash(git:*), Bash", ["bash"]],
    ["disallowedTools: Write, Edit, NotebookEdit", allBut("write", "edit")],
    ["tools: Read, Bash\ndisallowedTools: [Bash(rm *)]", ["read"]],
    ["tools:\n  read: true", ["read"]],
    ["tools: { bash: false }", allBut("bash")],
    ["tools:\n  read: true\n  Write: FALSE", allBut("write", "edit"), "opencode"],
    ["tools: {edit: false}", allBut("write", "edit"), "opencode"],
    ["tools:\n  edit: false\n  write: true", allBut("write", "edit"), "opencode"],
    ["tools:\n  write: false\n  edit: true", allBut("write"), "opencode"],
    ["tools:\n  patch: false", allBut("write", "edit"), "opencode"],
    ['permission:\n  "ba*": deny', allBut("bash"), "opencode"],
    ['permission:\n  "ed?t": deny', allBut("write", "edit"), "opencode"],
    ['tools:\n  "*sh": false\n  "mymcp_*": false\n  todowrite: false', allBut("bash"), "opencode"],
    ["tools:\n  “bash”: false", allBut("bash"), "opencode"],
    ['permission:\n  read:\n    "*.env": deny', allBut("read", "grep"), "opencode"],
    ['disallowedTools: "ba*", mcp__fs__write, WebSearch', allBut("bash")],
    ["disallowedTools: “Bash”, ‘Write’", allBut("bash", "write")],
    ["disallowedTools: Edit(.env)", allBut("write", "edit")],
    ["excludeTools: run_shell_command", allBut("bash")],
    ["disallowed tools: Ｂash", allBut("bash")],
    ["“tools”: Read", ["read"]],
    ["\u001b[31mtools: Read\u001b[0m", ["read"]],
    ["tools:\n\t*: false\n\tgrep: true", ["grep"], "opencode"],
    [
      "permission:\n  edit: deny\n  webfetch: deny\n  task: ask",
      allBut("write", "edit", "fetch", "subagent"),
      "opencode"
    ],
    ['permission:\n  bash:\n    "*": deny\n    "git *": allow', allBut("bash"), "opencode"],
    ['permission:\n  bash:\n    "*": allow\n    "git push": deny', allBut("bash"), "opencode"],
    ['permission:\n  bash:\n    "git *": allow', undefined, "opencode"],
    ["tools:\n  write: false\npermission:\n  edit: allow", allBut("write", "edit"), "opencode"],
    ["permission: deny", [], "opencode"],
    [
      'permissions:\n  - { action: "*", resource: "*", effect: deny }\n  - { action: shell, resource: "**", effect: allow }',
      ["bash"],
      "opencode"
    ]
  ])("gets only the tools of which it allows every use (%#)", ([header, tools, format]) =>
    Effect.map(parse(markdown(header), format), (role) => assert.deepStrictEqual(role.tools, tools))
  )

  it.effect.each([
    "tools: [Read, Grep",
    "tools: 42",
    "tools: true",
    "tools: All tools except Bash",
    "tools: Read, Bash(git",
    "tools: *shared",
    "tools:\n  bash: maybe",
    "tools:\n  bash:",
    "tools:\n  bash: false\n  bash: true",
    "tools:\n  - name: read",
    "tools:\n  read: true\n bash: false",
    "tools: Read\ntools: Bash",
    "  tools: Read",
    "tools = Read",
    "\u200btools: Read",
    "tools：Read",
    "tools Read",
    "disallowedTools: { Bash",
    "permission:\n  deny: [Bash]",
    "<<: *defaults",
    "sandbox_mode: read-onyl",
    "mode: Primary",
    "mode: plan",
    "permissionMode: paln",
    "permissionMode: [plan]",
    "permissionMode: read-only",
    "permissionMode: default\npermissionMode: plan",
    "  permissionMode: plan",
    "permissionMode plan",
    "permissionMode = plan",
    "permisionMode: plan",
    "disalowedTools: Bash",
    "isolaton: worktree",
    "disallowedTools: Bsah",
    "disallowedTools: Write/Edit",
    "readonly: please",
    "disabled: “true”",
    "disable: true",
    `tools: ${"Read,".repeat(4000)}`
  ])("gives no role if a restriction is unreadable or it is not for delegation (%#)", (header) =>
    Effect.map(Effect.flip(parse(markdown(header))), (reason) => assert.match(reason, /^its? /))
  )

  it.effect("may narrow the tier, in any format", () =>
    Effect.gen(function* () {
      const toml =
        'sandbox_mode = "Read-Only"\ndeveloper_instructions = """\nMap the code.\nEdit nothing.\n"""\n[tools]\nweb_search = true'
      expect(yield* parse(toml, "codex")).toMatchObject({
        name: "from-file",
        description: "Map the code.",
        prompt: "Map the code.\nEdit nothing.",
        tier: "read-only",
        tools: undefined
      })
      assert.strictEqual((yield* parse(markdown("permissionMode: plan"))).tier, "read-only")
      assert.isUndefined((yield* parse(markdown("permissionMode: bypassPermissions"))).tier)
    })
  )

  it.effect.each([
    "permissionMode: “plan”",
    "permissionMode: ‘Plan’ # look only",
    "permissionMode: `plan`",
    "permissionMode:\u00a0plan\u200b",
    "Permission Mode: plan",
    "readonly: “true”",
    "sandbox: read–only"
  ])("is read-only however that was typed (%s)", (header) =>
    Effect.map(parse(markdown(header)), (role) => assert.strictEqual(role.tier, "read-only"))
  )

  it.effect("keeps the restrictions of a Codex file, or gives no role", () =>
    Effect.gen(function* () {
      const toml = (rest: string) => parse(`description = "Maps."\n${rest}`, "codex")
      assert.deepStrictEqual((yield* toml("[features]\nshell_tool = false")).tools, allBut("bash"))
      assert.deepStrictEqual((yield* toml("[tools]\nbash = false\nweb_search = true")).tools, allBut("bash"))
      assert.match(yield* Effect.flip(toml('[tools]\nsandbox_mode = "read-only"')), /before the first/)
      assert.match(yield* Effect.flip(toml('sandbox_mode = "read-only"\nsandbox = "workspace-write"')), /twice/)
    })
  )

  it.effect("reads as a YAML parser would read it, however the YAML is styled", () =>
    Effect.gen(function* () {
      const word = fc.constantFrom("use", "a:", "tools", "#1", "it's", '"x"', "-", "[y]", "é", "|", "model:", "Bash")
      const styled = fc.record({
        description: fc.array(word, { minLength: 1, maxLength: 30 }).map((words) => words.join(" ")),
        tools: fc.subarray(allBut("subagent")),
        defaultStringType: fc.constantFrom("PLAIN", "QUOTE_DOUBLE", "QUOTE_SINGLE"),
        collectionStyle: fc.constantFrom("block", "any"),
        lineWidth: fc.constantFrom(0, 30)
      })
      for (const { description, tools, ...style } of yield* sample(styled, { seed: 1, numRuns: 300 })) {
        const role = yield* parse(`---\n${stringify({ description, tools }, style)}---\nGo.`)
        expect(role).toMatchObject({ description, tools })
      }
    })
  )

  it.effect("never crashes the parser or gains a tool when it is damaged", () =>
    Effect.gen(function* () {
      const junk = fc.string({
        unit: fc.constantFrom(..."\n\t :-#\"'[]{}(),*&|>\\a\u001b".split(""), "---", "\n  "),
        maxLength: 6
      })
      const restrictions = ["tools: Read, Grep", "tools:\n  - Read\n  - Grep", 'tools: ["Read", "Grep"]']
      const damage = fc.tuple(
        fc.constantFrom(...restrictions),
        fc.nat(),
        junk,
        fc.constantFrom<Format>("claude", "opencode", "codex")
      )
      let loaded = 0
      for (const [tools, at, inserted, format] of yield* sample(damage, { seed: 1, numRuns: 2000 })) {
        const text = `---\nname: n\ndescription: Use when: asked\n${tools}\nmodel: sonnet\n---\nGo.`
        const cut = at % text.length
        const damaged = text.slice(0, cut) + inserted + text.slice(cut)
        const role = yield* Effect.either(parse(damaged, format))
        const shown = Either.isLeft(role) ? [role.left] : [role.right.name, role.right.description, ...role.right.notes]
        assert.notMatch(shown.join(""), /\p{Cc}/u)
        // Damage can also spell something else that is meant: no tools key, a wildcard, or an earlier end.
        if (Either.isLeft(role) || !damaged.includes("\ntools:") || /\*|---/.test(inserted)) continue
        loaded += 1
        assert.includeMembers(["read", "grep"], [...(role.right.tools ?? ["all"])], damaged)
      }
      assert.isAbove(loaded, 300)
    })
  )
})
