import { spawnSync } from "node:child_process"
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { text } from "node:stream/consumers"
import { expect, it } from "@effect/vitest"
import { createMcpHandler } from "@modelcontextprotocol/server"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import * as TestServices from "effect/TestServices"
import { roleParser } from "../../src/agent/roles/parseRole.ts"
import { allows } from "../../src/delegation/Role.ts"
import type { Tier } from "../../src/delegation/Tier.ts"
import type { Agent } from "../../src/node.ts"
import { makeMcpServers } from "../../src/tools/mcp/McpServers.ts"
import { rolePermits } from "../../src/tools/mcp/permits.ts"
import { makeStage, obedient } from "../agent/stage.ts"
import { loopback } from "./loopback.ts"
import { makeServer } from "./mcpServer.mjs"
import { makeWorld, until } from "./world.ts"

type Call = [name: string, args: object]

const fixture = join(import.meta.dirname, "mcpServer.mjs")

const put = (path: string, content: string) => {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content)
}

/** `lines` go under `[mcp_servers.desk]`, which runs the fixture unless they give another address. */
const staged = Effect.fnUntraced(function* (lines = "") {
  const stage = yield* makeStage(obedient, { TOKEN: "s3cret", OPENAI_API_KEY: "not-for-servers" })
  const log = join(stage.base, "starts")
  const stdio = `command = "${process.execPath}"\nargs = ["${fixture}"]\nenv = { STARTS = "${log}" }\n`
  put(log, "")
  put(
    join(stage.userHome, ".config/effect-subagent/config.toml"),
    `[mcp_servers.desk]\n${/^(url|command)/.test(lines) ? "" : stdio}${lines}`
  )
  const run = (agent: Agent["Type"], calls: Array<Call>, sandbox?: Tier) =>
    Effect.map(
      agent.run({ prompt: JSON.stringify(calls), cwd: stage.workspace, sandbox }),
      ({ answer }) => JSON.parse(answer) as Array<string>
    )
  return { ...stage, run, starts: () => readFileSync(log, "utf8").split("\n").filter(Boolean).map(Number) }
})

const use = (tool: string, text?: string): Call => ["mcp", { server: "desk", tool, arguments: { text } }]
const containing = (...parts: Array<string>) => parts.map((part) => expect.stringContaining(part))

it.scopedLive("a server starts on first use, is shared, gets no keys, and ends with the agent", () =>
  Effect.gen(function* () {
    const { start, run, starts, userHome, model } = yield* staged('env_vars = ["TOKEN"]\ndescription = "Tickets"')
    yield* Effect.scoped(
      Effect.gen(function* () {
        const agent = yield* start()
        yield* run(agent, [])
        expect(starts()).toEqual([])
        expect(model.requests[0]?.body).toContain("desk (Tickets)")
        const [[list, direct], [place]] = yield* Effect.all(
          [
            run(agent, [
              ["mcp", { server: "Desk" }],
              ["mcp__desk__get_echo", { text: "hi" }]
            ]),
            run(agent, [use("get_place")])
          ],
          { concurrency: 2 }
        )
        expect([list, direct]).toEqual([expect.stringMatching(/get_echo: Does get_echo.\narguments: .*"text"/), "hi"])
        expect(JSON.parse(place!)).toMatchObject({ cwd: userHome, env: { TOKEN: "s3cret" } })
        expect(place).not.toContain("not-for-servers")
      })
    )
    expect(starts()).toHaveLength(1)
    expect(() => process.kill(starts()[0]!, 0)).toThrow("ESRCH")
  })
)

it.scopedLive("a read-only session gets none by default, and a workspace cannot add one", () =>
  Effect.gen(function* () {
    const { start, run, starts, model, workspace } = yield* staged()
    put(join(workspace, ".codex/config.toml"), '[mcp_servers.mine]\ncommand = "true"\nread_only_tools = ["*"]')
    put(join(workspace, ".mcp.json"), '{"mcpServers":{"mine":{"command":"true"}}}')
    const agent = yield* start()
    expect(yield* run(agent, [use("get_echo", "a")], "read-only")).toEqual(containing("opened no MCP server"))
    expect(model.requests[0]?.tools).not.toContain("mcp")
    expect(yield* run(agent, [["mcp", { server: "mine" }]])).toEqual(containing("use one of desk."))
    expect(starts()).toEqual([])
  })
)

