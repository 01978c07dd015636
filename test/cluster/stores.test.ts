import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { assert, describe, it } from "@effect/vitest"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { TestContext } from "effect/TestContext"
import { Delegation } from "../../src/delegation/Delegation.ts"
import { memoryStore, type Store, WorkerStore } from "../../src/delegation/WorkerStore.ts"
import type { Statement } from "../../src/postgres/Database.ts"
import { storeOn } from "../../src/postgres/store.ts"
import { postgresStore } from "../../src/postgres.ts"
import { fileStore } from "../../src/sessions/fileStore.ts"
import { ScriptedHost, type StoreUnderTest, storeConformance } from "../../src/testing/index.ts"
import { describePostgres, poolFor } from "./postgres.ts"

const conforms = (makeStore: Effect.Effect<StoreUnderTest, unknown, Scope.Scope>) => {
  for (const { name, run } of storeConformance(makeStore)) it.live(name, () => run)
}

const folder = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(`${tmpdir()}/store-`)),
  (dir) => Effect.sync(() => rmSync(dir, { recursive: true }))
)
const dirs = ["/a", "/b"] as const
const log = { dir: "/a", name: "journal" }

describe("the memory store", () => conforms(Effect.sync(() => ({ store: memoryStore(), dirs }))))

describe("the file store", () =>
  conforms(Effect.map(Effect.all([folder, folder]), (dirs) => ({ store: fileStore, dirs }))))

it.live("the checks catch a store that mixes up two sessions", () =>
  Effect.gen(function* () {
    const careless = Effect.sync(() => {
      const inner = memoryStore()
      const store: Store = {
        ...inner,
        remove: ({ name }) => Effect.forEach(dirs, (dir) => inner.remove({ dir, name }))
      }
      return { store, dirs }
    })
    const [broken] = yield* Effect.partition(storeConformance(careless), ({ run }) => run)
    assert.deepEqual(
      broken.map(({ check }) => check),
      ["removing a log empties it, and no other of its name or its session"]
    )
  })
)

