import type { InvalidArguments } from "../delegation/Arguments.ts"
import type { NotPermitted } from "../delegation/errors.ts"
import type { RootTurnError } from "../delegation/rootTurn.ts"
import type { ModelNotConfigured } from "../model/Model.ts"
import type { WorkspaceRefused } from "../sandbox/Policy.ts"
import type { ClaimError } from "../sessions/roots.ts"

export type SessionError = ClaimError | WorkspaceRefused | InvalidArguments

export type TurnError = SessionError | RootTurnError | NotPermitted | ModelNotConfigured
