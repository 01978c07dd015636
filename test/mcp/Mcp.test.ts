import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Reply } from "../../src/testing/index.ts"
import { makeStage } from "../agent/stage.ts"
import { bin, eventually, owned, stubbornCommand } from "../daemon/command.ts"
import { obedient } from "../daemon/peer.ts"
import { connect } from "./client.ts"

describe("the official MCP client", () => {
  it.scopedLive("lists six tools with fresh roles and no session, gets an answer, and reads our own errors", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(obedient)
      const { client, call, tools } = yield* connect(stage)
      expect((yield* tools).map(({ name }) => name)).toEqual(
        ["", "_send", "_list", "_result", "_delete", "_changes"].map((suffix) => `subagent${suffix}`)
      )
      expect(existsSync(`${stage.home}/sessions`)).toBe(false)
      expect(yield* call("subagent", { prompt: "hi", timeout_s: "30" })).toMatchObject({
        answer: "echo: hi",
        isError: false
      })
      expect(yield* call("subagent", { prompt: "hi", timeout_s: "soon" })).toMatchObject({
        error: "InvalidArguments",
        message: expect.stringContaining("timeout_s"),
        isError: true
      })
      expect(
        yield* Effect.promise(() => client.callTool({ name: "subagent_stop" }).catch((error) => error))
      ).toMatchObject({
        code: -32602,
        message: expect.stringContaining("subagent_delete")
      })

      mkdirSync(`${stage.workspace}/.claude/agents`, { recursive: true })
      writeFileSync(
        `${stage.workspace}/.claude/agents/a.md`,
        "---\nname: critic\ndescription: Finds fault\n---\nBe blunt."
      )
      expect((yield* tools)[0]!.description).toContain("critic: Finds fault")
      yield* call("subagent", { prompt: "hi", agent: "critic" })
      expect(stage.model.requests.at(-1)!.body).toContain("Be blunt.")
    })
  )

  it.scopedLive("hears progress, and stops a child by cancelling its call", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(obedient)
      const { call } = yield* connect(stage, ["--wait", "0"])
      const writing = yield* Effect.makeLatch()
      const pending = yield* Effect.fork(
        call("subagent", { prompt: "hang", name: "scout" }, (update) => {
          if (JSON.stringify(update).includes("writing")) writing.unsafeOpen()
        })
      )
      yield* writing.await
      yield* Fiber.interrupt(pending)
      yield* stage.model.requests[0]!.closed
      expect(yield* call("subagent_result", { id: "scout", wait_s: 30 })).toMatchObject({ status: "cancelled" })
    })
  )

  it.scopedLive("collects a job that outlasts --wait, and resumes a retained worker after a restart", () =>
    Effect.gen(function* () {
      const gate = yield* Effect.makeLatch()
      const stage = yield* makeStage((request) => Effect.as(gate.await, obedient(request)))
      yield* Effect.gen(function* () {
        const { call } = yield* connect(stage, ["--session", "s", "--wait", "1"])
        const { id, ...first } = yield* call("subagent", { prompt: "slow", retained: true, name: "scout" })
        expect(first).toMatchObject({ status: "running", isError: false })
        yield* gate.open
        const last = yield* Effect.repeat(call("subagent_result", { id }), {
          while: (page) => page.status === "running"
        })
        expect(last.answer).toBe("echo: slow")
      }).pipe(Effect.scoped)

      const { call } = yield* connect(stage, ["--session", "s"], { versionNegotiation: { mode: "auto" } })
      const trigger = (message: string) => call("subagent_send", { to: "scout", message, trigger: true })
      yield* trigger("again")
      expect(yield* call("subagent_result", { id: "scout" })).toMatchObject({
        answer: expect.stringContaining("again"),
        mail: []
      })
      expect(stage.model.requests.at(-1)!.body).toContain("echo: slow")

      yield* gate.close
      yield* trigger("once more")
      yield* gate.open
      const { mail } = yield* Effect.repeat(call("subagent_list"), { until: ({ mail }) => mail.length > 0 })
      expect(mail).toEqual([expect.stringMatching(/^\[Outcome of your worker .*once more/s)])
      expect((yield* call("subagent_list")).mail).toEqual([])
    })
  )

  it.scopedLive("gets a missing model and a refused workspace as tool errors", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(() => Reply.text("unused"), { SUBAGENT_MODEL: "" })
      const { call, tools } = yield* connect(stage, ["--workspace", stage.userHome])
      expect(yield* call("subagent", { prompt: "hi" })).toMatchObject({ error: "ModelNotConfigured", isError: true })
      expect(yield* call("subagent_list")).toMatchObject({ error: "WorkspaceRefused", isError: true })
      rmSync(stage.userHome, { recursive: true })
      expect((yield* tools).length).toBe(6)
    })
  )

  it.scopedLive("leaves no process behind when it is killed", () =>
    Effect.gen(function* () {
      const { env, workspace } = yield* makeStage(obedient, { SUBAGENT_SANDBOX: "danger-full-access" })
      const { command, begun, isRunning } = stubbornCommand(workspace)
      const server = { command: process.execPath, args: [bin, "mcp"], env, cwd: workspace }
      const program = `
        import { Client } from "@modelcontextprotocol/client"
        import { StdioClientTransport } from "@modelcontextprotocol/client/stdio"
        const client = new Client({ name: "doomed", version: "1" })
        await client.connect(new StdioClientTransport(${JSON.stringify(server)}))
        await client.callTool({ name: "subagent", arguments: { prompt: ${JSON.stringify(`bash ${command}`)} } })`
      const { child } = yield* owned(() => spawn(process.execPath, ["--input-type=module"]))
      child.stdin!.end(program)
      // The server inherits this pipe, so it closes only when the server has ended too.
      const serverEnded = once(child.stderr!.resume(), "close")
      yield* begun
      expect(isRunning()).toBe(true)

      child.kill("SIGKILL")
      yield* Effect.promise(() => serverEnded)
      yield* eventually(() => !isRunning())
    })
  )
})

it.scopedLive("only protocol goes to stdout, and a call that is cancelled as it is sent starts no child", () =>
  Effect.gen(function* () {
    const { env, workspace, model } = yield* makeStage(obedient, { SUBAGENT_LOG_LEVEL: "debug" })
    const { child, exited } = yield* owned(() => spawn(process.execPath, [bin, "mcp"], { env, cwd: workspace }))
    const call = (prompt: string) => ({ method: "tools/call", params: { name: "subagent", arguments: { prompt } } })
    const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } }
    const messages = [
      { id: 1, method: "initialize", params },
      { method: "notifications/initialized" },
      { id: 2, ...call("hang") },
      { method: "notifications/cancelled", params: { requestId: 2 } },
      { id: 3, ...call("hi") }
    ]
    let stdout = ""
    child.stdout!.on("data", (chunk) => (stdout += chunk))
    child.stdin!.write(
      `not JSON\n${messages.map((message) => JSON.stringify({ jsonrpc: "2.0", ...message })).join("\n")}\n`
    )
    yield* eventually(() => stdout.includes("echo: hi"))
    child.stdin!.end()
    expect(yield* exited).toEqual([0, null])
    expect(
      stdout
        .trimEnd()
        .split("\n")
        .map((line) => JSON.parse(line).id)
    ).toEqual([1, 3])
    expect(model.requests.map(({ prompt }) => prompt)).toEqual(["hi"])
  })
)
