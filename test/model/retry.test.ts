import { subscribe, unsubscribe } from "node:diagnostics_channel"
import type { IncomingMessage } from "node:http"
import { assert, describe, it } from "@effect/vitest"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import * as TestClock from "effect/TestClock"
import { noTokens } from "../../src/delegation/Usage.ts"
import { Reply, type Script } from "../../src/testing/ScriptedModel.ts"
import { anthropic } from "../../src/testing/wire/anthropic.ts"
import { chat } from "../../src/testing/wire/chat.ts"
import { openai } from "../../src/testing/wire/openai.ts"
import { event } from "../../src/testing/wire/Wire.ts"
import { data, delta, key, type Protocol, protocols, setup } from "./harness.ts"

/** A client whose arrivals, deltas and retries can be awaited. */
const watched = Effect.fnUntraced(function* (script: Script, protocol: Protocol = "chat", maxAttempts = 3) {
  const arrivals = yield* Queue.unbounded<number>()
  const deltas = yield* Queue.unbounded<string>()
  const retries = yield* Queue.unbounded<{ attempt: number; reason: string; delayMs: number }>()
  const clock = yield* Effect.clock
  const limits = { maxAttempts, stall: Duration.seconds(10), firstToken: Duration.seconds(60) }
  const { ask, ...rest } = yield* setup(
    (request) => {
      arrivals.unsafeOffer(clock.unsafeCurrentTimeMillis())
      return script(request)
    },
    protocol,
    limits
  )
  const start = Effect.fork(
    ask({ onText: (text) => deltas.unsafeOffer(text), onRetry: (info) => retries.unsafeOffer(info) })
  )
  const waitOut = Effect.tap(retries.take, ({ delayMs }) => TestClock.adjust(delayMs))
  return { ...rest, start, arrivals, deltas, retries, waitOut }
})

describe.each(protocols)("over %s", (protocol) => {
  it.scoped("a cut, a reset and a server error are retried, with no text doubled and each request reported", () =>
    Effect.gen(function* () {
      const replies = [Reply.cut(), Reply.reset(), Reply.error(503, `echo ${key} Be brief.`), Reply.text("Whole")]
      const { start, waitOut, seen } = yield* watched(({ index }) => replies[index]!, protocol, 4)
      const fiber = yield* start
      for (const [index, most] of [500, 1000, 2000].entries()) {
        const { attempt, delayMs } = yield* waitOut
        assert.strictEqual(attempt, index + 1)
        assert.isTrue(delayMs >= most / 2 && delayMs <= most)
      }
      const reply = yield* Fiber.join(fiber)
      assert.strictEqual(reply.message.text, "Whole")
      assert.deepStrictEqual(seen.usage, [noTokens, noTokens, noTokens, reply.tokens])
      assert.match(seen.logs[2]!, /WARN.*HTTP 503/)
      assert.notMatch(seen.logs.join(), /echo|Half/)
    })
  )

  it.scoped("a stream that goes quiet is closed and retried with twice the patience, a bounded number of times", () =>
    Effect.gen(function* () {
      const { start, deltas, waitOut, server } = yield* watched(() => Reply.hang(), protocol, 2)
      const fiber = yield* start
      yield* Effect.all([
        deltas.take,
        TestClock.adjust("10 seconds"),
        waitOut,
        deltas.take,
        TestClock.adjust("20 seconds")
      ])
      assert.match(
        (yield* Effect.flip(Fiber.join(fiber))).message,
        /after 2 attempts: the reply stalled.*nothing for 20s/
      )
      yield* Effect.forEach(server.requests, ({ closed }) => closed)
      assert.lengthOf(server.requests, 2)
    })
  )

  it.scoped("Retry-After is obeyed", () =>
    Effect.gen(function* () {
      const { start, retries } = yield* watched(() => Reply.error(429, "Slow down", { "Retry-After": "7" }), protocol)
      yield* start
      assert.closeTo((yield* retries.take).delayMs, 7375, 125)
    })
  )

  it.scoped("an empty account is not retried, although it is sent as 429", () =>
    Effect.gen(function* () {
      const { start } = yield* watched(
        () => Reply.error(429, "You exceeded your current quota, please check your plan"),
        protocol
      )
      assert.include((yield* Effect.flip(Effect.flatMap(start, Fiber.join))).message, "failed: the quota is used up")
    })
  )
})

it.scoped("a slow first token and a slow drip are not stalls", () =>
  Effect.gen(function* () {
    const gate = yield* Queue.unbounded<void>()
    const { start, arrivals, deltas } = yield* watched(
      () => Reply.text([gate.take, "a", gate.take, "b", gate.take, "c"]),
      "chat",
      1
    )
    const fiber = yield* start
    yield* arrivals.take
    for (const wait of [59_000, 9000, 9000]) yield* Effect.all([TestClock.adjust(wait), gate.offer(), deltas.take])
    assert.strictEqual((yield* Fiber.join(fiber)).message.text, "abc")
  })
)

