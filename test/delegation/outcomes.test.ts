import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as TestClock from "effect/TestClock"
import { memoryStore } from "../../src/delegation/WorkerStore.ts"
import { Delegation, SessionHost, type Turn } from "../../src/index.ts"
import { compileOutputSchema } from "../../src/node.ts"
import { ScriptedHost } from "../../src/testing/index.ts"
import { call, delegating, echo } from "./harness.ts"

/** Takes a round a second, for as many seconds as its prompt says, and gives up when it is told to wrap up. */
const steady = Effect.fnUntraced(function* (turn: Turn) {
  for (let left = Number(/\d+$/.exec(turn.prompt)?.[0]); left > 0; left--) {
    const { messages } = yield* turn.nextRound
    if (messages.some(({ text }) => text.includes("Wrap up"))) return "Nothing is done yet."
    yield* Effect.sleep("1 second")
  }
  return "done"
})

const anHourLater = <A, E>(work: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.flatMap(Effect.fork(work), (fiber) => Effect.zipRight(TestClock.adjust("1 hour"), Fiber.join(fiber)))

const endings = (delegation: Delegation["Type"], seconds: ReadonlyArray<number>) =>
  anHourLater(
    Effect.forEach(
      seconds,
      (length) =>
        Effect.match(delegation.subagent("root", { prompt: `${length}`, timeout_s: 5 }), {
          onSuccess: ({ stop }): string => stop,
          onFailure: ({ _tag }) => _tag
        }),
      { concurrency: "unbounded" }
    )
  )

describe("time in line", () => {
  for (const parallel of [1, 3]) {
    it.scoped(`costs a call neither its time nor an early warning, with parallel ${parallel}`, () =>
      Effect.gen(function* () {
        const { delegation } = yield* delegating({ turn: steady }, { parallel, timeoutCoversWait: false })
        expect(yield* endings(delegation, Array(12).fill(2))).toEqual(Array(12).fill("answered"))
      })
    )
  }

  it.scoped("counts by default", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: steady })
      expect(yield* endings(delegation, [3, 3])).toEqual(["answered", "deadline"])
    })
  )

  it.scoped("costs a triggered turn nothing", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: steady }, { timeoutCoversWait: false })
      const { id } = yield* delegation.subagent("root", { prompt: "0", timeout_s: 5, retained: true })
      yield* Effect.fork(delegation.subagent("root", { prompt: "30" }))
      yield* TestClock.adjust("1 second")
      yield* delegation.send("root", { to: id, message: "2", trigger: true })
      yield* TestClock.adjust("1 minute")
      expect(yield* delegation.result("root", { id })).toMatchObject({ answer: "done", stop: "answered" })
    })
  )

  it.scoped("counts once only slots that are still closing hold the call up", () =>
    Effect.gen(function* () {
      const script = { turn: steady, reflect: () => Effect.never }
      const { delegation } = yield* delegating(script, { timeoutCoversWait: false })
      expect((yield* endings(delegation, Array(10).fill(0))).slice(8)).toEqual(["answered", "ChildTimedOut"])
    })
  )
})

describe("stop", () => {
  it.scoped("is deadline after the warning, unless a limit ended the turn", () =>
    Effect.gen(function* () {
      const free = yield* delegating({ turn: steady })
      expect(yield* endings(free.delegation, [60])).toEqual(["deadline"])
      const limited = yield* delegating({ turn: steady }, { maxRounds: 5 })
      expect(yield* endings(limited.delegation, [60])).toEqual(["round_limit"])
      const turn = (turn: Turn) => Effect.as(steady(turn), { answer: "Half", stop: "output_limit" as const })
      expect(yield* endings((yield* delegating({ turn })).delegation, [60])).toEqual(["output_limit"])
    })
  )

  it.scoped("does not excuse a blank answer at the deadline", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: (turn) => Effect.as(steady(turn), "") })
      expect(yield* endings(delegation, [60])).toEqual(["NoAnswer"])
    })
  )

  it.scoped("is stuck when the host says so, and no correction turns that into an answer", () =>
    Effect.gen(function* () {
      const { delegation, host } = yield* delegating({
        turn: () => Effect.succeed({ answer: "It keeps failing.", stop: "stuck" }),
        compileSchema: compileOutputSchema
      })
      expect(yield* delegation.subagent("root", { prompt: "job" })).toMatchObject({ stop: "stuck" })
      const typed = delegation.subagent("root", { prompt: "job", output_schema: { type: "object" } })
      expect([(yield* Effect.flip(typed))._tag, host.turns.length]).toEqual(["InvalidOutput", 2])
    })
  )
})

it.scoped("a follow-up is checked against output_schema, also after a restart", () =>
  Effect.gen(function* () {
    const store = memoryStore()
    const answers = ['{"n":1}', "It is two.", '{"n":2}', "Three.", '{"n":"3"}']
    const script = { turn: () => Effect.sync(() => answers.shift() ?? ""), compileSchema: compileOutputSchema }
    const output_schema = { type: "object", properties: { n: { type: "number" } } }
    const followUp = (delegation: Delegation["Type"]) =>
      delegation
        .send("root", { to: "counter", message: "And now?", trigger: true })
        .pipe(Effect.zipRight(delegation.drain()), Effect.zipRight(delegation.result("root", { id: "counter" })))

    const { delegation } = yield* delegating(script, {}, store)
    yield* delegation.subagent("root", { prompt: "Count", retained: true, name: "counter", output_schema })
    expect(yield* followUp(delegation)).toMatchObject({ stop: "answered", output: { n: 2 } })
    yield* delegation.close("root")
    const restarted = yield* delegating(script, {}, store)
    expect(yield* followUp(restarted.delegation)).toMatchObject({ error: "InvalidOutput" })
  })
)

it.effect("the host forgets a worker at any depth as it is deleted, and a worker that it cannot forget stays", () => {
  const forgotten: Array<ReadonlyArray<string>> = []
  let isBroken = false
  const { host } = ScriptedHost.make({
    turn: (turn) =>
      turn.prompt === "leaf"
        ? echo(turn)
        : call(turn, "subagent", { prompt: "leaf", name: "leaf" }).pipe(
            Effect.zipRight(call(turn, "subagent_delete", { id: "leaf" })),
            Effect.map((deleted) => JSON.stringify(deleted))
          )
  })
  const forget = (rootId: string, line: ReadonlyArray<string>) =>
    isBroken ? Effect.fail({ message: "no disk" }) : Effect.sync(() => void forgotten.push([rootId, ...line]))
  return Effect.gen(function* () {
    const delegation = yield* Delegation
    const { id, answer } = yield* delegation.subagent("root", { prompt: "branch" })
    isBroken = true
    expect((yield* Effect.flip(delegation.delete("root", id))).message).toContain("no disk")
    isBroken = false
    yield* delegation.delete("root", id)
    expect(forgotten).toEqual([
      ["root", id, JSON.parse(answer).id],
      ["root", id]
    ])
  }).pipe(Effect.provide(Layer.provide(Delegation.layer, Layer.succeed(SessionHost, { ...host, forget }))))
})
