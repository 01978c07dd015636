import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type { Agent } from "../agent/Agent.ts"
import type { Tagged } from "../delegation/Result.ts"
import type { Client, Order } from "./Backend.ts"
import { askOwner } from "./client.ts"
import type { Replies, Request } from "./frames.ts"
import { localBackend } from "./local.ts"

const nobody: Client = { reply: constVoid, event: constVoid, watched: constVoid }

/** Has the session's owner carry out a request. If it has none, `agent` opens the session and does. */
export const perform = <R extends Request<keyof Replies> & { readonly session_id: string }>(
  agent: Agent["Type"],
  request: R
): Effect.Effect<Replies[R["type"]], Tagged> =>
  Effect.flatMap(
    askOwner(agent.home, request),
    (reply): Effect.Effect<unknown, Tagged> =>
      reply === undefined
        ? Effect.scoped(localBackend(agent, () => 0, undefined)(request as Order, nobody))
        : Effect.succeed(reply)
  ) as Effect.Effect<Replies[R["type"]], Tagged>
