import type * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { type StorageFailed, UnknownSession } from "../delegation/errors.ts"
import type { Parent } from "../delegation/Parent.ts"
import type { SubagentResult } from "../delegation/Result.ts"
import type { Role } from "../delegation/Role.ts"
import type { Host, Session, SessionStore } from "../delegation/SessionHost.ts"
import type { BoundTool } from "../delegation/Tool.ts"
import type { Turnstile } from "../delegation/Turnstile.ts"
import type { Workspace } from "../delegation/Workspace.ts"
import type { Account, Limits } from "./Account.ts"
import type { SubagentError } from "./errors.ts"
import type { Ledger } from "./Ledger.ts"
import type { Entry, Registry, Worker } from "./Registry.ts"
import type { Transcript } from "./Transcript.ts"
import type { Store } from "./WorkerStore.ts"

/** A worker's row has changed. */
export interface WorkerChange {
  readonly rootId: string
  /** Worker ids from the root down to this worker. */
  readonly line: ReadonlyArray<string>
  readonly worker: Worker
}

/** What all families have in common. */
export interface Runtime {
  readonly host: Host
  /** The host's sessions, with a `delete` that closes the session first. */
  readonly sessions: SessionStore
  readonly workspace: Workspace["Type"] | undefined
  readonly limits: Limits
  readonly timeoutCoversWait: boolean
  readonly childModel: string | undefined
  /** The store for a new family: the one that was provided, or else its own in memory, which goes when it does. */
  readonly newStore: () => Store
  readonly onChange: ((change: WorkerChange) => void) | undefined
  /** The families of children that hold a slot, by session id. */
  readonly children: Map<string, Family>
  /** Behind `atomically`. */
  readonly turnstile: Turnstile<Family>
  readonly toolsOf: (family: Family) => Effect.Effect<ReadonlyArray<BoundTool>>
}

/** One turn of one worker. */
export interface Run {
  readonly id: string
  readonly outcome: Deferred.Deferred<SubagentResult, SubagentError>
  /** Ends when the slot has closed, which can be well after the outcome. */
  readonly owner: Fiber.RuntimeFiber<unknown, unknown>
  readonly triggered: boolean
}

/** When a turn will be stopped, and when it is told so. In milliseconds since 1970. */
export interface Deadline {
  readonly warnAt: number
  readonly stopAt: number
}

/** The turn that a family's own session is running, and the runs that it has started. */
export interface OpenTurn {
  readonly account: Account
  readonly deadline: Deadline | undefined
  readonly runs: Array<Run>
}

/** Where a session is itself a worker. */
export interface Seat {
  readonly family: Family
  readonly workerId: string
  readonly retained: boolean
  readonly role: Role | undefined
}

interface Parts {
  readonly runtime: Runtime
  readonly session: Pick<Session, "id" | "dir">
  readonly parent: Parent
  readonly store: Store
  readonly registry: Registry
  readonly ledger: Ledger
  readonly seat: Seat | undefined
}

/** A session together with its workers. */
export interface Family extends Parts {
  readonly rootId: string
  /** Worker ids from the root down to this session. */
  readonly line: ReadonlyArray<string>
  /** The runs that have no outcome yet, by worker id. */
  readonly active: Map<string, Run>
  /** When each sender's rate bucket for a worker will be full again, by worker id and then sender. */
  readonly rates: Map<string, Map<string, number>>
  turn: OpenTurn | undefined
  keptHistory: { readonly transcript: Transcript; readonly logBytes: number } | undefined
  closed: boolean
}

export const makeFamily = ({ runtime, session, parent, store, registry, ledger, seat }: Parts): Family => ({
  runtime,
  session,
  parent,
  store,
  registry,
  ledger,
  seat,
  rootId: seat?.family.rootId ?? session.id,
  line: seat === undefined ? [] : [...seat.family.line, seat.workerId],
  active: new Map(),
  rates: new Map(),
  turn: undefined,
  keptHistory: undefined,
  closed: false
})

/** Makes "read the registry, decide, write" one step, however slow the store is. */
export const atomically = <A, E>(family: Family, step: () => Effect.Effect<A, E>): Effect.Effect<A, E> =>
  family.runtime.turnstile.pass(family, step)

/** `atomically` for a caller's request, which must not write into a directory that is about to be emptied. */
export const request = <A, E>(family: Family, step: () => Effect.Effect<A, E>): Effect.Effect<A, E | UnknownSession> =>
  atomically<A, E | UnknownSession>(family, () =>
    family.closed ? new UnknownSession({ sessionId: family.session.id }) : step()
  )

export const refuseRequests = (family: Family): Effect.Effect<void> =>
  atomically(family, () =>
    Effect.sync(() => {
      family.closed = true
    })
  )

export const announce = (family: Family, worker: Worker): void =>
  family.runtime.onChange?.({ rootId: family.rootId, line: [...family.line, worker.id], worker })

/** Stores a worker's row after any other entries, since a kill can cut the write short. Call it inside `atomically`. */
export const saveWorker = (
  family: Family,
  worker: Worker,
  ...others: ReadonlyArray<Entry>
): Effect.Effect<void, StorageFailed> =>
  Effect.map(family.registry.commit(...others, { type: "worker", ...worker }), () => announce(family, worker))

/** Changes some fields of a row, unless the worker has been deleted. */
export const updateWorker = (family: Family, id: string, fields: Partial<Worker>): Effect.Effect<void, StorageFailed> =>
  atomically(family, () => {
    const worker = family.registry.workers.get(id)
    return worker === undefined ? Effect.void : saveWorker(family, { ...worker, ...fields })
  })
