// Starts llama.cpp and Ollama on loopback ports. Each is ended with its scope.

import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { type AddressInfo, createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { modelFile } from "./model.ts"
import { jinja, modelfile } from "./templates.ts"

const llamaServer = process.env.LLAMA_SERVER ?? "llama-server"
const ollama = process.env.OLLAMA ?? "ollama"

/** A folder that holds the model. */
const folderWith = (template: string) =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const folder = mkdtempSync(join(tmpdir(), "subagent-real-"))
      writeFileSync(join(folder, "model.gguf"), modelFile(template))
      writeFileSync(join(folder, "Modelfile"), modelfile)
      return folder
    }),
    (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
  )

const freePort = Effect.promise(async () => {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address() as AddressInfo
  await once(server.close(), "close")
  return port
})

/** Returns once `health` answers. Ollama ends its own runner on SIGTERM. */
const serve = Effect.fnUntraced(function* (
  command: ReadonlyArray<string>,
  cwd: string,
  env: NodeJS.ProcessEnv,
  health: string
) {
  const [program = "", ...args] = command
  const start = async () => {
    const child = spawn(program, args, { cwd, env, stdio: "ignore" })
    await once(child, "spawn")
    return { child, exited: once(child, "exit") }
  }
  yield* Effect.acquireRelease(
    Effect.tryPromise({ try: start, catch: () => new Error(`${program} did not start. See docs/providers.md.`) }),
    ({ child, exited }) =>
      Effect.promise(async () => {
        const overdue = setTimeout(() => child.kill("SIGKILL"), 20_000)
        if (child.kill()) await exited
        clearTimeout(overdue)
      })
  )
  yield* Effect.tryPromise((signal) => fetch(health, { signal })).pipe(
    Effect.filterOrFail(({ ok }) => ok),
    Effect.retry(Schedule.spaced("50 millis")),
    Effect.timeoutFail({ duration: "30 seconds", onTimeout: () => new Error(`${program} never answered`) })
  )
})

/** Gives the server's origin. */
export const startLlama = Effect.fnUntraced(function* (window: number, template: string = jinja) {
  const [folder, port] = [yield* folderWith(template), yield* freePort]
  const flags = `-m model.gguf --host 127.0.0.1 --port ${port} -t 1 -c ${window} -np 1 --jinja --offline`
  const origin = `http://127.0.0.1:${port}`
  yield* serve([llamaServer, ...flags.split(" ")], folder, { PATH: process.env.PATH, HOME: folder }, `${origin}/health`)
  return origin
})

/** Gives the origin of a server that has the model as `tiny`. */
export const startOllama = Effect.fnUntraced(function* (window: number) {
  const [folder, port] = [yield* folderWith(jinja), yield* freePort]
  const origin = `http://127.0.0.1:${port}`
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    OLLAMA_HOST: origin,
    OLLAMA_NO_CLOUD: "1",
    OLLAMA_CONTEXT_LENGTH: String(window)
  }
  yield* serve([ollama, "serve"], folder, env, `${origin}/api/version`)
  yield* Effect.promise((signal) => promisify(execFile)(ollama, ["create", "tiny"], { cwd: folder, env, signal }))
  return origin
})
