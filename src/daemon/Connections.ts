import type { IncomingMessage } from "node:http"
import type { Duplex } from "node:stream"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { type ServerOptions, WebSocketServer } from "ws"
import { within } from "../delegation/within.ts"
import type { Backend } from "./Backend.ts"
import { type Connection, serveConnection } from "./connection.ts"
import { ShuttingDown } from "./errors.ts"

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

/** A listener for an HTTP server's `upgrade` event. */
export type Upgrade = (request: IncomingMessage, stream: Duplex, head: Buffer) => void

/** The clients of one process, whichever server they came in by. */
export interface Connections {
  readonly count: () => number
  readonly upgrade: (backend: Backend, token: string | undefined) => Upgrade
}

/**
 * This uses `ws` itself, since the sockets of `@effect/platform` can neither limit a frame nor tell how much a client
 * has yet to read. Closing the scope answers the requests that are under way, and then hangs up.
 */
export const makeConnections: Effect.Effect<Connections, never, Scope.Scope> = Effect.gen(function* () {
  const sockets = new WebSocketServer(socketOptions)
  const runClient = yield* FiberSet.makeRuntime()
  yield* Effect.addFinalizer(() =>
    Effect.async<void>((resume) => {
      sockets.close(() => resume(Effect.void))
      for (const socket of sockets.clients) socket.close(goingAway, "The daemon is shutting down")
    })
  )
  const requests = yield* FiberSet.make()
  const runRequest = yield* FiberSet.runtime(requests)()
  const fork: Connection["fork"] = (effect) => runRequest(Effect.interruptible(effect))
  let isClosing = false
  // A `cancel` can be the very thing that ends this process, and is still owed its reply.
  yield* Effect.addFinalizer(() => {
    isClosing = true
    return Effect.ignore(within(FiberSet.awaitEmpty(requests), "5 seconds", () => undefined))
  })

  return {
    count: () => sockets.clients.size,
    upgrade: (open, token) => (request, stream, head) =>
      sockets.handleUpgrade(request, stream, head, (socket) => {
        const backend: Backend = (order, client) => (isClosing ? new ShuttingDown() : open(order, client))
        const served = Effect.scopedWith((scope) =>
          Effect.async<void>((resume) => {
            serveConnection({ socket, stream, backend, token, scope, fork })
            socket.on("close", () => resume(Effect.void))
          })
        )
        runClient(Effect.interruptible(served))
      })
  }
})
