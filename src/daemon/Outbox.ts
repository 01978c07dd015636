import type { Duplex } from "node:stream"
import type { WebSocket } from "ws"
import type { Event as AgentEvent } from "../delegation/Event.ts"
import { eventFrame, type Reply } from "./frames.ts"

/** Bytes that a client has yet to read. Past the first it misses events, and past the second it is cut off. */
const backlogLimits = { events: 8 * 2 ** 20, replies: 64 * 2 ** 20 }

/** The way to one client. Nothing here waits, so a slow client stalls nobody. */
export interface Outbox {
  /** Only what is already waiting counts against the limit, so a reply of any size reaches a client that reads. */
  readonly reply: (frame: Reply) => void
  /** The next frame after a gap is a `dropped` frame with the number of events missed. */
  readonly event: (event: AgentEvent) => void
}

export const makeOutbox = (socket: WebSocket, stream: Duplex): Outbox => {
  let dropped = 0

  const write = (frame: object): void => {
    if (socket.readyState !== socket.OPEN) return
    // All frames of one pass of the event loop leave in one system call.
    if (stream.writableCorked === 0) {
      stream.cork()
      setImmediate(() => stream.uncork())
    }
    if (dropped > 0) socket.send(JSON.stringify({ type: "dropped", events: dropped }))
    dropped = 0
    socket.send(JSON.stringify(frame))
  }

  return {
    reply: (frame) => (socket.bufferedAmount > backlogLimits.replies ? socket.terminate() : write(frame)),
    event: (event) => {
      if (socket.bufferedAmount > backlogLimits.events) dropped++
      else write(eventFrame(event))
    }
  }
}
