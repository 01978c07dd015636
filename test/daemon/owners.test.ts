import { existsSync, readdirSync, readlinkSync, statSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { askOwner, watchOwner } from "../../src/daemon/client.ts"
import type { AgentEvent } from "../../src/node.ts"
import { openHome } from "../../src/sessions/Home.ts"
import { Reply } from "../../src/testing/index.ts"
import { eventually } from "../agent/stage.ts"
import { delegating, makeCli } from "../cli/command.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { delegate, logIn, makeDaemon, obedient } from "./peer.ts"

const hanging = delegating({ name: "scout" }, () => Reply.hang())

describe("a session's owner", () => {
  it.scopedLive("run is followed, steered and stopped from other terminals, in a home with a long path", () =>
    Effect.gen(function* () {
      const { spawned, subagent, base } = yield* makeCli(hanging)
      const env = { SUBAGENT_HOME: `${base}/${"a long: náme ".repeat(12)}/state` }
      const run = yield* spawned(["run", "--session", "s", "go"], { env })
      yield* run.prints("stderr", "scout: started")
      const follower = yield* spawned(["show", "--follow", "s"], { env })
      yield* follower.prints("stderr", "scout: started")

      expect((yield* subagent(["send", "scout", "hurry"], { env })).stdout).toContain("1 message")
      expect((yield* subagent(["cancel", "scout"], { env })).stdout).toContain("Stopped")
      expect(yield* run.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("ChildCancelled") })
      expect(yield* follower.ended).toMatchObject({
        code: 0,
        stderr: expect.stringContaining("scout: cancelled"),
        stdout: expect.stringContaining("ChildCancelled")
      })
      expect([readdirSync(`${env.SUBAGENT_HOME}/owners`), readdirSync(base).length]).toEqual([[], 3])
    })
  )

  it.scopedLive("run answers the cancel that ends it", () =>
    Effect.gen(function* () {
      const { spawned, home } = yield* makeCli(hanging)
      const run = yield* spawned(["run", "--session", "s", "go"])
      yield* run.prints("stderr", "scout: started")
      expect(statSync(`${home}/owners`).mode & 0o777).toBe(0o700)
      expect(yield* askOwner(yield* openHome(home), { type: "cancel", session_id: "s" })).toMatchObject({
        stopped: true
      })
      expect((yield* run.ended).code).toBe(1)
    })
  )

  it.scopedLive("chat refuses to lose a running session, and lets an idle one be deleted", () =>
    Effect.gen(function* () {
      const { spawned, subagent, home } = yield* makeCli(hanging)
      const chat = yield* spawned(["chat", "--session", "s"])
      chat.child.stdin.write("go\n")
      yield* chat.prints("stderr", "scout: started")
      expect((yield* subagent(["rm", "s"])).stderr).toContain("subagent cancel s")
      const at = yield* openHome(home)
      yield* askOwner(at, { type: "cancel", session_id: "s" })
      yield* askOwner(at, { type: "delete", session_id: "s" })
      expect(existsSync(`${home}/sessions/s`)).toBe(false)
    })
  )

  it.scopedLive("mcp is reached while its client waits on a call", () =>
    Effect.gen(function* () {
      const { spawned, home, model } = yield* makeCli(hanging)
      const mcp = yield* spawned(["mcp", "--session", "s"])
      const clientInfo = { name: "test", version: "1" }
      for (const message of [
        { id: 1, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo } },
        { method: "notifications/initialized" },
        { id: 2, method: "tools/call", params: { name: "subagent", arguments: { prompt: "job", name: "scout" } } }
      ])
        mcp.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
      yield* eventually(() => model.requests.length > 0)
      yield* askOwner(yield* openHome(home), { type: "cancel", session_id: "s", worker: "scout" })
      yield* mcp.prints("stdout", "ChildCancelled")
    })
  )

  it.scopedLive("that is killed ends a watch, counts as none, and has its socket cleared away", () =>
    Effect.gen(function* () {
      const { spawned, subagent, home } = yield* makeCli(hanging)
      const run = yield* spawned(["run", "--session", "s", "go"])
      yield* run.prints("stderr", "scout: started")
      const [at, events] = [yield* openHome(home), new Array<AgentEvent>()]
      const watch = yield* watchOwner(at, "s", (event) => events.push(event))
      expect(events[0]).toMatchObject({ type: "worker", row: { name: "scout", status: "running" } })

      run.child.kill("SIGKILL")
      yield* watch!.ended
      yield* run.ended
      expect(yield* askOwner(at, { type: "status", session_id: "s" })).toBeUndefined()
      expect(readdirSync(`${home}/owners`)).toHaveLength(1)
      yield* subagent(["run", "hi"], { input: "" })
      expect(readdirSync(`${home}/owners`)).toEqual([])
    })
  )

  it.scopedLive("that embeds the library is named, and a refusal keeps its tag", () =>
    Effect.gen(function* () {
      const { start, workspace } = yield* makeCli(hanging)
      const embedded = yield* start()
      yield* embedded.use({ sessionId: "s", cwd: workspace }, () => Effect.void)
      const request = { type: "cancel", session_id: "s", worker: "nobody" } as const
      expect(yield* Effect.flip(askOwner(embedded.home, request))).toMatchObject({ _tag: "SessionLocked" })

      const { agent, peer, task } = yield* makeDaemon()
      yield* peer.ask(task("s", "hi"))
      yield* peer.take({ type: "done" })
      expect((yield* Effect.flip(askOwner(agent.home, request)))._tag).toBe("UnknownWorker")
    })
  )

  it.scopedLive("gives a watcher the snapshot, and then each event once over any number of tasks", () =>
    Effect.gen(function* () {
      const { peer, task, address } = yield* makeDaemon()
      peer.send(task("s", delegate("one")))
      yield* peer.take({ type: "done" })
      const watcher = yield* logIn(address)
      const watch = { type: "watch", session_id: "s" }
      yield* watcher.ask(watch)
      expect(watcher.frames.slice(1)).toMatchObject([{ type: "worker", row: { status: "done" } }, { type: "watching" }])
      expect((yield* watcher.ask(watch)).error).toBe("BadFrame")
      expect((yield* watcher.ask({ ...watch, session_id: "other" })).error).toBe("UnknownSession")

      peer.send(task("s", "two"))
      yield* peer.take({ type: "done" })
      watcher.send(task("s", "three"))
      yield* watcher.take({ type: "done" })
      expect(watcher.all("delta").map(({ text }) => text)).toEqual(["echo: two", "echo: three"])
    })
  )
})

describeFenced("the private socket", () => {
  it.scopedLive("is out of a fenced command's reach, even with the network and the folder around the home opened", () =>
    Effect.gen(function* () {
      const { peer, task, home, base, start } = yield* makeDaemon(obedient, { sandbox: "danger-full-access" })
      peer.send(task("s", "hi"))
      yield* peer.take({ type: "done" })
      const socket = `${home}/owners/${readlinkSync(`${home}/sessions/s/owner`)}.sock`
      const program = `net.connect("${socket}").on("connect", () => (console.log("reached"), process.exit())).on("error", (error) => console.log(error.code))`
      const agent = yield* start({ network: true, writePaths: [base] })
      const prompt = `bash ${process.execPath} -e '${program}'`
      const cwd = `${base}/project`
      expect((yield* agent.run({ cwd, prompt, sandbox: "danger-full-access" })).answer).toContain("reached")
      expect((yield* agent.run({ cwd, prompt })).answer).toContain("ENOENT")
    })
  )
})
