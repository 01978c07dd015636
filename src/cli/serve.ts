import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import * as Daemon from "../daemon/Daemon.ts"
import { maxSeconds } from "../delegation/Arguments.ts"
import { within } from "../delegation/within.ts"
import { agentOptions, type HostFlags } from "./flags.ts"
import { print } from "./output.ts"
import { Refused } from "./Refused.ts"
import { inline } from "./text.ts"

interface Input extends HostFlags, Daemon.DaemonOptions {
  readonly tokenFile?: string
  readonly log?: string
  readonly allowGrants?: boolean
  readonly drain?: number
}

const work = Effect.fnUntraced(function* (input: Input, seconds: number) {
  // Ctrl-C never waits, and cuts short a drain that SIGTERM began.
  const ctrlC = yield* Effect.makeLatch()
  process.once("SIGINT", () => ctrlC.unsafeOpen())
  const { url, file, drain } = yield* Daemon.serve(input)
  const drained = within(Effect.race(ctrlC.await, drain), Duration.seconds(seconds), () => undefined)
  if (seconds > 0) yield* Effect.addFinalizer(() => Effect.ignore(drained))
  yield* print(`Listening on ${url}. The token is in ${inline(file)}.`)
  return yield* Effect.never
}, Effect.scoped)

export const serve = (input: Input): Effect.Effect<never, unknown> => {
  const { tokenFile, log, allowGrants, drain = 0 } = input
  return drain >= 0 && drain <= maxSeconds
    ? Effect.provide(work(input, drain), Agent.layerWith({ ...agentOptions(input), tokenFile, log, allowGrants }))
    : new Refused({ message: `--drain takes seconds from 0 to ${maxSeconds}.` })
}
