import { spawn } from "node:child_process"
import { existsSync, statSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { liveAddress } from "../../src/daemon/address.ts"
import { serve } from "../../src/daemon/Daemon.ts"
import { Agent } from "../../src/node.ts"
import { Reply } from "../../src/testing/index.ts"
import { makeStage } from "../agent/stage.ts"
import { bin, eventually, owned, stubbornCommand } from "./command.ts"
import { addressIn, delegate, logIn, makeDaemon, obedient } from "./peer.ts"

const builtDaemon = Effect.gen(function* () {
  const stage = yield* makeStage(obedient, { SUBAGENT_SANDBOX: "danger-full-access" })
  const daemon = yield* owned(() => spawn(process.execPath, [bin, "serve"], { env: stage.env, stdio: "ignore" }))
  yield* eventually(() => existsSync(`${stage.home}/daemon.json`))
  return { ...stage, ...daemon, address: addressIn(stage.home) }
})

describe("the daemon", () => {
  it.scopedLive("listens on loopback, keeps its token private, and refuses a second daemon on its home", () =>
    Effect.gen(function* () {
      const { home, address, agent, peer } = yield* makeDaemon()
      expect(address.url).toMatch(/^ws:\/\/127\.0\.0\.1:\d+$/)
      expect(statSync(`${home}/daemon.json`).mode & 0o777).toBe(0o600)
      const refusal = yield* serve({}).pipe(Effect.scoped, Effect.provideService(Agent, agent), Effect.flip)
      expect(refusal).toMatchObject({ _tag: "DaemonRunning", pid: process.pid })
      expect(addressIn(home)).toEqual(address)
      expect((yield* peer.ask({ type: "status" })).pid).toBe(process.pid)
    })
  )

  it.scopedLive("says so when its port is taken, and leaves the home free", () =>
    Effect.gen(function* () {
      const { model, start } = yield* makeStage(obedient)
      const agent = yield* start()
      const serveOn = (port: number) => serve({ port }).pipe(Effect.scoped, Effect.provideService(Agent, agent))
      expect((yield* Effect.flip(serveOn(Number(new URL(model.url).port)))).message).toContain("it is in use")
      yield* serveOn(0)
    })
  )

  it.scopedLive("stops tasks and triggered workers as its scope closes, and sends each done first", () =>
    Effect.gen(function* () {
      const { home, workspace, start } = yield* makeStage((request) =>
        request.latest.endsWith("\nhang") ? Reply.hang() : obedient(request)
      )
      const agent = yield* start()
      const scope = yield* Scope.make()
      const { file } = yield* serve({}).pipe(Scope.extend(scope), Effect.provideService(Agent, agent))
      const peer = yield* logIn(addressIn(home))
      const task = { type: "task", cwd: workspace }
      peer.send({ ...task, session_id: "idle", prompt: delegate("hi", { retained: true, name: "scout" }) })
      yield* peer.take({ type: "done" })
      peer.send({ type: "send", session_id: "idle", to: "scout", message: "hang", trigger: true })
      peer.send({ ...task, session_id: "busy", prompt: delegate("hang") })
      for (const session_id of ["idle", "busy"]) yield* peer.take({ session_id, text: "Working" })

      yield* Scope.close(scope, Exit.void)
      expect(agent.running.size).toBe(0)
      expect(existsSync(file)).toBe(false)
      expect(yield* peer.closed).toBe(1001)
      expect(peer.all("done").map(({ status }) => status)).toEqual(["ok", "cancelled"])
    })
  )

  it.scopedLive("stops a triggered worker when its idle session is cancelled", () =>
    Effect.gen(function* () {
      const { peer, task, agent } = yield* makeDaemon((request) =>
        request.latest.endsWith("\nhang") ? Reply.hang() : obedient(request)
      )
      peer.send(task("s", delegate("hi", { retained: true, name: "scout" })))
      yield* peer.take({ type: "done" })
      peer.send({ type: "send", session_id: "s", to: "scout", message: "hang", trigger: true })
      yield* peer.take({ text: "Working" })
      expect(yield* peer.ask({ type: "cancel", session_id: "s" })).toMatchObject({ stopped: true })
      expect(agent.running.size).toBe(0)
    })
  )

  it.scopedLive("on SIGTERM ends a child's command, sends done, and leaves no file that names it", () =>
    Effect.gen(function* () {
      const { home, workspace, address, child, exited } = yield* builtDaemon
      const { command, begun, isRunning } = stubbornCommand(workspace)
      const peer = yield* logIn(address)
      peer.send({ type: "task", session_id: "s", cwd: workspace, prompt: delegate(`bash ${command}`) })
      yield* begun
      expect(isRunning()).toBe(true)

      child.kill("SIGTERM")
      yield* exited
      expect(yield* peer.closed).toBe(1001)
      expect(peer.all("done")).toMatchObject([{ status: "cancelled" }])
      yield* eventually(() => !isRunning())
      expect(existsSync(`${home}/daemon.json`)).toBe(false)
    })
  )

  it.scopedLive("that was killed is not taken for alive, and its stale file blocks no new daemon", () =>
    Effect.gen(function* () {
      const { home, address, child, exited, start } = yield* builtDaemon
      child.kill("SIGKILL")
      yield* exited
      const agent = yield* start()
      expect([addressIn(home), yield* liveAddress(agent.home)]).toEqual([address, undefined])
      yield* Effect.provideService(serve({}), Agent, agent)
      expect((yield* liveAddress(agent.home))?.pid).toBe(process.pid)
    })
  )
})
