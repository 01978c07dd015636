import { assert, describe, expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as TestClock from "effect/TestClock"
import { errorResult } from "../../src/delegation/Result.ts"
import { memoryStore, type Store } from "../../src/delegation/WorkerStore.ts"
import { within } from "../../src/delegation/within.ts"
import { type ChildSession, Delegation, SessionHost, subagent, type Turn } from "../../src/index.ts"
import { ScriptedHost } from "../../src/testing/index.ts"
import { call, delegating, echo, makePuppets, quiesce, slotOf } from "./harness.ts"

const loggingTo = (lines: Array<string>) =>
  Logger.replace(
    Logger.defaultLogger,
    Logger.map(Logger.logfmtLogger, (line) => lines.push(line))
  )

describe("waiting for a slot", () => {
  it.scoped("runs one child at a time, in arrival order", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation, host } = yield* delegating({ turn: puppets.turn })
      const prompts = ["a", "b", "c", "d"]
      for (const prompt of prompts) yield* Effect.fork(delegation.subagent("root", { prompt }))
      for (const prompt of prompts) {
        const child = yield* puppets.next
        yield* quiesce
        expect([child.turn.prompt, host.busy.size]).toEqual([prompt, 1])
        yield* child.answer("ok")
        yield* Effect.fork(delegation.subagent("root", { prompt: "newcomer" }))
      }
    })
  )

  it.scoped("never starts a call that was cancelled or timed out while it waited", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation, host } = yield* delegating({ turn: puppets.turn })
      const ask = (prompt: string, timeout_s = 600) =>
        Effect.zipLeft(Effect.fork(delegation.subagent("root", { prompt, timeout_s, retained: true })), quiesce)
      yield* ask("first")
      const [cancelled, late] = [yield* ask("cancelled"), yield* ask("late", 5)]
      yield* ask("patient")

      yield* Fiber.interrupt(cancelled)
      yield* TestClock.adjust("5 seconds")
      expect(errorResult(yield* Effect.flip(Fiber.join(late)))).toEqual({
        error: "ChildTimedOut",
        message: expect.stringContaining("never got a slot")
      })
      yield* (yield* puppets.next).answer("ok")
      yield* puppets.next
      expect(host.turns.map((turn) => turn.prompt)).toEqual(["first", "patient"])
      const { workers } = yield* delegation.list("root")
      expect(workers.filter((worker) => !worker.retained).map((worker) => worker.status)).toEqual([
        "timed_out",
        "cancelled"
      ])
    })
  )

  it.scoped("lets every child of nine busy parents delegate again", () =>
    Effect.gen(function* () {
      const everyone = yield* Effect.makeLatch()
      let arrived = 0
      const parents = Arr.makeBy(9, (n) => ({ id: `p${n}` }))
      const { delegation } = yield* delegating(
        {
          sessions: parents,
          turn: (turn) =>
            turn.session.depth === 2
              ? echo(turn)
              : (++arrived === 81 ? everyone.open : everyone.await).pipe(
                  Effect.zipRight(call(turn, "subagent", { prompt: "leaf" })),
                  Effect.map((result) => result.answer as string)
                )
        },
        { parallel: 9 }
      )
      const calls = parents.flatMap(({ id }) => Arr.replicate(delegation.subagent(id, { prompt: "go" }), 9))
      const results = yield* Effect.all(calls, { concurrency: "unbounded" })
      expect(results.map((result) => result.answer)).toEqual(Arr.replicate("did leaf", 81))
    })
  )
})

it.effect("a host can be an instance of a class", () => {
  class Host {
    readonly inner = ScriptedHost.make({ turn: echo }).host
    get(id: string) {
      return this.inner.get(id)
    }
    create(child: ChildSession) {
      return this.inner.create(child)
    }
    delete(child: { id: string; dir: string }) {
      return this.inner.delete(child)
    }
    runTurn(turn: Turn) {
      return this.inner.runTurn(turn)
    }
    roles() {
      return Effect.succeed([{ name: "scout", description: Object.keys(this).join(), prompt: "" }])
    }
  }
  return subagent("root", { prompt: "job", agent: "scout" }).pipe(
    Effect.map(({ answer }) => expect(answer).toBe("did job")),
    Effect.provide(Layer.provide(Delegation.layer, Layer.succeed(SessionHost, new Host())))
  )
})

