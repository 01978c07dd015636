import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import * as TestClock from "effect/TestClock"
import * as Tracer from "effect/Tracer"
import { memoryStore } from "../../src/delegation/WorkerStore.ts"
import type { Event, Turn } from "../../src/index.ts"
import { compileOutputSchema } from "../../src/node.ts"
import { call, delegating, echo, makePuppets, quiesce } from "./harness.ts"

describe("who owns a run", () => {
  it.scoped("a call from outside a root's turn goes on when that turn is cancelled", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating(puppets)
      const turn = yield* Effect.fork(delegation.turn("root", "turn"))
      yield* puppets.next
      const outside = yield* Effect.fork(delegation.subagent("root", { prompt: "outside" }))
      const child = yield* puppets.next
      yield* Fiber.interrupt(turn)
      expect(puppets.stopped).toEqual(["turn"])
      yield* child.answer("went on")
      expect((yield* Fiber.join(outside)).answer).toBe("went on")
    })
  )

  it.scoped("a finished child cannot be used as a parent, so it cannot escape a spent budget", () =>
    Effect.gen(function* () {
      const turn = (turn: Turn) => Effect.as(turn.reportUsage({ input_tokens: 100, output_tokens: 0 }), "done")
      const { delegation, host } = yield* delegating({ turn }, { tokenBudget: 100 })
      const { session_id } = yield* delegation.subagent("root", { prompt: "spend" })
      yield* delegation.drain()
      const attempts = [delegation.subagent(session_id, { prompt: "more" }), delegation.turn(session_id, "more")]
      for (const attempt of attempts) expect((yield* Effect.flip(attempt))._tag).toBe("UnknownSession")
      expect(host.turns).toHaveLength(1)
    })
  )

  it.scoped("a name means the worker that is running, though a nearer one has finished", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating(puppets)
      const first = yield* Effect.fork(delegation.subagent("root", { prompt: "first", name: "scout" }))
      yield* Effect.zipRight((yield* puppets.next).answer("done"), Fiber.join(first))
      yield* Effect.fork(delegation.subagent("root", { prompt: "lead" }))
      const nested = yield* Effect.fork(call((yield* puppets.next).turn, "subagent", { prompt: "deep", name: "scout" }))
      yield* puppets.next
      expect((yield* delegation.cancel("root", "Scout")).status).toBe("cancelled")
      expect(puppets.stopped).toEqual(["deep"])
      expect((yield* Fiber.join(nested)).message).toContain("an operator stopped it")
    })
  )

  it.scoped("two hosts that share their roles each offer their own arguments", () =>
    Effect.gen(function* () {
      const shared = [{ name: "reader", description: "Reads", prompt: "Read." }]
      const roles = () => Effect.succeed(shared)
      const offered = []
      for (const compileSchema of [undefined, compileOutputSchema]) {
        const { delegation } = yield* delegating({ turn: echo, roles, compileSchema })
        offered.push("output_schema" in (yield* delegation.tools("root"))[0]!.definition.parameters.properties)
      }
      expect(offered).toEqual([false, true])
    })
  )

  it.scoped("closing a root stops its own turn and its children, and says why", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation, host } = yield* delegating(puppets)
      const turn = yield* Effect.fork(Effect.flip(delegation.turn("root", "turn")))
      yield* Effect.fork(call((yield* puppets.next).turn, "subagent", { prompt: "child" }))
      yield* puppets.next
      yield* delegation.close("root")
      expect([...host.busy]).toEqual([])
      expect(yield* Fiber.join(turn)).toMatchObject({ _tag: "TurnCancelled", by: "close" })
    })
  )

  it.scoped("an outcome that a child at its round limit never read counts as undelivered", () =>
    Effect.gen(function* () {
      const turn = Effect.fnUntraced(function* (turn: Turn) {
        if (turn.session.depth > 1) return "ok"
        yield* turn.nextRound
        yield* call(turn, "subagent", { prompt: "job", retained: true, name: "w" })
        yield* turn.nextRound
        yield* call(turn, "subagent_send", { to: "w", message: "more", trigger: true })
        return "last words"
      })
      const { delegation } = yield* delegating({ turn }, { maxRounds: 2 })
      expect(yield* delegation.subagent("root", { prompt: "lead" })).toMatchObject({
        stop: "round_limit",
        undelivered: 1
      })
    })
  )

  it.scoped("a host that never asks for a round has its requests counted, and is stopped at the limit", () =>
    Effect.gen(function* () {
      let requests = 0
      const turn = (turn: Turn) =>
        Effect.suspend(() => turn.reportUsage({ input_tokens: ++requests, output_tokens: 0 })).pipe(
          Effect.repeatN(Number(turn.prompt) - 1),
          Effect.as("done")
        )
      const { delegation } = yield* delegating({ turn }, { maxRequests: 10 })
      expect((yield* delegation.subagent("root", { prompt: "3" })).rounds).toBe(3)
      requests = 0
      const error = yield* Effect.flip(delegation.subagent("root", { prompt: "50" }))
      expect([error._tag, requests]).toEqual(["BudgetExhausted", 10])
    })
  )
})

