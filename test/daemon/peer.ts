import { once } from "node:events"
import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { WebSocket } from "ws"
import { serve } from "../../src/daemon/Daemon.ts"
import type { Worker } from "../../src/delegation/Worker.ts"
import { Agent, type AgentOptions } from "../../src/node.ts"
import { Reply, type Script, type ScriptedRequest } from "../../src/testing/index.ts"
import { makeStage } from "../agent/stage.ts"

/** Each frame has only some of these fields. */
export interface Frame {
  readonly type: string
  readonly answer: string
  readonly text: string
  readonly row: Worker
  readonly [field: string]: unknown
}

export const addressIn = (home: string): { url: string; token: string; pid: number } =>
  JSON.parse(readFileSync(`${home}/daemon.json`, "utf8"))

/** A real client that keeps every frame it gets. */
export const connect = Effect.fnUntraced(function* (url: string) {
  const socket = yield* Effect.acquireRelease(
    Effect.sync(() => new WebSocket(url, { maxPayload: 0 })),
    (socket) => Effect.sync(() => socket.terminate())
  )
  const frames: Array<Frame> = []
  const taken = new Set<Frame>()
  socket.on("message", (data: Buffer) => frames.push(JSON.parse(data.toString()))).on("error", () => {})
  const closed = new Promise<number>((resolve) => socket.on("close", resolve))
  yield* Effect.promise(() => once(socket, "open"))

  const send = (frame: object) => socket.send(JSON.stringify(frame))
  /** The earliest frame with these fields that has not been taken before. */
  const take = (fields: Record<string, unknown>) =>
    Effect.promise(async () => {
      const fits = (frame: Frame) =>
        !taken.has(frame) && Object.entries(fields).every(([field, value]) => frame[field] === value)
      while (!frames.some(fits)) await once(socket, "message")
      const frame = frames.find(fits)!
      taken.add(frame)
      return frame
    })
  let asked = 0
  const ask = (frame: object) =>
    Effect.suspend(() => {
      const id = `ask-${asked++}`
      send({ ...frame, id })
      return take({ id })
    })
  const all = (type: string) => frames.filter((frame) => frame.type === type)
  return { socket, frames, send, take, ask, all, closed: Effect.promise(() => closed) }
})

export const logIn = ({ url, token }: { url: string; token: string }) =>
  Effect.tap(connect(url), (peer) => peer.ask({ type: "auth", token }))

/** `delegate JSON` calls `subagent` and answers with its result, `hang` never ends, and the rest is echoed. */
export const obedient = ({ latest, messages }: ScriptedRequest): Reply => {
  const last = messages.at(-1)!
  if (last.role === "tool") return Reply.text(last.text)
  if (latest.startsWith("delegate ")) return Reply.call("subagent", latest.slice("delegate ".length))
  if (latest.startsWith("bash ")) return Reply.call("bash", { command: latest.slice("bash ".length) })
  return latest === "hang" ? Reply.hang() : Reply.text(`echo: ${latest}`)
}

export const delegate = (prompt: string, rest: object = {}) => `delegate ${JSON.stringify({ prompt, ...rest })}`

/** A daemon in this process, over a scripted model, with one client logged in. */
export const makeDaemon = Effect.fnUntraced(function* (
  script: Script = obedient,
  options: AgentOptions = {},
  env: Record<string, string> = {}
) {
  const stage = yield* makeStage(script, env)
  const agent = yield* stage.start(options)
  yield* Effect.provideService(serve({}), Agent, agent)
  const address = addressIn(stage.home)
  const task = (session_id: string, prompt: string) => ({ type: "task", session_id, cwd: stage.workspace, prompt })
  return { ...stage, agent, address, task, peer: yield* logIn(address) }
})