describe.each(protocols)("pings over %s", (protocol) => {
  /** A reply that opens, and then sends a ping at each `ping` until `finish`. */
  const pinging = Effect.fnUntraced(function* () {
    const gate = yield* Queue.unbounded<void>()
    const wire = { chat, anthropic, openai }[protocol]
    const outline = {
      id: "1",
      model: "m",
      reasoning: undefined,
      hasText: true,
      calls: [],
      limited: false,
      nextEvent: () => 0
    }
    const state = { isDone: false }
    function* steps() {
      yield wire.head(outline) + wire.delta(outline, "Hi")
      for (yield gate.take; !state.isDone; yield gate.take)
        yield protocol === "anthropic" ? event("ping") : ": ping\n\n"
      yield wire.tail(outline, "Hi", noTokens)
    }
    const { start, deltas } = yield* watched(() => ({ ...Reply.raw(""), steps: steps() }), protocol, 1)
    // Nothing tells a caller of a ping, so this watches the client's socket.
    const heard = yield* Queue.unbounded<void>()
    const listen = (message: unknown) =>
      (message as { response: IncomingMessage }).response.socket.on("data", () => heard.unsafeOffer())
    yield* Effect.acquireRelease(
      Effect.sync(() => subscribe("http.client.response.finish", listen)),
      () => Effect.sync(() => unsubscribe("http.client.response.finish", listen))
    )
    const fiber = yield* start
    yield* deltas.take
    const ping = Effect.all([TestClock.adjust("9 seconds"), heard.takeAll, gate.offer(), heard.take])
    const finish = Effect.suspend(() => {
      state.isDone = true
      return gate.offer()
    })
    return { fiber, ping, finish }
  })

  it.scoped("hold off a stall while the model thinks", () =>
    Effect.gen(function* () {
      const { fiber, ping, finish } = yield* pinging()
      yield* Effect.zipRight(Effect.replicateEffect(ping, 10), finish)
      assert.strictEqual((yield* Fiber.join(fiber)).message.text, "Hi")
    })
  )

  it.scoped("do so for fifteen stall limits, and no longer", () =>
    Effect.gen(function* () {
      const { fiber, ping } = yield* pinging()
      yield* Effect.zipRight(Effect.replicateEffect(ping, 16), TestClock.adjust("6 seconds"))
      assert.include((yield* Effect.flip(Fiber.join(fiber))).message, "nothing for 150s")
    })
  )
})

it.scoped("a server that finishes and then holds the stream open has still answered", () =>
  Effect.gen(function* () {
    const { start, deltas } = yield* watched(() => Reply.raw([delta({ content: "Hi" }, "stop"), Effect.never]))
    const fiber = yield* start
    yield* Effect.all([deltas.take, TestClock.adjust("10 seconds")])
    assert.strictEqual((yield* Fiber.join(fiber)).message.text, "Hi")
  })
)

it.scoped("one session's Retry-After holds back the others", () =>
  Effect.gen(function* () {
    const { start, retries, arrivals } = yield* watched(({ index }) =>
      index === 0 ? Reply.error(429, "", { "retry-after": "30" }) : Reply.text("Hi")
    )
    const first = yield* start
    yield* Effect.all([arrivals.take, retries.take])
    const others = yield* Effect.replicateEffect(start, 4)
    yield* TestClock.adjust(29_999)
    assert.strictEqual(yield* arrivals.size, 0)
    yield* TestClock.adjust(501)
    yield* Fiber.joinAll([first, ...others])
  })
)

it.scoped.each([
  { "retry-after-ms": "1500", "retry-after": "2" },
  { "retry-after": "1.5" },
  { "retry-after": "Thu, 01 Jan 1970 00:00:02 GMT" }
])("%j is understood", (headers) =>
  Effect.gen(function* () {
    yield* TestClock.setTime(500)
    const { start, retries } = yield* watched(() => Reply.error(503, "", headers as Record<string, string>))
    yield* start
    assert.closeTo((yield* retries.take).delayMs, 1875, 125)
  })
)

it.scoped("a wait of hours is reported, and holds nobody back", () =>
  Effect.gen(function* () {
    const { start } = yield* watched(({ index }) =>
      index === 0 ? Reply.error(429, "", { "retry-after": "7200" }) : Reply.text("Hi")
    )
    assert.include((yield* Effect.flip(Effect.flatMap(start, Fiber.join))).message, "a wait of 7200s")
    yield* Effect.flatMap(start, Fiber.join)
  })
)

it.scoped("no request follows an interrupt during a wait", () =>
  Effect.gen(function* () {
    const { start, retries, seen, server } = yield* watched(() => Reply.error(429, "", { "retry-after": "30" }))
    const fiber = yield* start
    yield* Effect.all([retries.take, Fiber.interrupt(fiber), TestClock.adjust("1 hour")])
    assert.deepStrictEqual([seen.usage.length, server.usage().requests], [1, 1])
  })
)

it.scoped.each([
  ["anthropic", { type: "error", error: { type: "overloaded_error", message: "Overloaded" } }, "reported an error"],
  [
    "openai",
    {
      type: "error",
      sequence_number: 1,
      error: { type: "server_error", code: "server_error", message: "Overloaded", param: null }
    },
    "reported an error"
  ],
  ["chat", { error: { code: 429, message: "Overloaded" } }, "rate limiting"]
] as const)("a passing error inside a stream is retried (%#)", ([protocol, error, reason]) =>
  Effect.gen(function* () {
    const { start, retries } = yield* watched(() => Reply.raw(data(error)), protocol)
    yield* start
    assert.include((yield* retries.take).reason, reason)
  })
)

it.scoped("closing the layer interrupts its requests, and none is retried", () =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const { start, deltas, retries, seen } = yield* Scope.extend(
      watched(() => Reply.hang()),
      scope
    )
    const fiber = yield* start
    yield* Effect.all([deltas.take, Scope.close(scope, Exit.void)])
    for (const late of [fiber, yield* start]) assert.isTrue(Exit.isInterrupted(yield* Fiber.await(late)))
    assert.deepStrictEqual([seen.usage.length, yield* retries.size], [1, 0])
  })
)
