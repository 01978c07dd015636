import { expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as Supervisor from "effect/Supervisor"
import * as TestClock from "effect/TestClock"
import * as TestContext from "effect/TestContext"
import * as fc from "fast-check"
import { Delegation, SessionHost, type ToolResult } from "../../src/index.ts"
import { ScriptedHost } from "../../src/testing/index.ts"
import { call, quiesce } from "./harness.ts"

/** A pause is some seconds and then some yields, so that an interrupt can land on any step of the program. */
const pause = fc.tuple(fc.constantFrom(0, 0, 0, 1, 2), fc.nat(25))
type Pause = [number, number]

interface Plan {
  work: Pause
  reflection: Pause
  escape: Pause | null
  timeout: number
  fails: boolean
  children: Array<Plan>
}

const plan = (depth: number): fc.Arbitrary<Plan> =>
  fc.record({
    work: pause,
    reflection: pause,
    escape: fc.option(pause, { freq: 2 }),
    timeout: fc.constantFrom(1, 2, 3, 600),
    fails: fc.constantFrom(false, false, false, true),
    children: depth === 0 ? fc.constant([]) : fc.array(plan(depth - 1), { maxLength: 3 })
  })

const wait = ([seconds, yields]: Pause) =>
  Effect.zipRight(seconds > 0 ? Effect.sleep(seconds * 1000) : Effect.void, Effect.repeatN(Effect.yieldNow(), yields))

const perform = (plans: ReadonlyArray<Plan>, start: (args: unknown) => Effect.Effect<ToolResult>) =>
  Effect.forEach(
    plans,
    Effect.fnUntraced(function* (plan) {
      const pending = yield* Effect.fork(start({ prompt: JSON.stringify(plan), timeout_s: plan.timeout }))
      if (plan.escape !== null) yield* Effect.zipRight(wait(plan.escape), Fiber.interrupt(pending))
      yield* Fiber.await(pending)
    }),
    { concurrency: "unbounded" }
  )

const scenario = Effect.fnUntraced(function* (plans: Array<Plan>, parallel: number) {
  const violations: Array<string> = []
  /** The directories in which a turn or a reflection is at work. */
  const inUse: Array<string> = []
  const using = <A, E>(dir: string, work: Effect.Effect<A, E>) =>
    Effect.acquireUseRelease(
      Effect.sync(() => {
        if (inUse.includes(dir)) violations.push(`two holders of ${dir}`)
        inUse.push(dir)
      }),
      () => work,
      () => Effect.map(wait([0, 3]), () => inUse.splice(inUse.indexOf(dir), 1))
    )
  const lastCall = yield* Effect.makeLatch()
  const scripted = ScriptedHost.make({
    turn: (turn) => {
      if (turn.prompt === "last") return Effect.as(lastCall.await, "ok")
      const { children, work, fails }: Plan = JSON.parse(turn.prompt)
      const end = fails ? Effect.fail(new Error("scripted")) : Effect.succeed("ok")
      const delegated = perform(children, (args) => call(turn, "subagent", args))
      return using(turn.session.dir, delegated.pipe(Effect.zipRight(wait(work)), Effect.zipRight(end)))
    },
    reflect: ({ session, messages }) =>
      messages[0]!.text === "last"
        ? Effect.never
        : Effect.as(using(session.dir, wait(JSON.parse(messages[0]!.text).reflection)), "a note")
  })
  const host = Layer.succeed(SessionHost, {
    ...scripted.host,
    delete: (session) => {
      if (inUse.some((dir) => dir.startsWith(session.dir))) violations.push(`a write after ${session.dir} closed`)
      return scripted.host.delete(session)
    }
  })
  const delegation = Context.get(
    yield* Layer.build(Layer.provide(Delegation.layerWith({ parallel }), host)),
    Delegation
  )
  const [tool] = yield* delegation.tools("root")

  const supervisor = yield* Supervisor.track
  const all = yield* Effect.fork(
    Effect.supervised(Effect.zipRight(perform(plans, tool!.call), delegation.drain("root")), supervisor)
  )
  while (all.unsafePoll() === null) yield* Effect.zipRight(quiesce, TestClock.adjust("10 seconds"))
  yield* Fiber.join(all)
  yield* quiesce
  const leftovers = (yield* supervisor.value).length
  const active = (yield* delegation.list("root")).workers.filter(
    ({ status }) => status === "running" || status === "waiting"
  )

  // Exactly `parallel` turns can run at once, and exactly nine slots can be held.
  const before = scripted.turns.length
  for (const _ of Arr.range(1, 12)) yield* Effect.fork(tool!.call({ prompt: "last" }))
  yield* quiesce
  const running = scripted.busy.size
  yield* Effect.zipRight(lastCall.open, quiesce)
  const slots = scripted.turns.slice(before).map((turn) => turn.session.id)
  return { violations, inUse, leftovers, active, running, slots: slots.sort() }
})

it("random nested delegations, timeouts and interrupts lose no permit, share no slot, write nothing late and leave no fiber", () =>
  fc.assert(
    fc.property(
      fc.array(plan(2), { minLength: 1, maxLength: 14, size: "max" }),
      fc.constantFrom(1, 2, 9),
      async (plans, parallel) => {
        const seen = await scenario(plans, parallel).pipe(
          Effect.scoped,
          Logger.withMinimumLogLevel(LogLevel.None),
          Effect.provide(TestContext.TestContext),
          Effect.runPromise
        )
        const slots = Arr.makeBy(9, (index) => `sub-root-${index + 1}`)
        expect(seen).toEqual({ violations: [], inUse: [], leftovers: 0, active: [], running: parallel, slots })
      }
    ),
    { seed: 20_270_102, numRuns: 30 }
  ))
