import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import { type InvalidSettings, loadSettings, type Settings } from "../config/Settings.ts"
import type { StorageFailed, UnknownWorker } from "../delegation/errors.ts"
import { unknownWorker } from "../delegation/lookup.ts"
import { ordinalOf } from "../delegation/Worker.ts"
import { hasSession, listSessions, readSession, type WorkerView, workerIn } from "../sessions/browse.ts"
import { clusterMark, type Home, openHome, type Shared } from "../sessions/Home.ts"
import { Refused } from "./Refused.ts"

/** The way into a cluster's database, if the home is a cluster's. */
export const sharedFor = (settings: Settings): Effect.Effect<Shared | undefined, InvalidSettings | StorageFailed> =>
  existsSync(clusterMark(settings.home))
    ? Effect.flatMap(
        Effect.promise(() => import("../cluster/shared.ts")),
        ({ visit }) => visit(settings)
      )
    : Effect.succeed(undefined)

export const homeFor = (settings: Settings): Effect.Effect<Home, InvalidSettings | StorageFailed> =>
  Effect.flatMap(sharedFor(settings), (shared) => openHome(settings.home, shared))

export const configuredHome: Effect.Effect<Home, InvalidSettings | StorageFailed> = Effect.flatMap(
  loadSettings(),
  homeFor
)

/** A root session, or a worker in it. */
export interface Located {
  readonly sessionId: string
  readonly worker: WorkerView | undefined
}

export type FoundWorker = Located & { readonly worker: WorkerView }

export type LocateError = Refused | UnknownWorker | StorageFailed

export const isWorkerId = (address: string): boolean => ordinalOf(address) > 0

export const requireSession = (home: Home, id: string): Effect.Effect<void, Refused | StorageFailed> =>
  Effect.flatMap(hasSession(home, id), (found) =>
    found ? Effect.void : new Refused({ message: `There is no session ${JSON.stringify(id)}. See \`subagent ls\`.` })
  )

const candidatesShown = 5

const search = Effect.fnUntraced(function* (home: Home, address: string) {
  const found: Array<FoundWorker> = []
  let damaged = 0
  for (const { id } of yield* listSessions(home)) {
    const session = yield* Effect.orElseSucceed(readSession(home, id), () => undefined)
    if (session === undefined) damaged += 1
    const worker = session && workerIn(session, address)
    if (worker !== undefined) found.push({ sessionId: id, worker })
    if (found.length > (isWorkerId(address) ? 0 : candidatesShown)) break
  }
  const [first, second] = found
  if (first !== undefined && second === undefined) return first
  const choices = found.slice(0, candidatesShown).map(({ sessionId, worker }) => `${worker.row.id} in ${sessionId}`)
  const where = damaged === 0 ? "" : " in a session that can be read"
  return yield* new Refused({
    message:
      first === undefined
        ? `Nothing is called ${JSON.stringify(address)}${where}. See \`subagent ls\`.`
        : `Several sessions have a worker called ${JSON.stringify(address)}. Give its id, or --session. The newest are ${choices.join(", ")}.`
  })
})

/** By id or name, in one session or else in all of them. */
export const findWorker: (
  home: Home,
  address: string,
  sessionId: string | undefined
) => Effect.Effect<FoundWorker, LocateError> = Effect.fnUntraced(function* (home, address, sessionId) {
  if (sessionId === undefined) return yield* search(home, address)
  yield* requireSession(home, sessionId)
  const session = yield* readSession(home, sessionId)
  const worker = workerIn(session, address)
  if (worker !== undefined) return { sessionId, worker }
  return yield* unknownWorker(address, session.branch.workers.values())
})

/** The session of that id if there is one, and otherwise a worker. Given a session, always a worker. */
export const locate = (
  home: Home,
  target: string,
  sessionId: string | undefined
): Effect.Effect<Located, LocateError> =>
  Effect.flatMap(hasSession(home, target), (isSession) =>
    isSession && sessionId === undefined
      ? Effect.succeed<Located>({ sessionId: target, worker: undefined })
      : findWorker(home, target, sessionId)
  )
