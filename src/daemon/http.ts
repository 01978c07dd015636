import { createServer, type Server } from "node:http"
import { type AddressInfo, isIPv6 } from "node:net"
import type * as HttpApp from "@effect/platform/HttpApp"
import * as HttpRouter from "@effect/platform/HttpRouter"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { codeOf, messageOf } from "../delegation/text.ts"
import { CannotListen } from "./errors.ts"

export interface Listening {
  /** Its `upgrade` event is the caller's to take. */
  readonly server: Server
  readonly port: number
  readonly url: string
}

const reasons: Readonly<Record<string, string>> = {
  EADDRINUSE: "it is in use",
  EADDRNOTAVAIL: "this machine has no such address"
}

export const cannotListen = (at: { readonly host: string; readonly port: number }, cause: unknown): CannotListen =>
  new CannotListen({ ...at, reason: reasons[codeOf(cause) ?? ""] ?? messageOf(cause) })

const say = (status: number, line: string) => HttpServerResponse.text(`${line}\n`, { status })

/** The probes need no token, so they tell nothing but `whyNotReady`. */
export const probes = (whyNotReady: () => string | undefined) =>
  HttpRouter.empty.pipe(
    HttpRouter.get("/healthz", say(200, "ok")),
    HttpRouter.get(
      "/readyz",
      Effect.map(Effect.sync(whyNotReady), (reason) => (reason === undefined ? say(200, "ok") : say(503, reason)))
    ),
    HttpRouter.all("/", say(426, "Connect with a WebSocket client."))
  )

export const listen: (
  at: { readonly host: string; readonly port: number },
  app: HttpApp.Default<unknown>
) => Effect.Effect<Listening, CannotListen, Scope.Scope> = Effect.fnUntraced(function* (at, app) {
  if (at.port < 0 || at.port > 65_535) return yield* new CannotListen({ ...at, reason: "ports go from 0 to 65535" })
  const server = createServer(yield* NodeHttpServer.makeHandler(app))
  yield* Effect.mapError(
    NodeHttpServer.make(() => server, at),
    ({ cause }) => cannotListen(at, cause)
  )
  // A request that is never finished would hold up the close.
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
  // Failing to accept one connection, as when descriptors run out, must not end the turns of all the others.
  server.on("error", (error) => process.emitWarning(error))
  const { address, port } = server.address() as AddressInfo
  return { server, port, url: `ws://${isIPv6(address) ? `[${address}]` : address}:${port}` }
})
