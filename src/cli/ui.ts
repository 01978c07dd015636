import * as Effect from "effect/Effect"
import { serve } from "../web/server.ts"
import type { HostFlags } from "./flags.ts"
import { print } from "./output.ts"
import { asOwner } from "./turns.ts"

/** It is an owner too, since a message from the page can start a turn in a session that has none. */
export const ui = (input: HostFlags & { readonly port?: number }): Effect.Effect<never, unknown> =>
  serve({ port: input.port, assets: new URL("page/", import.meta.url) }).pipe(
    Effect.flatMap((address) => print(`Open ${address}`)),
    Effect.zipRight(Effect.never),
    (work) => asOwner(work, input)
  )
