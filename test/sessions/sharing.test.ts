import { spawn } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { text } from "node:stream/consumers"
import { assert, describe, it } from "@effect/vitest"
import { Client } from "@modelcontextprotocol/client"
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio"
import * as Effect from "effect/Effect"
import { WebSocket } from "ws"
import { makeStage } from "../agent/stage.ts"
import { bin, eventually, owned } from "../daemon/command.ts"
import { call, housed, obedient } from "./home.ts"

const nested = call("subagent", { prompt: "job" })
const twiceNested = call("subagent", { prompt: nested })

describe("one home", () => {
  it.scopedLive("is shared by `run`, `mcp` and a daemon from its first use, with one owner for each session", () =>
    Effect.gen(function* () {
      // No parent starts until all have, so that they write at the same time.
      const together = yield* Effect.makeLatch()
      let arrived = 0
      const { env, workspace, home } = yield* makeStage((request) => {
        if (++arrived === 6) together.unsafeOpen()
        return Effect.as(together.await, obedient(request))
      })
      const start = (...args: Array<string>) =>
        owned(() => spawn(process.execPath, [bin, ...args], { env, cwd: workspace, stdio: ["ignore", "pipe", "pipe"] }))

      const run = Effect.fnUntraced(function* (id: string) {
        const { child, exited } = yield* start("run", "--session", id, twiceNested)
        const stderr = yield* Effect.promise(() => text(child.stderr!))
        return { code: (yield* exited)[0], stderr }
      })

      const mcp = Effect.fnUntraced(function* (id: string) {
        const client = new Client({ name: "test", version: "1" })
        const args = [bin, "mcp", "--session", id, "--wait", "0"]
        const transport = new StdioClientTransport({ command: process.execPath, args, env, cwd: workspace })
        yield* Effect.addFinalizer(() => Effect.promise(() => client.close()))
        yield* Effect.promise(() => client.connect(transport))
        yield* Effect.promise(() => client.callTool({ name: "subagent", arguments: { prompt: nested } }))
        return transport.pid
      })

      const daemon = Effect.gen(function* () {
        yield* start("serve", "--port", "0")
        yield* eventually(() => existsSync(`${home}/daemon.json`))
        const { url, token } = JSON.parse(readFileSync(`${home}/daemon.json`, "utf8"))
        return (session_id: string) =>
          Effect.async<{ status: string; message?: string }>((resume) => {
            const task = { type: "task", session_id, cwd: workspace, prompt: twiceNested }
            const socket = new WebSocket(url)
            socket.on("open", () => [{ type: "auth", token }, task].map((frame) => socket.send(JSON.stringify(frame))))
            socket.on("message", (data: Buffer) => {
              const frame = JSON.parse(data.toString())
              if (frame.type !== "done") return
              socket.terminate()
              resume(Effect.succeed(frame))
            })
          })
      })

      const all = { concurrency: "unbounded" } as const
      const [runs, [pid], task] = yield* Effect.all(
        [
          Effect.forEach(["r1", "r2"], run, all),
          Effect.forEach(["m1", "m2"], mcp, all),
          Effect.tap(daemon, (task) => Effect.forEach(["d1", "d2"], task, all))
        ],
        all
      )
      for (const { code, stderr } of runs) assert.strictEqual(code, 0, stderr)
      const expected = ["r1", "r2", "m1", "m2", "d1", "d2"].flatMap((id) => [id, `sub-${id}-1`, `sub-sub-${id}-1-1`])
      assert.sameMembers(housed(home), expected)

      assert.include((yield* run("m1")).stderr, `owned by process ${pid}.`)
      assert.include((yield* task("m1")).message, `owned by process ${pid}.`)
      assert.strictEqual((yield* task("r1")).status, "ok")
    })
  )
})
