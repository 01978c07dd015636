import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Listener } from "../delegation/Event.ts"
import type { Tagged } from "../delegation/Result.ts"
import type { Reply, Request } from "./frames.ts"

/** The way back to one client. Nothing here waits, so a slow client stalls nobody. */
export interface Client {
  readonly reply: (frame: Reply) => void
  /** An event of a task or a turn that the client started or follows. Left out if it watches that session. */
  readonly event: Listener
  /** An event of a session that it watches. */
  readonly watched: Listener
}

/** Every request but `auth`, which is the connection's own business. */
export type Order = Exclude<Request, { readonly type: "auth" }>

/**
 * Carries out one decoded request, and knows nothing of sockets. Requests, replies and events are all plain data.
 *
 * Requests start in the order of their arrival. The result is the direct reply, or nothing if that goes through
 * `client`, as it must when more frames follow it. The scope closes when the client leaves.
 */
export type Backend = (request: Order, client: Client) => Effect.Effect<Reply | undefined, Tagged, Scope.Scope>
