import { createHash, timingSafeEqual } from "node:crypto"
import type { Duplex } from "node:stream"
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { WebSocket } from "ws"
import type { Tagged } from "../delegation/Result.ts"
import type { Backend, Order } from "./Backend.ts"
import { BadFrame, ShuttingDown, Unauthorized } from "./errors.ts"
import { type Echo, failureOf, type Request, readFrame } from "./frames.ts"
import { makeOutbox } from "./Outbox.ts"

const authSeconds = 10
const bytesBeforeAuth = 4096
const policyViolation = 1008

export interface Connection {
  readonly socket: WebSocket
  readonly stream: Duplex
  readonly backend: Backend
  /** Without one the client is trusted from the start, and any `auth` will do. */
  readonly token: string | undefined
  /** Closes when the client leaves. */
  readonly scope: Scope.Scope
  /** Starts a request at once, in a fiber that outlives the connection. */
  readonly fork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.RuntimeFiber<A, E>
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest()

/** Digests have one length, so the time taken says nothing about the token. */
export const isToken = (given: string, token: string): boolean => timingSafeEqual(digest(given), digest(token))

/** Serves one client until it leaves. Requests start in the order in which they arrive, and only a `send` waits for another. */
export const serveConnection = ({ socket, stream, backend, token, scope, fork }: Connection): void => {
  const client = makeOutbox(socket, stream)
  let state: "new" | "trusted" | "refused" = token === undefined ? "trusted" : "new"
  let bytes = 0

  const fail = (echo: Echo, cause: Cause.Cause<Tagged>): void =>
    client.reply({ type: "error", ...echo, ...failureOf(cause, () => new ShuttingDown()) })

  const refuse = (echo: Echo, problem: string): void => {
    state = "refused"
    fail(echo, Cause.fail(new Unauthorized({ problem })))
    socket.close(policyViolation, "Unauthorized")
  }

  const deadline = Effect.map(Effect.sleep(Duration.seconds(authSeconds)), () => {
    if (state === "new") refuse({}, `No auth frame came within ${authSeconds}s.`)
  })
  if (state === "new") fork(Effect.forkIn(deadline, scope))

  // This runs after `ws` has read the same chunk, so a large frame that follows `auth` at once is not counted.
  const limitStranger = (chunk: Buffer): void => {
    bytes += chunk.length
    if (state !== "trusted" && bytes > bytesBeforeAuth) socket.terminate()
  }

  const authenticate = (echo: Echo, request: Request | undefined): void => {
    if (request?.type !== "auth") return refuse(echo, "The first frame was not auth.")
    if (token !== undefined && !isToken(request.token, token)) return refuse(echo, "The token is wrong.")
    state = "trusted"
    client.reply({ type: "auth_ok", ...echo })
  }

  let lastSend: Effect.Effect<void> = Effect.void

  /** Messages reach a mailbox in the order in which they were sent. */
  const inOrder = <A, E>(sending: Effect.Effect<A, E>): Effect.Effect<A, E> => {
    const [earlier, sent] = [lastSend, Effect.unsafeMakeLatch()]
    lastSend = sent.await
    return Effect.ensuring(Effect.zipRight(earlier, sending), sent.open)
  }

  const dispatch = (echo: Echo, request: Order): void => {
    if (request.type === "watch") client.watches.add(request.session_id)
    const work = Scope.extend(
      Effect.suspend(() => backend(request, client)),
      scope
    )
    fork(request.type === "send" ? inOrder(work) : work).addObserver(
      Exit.match({
        onFailure: (cause) => {
          if (request.type === "watch") client.watches.delete(request.session_id)
          fail(echo, cause)
        },
        onSuccess: (reply) => reply && client.reply({ ...echo, ...reply })
      })
    )
  }

  socket.on("message", (data: Buffer) => {
    if (state === "refused") return
    const { echo, request: decoded } = readFrame(data.toString())
    if (state === "new") return authenticate(echo, Either.getOrUndefined(decoded))
    if (Either.isLeft(decoded)) return fail(echo, Cause.fail(decoded.left))
    const request = decoded.right
    const repeated = (problem: string): void => fail(echo, Cause.fail(new BadFrame({ problem })))
    if (request.type === "auth")
      return token === undefined ? authenticate(echo, request) : repeated("this connection has already sent auth")
    if (request.type === "watch" && client.watches.has(request.session_id))
      return repeated("this connection already watches that session")
    dispatch(echo, request)
  })
  stream.on("data", limitStranger)
  // For a frame that is too large or breaks the protocol, `ws` has already sent the close code that says so.
  socket.on("error", () => {})
}