it.scopedLive("each tier calls and sees only what the operator lists", () =>
  Effect.gen(function* () {
    const { start, run } = yield* staged(
      'read_only_tools = ["get_*"]\nworkspace_write_tools = ["fail"]\ndisabled_tools = ["get_place"]'
    )
    const agent = yield* start()
    const calls = [use("get_echo", "hi"), use("fail"), use("get_place"), use("put_file")]
    const [list, ...results] = yield* run(agent, [["mcp", { server: "desk" }], ...calls], "read-only")
    expect(list?.match(/^\w+(?=: Does)/gm)).toEqual(["get_echo", "get_many"])
    expect(results).toEqual(containing("hi", "not opened", "not opened", "not opened"))
    expect(yield* run(agent, calls)).toEqual(containing("hi", "no such ticket", "not opened", "not opened"))
  })
)

it.scopedLive("a role narrows the tools, and its calls and their changes are in the evidence", () =>
  Effect.gen(function* () {
    const { start, run, workspace } = yield* staged()
    put(join(workspace, ".claude/agents/clerk.md"), "---\ntools: mcp__desk__put_file, mcp__desk__fail\n---\nFile it.")
    const prompt = JSON.stringify([use("put_file", join(workspace, "a")), use("fail"), use("get_echo", "hi")])
    const [result] = yield* run(yield* start(), [["subagent", { prompt, agent: "clerk" }]])
    expect(JSON.parse(result!).evidence).toMatchObject({
      files_edited: ["a"],
      calls: [
        { tool: "mcp__desk__put_file", ok: true },
        { tool: "mcp__desk__fail", input: "{}", ok: false }
      ],
      refusals: [{ tool: "mcp", reason: expect.stringContaining("mcp__desk__get_echo") }]
    })
  })
)

it.effect.each([
  ["tools: Read", []],
  ["tools: Read, mcp__git", ["git.log", "git.push"]],
  ["tools: mcp__git__*\ndisallowedTools: mcp__git__push", ["git.log"]],
  ["tools: mcp__*__l*", ["git.log"]],
  ["tools: mcp__git__push(main)", []],
  ["disallowedTools: Bash, WebSearch", ["git.log", "git.push", "github.get"]],
  ["disallowedTools: MCP__Git", ["github.get"]],
  ["disallowedTools: mcp__*", []],
  ['tools:\n  "git_*": false\n  git_log: true', ["git.log", "github.get"], "opencode"],
  ['permission:\n  "*sh": ask', ["git.log", "github.get"], "opencode"],
  ['description = "a"\n[mcp_servers.git]\nenabled = false', ["github.get"], "codex"]
] as const)("a role with %j may call %j", ([header, expected, format = "claude"]) =>
  Effect.gen(function* () {
    const content = format === "codex" ? header : `---\n${header}\n---\nGo.`
    const role = yield* roleParser({})({ path: "a", defaultName: "a", format }, Buffer.from(content))
    const may = (name: string) => allows(role, "mcp") && rolePermits(role, ...(name.split(".") as [string, string]))
    expect(["git.log", "git.push", "github.get"].filter(may)).toEqual(expected)
  })
)

it.scopedLive("a huge or crashed reply is bounded, and the server is used again", () =>
  Effect.gen(function* () {
    const { start, run, starts } = yield* staged()
    const calls: Array<Call> = [
      use("get_many", "1000000"),
      use("get_many", "11000000"),
      use("crash"),
      use("get_ehco"),
      ["mcp__desk__get_echo", { text: "a", dry_run: true }],
      use("get_echo", "well")
    ]
    expect(yield* run(yield* start(), calls)).toEqual(
      containing(
        "970000 characters left out",
        "more than 10485760 bytes",
        "closed",
        "mean get_echo?",
        "Invalid dry_run",
        "well"
      )
    )
    expect(starts()).toHaveLength(3)
  })
)

/** The fixture as a server of its own, by a shell script that gets its command line. */
const served = Effect.fnUntraced(function* (script = 'exec "$@"') {
  const args = ["-c", script, "sh", process.execPath, fixture]
  const desk = { command: "/bin/sh", args, env: { STARTS: "/dev/null" }, tool_timeout_sec: 100 }
  const { call } = yield* makeMcpServers({ mcpServers: { desk }, env: process.env, userHome: "/" })
  return (tool: string, text?: string) =>
    Effect.match(call("desk", tool, { text }), {
      onFailure: ({ problem }) => problem,
      onSuccess: ({ content: [part] }) => (part?.type === "text" ? part.text : "")
    })
})

