import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { Delegation } from "../delegation/Delegation.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import { type LogId, type Store, WorkerStore } from "../delegation/WorkerStore.ts"
import { type ConformanceCheck, checkOf, demand, type Patience } from "./Check.ts"
import { ScriptedHost } from "./ScriptedHost.ts"

/** A fresh store for one check. */
export interface StoreUnderTest {
  readonly store: Store
  /** The directories of two root sessions that have no logs. */
  readonly dirs: readonly [string, string]
  /** The same logs, as another process would open them. Without it, `store` is used again. */
  readonly another?: Store
}

interface Bench extends Required<StoreUnderTest> {
  readonly log: LogId
}

const claim = (store: Store, dir: string): Effect.Effect<void, StorageFailed, Scope.Scope> =>
  store.claim?.(dir, () => {}) ?? Effect.void

/** Blank lines mean nothing, so a store may add them. */
const holds = (store: Store, log: LogId, expected: ReadonlyArray<string>) =>
  Effect.flatMap(store.read(log), (read) => {
    const [found, wanted] = [JSON.stringify(read.filter((line) => line !== "")), JSON.stringify(expected)]
    return demand(found === wanted, `${log.name} holds ${found.slice(0, 200)} and not ${wanted.slice(0, 200)}`)
  })

const lineOf = (value: unknown): string => JSON.stringify({ value })

const [one, two, three] = [lineOf(1), lineOf(2), lineOf(3)]

const rules: Record<string, (bench: Bench) => Effect.fn.Return<void, unknown, Scope.Scope>> = {
  *"a log that was never written is empty, and can be removed"({ store, log }) {
    yield* claim(store, log.dir)
    yield* holds(store, log, [])
    yield* demand((yield* store.bytes(log)) === 0, "its size is not 0")
    yield* store.remove(log)
  },

  *"lines come back whole and in order, whatever they hold"({ store, log }) {
    const lines = ["'; DROP TABLE x; --", "\\ \0 \r\n $1", "é 漢 😀 \u2028 \ud800", "x".repeat(2 ** 21)].map(lineOf)
    yield* claim(store, log.dir)
    yield* store.append(log, lines)
    for (const n of Arr.range(1, 12)) yield* store.append(log, [lineOf(n)])
    yield* holds(store, log, [...lines, ...Arr.range(1, 12).map(lineOf)])
  },

  *"appends that overlap keep the order in which they began"({ store, log }) {
    const batches = Arr.makeBy(30, (n) => [lineOf(n), lineOf(-n)])
    yield* claim(store, log.dir)
    yield* Effect.forEach(batches, (lines) => store.append(log, lines), { concurrency: "unbounded" })
    yield* holds(store, log, batches.flat())
  },

  *"each append makes a log larger"({ store, log }) {
    yield* claim(store, log.dir)
    const sizes = yield* Effect.forEach([one, two], (line) =>
      Effect.zipRight(store.append(log, [line]), store.bytes(log))
    )
    yield* demand(0 < (sizes[0] ?? 0) && (sizes[0] ?? 0) < (sizes[1] ?? 0), `its sizes were ${sizes.join(" and ")}`)
  },

  *"removing a log empties it, and no other of its name or its session"({ store, log, dirs }) {
    const others = [
      { ...log, name: `${log.name}.work` },
      { ...log, dir: dirs[1] }
    ]
    for (const dir of dirs) yield* claim(store, dir)
    for (const each of [log, ...others]) yield* store.append(each, [one])
    yield* store.remove(log)
    yield* demand((yield* store.bytes(log)) === 0, "its size is not 0 once it is removed")
    yield* store.append(log, [two])
    yield* holds(store, log, [two])
    for (const other of others) yield* holds(store, other, [one])
  },

  *"the next owner finds all that was written, and writes after it"({ store, another, log }) {
    const written = Effect.all([claim(store, log.dir), store.append(log, [one, two]), store.bytes(log)])
    const [, , bytes] = yield* Effect.scoped(written)
    yield* store.sync?.([log]) ?? Effect.void
    yield* claim(another, log.dir)
    yield* demand((yield* another.bytes(log)) === bytes, "its size has changed")
    yield* another.append(log, [three])
    yield* holds(another, log, [one, two, three])
  },

  *"where there are claims, only the latest can write"({ store, another, log }) {
    if (store.claim === undefined || another === store) return
    let isTold = false
    yield* store.claim(log.dir, () => (isTold = true))
    yield* store.append(log, [one])
    yield* claim(another, log.dir)
    yield* demand(!(yield* Effect.isSuccess(store.append(log, [two]))), "the earlier owner could append")
    yield* demand(!(yield* Effect.isSuccess(store.remove(log))), "the earlier owner could remove")
    yield* demand(isTold, "the earlier owner was not told of its loss")
    yield* holds(another, log, [one])
  },

  *"a worker's answer outlives the process that ran it"({ store, another, log }) {
    const on = <A, E>(store: Store, work: (delegation: Delegation["Type"]) => Effect.Effect<A, E>) => {
      const host = ScriptedHost.make({
        sessions: [{ id: "root", dir: log.dir }],
        turn: () => Effect.succeed("The answer")
      })
      const ports = Layer.merge(host.layer, Layer.succeed(WorkerStore, store))
      return Effect.provide(Effect.flatMap(Delegation, work), Layer.provide(Delegation.layer, ports))
    }
    const { id } = yield* on(store, (delegation) => delegation.subagent("root", { prompt: "A job" }))
    const page = JSON.stringify(yield* on(another, (delegation) => delegation.result("root", { id })))
    yield* demand(page.includes("The answer"), `its result is ${page}`)
  }
}

/** The rules of `WorkerStore` as checks for any test runner. Each builds its own store, in a scope of its own. */
export const storeConformance = <E>(
  makeStore: Effect.Effect<StoreUnderTest, E, Scope.Scope>,
  options: Patience = {}
): ReadonlyArray<ConformanceCheck> =>
  Object.entries(rules).map(([name, rule]) =>
    checkOf(name, options, function* () {
      const { store, dirs, another = store } = yield* makeStore
      return yield* Effect.forkScoped(
        Effect.gen(() => rule({ store, another, dirs, log: { dir: dirs[0], name: "journal" } }))
      )
    })
  )
