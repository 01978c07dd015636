import { assert, it } from "@effect/vitest"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Random from "effect/Random"
import * as TestClock from "effect/TestClock"
import { Failure } from "../../src/model/Failure.ts"
import { withRetries } from "../../src/model/retry.ts"
import { Throttle } from "../../src/model/Throttle.ts"
import { Reply } from "../../src/testing/ScriptedModel.ts"
import { delegateOnce, makeStage } from "../agent/stage.ts"
import { data, setup } from "./harness.ts"

/** A provider that takes the requests that `allows` does, behind the retry policy. */
const limited = (allows: (now: number) => boolean) => {
  const [throttle, arrivals] = [new Throttle(), [] as Array<number>]
  const attempt = Effect.flatMap(Clock.currentTimeMillis, (now) => {
    arrivals.push(now)
    return allows(now) ? Effect.succeed(now) : Effect.fail(new Failure("busy", { status: 429 }))
  })
  const request = { model: "m", system: "", messages: [], tools: [], onUsage: () => Effect.void }
  const ask = (deadline?: number) =>
    withRetries(() => attempt, { ...request, deadline }, throttle, undefined).pipe(
      Effect.withRandom(Random.make(arrivals.length))
    )
  return { ask, arrivals, throttle }
}

it.effect("100 parents of four requests all finish at 20 requests a second, near that pace and seldom refused", () =>
  Effect.gen(function* () {
    const taken: Array<number> = []
    const { ask, arrivals } = limited((now) => (taken.at(-20) ?? -Infinity) <= now - 1000 && taken.push(now) > 0)
    const parents = yield* Effect.replicateEffect(
      Effect.fork(
        Effect.replicateEffect(
          Effect.suspend(() => ask()),
          4
        )
      ),
      100
    )
    yield* TestClock.adjust("40 seconds")
    assert.lengthOf(taken, 400)
    yield* Fiber.joinAll(parents)
    assert.isBelow(arrivals.length, 520)
  })
)

it.effect("a refusal slows sessions that had none, and the pace recovers", () =>
  Effect.gen(function* () {
    const { ask, arrivals, throttle } = limited(() => arrivals.length > 1)
    yield* Effect.fork(ask())
    yield* Effect.yieldNow()
    const others = yield* Effect.replicateEffect(Effect.fork(ask()), 200)
    yield* TestClock.adjust("10 seconds")
    const times = yield* Fiber.joinAll(others)
    assert.isAtLeast(times[0]!, 50)
    assert.isAtLeast(times[1]! - times[0]!, 45)
    assert.isTrue(throttle.isIdle)
  })
)

it.effect("work waits for as long as its deadline allows, and without one for ten minutes", () =>
  Effect.gen(function* () {
    const { ask } = limited((now) => now > 1_800_000)
    const [patient, root] = [yield* Effect.fork(ask(3_600_000)), yield* Effect.fork(ask())]
    yield* TestClock.adjust("599 seconds")
    assert.isNull(root.unsafePoll())
    yield* TestClock.adjust("25 minutes")
    assert.strictEqual((yield* Effect.flip(Fiber.join(root))).failure.kind, "busy")
    assert.isAbove(yield* Fiber.join(patient), 1_800_000)
  })
)

it.scopedLive("a worker does not wait for a Retry-After that ends past its deadline", () =>
  Effect.gen(function* () {
    const stage = yield* makeStage(
      delegateOnce({ timeout_s: 100 }, () => Reply.error(429, "", { "retry-after": "200" }))
    )
    const { answer } = yield* (yield* stage.start()).run({ prompt: "root", cwd: stage.workspace })
    assert.include(answer, "It asks for a wait of 200s")
  })
)

const badCall = {
  error: { message: "Failed to call a function.", type: "invalid_request_error", code: "tool_use_failed" }
}

it.scopedLive.each([Reply.raw(JSON.stringify(badCall), { status: 400 }), Reply.raw(data(badCall))])(
  "a call that Groq could not parse is sampled again (%#)",
  (refusal) =>
    Effect.gen(function* () {
      const { ask } = yield* setup(({ index }) => (index === 0 ? refusal : Reply.text("Hi")), "chat", {
        maxAttempts: 2
      })
      assert.strictEqual((yield* ask()).message.text, "Hi")
    })
)
