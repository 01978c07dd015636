import type { Duplex } from "node:stream"
import type { WebSocket } from "ws"
import type { Event as AgentEvent } from "../delegation/Event.ts"
import type { Client } from "./Backend.ts"
import { eventFrame } from "./events.ts"

/** Bytes that a client has yet to read. Past the first it misses events, and past the second it is cut off. */
const backlogLimits = { events: 8 * 2 ** 20, replies: 64 * 2 ** 20 }

/**
 * Only what is already waiting counts against the limits, so a reply of any size reaches a client that reads.
 * The next frame after a gap is a `dropped` frame with the number of events missed.
 */
export interface Outbox extends Client {
  /** The sessions whose events come through `watched`, and so must not come twice. */
  readonly watches: Set<string>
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

  const watches = new Set<string>()
  const watched = (event: AgentEvent): void => {
    if (socket.bufferedAmount > backlogLimits.events) dropped++
    else write(eventFrame(event))
  }

  return {
    watches,
    watched,
    reply: (frame) => (socket.bufferedAmount > backlogLimits.replies ? socket.terminate() : write(frame)),
    event: (event) => (watches.has(event.session_id) ? undefined : watched(event))
  }
}