describe("stopping", () => {
  it.scoped("returns from an interrupt only when the deepest descendant has cleaned up", () =>
    Effect.gen(function* () {
      const [working, cleanUp] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
      const { delegation, host } = yield* delegating({
        turn: (turn) =>
          turn.session.depth < 3
            ? Effect.as(call(turn, "subagent", { prompt: "go" }), "ok")
            : Deferred.succeed(working, undefined).pipe(Effect.zipRight(Effect.never), Effect.ensuring(cleanUp))
      })
      const pending = yield* Effect.fork(delegation.subagent("root", { prompt: "go" }))
      yield* working
      const escape = yield* Effect.fork(Fiber.interrupt(pending))
      yield* quiesce
      assert.isNull(escape.unsafePoll())

      yield* Deferred.succeed(cleanUp, undefined)
      yield* Fiber.join(escape)
      expect([...host.busy]).toEqual([])
    })
  )

  it.scoped("frees the slot of a reflection that never ends after 60 s", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: echo, reflect: () => Effect.never })
      const ask = delegation.subagent("root", { prompt: "job" })
      yield* Effect.replicateEffect(ask, 9)
      const tenth = yield* Effect.fork(ask)
      yield* TestClock.adjust("59 seconds")
      assert.isNull(tenth.unsafePoll())
      yield* TestClock.adjust("1 second")
      expect((yield* Fiber.join(tenth)).answer).toBe("did job")
    })
  )

  it.scoped("keeps a slot past that bound while a write is in flight", () =>
    Effect.gen(function* () {
      const written = yield* Deferred.make<undefined>()
      const { delegation } = yield* delegating({
        turn: echo,
        reflect: ({ session }) =>
          session.id === "sub-root-1" ? Effect.uninterruptible(written) : Effect.succeed(undefined)
      })
      const ask = Effect.zipLeft(delegation.subagent("root", { prompt: "job" }), quiesce)
      yield* ask
      yield* TestClock.adjust("10 minutes")
      expect((yield* Effect.replicateEffect(ask, 12)).map(slotOf)).not.toContain(1)
      yield* Deferred.succeed(written, undefined)
      expect((yield* Effect.replicateEffect(ask, 10)).map(slotOf)).toContain(1)
    })
  )

  it.scoped("reflects on nothing after a timeout, and interrupts the descendants' reflections", () =>
    Effect.gen(function* () {
      const events: Array<string> = []
      const { delegation } = yield* delegating({
        turn: (turn) =>
          turn.session.depth === 2
            ? echo(turn)
            : Effect.zipRight(call(turn, "subagent", { prompt: "leaf" }), Effect.never),
        reflect: ({ session }) =>
          Effect.sync(() => events.push(`reflects ${session.depth}`)).pipe(
            Effect.zipRight(Effect.never),
            Effect.onInterrupt(() => Effect.sync(() => events.push(`interrupted ${session.depth}`)))
          )
      })
      const pending = yield* Effect.fork(delegation.subagent("root", { prompt: "go", timeout_s: 5 }))
      yield* quiesce
      yield* TestClock.adjust("5 seconds")
      expect((yield* Effect.flip(Fiber.join(pending)))._tag).toBe("ChildTimedOut")
      expect(events).toEqual(["reflects 2", "interrupted 2"])
    })
  )

  it.scoped("lets a grandchild's reflection finish, and then shows its notes to the child's", () =>
    Effect.gen(function* () {
      const shown: Array<ReadonlyArray<string>> = []
      const { delegation } = yield* delegating({
        turn: (turn) =>
          turn.session.depth === 2 ? echo(turn) : Effect.as(call(turn, "subagent", { prompt: "leaf" }), "ok"),
        reflect: ({ session, childNotes }) =>
          session.depth === 2
            ? Effect.delay(Effect.succeed("a lesson"), "10 seconds")
            : Effect.sync(() => void shown.push(childNotes))
      })
      yield* delegation.subagent("root", { prompt: "go" })
      yield* Effect.zipRight(TestClock.adjust("10 seconds"), delegation.drain("root"))
      expect(shown).toEqual([["a lesson"]])
    })
  )

  it.effect("keeps a bound that is used inside a finalizer", () =>
    Effect.gen(function* () {
      const bounded = yield* Effect.fork(
        Effect.ensuring(Effect.void, Effect.ignore(within(Effect.never, "10 seconds", () => "late")))
      )
      yield* Effect.zipRight(TestClock.adjust("10 seconds"), quiesce)
      assert.isNotNull(bounded.unsafePoll())
    })
  )

  it.scoped("gives a waiting call the tier that its parent has when it starts", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation, host } = yield* delegating({ turn: puppets.turn })
      for (const prompt of ["first", "second"]) yield* Effect.fork(delegation.subagent("root", { prompt }))
      const first = yield* Effect.zipLeft(puppets.next, quiesce)
      host.sessions.set("root", { ...host.sessions.get("root")!, tier: "read-only" })
      yield* first.answer("ok")
      expect((yield* puppets.next).turn.session.tier).toBe("read-only")
    })
  )

  it.scoped("drains a parent by waiting, and closes one by interrupting", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({ turn: puppets.turn })
      const pending = yield* Effect.fork(delegation.subagent("root", { prompt: "job" }))
      yield* puppets.next
      const drained = yield* Effect.fork(delegation.drain("root"))
      yield* quiesce
      assert.isNull(drained.unsafePoll())

      yield* delegation.close("root")
      expect(puppets.stopped).toEqual(["job"])
      yield* Fiber.join(drained)
      expect((yield* Effect.flip(Fiber.join(pending)))._tag).toBe("ChildCancelled")
    })
  )

  it.scoped("turns a host's failure or defect into an error, and only logs a reflection's", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({
        turn: (turn) =>
          turn.prompt === "fails"
            ? Effect.fail(new Error("no route"))
            : turn.prompt === "dies"
              ? Effect.die(new Error("a bug"))
              : echo(turn),
        reflect: () => Effect.die("a bug")
      })
      const ask = (prompt: string) => delegation.subagent("root", { prompt })
      expect(yield* Effect.flip(ask("fails"))).toMatchObject({ _tag: "ChildFailed", reason: "no route" })
      expect(yield* Effect.flip(ask("dies"))).toMatchObject({ _tag: "ChildFailed", reason: "a bug" })
      expect(yield* Effect.replicateEffect(ask("fine"), 10)).toHaveLength(10)
      expect((yield* Effect.flip(delegation.subagent("nobody", { prompt: "x" })))._tag).toBe("UnknownSession")
    }).pipe(Logger.withMinimumLogLevel(LogLevel.None))
  )

  it.scoped("hands over the answer, and closes the slot, when asking for the reflection throws", () =>
    Effect.gen(function* () {
      const lines: Array<string> = []
      const { delegation } = yield* delegating({
        turn: echo,
        reflect: () => {
          throw new Error("a bug")
        }
      })
      const results = [delegation.subagent("root", { prompt: "x" }), delegation.turn("root", "y")] as const
      const [child, root] = yield* Effect.provide(Effect.all(results), loggingTo(lines))
      yield* delegation.drain()
      expect([child.answer, root.answer]).toEqual(["did x", "did y"])
      expect(lines.filter((line) => line.includes("reflection failed: a bug"))).toHaveLength(2)
      expect(lines.join()).toContain("slot closed")
    })
  )

  it.scoped("drains a parent whose first call is still opening its store", () =>
    Effect.gen(function* () {
      const store = memoryStore()
      const slow: Store = { ...store, read: (log) => Effect.delay(store.read(log), "1 second") }
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({ turn: puppets.turn }, {}, slow)
      yield* Effect.fork(delegation.subagent("root", { prompt: "x" }))
      yield* quiesce
      const drains = yield* Effect.forEach([delegation.drain("root"), delegation.drain()], Effect.fork)
      yield* TestClock.adjust("2 seconds")
      const child = yield* puppets.next
      expect(drains.map((drain) => drain.unsafePoll())).toEqual([null, null])
      yield* child.answer("done")
      yield* Fiber.joinAll(drains)
    })
  )

  it.scoped("offers no roles when the host fails to list them", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: echo, roles: () => Effect.fail(new Error("no roles")) as never })
      expect((yield* delegation.subagent("root", { prompt: "x" })).answer).toBe("did x")
    })
  )

  it.scoped("stops a host whose own timeout misses the interrupt, wherever that lands", () =>
    Effect.gen(function* () {
      let steps = 0
      let interruptCaller = () => {}
      const turn = Effect.gen(function* () {
        interruptCaller()
        for (let step = 0; step < steps; step++) yield* Effect.sync(() => {})
        return yield* Effect.timeout(Effect.never, "1 hour")
      })
      // Giving way often moves the point at which the interrupt lands through every step of the timeout.
      const { delegation } = yield* delegating({ turn: () => Effect.withMaxOpsBeforeYield(turn, 40) })
      for (; steps < 120; steps++) {
        const caller = yield* Effect.fork(delegation.subagent("root", { prompt: "x" }))
        interruptCaller = () => caller.unsafeInterruptAsFork(FiberId.none)
        yield* quiesce
        const hasStopped = caller.unsafePoll() !== null
        yield* TestClock.adjust(hasStopped ? 0 : "1 hour")
        assert.isTrue(hasStopped, `after ${steps} steps`)
      }
    })
  )

  it.scoped("labels the last line of a call that is cancelled before its first step", () =>
    Effect.gen(function* () {
      const lines: Array<string> = []
      let caller: Fiber.RuntimeFiber<unknown, unknown> | undefined
      const onChange = () => caller?.unsafeInterruptAsFork(FiberId.none)
      const { delegation } = yield* delegating({ turn: () => Effect.never }, { onChange })
      caller = yield* Effect.fork(Effect.provide(delegation.subagent("root", { prompt: "x" }), loggingTo(lines)))
      yield* Fiber.await(caller)
      expect(lines).toHaveLength(1)
      for (const part of ["ChildCancelled", "[sub-0]", "worker=sa-1-", "trace="]) expect(lines[0]).toContain(part)
    })
  )
})
