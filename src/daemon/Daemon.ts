import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { createServer, type Server } from "node:http"
import type { AddressInfo } from "node:net"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { Agent } from "../agent/Agent.ts"
import { codeOf, messageOf } from "../delegation/text.ts"
import { claimHome, publishAddress } from "./address.ts"
import type { Backend } from "./Backend.ts"
import { makeConnections } from "./Connections.ts"
import { CannotListen, type DaemonError, ShuttingDown } from "./errors.ts"
import { localBackend } from "./local.ts"
import { listenPrivately } from "./privateSocket.ts"
import { type Fork, makeTasks } from "./Tasks.ts"

const host = "127.0.0.1"

export interface Daemon {
  readonly url: string
  /** The path of `daemon.json`, which holds the token. */
  readonly file: string
}

/** Serves the agent on loopback. Closing the scope stops every turn, and sends each task's `done` before hanging up. */
export const serve: (options: {
  readonly port?: number | undefined
}) => Effect.Effect<Daemon, DaemonError, Agent | Scope.Scope> = Effect.fnUntraced(function* ({ port = 0 }) {
  const agent = yield* Agent
  const log = (message: string): Effect.Effect<void> =>
    agent.observe(Effect.annotateLogs(Effect.logInfo(message), { pid: process.pid }))
  yield* agent.observe(claimHome(agent.home))
  const server = yield* Effect.acquireRelease(listen(port), (server) =>
    Effect.sync(() => server.close().closeAllConnections())
  )
  const connections = yield* makeConnections

  yield* Effect.addFinalizer(() => log("daemon stopped"))
  const fibers = yield* FiberSet.make()
  const run = yield* FiberSet.runtime(fibers)()
  const fork: Fork = (effect) => run(Effect.interruptible(effect))
  let isClosing = false
  yield* Effect.addFinalizer(() => {
    isClosing = true
    // The first close gives running turns their reason, and the second takes any that were just opening.
    return Effect.all([
      log(`daemon stopping, with ${tasks.running.size} tasks running`),
      agent.closeAll,
      Effect.suspend(() => Fiber.interruptAll([...fibers])),
      agent.closeAll
    ])
  })

  const tasks = makeTasks(agent, fork)
  const local = localBackend(agent, connections.count, tasks)
  const backend: Backend = (request, client) => (isClosing ? new ShuttingDown() : local(request, client))
  const token = randomBytes(32).toString("hex")
  server.on("upgrade", connections.upgrade(backend, token))
  yield* agent.observe(listenPrivately(agent.home, connections.upgrade(backend, undefined)))
  const url = `ws://${host}:${(server.address() as AddressInfo).port}`
  yield* log(`daemon started on ${url}`)
  return { url, file: yield* publishAddress(agent.home, { url, token, pid: process.pid }) }
})

const listen = (port: number): Effect.Effect<Server, CannotListen> =>
  Effect.tryPromise({
    try: async () => {
      const server = createServer((_, response) => response.writeHead(426).end("Connect with a WebSocket client.\n"))
      await once(server.listen({ host, port }), "listening")
      // Failing to accept one connection, as when descriptors run out, must not end the turns of all the others.
      return server.on("error", (error) => process.emitWarning(error))
    },
    catch: (error) =>
      new CannotListen({ port, reason: codeOf(error) === "EADDRINUSE" ? "it is in use" : messageOf(error) })
  })
