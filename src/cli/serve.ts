import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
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
  readonly cluster?: string
}

const start = Effect.fnUntraced(function* (input: Input) {
  const { tokenFile, log, allowGrants, cluster } = input
  const options = { ...agentOptions(input), tokenFile, log, allowGrants }
  if (cluster === undefined)
    return yield* Effect.provide(Daemon.serve(input), yield* Layer.build(Agent.layerWith(options)))
  const { serveNode } = yield* Effect.promise(() => import("../cluster/Node.ts"))
  return yield* serveNode({ ...input, cluster }, options)
})

const work = Effect.fnUntraced(function* (input: Input, seconds: number) {
  // Ctrl-C never waits, and cuts short a drain that SIGTERM began.
  const ctrlC = yield* Effect.makeLatch()
  process.once("SIGINT", () => ctrlC.unsafeOpen())
  const { url, file, drain } = yield* start(input)
  const drained = within(Effect.race(ctrlC.await, drain), Duration.seconds(seconds), () => undefined)
  if (seconds > 0) yield* Effect.addFinalizer(() => Effect.ignore(drained))
  yield* print(`Listening on ${url}. The token is in ${inline(file)}.`)
  return yield* Effect.never
}, Effect.scoped)

export const serve = (input: Input): Effect.Effect<never, unknown> => {
  const { drain = 0 } = input
  return drain >= 0 && drain <= maxSeconds
    ? work(input, drain)
    : new Refused({ message: `--drain takes seconds from 0 to ${maxSeconds}.` })
}
