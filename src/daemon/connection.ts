import { createHash, timingSafeEqual } from "node:crypto"
import type { Duplex } from "node:stream"
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as FiberId from "effect/FiberId"
import type { WebSocket } from "ws"
import type { Tagged } from "../delegation/Result.ts"
import { BadFrame, ShuttingDown, Unauthorized } from "./errors.ts"
import { type Echo, failureOf, type Replies, type Request, readFrame } from "./frames.ts"
import { makeOutbox } from "./Outbox.ts"
import { cancel, type Hub, remove, send, status, undo } from "./operations.ts"

const authSeconds = 10
const bytesBeforeAuth = 4096
const policyViolation = 1008

const digest = (text: string): Buffer => createHash("sha256").update(text).digest()

/** Digests have one length, so the time taken says nothing about the token. */
const isToken = (given: string, token: string): boolean => timingSafeEqual(digest(given), digest(token))

/** Serves one client until it leaves. Requests start in the order in which they arrive, and only a `send` waits for another. */
export const serveConnection = (hub: Hub, socket: WebSocket, stream: Duplex): void => {
  const client = makeOutbox(socket, stream)
  let state: "new" | "trusted" | "refused" = "new"
  let bytes = 0

  const fail = (echo: Echo, cause: Cause.Cause<Tagged>): void =>
    client.reply({ type: "error", ...echo, ...failureOf(cause, () => new ShuttingDown()) })

  const refuse = (echo: Echo, problem: string): void => {
    state = "refused"
    fail(echo, Cause.fail(new Unauthorized({ problem })))
    socket.close(policyViolation, "Unauthorized")
  }

  const deadline = hub.fork(
    Effect.map(Effect.sleep(Duration.seconds(authSeconds)), () => {
      if (state === "new") refuse({}, `No auth frame came within ${authSeconds}s.`)
    })
  )

  // This runs after `ws` has read the same chunk, so a large frame that follows `auth` at once is not counted.
  const limitStranger = (chunk: Buffer): void => {
    bytes += chunk.length
    if (state !== "trusted" && bytes > bytesBeforeAuth) socket.terminate()
  }

  const authenticate = (echo: Echo, request: Request | undefined): void => {
    if (request?.type !== "auth") return refuse(echo, "The first frame was not auth.")
    if (!isToken(request.token, hub.token)) return refuse(echo, "The token is wrong.")
    state = "trusted"
    deadline.unsafeInterruptAsFork(FiberId.none)
    client.reply({ type: "auth_ok", ...echo })
  }

  const answer = (echo: Echo, operation: Effect.Effect<Replies[keyof Replies], Tagged>): undefined => {
    hub.fork(operation).addObserver(
      Exit.match({
        onFailure: (cause) => fail(echo, cause),
        onSuccess: (reply) => client.reply({ ...reply, ...echo })
      })
    )
  }

  let lastSend: Effect.Effect<void> = Effect.void

  /** Messages reach a mailbox in the order in which they were sent. */
  const inOrder = <A, E>(sending: Effect.Effect<A, E>): Effect.Effect<A, E> => {
    const [earlier, sent] = [lastSend, Effect.unsafeMakeLatch()]
    lastSend = sent.await
    return Effect.ensuring(Effect.zipRight(earlier, sending), sent.open)
  }

  /** Returns the refusal, if the request is refused at once. */
  const dispatch = (echo: Echo, request: Request): Tagged | undefined => {
    if (hub.isClosing()) return new ShuttingDown()
    switch (request.type) {
      case "auth":
        return new BadFrame({ problem: "this connection has already sent auth" })
      case "task":
        return hub.tasks.start(request, client)
      case "follow":
        return hub.tasks.follow(request, client)
      case "cancel":
        return answer(echo, cancel(hub, request, client))
      case "send":
        return answer(echo, inOrder(send(hub, request, client)))
      case "delete":
        return answer(echo, remove(hub, request, client))
      case "undo":
        return answer(echo, undo(hub, request, client))
      case "status":
        return answer(echo, status(hub, request, client))
    }
  }

  socket.on("message", (data: Buffer) => {
    if (state === "refused") return
    const { echo, request } = readFrame(data.toString())
    if (state === "new") return authenticate(echo, Either.getOrUndefined(request))
    const refusal = Either.isLeft(request) ? request.left : dispatch(echo, request.right)
    if (refusal !== undefined) fail(echo, Cause.fail(refusal))
  })
  stream.on("data", limitStranger)
  // For a frame that is too large or breaks the protocol, `ws` has already sent the close code that says so.
  socket.on("error", () => {})
  socket.on("close", () => {
    deadline.unsafeInterruptAsFork(FiberId.none)
    hub.tasks.leave(client)
  })
}
