// Asks and watches whichever process owns a session: `run`, `chat`, `mcp` or `serve`.
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { WebSocket } from "ws"
import type { Listener } from "../delegation/Event.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import { within } from "../delegation/within.ts"
import { onDisk } from "../sessions/disk.ts"
import { SessionLocked } from "../sessions/errors.ts"
import { type Home, isRootId, lockPath, rootDir } from "../sessions/Home.ts"
import { liveHolder, pidOf } from "../sessions/lock.ts"
import { daemonLock } from "./address.ts"
import { dialAnyNode } from "./anyNode.ts"
import { OwnerUnreachable } from "./errors.ts"
import { type EventFrame, eventIn } from "./events.ts"
import type { Replies, Reply, Request } from "./frames.ts"
import { connectTo } from "./privateSocket.ts"

const replySeconds = 30

/** The owner's `error` frame, under the tag and with the message that the error had there. */
export class OwnerRefusal extends Error {
  readonly _tag: string

  constructor(tag: string, message: string) {
    super(message)
    this._tag = tag
  }
}

/** `SessionLocked` is for an owner that takes no requests, such as a program that embeds the library. */
export type AskError = OwnerRefusal | OwnerUnreachable | SessionLocked | StorageFailed

const holderOf = (lock: string): Effect.Effect<string | undefined, StorageFailed> =>
  onDisk(lock, () => liveHolder(lock))

const sessionLock = (home: Home, id: string): string => lockPath(rootDir(home, id))

interface Line {
  readonly holder: string
  /** Its handshake is still under way, so listeners that are added at once miss nothing. */
  readonly socket: WebSocket
}

const dial = (home: Home, sessionId: string, lock: string): Effect.Effect<Line | undefined, AskError, Scope.Scope> =>
  Effect.gen(function* () {
    if (home.shared !== undefined) return yield* dialAnyNode(home, home.shared)
    const holder = isRootId(sessionId) ? yield* holderOf(lock) : undefined
    if (holder === undefined) return undefined
    const { WebSocket } = yield* Effect.promise(() => import("ws"))
    const stream = yield* Effect.acquireRelease(
      Effect.promise(() => connectTo(home, holder).catch(() => undefined)),
      (stream) => Effect.sync(() => stream?.destroy())
    )
    if (stream !== undefined) {
      const socket = new WebSocket("ws://owner", { createConnection: () => stream, maxPayload: 0 })
      return { holder, socket: socket.on("error", () => {}) }
    }
    // A process that is ending closes its socket just before it gives up its sessions.
    yield* Effect.sleep("250 millis")
    if ((yield* holderOf(lock)) !== holder) return yield* dial(home, sessionId, lock)
    return yield* new SessionLocked({ sessionId, pid: pidOf(holder) })
  })

type Frame = Reply | EventFrame | { readonly type: "dropped" }

/** Sends a request and waits for its reply. `onOther` gets all other frames, for as long as the line is open. */
const exchange = (
  { holder, socket }: Line,
  request: Request,
  onOther: (frame: Frame) => void
): Effect.Effect<Reply, AskError> => {
  const unreachable = (reason: string): OwnerUnreachable => new OwnerUnreachable({ pid: pidOf(holder), reason })
  const id = "ask"
  const reply = Effect.async<Reply, AskError>((resume) => {
    const send = (): void => socket.send(JSON.stringify({ ...request, id }))
    if (socket.readyState === socket.OPEN) send()
    socket.on("open", send).on("close", () => resume(unreachable("it closed the connection")))
    socket.on("message", (data: Buffer) => {
      const frame = JSON.parse(data.toString()) as Frame
      if (!("id" in frame) || frame.id !== id) onOther(frame)
      else if (frame.type === "error") resume(Effect.fail(new OwnerRefusal(frame.error, frame.message)))
      else resume(Effect.succeed({ ...frame, id: request.id }))
    })
  })
  return within(reply, Duration.seconds(replySeconds), () => unreachable(`nothing came in ${replySeconds}s`))
}

type AboutSession = Request<keyof Replies> & { readonly session_id: string }

const askHolder = <R extends AboutSession>(
  home: Home,
  lock: string,
  request: R
): Effect.Effect<Replies[R["type"]] | undefined, AskError> =>
  Effect.gen(function* () {
    const line = yield* dial(home, request.session_id, lock)
    return line && ((yield* exchange(line, request, () => {})) as Replies[R["type"]])
  }).pipe(Effect.scoped)

/** Puts one request to the session's owner. `undefined` means that it has none, so the caller may open it. */
export const askOwner = <R extends AboutSession>(
  home: Home,
  request: R
): Effect.Effect<Replies[R["type"]] | undefined, AskError> =>
  askHolder(home, sessionLock(home, request.session_id), request)

/** The same to the home's daemon, if there is one. */
export const askDaemon: typeof askOwner = (home, request) => askHolder(home, daemonLock(home), request)

/** Whether the daemon has a task for the session. While that is queued, the session may have no owner, or not exist. */
export const hasTask = (home: Home, sessionId: string): Effect.Effect<boolean> =>
  Effect.match(askDaemon(home, { type: "status", session_id: sessionId }), {
    onSuccess: (status) => status?.running === true,
    onFailure: () => false
  })

export interface Watch {
  /** Waits until the events stop: the owner has ended or given the session up, or some were dropped. Then watch again. */
  readonly ended: Effect.Effect<void>
}

/**
 * Gives `listener` the session's snapshot, returns, and goes on with its events until the scope closes.
 * `undefined` means that it has no owner, so all that there is to know is on disk.
 */
export const watchOwner: (
  home: Home,
  sessionId: string,
  listener: Listener
) => Effect.Effect<Watch | undefined, AskError, Scope.Scope> = Effect.fnUntraced(function* (home, sessionId, listener) {
  const lock = sessionLock(home, sessionId)
  const line = yield* dial(home, sessionId, lock)
  if (line === undefined) return undefined
  const ended = Effect.unsafeMakeLatch()
  line.socket.on("close", () => ended.unsafeOpen())
  yield* exchange(line, { type: "watch", session_id: sessionId }, (frame) =>
    frame.type === "dropped" ? ended.unsafeOpen() : listener(eventIn(frame as EventFrame))
  )
  // A node follows a session wherever it moves.
  if (home.shared !== undefined) return { ended: ended.await }
  const isGivenUp = Effect.map(holderOf(lock), (holder) => holder !== line.holder)
  yield* Effect.repeat(Effect.delay(isGivenUp, "1 second"), { until: (isSo) => isSo }).pipe(
    Effect.ignore,
    Effect.zipRight(ended.open),
    Effect.interruptible,
    Effect.forkScoped
  )
  return { ended: ended.await }
})
