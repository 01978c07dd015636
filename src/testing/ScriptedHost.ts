import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import {
  type Host,
  type HostError,
  type Reply,
  type Session,
  SessionHost,
  type Turn
} from "../delegation/SessionHost.ts"
import { isWithin } from "../sandbox/paths.ts"

export interface HostScript extends Pick<Host, "reflect" | "roles" | "compileSchema" | "runCheck" | "vetGrant"> {
  /** Stands in for a session's tool loop. A string is the answer. */
  readonly turn: (turn: Turn) => Effect.Effect<string | Reply, HostError>
  /** The sessions that exist at the start. The default is one, `root`, at depth 0 under `workspace-write`. */
  readonly sessions?: ReadonlyArray<Pick<Session, "id"> & Partial<Session>>
}

/** A `SessionHost` in memory, with no I/O and no timers, so that `TestClock` alone decides when things happen. */
export interface ScriptedHost {
  readonly host: Host
  readonly layer: Layer.Layer<SessionHost>
  /** The global index, by session id. */
  readonly sessions: Map<string, Session>
  /** The directories that exist. */
  readonly directories: Set<string>
  /** Every turn that has been started, in order. */
  readonly turns: ReadonlyArray<Turn>
  /** The sessions whose turn is running. */
  readonly busy: ReadonlySet<string>
}

const make = ({ turn: script, sessions: initial = [{ id: "root" }], ...optional }: HostScript): ScriptedHost => {
  const sessions = new Map<string, Session>(
    initial.map((session) => [
      session.id,
      { dir: `/sessions/${session.id}`, depth: 0, tier: "workspace-write", ...session }
    ])
  )
  const directories = new Set([...sessions.values()].map((session) => session.dir))
  const turns: Array<Turn> = []
  const busy = new Set<string>()

  const begin = (turn: Turn): Effect.Effect<unknown, HostError> =>
    busy.has(turn.session.id)
      ? Effect.fail({ message: `${turn.session.id} is busy` })
      : Effect.succeed([busy.add(turn.session.id), turns.push(turn)])

  const host: Host = {
    ...optional,
    get: (id) => Effect.sync(() => sessions.get(id)),
    create: (child) =>
      Effect.suspend(() => {
        if (sessions.has(child.id) || directories.has(child.dir)) return Effect.fail({ message: `${child.id} exists` })
        sessions.set(child.id, child)
        directories.add(child.dir)
        return Effect.void
      }),
    delete: ({ id, dir }) =>
      Effect.sync(() => {
        sessions.delete(id)
        for (const session of sessions.values()) if (isWithin(session.dir, dir)) sessions.delete(session.id)
        for (const directory of directories) if (isWithin(directory, dir)) directories.delete(directory)
      }),
    runTurn: (turn) =>
      Effect.acquireUseRelease(
        Effect.suspend(() => begin(turn)),
        () => Effect.map(script(turn), (reply) => (typeof reply === "string" ? { answer: reply } : reply)),
        () => Effect.sync(() => busy.delete(turn.session.id))
      )
  }
  return { host, layer: Layer.succeed(SessionHost, host), sessions, directories, turns, busy }
}

export const ScriptedHost = { make }