describe("how a run was stopped", () => {
  it.scoped("a host that ignores its cancel is shown as stopping, with warnings for as long as it lasts", () => {
    const warnings: Array<unknown> = []
    const logger = Logger.make(({ logLevel, message }) => logLevel.label === "WARN" && warnings.push(String(message)))
    return Effect.gen(function* () {
      const turn = () => Effect.uninterruptible(Effect.as(Effect.sleep("6 seconds"), "late"))
      const { delegation } = yield* delegating({ turn })
      const statuses: Array<string> = []
      yield* delegation.watch("root", (event) => event.type === "worker" && statuses.push(event.row.status))
      const failed = yield* Effect.fork(Effect.flip(delegation.subagent("root", { prompt: "job", timeout_s: 1 })))
      yield* TestClock.adjust("4 seconds")
      expect((yield* delegation.list("root")).workers).toMatchObject([{ status: "stopping" }])
      expect(warnings).toEqual([expect.stringContaining("after 1s"), expect.stringContaining("after 2s")])
      yield* TestClock.adjust("2 seconds")
      expect((yield* Fiber.join(failed)).message).toContain("it took 5s more to stop")
      expect(statuses).toEqual(["waiting", "running", "stopping", "timed_out"])
    }).pipe(Effect.provide(Logger.replace(Logger.defaultLogger, logger)))
  })

  it.scoped("a timeout ends its spans as errors, with the outcome", () =>
    Effect.gen(function* () {
      const spans: Array<Tracer.Span> = []
      const native = yield* Effect.tracer
      const tracer = Tracer.make({
        context: (evaluate) => evaluate(),
        span: (...args) => spans[spans.push(native.span(...args)) - 1]!
      })
      const { delegation } = yield* delegating({ turn: () => Effect.never })
      yield* Effect.fork(
        Effect.exit(Effect.withTracer(delegation.subagent("root", { prompt: "job", timeout_s: 1 }), tracer))
      )
      yield* TestClock.adjust("1 second")
      expect(spans.map(({ name, status }) => [name, status._tag === "Ended" && status.exit._tag])).toEqual([
        ["subagent", "Failure"],
        ["invoke_agent", "Failure"]
      ])
      expect(spans[0]!.attributes.get("subagent.outcome")).toBe("ChildTimedOut")
    })
  )

  it.scoped("an ancestor's timeout and a shutdown each leave their own reason", () =>
    Effect.gen(function* () {
      const store = memoryStore()
      const turn = (turn: Turn) =>
        turn.prompt === "lead" ? Effect.as(call(turn, "subagent", { prompt: "deep", name: "deep" }), "") : Effect.never
      yield* Effect.scoped(
        Effect.gen(function* () {
          const { delegation } = yield* delegating({ turn }, {}, store)
          yield* Effect.fork(Effect.exit(delegation.subagent("root", { prompt: "lead", name: "lead", timeout_s: 5 })))
          yield* TestClock.adjust("5 seconds")
          yield* Effect.fork(Effect.exit(delegation.subagent("root", { prompt: "long", name: "long" })))
          yield* quiesce
        })
      )
      const { delegation } = yield* delegating({ turn }, {}, store)
      const events: Array<Event> = []
      yield* delegation.watch("root", (event) => events.push(event))
      expect(events.map((event) => event.type === "worker" && [event.row.name, event.row.stopped_by])).toEqual([
        ["lead", "timeout"],
        ["long", "shutdown"],
        ["deep", "ancestor_timeout"]
      ])
      expect(yield* delegation.result("root", { id: "long" })).toMatchObject({
        message: expect.stringContaining("its process was shutting down")
      })
    })
  )
})

it.scoped("the store is synced after a root's turn, and the caller does not wait for it", () =>
  Effect.gen(function* () {
    const mayEnd = yield* Effect.makeLatch()
    const synced: Array<string> = []
    const sync = (logs: ReadonlyArray<{ name: string }>) =>
      Effect.map(mayEnd.await, () => void synced.push(...logs.map(({ name }) => name)))
    const { delegation } = yield* delegating({ turn: echo }, {}, { ...memoryStore(), sync })
    expect([(yield* delegation.turn("root", "job")).answer, synced]).toEqual(["did job", []])
    yield* Effect.zipRight(mayEnd.open, delegation.drain())
    expect(synced.sort()).toEqual(["journal", "transcript"])
  })
)
