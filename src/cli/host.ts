import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Agent, type SetupError } from "../agent/Agent.ts"
import { loadSettings } from "../config/Settings.ts"
import { beReachable } from "../daemon/privateSocket.ts"
import { agentOptions, type HostFlags } from "./flags.ts"
import { sharedFor } from "./locate.ts"

type OnHost = <A, E>(
  work: Effect.Effect<A, E, Agent | Scope.Scope>,
  flags?: HostFlags
) => Effect.Effect<A, E | SetupError>

/** Runs a command on the bundled host, as its flags configure it. It can look into a cluster's home. */
export const withAgent: OnHost = (work, flags = {}) =>
  Effect.flatMap(Effect.flatMap(loadSettings(agentOptions(flags)), sharedFor), (shared) =>
    Effect.provide(Effect.scoped(work), Agent.layerWith({ ...agentOptions(flags), shared }))
  )

/** For a command that runs turns, which other terminals can then watch and steer. */
export const asOwner: OnHost = (work, flags = {}) =>
  Effect.provide(Effect.scoped(Effect.zipRight(beReachable, work)), Agent.layerWith(agentOptions(flags)))
