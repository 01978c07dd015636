import * as Effect from "effect/Effect"
import * as Daemon from "../daemon/Daemon.ts"
import type { HostFlags } from "./flags.ts"
import { print } from "./output.ts"
import { inline } from "./text.ts"
import { withAgent } from "./turns.ts"

export const serve = (input: HostFlags & { readonly port?: number }): Effect.Effect<never, unknown> =>
  Daemon.serve(input).pipe(
    Effect.flatMap(({ url, file }) => print(`Listening on ${url}. The token is in ${inline(file)}.`)),
    Effect.zipRight(Effect.never),
    (work) => withAgent(work, input)
  )
