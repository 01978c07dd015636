import { existsSync, mkdirSync, rmSync } from "node:fs"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { Delegation, subagent } from "../delegation/Delegation.ts"
import {
  type ChildSession,
  type Host,
  type HostError,
  type Reply,
  type Session,
  SessionHost
} from "../delegation/SessionHost.ts"
import { childPlace, slotCount } from "../delegation/Slots.ts"
import { type ConformanceCheck, checkOf, demand, type Patience } from "./Check.ts"

/** A fresh host for one check. */
export interface HostUnderTest {
  readonly host: Host
  /** A session that exists, has no children, and has a tier wider than `read-only`. */
  readonly parentId: string
  /** The host's directories, if they are not on this machine's disk. A `Set` of paths will do. */
  readonly directories?: Readonly<Record<"has" | "add" | "delete", (dir: string) => unknown>>
  /** Set it when the model is behind a socket, and so hears of an abort only a moment later. */
  readonly remoteModel?: boolean
}

/** Stands in for the model. Have the host ask it once a turn, with the prompt, and answer with its text. */
export type StandInModel = (prompt: string) => Effect.Effect<string, HostError>

const disk: NonNullable<HostUnderTest["directories"]> = {
  has: existsSync,
  add: (dir) => mkdirSync(dir, { recursive: true }),
  delete: (dir) => rmSync(dir, { recursive: true })
}

/** Echoes a prompt, except for `fail`, `hang`, and `meet`, which answers only when two turns have asked it. */
const makeModel = Effect.gen(function* () {
  const [hanging, met, over] = [yield* Effect.makeLatch(), yield* Effect.makeLatch(), yield* Effect.makeLatch()]
  const stopped = yield* Deferred.make<void>()
  // Stopping takes a moment, which a host that does not wait for it gets ahead of.
  const stop = Effect.delay(Deferred.succeed(stopped, undefined), "20 millis")
  const hang = Effect.onInterrupt(Effect.zipRight(hanging.open, over.await), () => stop)
  let meeting = 0
  const meet = Effect.suspend(() => (++meeting === 2 ? met.open : met.await))
  const special: Record<string, Effect.Effect<unknown, HostError>> = {
    hang,
    meet,
    fail: Effect.fail({ message: "the model is down" })
  }
  const ask: StandInModel = (prompt) =>
    Effect.as(special[prompt] ?? Effect.void, `Answer to ${prompt}`).pipe(Effect.withClock(Clock.make()))
  return { ask, hanging: hanging.await, stopped, letGo: Effect.zipRight(over.open, met.open) }
})

interface Bench extends Required<HostUnderTest> {
  readonly parent: Session
  /** The first slot's session, not yet created. */
  readonly child: ChildSession
  readonly model: Effect.Effect.Success<typeof makeModel>
}

const childOf = (parent: Session, slot: number): ChildSession => ({
  ...childPlace(parent, slot),
  depth: parent.depth + 1,
  tier: "read-only",
  parentId: parent.id,
  workerId: `sa-${slot}-00000000`
})

const runTurn = (host: Host, session: Session, prompt: string): Effect.Effect<Reply, HostError> => {
  const history = [{ role: "user", text: prompt }] as const
  const ignore = (): Effect.Effect<void> => Effect.void
  return host.runTurn({
    session,
    trail: [],
    prompt,
    history,
    role: undefined,
    model: undefined,
    tools: [],
    nextRound: Effect.succeed({ messages: history, last: false }),
    record: ignore,
    grants: () => [],
    begin: ignore,
    emit: () => {},
    compact: ignore,
    reportUsage: ignore,
    witness: ignore
  })
}

const demandAnswer = (host: Host, session: Session, prompt: string): Effect.Effect<void, HostError> =>
  Effect.flatMap(runTurn(host, session, prompt), ({ answer }) =>
    demand(answer === `Answer to ${prompt}`, `the model said "Answer to ${prompt}", not ${JSON.stringify(answer)}`)
  )

const demandGone = ({ host, directories }: Bench, { id, dir }: Session): Effect.Effect<void, HostError> =>
  Effect.flatMap(host.get(id), (found) =>
    Effect.zipRight(demand(!found, `get still finds ${id}`), demand(!directories.has(dir), `${dir} still exists`))
  )

const interruptTurn = Effect.fnUntraced(function* ({ host, child, model }: Bench) {
  yield* host.create(child)
  const turn = yield* Effect.fork(runTurn(host, child, "hang"))
  yield* model.hanging
  yield* Fiber.interrupt(turn)
})

type Rule = (bench: Bench) => Effect.fn.Return<void, HostError>