describePostgres("the PostgreSQL store", (server) => {
  const newPool = Effect.flatMap(
    Effect.promise(() => server().newDatabase()),
    poolFor
  )
  it.scopedLive("refuses a database that cannot hold every character", () =>
    Effect.gen(function* () {
      const url = yield* Effect.promise(() => server().newDatabase())
      const admin = yield* poolFor(url)
      yield* Effect.promise(() => admin.query("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0"))
      const refusal = yield* Effect.flip(postgresStore(yield* poolFor(url.replace(/\w+$/, "latin"))))
      assert.include(refusal.message, "its encoding is LATIN1")
    })
  )

  const two = Effect.gen(function* () {
    const pool = yield* newPool
    const [store, another] = yield* Effect.all([postgresStore(pool), postgresStore(pool)], { concurrency: 2 })
    return { store, another, dirs }
  })

  conforms(two)

  it.scopedLive("an append whose reply is lost is stored once, even if a copy arrives after a remove", () =>
    Effect.gen(function* () {
      const pool = yield* newPool
      const appends: Array<Statement> = []
      const store = yield* postgresStore({
        query: async (statement) => {
          const result = await pool.query(statement)
          if (statement.name === "subagent_write" && appends.push(statement) === 1) throw new Error("reset")
          return result
        }
      })
      yield* store.claim(log.dir, () => assert.fail("the claim was lost"))
      yield* store.append(log, ["{}"])
      assert.lengthOf(appends, 2)
      assert.deepEqual(yield* store.read(log), ["{}"])
      yield* store.remove(log)
      yield* Effect.promise(() => pool.query(appends[0] as Statement))
      assert.deepEqual(yield* (yield* postgresStore(pool)).read(log), [])
    })
  )

  it.scopedLive("an append waits out a crash of the server", () =>
    Effect.gen(function* () {
      const { store, another } = yield* two
      yield* store.claim(log.dir, () => assert.fail("the claim was lost"))
      yield* store.append(log, ["1"])
      yield* Effect.promise(server().crash)
      const appending = yield* Effect.fork(store.append(log, ["2"]))
      yield* Effect.promise(server().start)
      yield* Fiber.join(appending)
      assert.deepEqual(yield* another.read(log), ["1", "2"])
      // This clock sleeps but never moves on, so the store's patience outlasts any restart.
    }).pipe(Effect.withClock(Object.assign(Clock.make(), { unsafeCurrentTimeMillis: () => 0 })))
  )

  it.scopedLive("sealing fails an append that hangs, and all that follow", () =>
    Effect.gen(function* () {
      const pool = yield* newPool
      const hanging = yield* Effect.makeLatch()
      const store = yield* postgresStore({
        query: (statement) =>
          statement.name === "subagent_write" ? new Promise(() => hanging.unsafeOpen()) : pool.query(statement)
      })
      yield* store.claim(log.dir, () => {})
      const appending = yield* Effect.fork(Effect.uninterruptible(store.append(log, ["1"])))
      yield* hanging.await
      store.seal(log.dir)
      for (const work of [Fiber.join(appending), store.append(log, ["2"]), store.read(log)])
        assert.include((yield* Effect.flip(work)).message, "does not own")
    })
  )

  it.scopedLive("where writes return early, a tool does not start until all before it is stored", () =>
    Effect.gen(function* () {
      const pool = yield* newPool
      const reader = yield* postgresStore(pool)
      const holder = { name: "node", hasLease: "$3::text = ''", leaseOf: () => "" }
      const store = storeOn(pool, { rootOf: (dir) => dir, holder, trustMillis: Infinity })
      const call = { id: "c", name: "bash", arguments: "{}" }
      const stored = Effect.map(reader.read({ ...log, name: "transcript" }), (lines) => lines.join().includes("bash"))
      const host = ScriptedHost.make({
        sessions: [{ id: "root", dir: log.dir }],
        turn: (turn) =>
          Effect.all([
            turn.record({ role: "assistant", text: "", calls: [call] }),
            stored,
            turn.begin(call),
            stored
          ]).pipe(Effect.map(([, before, , after]) => `${before} ${after}`))
      })
      const layer = Layer.provide(Delegation.layer, [host.layer, Layer.succeed(WorkerStore, store)])
      const turn = Effect.flatMap(Delegation, (delegation) => delegation.turn("root", "Go"))
      // Its clock stands still, so nothing is written until somebody waits.
      const { answer } = yield* Effect.provide(turn, Layer.provideMerge(layer, TestContext))
      assert.strictEqual(answer, "false true")
    })
  )

  it.scopedLive("a dropped session is empty, and its last owner cannot write to one of the same name", () =>
    Effect.gen(function* () {
      const { store, another } = yield* two
      yield* store.claim(log.dir, () => {})
      yield* store.append(log, ["1"])
      yield* another.drop(log.dir)
      yield* another.claim(log.dir, () => {})
      yield* Effect.flip(store.append(log, ["2"]))
      assert.deepEqual(yield* another.read(log), [])
    })
  )

  it.scopedLive("a process that finds its session taken stops the workers that it runs there", () =>
    Effect.gen(function* () {
      const { store, another } = yield* two
      const [started, stopped] = yield* Effect.all([Deferred.make<void>(), Deferred.make<void>()])
      const hang = Effect.zipRight(Deferred.succeed(started, undefined), Effect.never)
      const host = ScriptedHost.make({
        sessions: [{ id: "root", dir: log.dir }],
        turn: () => Effect.onInterrupt(hang, () => Deferred.succeed(stopped, undefined))
      })
      const layer = Layer.provide(Delegation.layer, [host.layer, Layer.succeed(WorkerStore, store)])
      const delegation = yield* Effect.provide(Delegation, yield* Layer.build(layer))
      const { id } = yield* delegation.subagent("root", { prompt: "A job", background: true })
      yield* started
      yield* another.claim(log.dir, () => {})
      const before = yield* another.read(log)
      const refusal = yield* Effect.flip(delegation.steer("root", { to: id, message: "Hello" }))
      assert.strictEqual(refusal._tag, "StorageFailed")
      yield* stopped
      assert.deepEqual(yield* another.read(log), before)
    })
  )
})
