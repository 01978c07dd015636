import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import { beReachable } from "../daemon/privateSocket.ts"
import { serve } from "../web/server.ts"
import type { HostFlags } from "./flags.ts"
import { print } from "./output.ts"
import { withAgent } from "./turns.ts"

/** Outside a cluster it is an owner too, since a message from the page can start a turn in a session that has none. */
export const ui = (input: HostFlags & { readonly port?: number }): Effect.Effect<never, unknown> =>
  Effect.flatMap(Agent, ({ home }) => (home.shared ? Effect.void : beReachable)).pipe(
    Effect.zipRight(serve({ port: input.port, assets: new URL("page/", import.meta.url) })),
    Effect.flatMap((address) => print(`Open ${address}`)),
    Effect.zipRight(Effect.never),
    (work) => withAgent(work, input)
  )