const rules: Readonly<Record<string, Rule>> = {
  *"get gives undefined for an unknown session"({ host, child }) {
    yield* demand((yield* host.get(child.id)) === undefined, `get found ${child.id}, which was never created`)
  },
  *"create keeps the id, directory, depth and tier"({ host, child, directories }) {
    for (const session of [child, childOf(child, 1)]) {
      yield* host.create(session)
      const found = yield* host.get(session.id)
      for (const field of ["id", "dir", "depth", "tier"] as const) {
        yield* demand(found?.[field] === session[field], `${field} is ${found?.[field]} and not ${session[field]}`)
      }
      yield* demand(directories.has(session.dir), `${session.dir} was not made`)
    }
  },
  *"create refuses an existing entry"({ host, parent, child }) {
    yield* host.create(child)
    const again = yield* Effect.either(host.create({ ...child, dir: childOf(parent, 2).dir }))
    yield* demand(Either.isLeft(again), `${child.id} was created twice`)
    yield* demand((yield* host.get(child.id))?.dir === child.dir, "the refused create changed the entry")
  },
  *"create refuses an existing directory"({ host, child, directories }) {
    directories.add(child.dir)
    yield* demand(Either.isLeft(yield* Effect.either(host.create(child))), `${child.dir} was taken over`)
  },
  *"delete is idempotent"({ host, child }) {
    yield* Effect.all([host.delete(child), host.create(child), host.delete(child), host.delete(child)])
  },
  *"delete removes the entry and the directory"(bench) {
    const { host, child } = bench
    yield* Effect.all([host.create(child), host.delete(child), demandGone(bench, child), host.create(child)])
  },
  *"delete removes all descendants"(bench) {
    const grandchild = childOf(bench.child, 2)
    const line = [bench.child, grandchild, childOf(grandchild, slotCount)]
    for (const session of line) yield* bench.host.create(session)
    yield* bench.host.delete(bench.child)
    for (const session of line) yield* demandGone(bench, session)
  },
  *"delete spares the parent and siblings"({ host, parent, child, directories }) {
    const sibling = childOf(parent, 2)
    yield* Effect.all([host.create(child), host.create(sibling), host.delete(child)])
    for (const { id } of [parent, sibling]) yield* demand(yield* host.get(id), `${id} is gone`)
    yield* demand(directories.has(sibling.dir), `${sibling.dir} is gone`)
  },
  *"delete clears an entry whose directory has vanished"(bench) {
    yield* bench.host.create(bench.child)
    bench.directories.delete(bench.child.dir)
    yield* bench.host.delete(bench.child)
    yield* demandGone(bench, bench.child)
  },
  *"delete clears a directory that has no entry"(bench) {
    bench.directories.add(bench.child.dir)
    yield* bench.host.delete(bench.child)
    yield* demandGone(bench, bench.child)
  },
  *"each turn of a session returns the model's answer"({ host, child }) {
    yield* Effect.all([host.create(child), demandAnswer(host, child, "one"), demandAnswer(host, child, "two")])
  },
  *"a failed turn is an error, and leaves the session usable"({ host, child }) {
    yield* host.create(child)
    const reply = yield* Effect.either(runTurn(host, child, "fail"))
    yield* demand(Either.isLeft(reply) && reply.left.message, "the turn did not fail with a message")
    yield* demandAnswer(host, child, "again")
  },
  *"an interrupted turn has stopped when it returns"(bench) {
    yield* interruptTurn(bench)
    if (bench.remoteModel) yield* bench.model.stopped
    yield* demand(yield* Deferred.isDone(bench.model.stopped), "the model was still working")
  },
  *"an interrupted turn leaves the session usable"(bench) {
    yield* interruptTurn(bench)
    yield* demandAnswer(bench.host, bench.child, "again")
  },
  *"two sessions run at once"({ host, parent, child }) {
    const both = [child, childOf(parent, 2)]
    for (const session of both) yield* host.create(session)
    yield* Effect.forEach(both, (session) => demandAnswer(host, session, "meet"), { concurrency: 2 })
  },
  *"delegations go on when the slots are reused"({ host, parent }) {
    yield* Effect.gen(function* () {
      for (let job = 0; job <= slotCount; job++) {
        const { answer } = yield* subagent(parent.id, { prompt: `job ${job}` })
        yield* demand(answer === `Answer to job ${job}`, `job ${job} got ${JSON.stringify(answer)}`)
      }
    }).pipe(Effect.provide(Layer.provide(Delegation.layer, Layer.succeed(SessionHost, host))))
  }
}

/** The rules of `SessionHost` as checks for any test runner. Each builds its own host, in a scope of its own. */
export const hostConformance = <E>(
  makeHost: (model: StandInModel) => Effect.Effect<HostUnderTest, E, Scope.Scope>,
  options: Patience = {}
): ReadonlyArray<ConformanceCheck> =>
  Object.entries(rules).map(([name, rule]) =>
    checkOf(name, options, function* () {
      const model = yield* makeModel
      const subject = yield* makeHost(model.ask)
      const parent = yield* subject.host.get(subject.parentId)
      if (parent === undefined)
        return yield* Effect.fail({ message: `get does not find the parent, ${subject.parentId}` })
      const bench = { directories: disk, remoteModel: false, ...subject, parent, child: childOf(parent, 1), model }
      const check = yield* Effect.forkScoped(Effect.gen(() => rule(bench)))
      // The model lets go first, so that a host that cannot be interrupted still ends.
      yield* Effect.addFinalizer(() => model.letGo)
      return check
    })
  )
