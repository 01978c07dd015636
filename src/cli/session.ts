import * as Effect from "effect/Effect"
import { type Target, workspaceAt } from "../agent/enter.ts"
import { isPrompt } from "../delegation/Transcript.ts"
import { hasSession, historyOf, listSessions, readSession } from "../sessions/browse.ts"
import { type Home, isRootId, rootDir } from "../sessions/Home.ts"
import { readMeta } from "../sessions/Meta.ts"
import { newRootId } from "../sessions/roots.ts"
import type { TurnFlags } from "./flags.ts"
import { remark } from "./output.ts"
import { Refused } from "./Refused.ts"
import { inline } from "./text.ts"

export interface SessionFlags extends TurnFlags {
  readonly session?: string
  readonly continue: boolean
}

export type Session = Target & { readonly sessionId: string }

/** One that was only opened, or that an MCP client used, holds no conversation to continue. */
const latestIn = Effect.fnUntraced(function* (home: Home, workspace: string) {
  for (const { id } of yield* listSessions(home)) {
    const isHere = Effect.try(() => readMeta(rootDir(home, id)).workspace === workspace)
    if (!(yield* Effect.orElseSucceed(isHere, () => false))) continue
    if ((yield* historyOf(yield* readSession(home, id))).some(isPrompt)) return id
  }
  return yield* new Refused({
    message: `There is no conversation in ${workspace} yet. Leave out --continue to start one.`
  })
})

/** The session that the flags ask for. A mistyped id makes a new one, so that is said. */
export const chooseSession = Effect.fnUntraced(function* (home: Home, flags: SessionFlags) {
  const { session, sandbox, workspace: cwd = "." } = flags
  if (session !== undefined && isRootId(session) && !(yield* hasSession(home, session))) {
    yield* remark(inline(`Session ${session} is new. For the latest one here, use --continue.`))
  }
  const sessionId = flags.continue ? yield* latestIn(home, yield* workspaceAt(cwd)) : (session ?? newRootId())
  return { sessionId, cwd, sandbox } satisfies Session
})
