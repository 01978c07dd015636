import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Scope from "effect/Scope"
import type { Agent } from "../agent/Agent.ts"
import { workspaceAt } from "../agent/enter.ts"
import type { Delegation } from "../delegation/Delegation.ts"
import type { Listener } from "../delegation/Event.ts"
import { resultArguments } from "../delegation/inspect.ts"
import { callWithMail, type Polled } from "../delegation/polling.ts"
import { errorResult, type Tagged } from "../delegation/Result.ts"
import { narrowest, type Tier } from "../delegation/Tier.ts"
import { checkModel } from "../model/Model.ts"
import { isRootId, rootDir } from "../sessions/Home.ts"
import { type Meta, readMeta } from "../sessions/Meta.ts"
import type { Person } from "./Person.ts"
import { makeWaits, type Waits } from "./Waits.ts"

export interface SeatOptions {
  readonly sessionId: string
  readonly sandbox: Tier | undefined
  readonly maxWait: number | undefined
}

export interface Call {
  readonly name: string
  readonly args: unknown
  /** The client's current root. Undefined keeps to the server's own workspace. */
  readonly root: string | undefined
  /** Whether the client can show a form. */
  readonly canAsk: boolean
}

/** The root sessions that one client is the parent of. A session keeps its workspace, so each workspace has its own. */
export interface Seats {
  readonly call: (call: Call) => Effect.Effect<Polled>
  /** Hears the events of every session until the scope closes. */
  readonly listen: (listener: Listener) => Effect.Effect<void, never, Scope.Scope>
  /** The workspace of the latest call, and the tier that a child gets there. */
  readonly current: () => { readonly cwd: string; readonly tier: Tier }
}

interface Seat {
  readonly sessionId: string
  readonly cwd: string
  readonly waits: Waits
}

export const failed = (error: Tagged): Polled => ({ result: errorResult(error), messages: [] })

const stillWanted = "It is stopped if nobody waits for it for two minutes, so wait for each of your workers in turn."

/** The worker that a call of `subagent_result` would wait for. */
const awaitedBy = (delegation: Delegation["Type"], id: string, args: unknown): Effect.Effect<string | undefined> =>
  resultArguments.decode(args).pipe(
    Effect.flatMap((decoded) => delegation.result(id, { ...decoded, wait_s: 0 })),
    Effect.match({ onSuccess: (page) => (page.status === "running" ? page.id : undefined), onFailure: () => undefined })
  )

/** Closing the scope stops every worker. */
export const makeSeats: (
  agent: Agent["Type"],
  person: Person,
  options: SeatOptions & { readonly cwd: string }
) => Effect.Effect<Seats, never, Scope.Scope> = Effect.fnUntraced(function* (agent, person, options) {
  const { settings, home } = agent
  const { sessionId: firstId, sandbox, maxWait } = options
  const scope = yield* Effect.scope
  const seating = yield* Effect.makeSemaphore(1)
  const listeners = new Set<Listener>()
  /** By workspace, with the latest to be used last. */
  const seats = new Map<string, Seat>()

  const stored = (id: string): Meta | undefined =>
    isRootId(id) ? Either.getOrUndefined(Either.try(() => readMeta(rootDir(home, id)))) : undefined

  /** The same id after a restart, so that `--session` finds the workers of every workspace again. */
  const idFor = (workspace: string): string => {
    const first = stored(firstId)?.workspace ?? seats.values().find((seat) => seat.sessionId === firstId)?.cwd
    const own = `${firstId.slice(0, 90)}-${hash("sha256", workspace).slice(0, 8)}`
    return (first ?? workspace) === workspace && stored(own) === undefined ? firstId : own
  }

  const open = Effect.fnUntraced(function* (cwd: string, sessionId: string, canAsk: boolean) {
    yield* Effect.addFinalizer(() => agent.close(sessionId))
    const waits = yield* makeWaits({
      isAsking: person.isAsked,
      stop: (workerId, by) =>
        Effect.ignore(agent.use({ sessionId, sandbox }, (_, { cancel }) => cancel(sessionId, workerId, by)))
    })
    yield* agent.listen(sessionId, (event) => {
      for (const listener of [waits.hear, ...listeners]) listener(event)
    })
    if (canAsk) yield* person.attend(sessionId)
    return { sessionId, cwd, waits }
  }, Scope.extend(scope))

  const seatFor = Effect.fnUntraced(
    function* ({ root, canAsk }: Call) {
      const cwd = yield* workspaceAt(root ?? options.cwd)
      const seat =
        seats.get(cwd) ?? (yield* open(cwd, root === undefined && seats.size === 0 ? firstId : idFor(cwd), canAsk))
      seats.delete(cwd)
      seats.set(cwd, seat)
      return seat
    },
    Effect.uninterruptible,
    seating.withPermits(1)
  )

  const callAt = ({ sessionId, cwd, waits }: Seat, { name, args }: Call): Effect.Effect<Polled> =>
    agent
      .use(
        { sessionId, cwd, sandbox },
        Effect.fnUntraced(function* (_, delegation) {
          const call = callWithMail(delegation, sessionId, { name, args, maxWait })
          const awaited = name === "subagent_result" ? yield* awaitedBy(delegation, sessionId, args) : undefined
          const { result, messages } = yield* awaited === undefined ? call : waits.during(awaited, call)
          const isWait = name === "subagent" || name === "subagent_result"
          const workerId = String(result.id)
          if (!isWait || result.status !== "running" || !waits.needsWaiter(workerId)) return { result, messages }
          if (name === "subagent") yield* waits.during(workerId, Effect.void)
          return { result: { ...result, message: `${String(result.message)} ${stillWanted}` }, messages }
        })
      )
      .pipe(Effect.catchAll((error) => Effect.succeed(failed(error))))

  const call = Effect.fnUntraced(
    function* (call: Call) {
      if (call.name === "subagent") yield* checkModel(settings, settings.childModel ?? settings.model)
      const seat = yield* seatFor(call)
      const here = yield* callAt(seat, call)
      // A worker stays in the workspace where it started, and the client can still reach it from another.
      const others = [...seats.values()].filter((other) => other !== seat).reverse()
      if (call.name === "subagent_list" && others.length > 0) {
        const lists = yield* Effect.forEach(others, (other) => callAt(other, call))
        const elsewhere = lists.flatMap(({ result }, index) =>
          result.total ? { workspace: others[index]?.cwd, ...result } : []
        )
        return { result: { ...here.result, elsewhere }, messages: [here, ...lists].flatMap(({ messages }) => messages) }
      }
      const messages = [...here.messages]
      for (const other of here.result.error === "UnknownWorker" ? others : []) {
        const there = yield* callAt(other, call)
        messages.push(...there.messages)
        if (there.result.error !== "UnknownWorker") return { result: there.result, messages }
      }
      return { result: here.result, messages }
    },
    Effect.catchAll((error) => Effect.succeed(failed(error)))
  )

  return {
    call,
    listen: (listener) =>
      Effect.asVoid(
        Effect.acquireRelease(
          Effect.sync(() => listeners.add(listener)),
          () => Effect.sync(() => listeners.delete(listener))
        )
      ),
    current: () => {
      const { cwd, sessionId } = [...seats.values()].at(-1) ?? options
      return { cwd, tier: sandbox ?? narrowest(stored(sessionId)?.tier ?? settings.sandbox, settings.sandbox) }
    }
  }
})
