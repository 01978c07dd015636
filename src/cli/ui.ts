import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import { beReachable } from "../daemon/privateSocket.ts"
import { serve } from "../web/server.ts"
import type { HostFlags } from "./flags.ts"
import { withAgent } from "./host.ts"
import { print } from "./output.ts"

interface Input extends HostFlags {
  readonly port?: number
}

/** Outside a cluster it is an owner too, since a message from the page can start a turn in a session that has none. */
export const ui: (input: Input) => Effect.Effect<never, unknown> = Effect.fnUntraced(function* ({ port }) {
  const { home } = yield* Agent
  if (home.shared === undefined) yield* beReachable
  yield* print(`Open ${yield* serve({ port, assets: new URL("page/", import.meta.url) })}`)
  return yield* Effect.never
}, withAgent)
