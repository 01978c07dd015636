import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { createServer, type Server } from "node:http"
import type { AddressInfo } from "node:net"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { type ServerOptions, WebSocketServer } from "ws"
import { Agent } from "../agent/Agent.ts"
import { codeOf, messageOf } from "../delegation/text.ts"
import { claimHome, publishAddress } from "./address.ts"
import { serveConnection } from "./connection.ts"
import { CannotListen, type DaemonError } from "./errors.ts"
import type { Hub } from "./operations.ts"
import { type Fork, makeTasks } from "./Tasks.ts"

const host = "127.0.0.1"
const goingAway = 1001

const socketOptions: ServerOptions & { readonly closeTimeout: number } = {
  noServer: true,
  // Room for the longest prompt, even with every character escaped.
  maxPayload: 8 * 2 ** 20,
  // Milliseconds for which a client that has stopped reading can delay a close.
  closeTimeout: 2000,
  // Browsers always send an origin, and let any page connect to loopback.
  verifyClient: ({ origin }, decide) => decide(origin === undefined, 403, "Requests with an Origin are refused.")
}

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
  const sockets = new WebSocketServer(socketOptions)
  const server = yield* Effect.acquireRelease(listen(port), (server) => hangUp(server, sockets))

  yield* Effect.addFinalizer(() => log("daemon stopped"))
  const fibers = yield* FiberSet.make()
  const run = yield* FiberSet.runtime(fibers)()
  const fork: Fork = (effect) => run(Effect.interruptible(effect))
  let isClosing = false
  yield* Effect.addFinalizer(() => {
    isClosing = true
    // The first close gives running turns their reason, and the second takes any that were just opening.
    return Effect.all([
      log(`daemon stopping, with ${hub.tasks.running.size} tasks running`),
      agent.closeAll,
      Effect.suspend(() => Fiber.interruptAll([...fibers])),
      agent.closeAll
    ])
  })

  const hub: Hub = {
    agent,
    tasks: makeTasks(agent, fork),
    fork,
    token: randomBytes(32).toString("hex"),
    connections: () => sockets.clients.size,
    isClosing: () => isClosing
  }
  server.on("upgrade", (request, stream, head) =>
    sockets.handleUpgrade(request, stream, head, (socket) => serveConnection(hub, socket, stream))
  )
  const url = `ws://${host}:${(server.address() as AddressInfo).port}`
  yield* log(`daemon started on ${url}`)
  return { url, file: yield* publishAddress(agent.home, { url, token: hub.token, pid: process.pid }) }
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

const hangUp = (server: Server, sockets: WebSocketServer): Effect.Effect<void> =>
  Effect.async((resume) => {
    sockets.close()
    for (const socket of sockets.clients) socket.close(goingAway, "The daemon is shutting down")
    server.close(() => resume(Effect.void)).closeAllConnections()
  })
