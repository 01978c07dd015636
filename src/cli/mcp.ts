import * as Effect from "effect/Effect"
import { maxSeconds } from "../delegation/Arguments.ts"
import { serveMcp } from "../mcp/Mcp.ts"
import type { TurnFlags } from "./flags.ts"
import { asOwner } from "./host.ts"
import { Refused } from "./Refused.ts"

interface Input extends TurnFlags {
  readonly session?: string
  readonly wait?: number
}

/** MCP clients commonly cancel a call at 60 seconds. */
const defaultWaitSeconds = 50

export const mcp = (input: Input): Effect.Effect<void, unknown> => {
  const { session: sessionId, workspace, sandbox, wait: waitSeconds = defaultWaitSeconds } = input
  return waitSeconds >= 0 && waitSeconds <= maxSeconds
    ? asOwner(serveMcp({ sessionId, workspace, sandbox, waitSeconds }), input)
    : Effect.fail(new Refused({ message: `--wait takes seconds from 0 to ${maxSeconds}.` }))
}
