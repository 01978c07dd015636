import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Settings } from "../config/Settings.ts"
import type { Turn } from "../delegation/SessionHost.ts"
import type { Workspace } from "../delegation/Workspace.ts"
import type { Home } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import type { Sessions } from "../sessions/Sessions.ts"
import type { Track } from "../tools/WorkTool.ts"

/** The bundled host's snapshots. */
export interface Changes {
  /** Undefined when the operator has turned snapshots off. */
  readonly workspace: Workspace["Type"] | undefined
  readonly trackFor: (meta: Meta, turn: Turn) => Track
}

export const makeChanges = (
  _settings: Settings,
  _home: Home,
  _sessions: Sessions
): Effect.Effect<Changes, never, Scope.Scope> =>
  Effect.succeed({ workspace: undefined, trackFor: () => (work) => work })
