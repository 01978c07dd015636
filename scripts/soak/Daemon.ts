import { spawn } from "node:child_process"
import { once } from "node:events"
import { fileURLToPath } from "node:url"
import { WebSocket } from "ws"
import type { Worker } from "../../src/delegation/Worker.ts"
import { readText } from "../../src/sessions/disk.ts"
import { eventually, inTime } from "./waiting.ts"

export interface Place {
  readonly home: string
  readonly workspace: string
  readonly modelUrl: string
  readonly env: NodeJS.ProcessEnv
}

/** The fields that the soak reads, of any frame that the daemon sends. */
export interface Frame {
  readonly type: string
  readonly id?: number
  readonly session_id?: string
  readonly status?: string
  readonly answer?: string
  readonly error?: string
  readonly message?: string
  readonly worker?: string
  readonly path?: ReadonlyArray<string>
  readonly row?: Worker
  readonly tool?: string
  readonly arguments?: string
  readonly failed?: boolean
  readonly task_id?: string
  readonly duplicate?: boolean
  readonly text?: string
  readonly output?: string
  readonly question_id?: string
  readonly files?: ReadonlyArray<string>
  readonly conflicts?: ReadonlyArray<string>
  readonly tasks?: number
  readonly running_turns?: number
}

/** What a request fails with when the daemon has gone. */
export class Gone extends Error {}

export interface Daemon {
  readonly pid: number
  /** Gives the reply, which for a task is its `done`. */
  readonly ask: (request: Record<string, unknown>) => Promise<Frame>
  /** Hears every frame. */
  readonly listen: (listener: (frame: Frame) => void) => void
  readonly census: () => Promise<{ readonly fibers: number; readonly heap: number }>
  readonly hasExited: () => boolean
  /** Gives the exit code, or the signal that ended it. */
  readonly stop: (signal: NodeJS.Signals) => Promise<number | string>
}

const command = fileURLToPath(new URL("../../dist/bin/subagent.js", import.meta.url))
const probe = new URL("probe.js", import.meta.url).href

export interface Launch {
  /** The command up to `subagent`'s own arguments: Node with its flags, and whatever is to run that. */
  readonly node: readonly [string, ...Array<string>]
  readonly flags?: ReadonlyArray<string>
  /** Makes it a node of a cluster, at this address. */
  readonly cluster?: string
}

const probed: Launch = {
  node: [process.execPath, "--import", probe],
  flags: ["--allow-grants"]
}

/** Starts the built daemon, and connects to it. */
export const startDaemon = async ({ home, workspace, env }: Place, launch = probed): Promise<Daemon> => {
  const {
    node: [program, ...before],
    flags = [],
    cluster
  } = launch
  const args = [...before, command, "serve", "--port", "0", ...flags, ...(cluster ? ["--cluster", cluster] : [])]
  const child = spawn(program, args, { env, cwd: workspace, stdio: ["ignore", "ignore", "pipe", "ipc"] })
  const kill = (): boolean => child.kill("SIGKILL")
  process.on("exit", kill)
  child.on("exit", () => process.off("exit", kill))
  const exit = once(child, "exit").then(([code, signal]) => code ?? signal)
  let complaints = ""
  child.stderr?.on("data", (chunk) => (complaints += chunk))

  const file = cluster ? `${home}/nodes/${cluster.replace(":", "_")}.json` : `${home}/daemon.json`
  const address = () => JSON.parse(readText(file) ?? "{}")
  const isListening = () => address().pid === child.pid
  await eventually(() => child.exitCode !== null || isListening())
  if (!isListening()) throw new Error(`the daemon did not start: ${complaints}`)

  const socket = new WebSocket(address().url)
  await once(socket, "open")
  const listeners: Array<(frame: Frame) => void> = []
  const waiting = new Map<number | undefined, { resolve: (frame: Frame) => void; reject: (error: Gone) => void }>()
  const gone = () => new Gone(`the daemon has gone: ${complaints}`)
  let lastId = 0
  socket.on("message", (data: Buffer) => {
    const frame: Frame = JSON.parse(data.toString())
    for (const listener of listeners) listener(frame)
    if (frame.type === "accepted") return
    waiting.get(frame.id)?.resolve(frame)
    waiting.delete(frame.id)
  })
  // A killed daemon resets the connection, and `close` follows.
  socket.on("error", () => {})
  socket.on("close", () => {
    for (const { reject } of waiting.values()) reject(gone())
  })

  const ask: Daemon["ask"] = (request) =>
    inTime(
      JSON.stringify(request).slice(0, 200),
      new Promise((resolve, reject) => {
        if (socket.readyState !== socket.OPEN) return reject(gone())
        waiting.set(++lastId, { resolve, reject })
        socket.send(JSON.stringify({ ...request, id: lastId }))
      })
    )
  await ask({ type: "auth", token: address().token })

  return {
    pid: address().pid,
    ask,
    listen: (listener) => void listeners.push(listener),
    census: async () => {
      child.send("census")
      return (await inTime("the census", once(child, "message")))[0]
    },
    hasExited: () => (child.exitCode ?? child.signalCode) !== null,
    stop: (signal) => {
      child.kill(signal)
      return inTime(`stopping the daemon with ${signal}`, exit)
    }
  }
}
