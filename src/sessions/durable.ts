import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { type Host, SessionHost } from "../delegation/SessionHost.ts"
import { Workspace } from "../delegation/Workspace.ts"
import { Delegation, type DelegationOptions } from "../workers/Delegation.ts"
import { WorkerStore } from "../workers/WorkerStore.ts"
import { fileStore } from "./fileStore.ts"

/** A `Delegation` that keeps its workers in files, for as long as the scope lasts. */
export const durableDelegation = (
  host: Host,
  options: DelegationOptions,
  workspace?: Workspace["Type"]
): Effect.Effect<Delegation["Type"], never, Scope.Scope> =>
  Delegation.layerWith(options).pipe(
    Layer.provide([
      Layer.succeed(SessionHost, host),
      Layer.succeed(WorkerStore, fileStore),
      workspace ? Layer.succeed(Workspace, workspace) : Layer.empty
    ]),
    Layer.build,
    Effect.map(Context.get(Delegation))
  )