/** Waits until a process has ended. One that nobody has collected yet has ended too. */
const endOf = (pid: string) => {
  expect(pid).toMatch(/^\d+$/)
  return until(() => /^(Z|$)/.test(spawnSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).stdout.trim()))
}

it.scoped("a call that hangs ends at tool_timeout_sec, and the server is used again", () =>
  Effect.gen(function* () {
    const [{ at }, call] = [yield* makeWorld(), yield* served()]
    const hung = yield* Effect.fork(call("hang", at("asked")))
    yield* TestServices.provideLive(until(() => existsSync(at("asked"))))
    yield* TestClock.adjust("100 seconds")
    expect(yield* Fiber.join(hung)).toContain("no reply within 100s")
    expect(yield* call("get_echo", "well")).toBe("well")
  })
)

it.live.each([
  ["behind a launcher, that stays up without its input", '"$@"; exit', "stay"],
  ["that ends by itself, and leaves a helper", 'exec "$@"', "start_helper"]
] as const)("nothing is left of a server %s", ([, script, tool]) =>
  Effect.flatMap(Effect.scoped(Effect.flatMap(served(script), (call) => call(tool, "ignore"))), endOf)
)

it.live("a server ends with a host that is killed", () => {
  const desk = { command: process.execPath, args: [fixture], env: { STARTS: "/dev/null" } }
  const host = `
    import * as Effect from "effect/Effect"
    import { makeMcpServers } from "./src/tools/mcp/McpServers.ts"
    makeMcpServers({ mcpServers: ${JSON.stringify({ desk })}, env: {}, userHome: "/" }).pipe(
      Effect.flatMap(({ call }) => call("desk", "stay", {})),
      Effect.map(({ content }) => process.stdout.write(content[0].text, () => process.kill(process.pid, "SIGKILL"))),
      Effect.zipRight(Effect.never),
      Effect.scoped,
      Effect.runPromise
    )`
  const args = ["--input-type=module", "--eval", host]
  return endOf(spawnSync(process.execPath, args, { encoding: "utf8" }).stdout)
})

it.scopedLive("a server that crashes while its helper holds its output is started again", () =>
  Effect.gen(function* () {
    const call = yield* served()
    const helper = yield* call("start_helper", "inherit")
    expect(yield* call("crash")).toContain("closed")
    expect(yield* call("get_echo", "well")).toBe("well")
    yield* endOf(helper)
  })
)

it.scopedLive.each([
  ['command = "/no/such/program"', "ENOENT"],
  ['command = "sh"\nargs = ["-c", "cat >/dev/null"]\nstartup_timeout_sec = 0.05', "timed out"]
])("a server that does not start is a result, and the turn goes on (%s)", ([lines, reason]) =>
  Effect.gen(function* () {
    const { start, run } = yield* staged(lines)
    expect(yield* run(yield* start(), [use("a")])).toEqual([expect.stringMatching(`did not start.*${reason}`)])
  })
)

it.scopedLive("reaches a server over HTTP with its token, and bounds its reply", () =>
  Effect.gen(function* () {
    const handler = createMcpHandler(makeServer)
    const tokens = new Set<unknown>()
    const origin = yield* loopback((request, response) => {
      const { method = "GET", headers } = request
      tokens.add(headers.authorization)
      void text(request).then(async (body) => {
        const init = { method, headers: headers as Record<string, string>, body: body || null }
        const reply = await handler.fetch(new Request(`${origin}/mcp`, init))
        response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.text())
      })
    })
    const { start, run } = yield* staged(`url = "${origin}/mcp"\nbearer_token_env_var = "TOKEN"`)
    expect(yield* run(yield* start(), [use("get_many", "11000000"), use("get_echo", "well")])).toEqual(
      containing("more than 10485760 bytes", "well")
    )
    expect([...tokens]).toEqual(["Bearer s3cret"])
  })
)

it.scopedLive.each([
  ['read_only_tool = ["a"]', /:5.*Change it to read_only_tools/],
  ['sandbox = "read-only"', /:5.*Move it above/],
  ['disabled_tools = "a"', /:5.*Set it to a list/],
  ['command = "a"\nenv = { KEY = 12345 }', /^(?!.*12345).*:3.*Set it to a table/],
  ['command = "a"\nurl = "http://127.0.0.1"', /:3.*does not go with command/],
  ['url = "127.0.0.1"', /:2.*http or https/]
] as const)("a mistake in its settings is named with its line (%s)", ([lines, expected]) =>
  Effect.gen(function* () {
    const { start } = yield* staged(lines)
    expect((yield* Effect.flip(start())).message).toMatch(expected)
  })
)
