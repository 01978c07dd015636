import { assert, describe, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Tracer from "effect/Tracer"
import type { Message } from "../../src/delegation/Message.ts"
import { addRequest, noTokens, noUsage } from "../../src/delegation/Usage.ts"
import { Reply } from "../../src/testing/ScriptedModel.ts"
import { key, models, protocols, resultsOf, setup, user } from "./harness.ts"

const restarted = (history: ReadonlyArray<Message>): Array<Message> => JSON.parse(JSON.stringify(history))

describe.each(protocols)("over %s", (protocol) => {
  it.scoped("an answer streams without its reasoning, and is billed as the server bills it", () =>
    Effect.gen(function* () {
      const { ask, seen, server } = yield* setup(() => Reply.text(["Hé", "llo 🌍"], { reasoning: "Hmm" }), protocol)
      const reply = yield* ask()
      assert.deepInclude(reply.message, { text: "Héllo 🌍", calls: [] })
      assert.strictEqual(reply.finish, "complete")
      assert.deepStrictEqual(seen.text, ["Hé", "llo 🌍"])
      assert.deepStrictEqual(seen.usage, [reply.tokens])
      assert.deepInclude(addRequest(noUsage, reply.tokens), server.usage())
      assert.deepInclude(server.requests[0], { protocol, system: "Be brief.", prompt: "Go" })
      assert.include(JSON.stringify(server.requests[0]?.headers), key)
    })
  )

  it.scoped("reasoning goes back with its calls, round after round and after a restart", () =>
    Effect.gen(function* () {
      const calls = [{ name: "read", args: { path: "a" } }, { name: "grep" }]
      const { ask, server } = yield* setup(
        ({ index }) => Reply.calls(calls, { reasoning: `Plan ${index}`, narration: index === 0 ? "Looking." : "" }),
        protocol
      )
      let messages = [user("Go")]
      for (const _ of [1, 2, 3]) {
        const { message } = yield* ask({ messages })
        assert.deepStrictEqual(
          message.calls.map((call) => [call.name, call.arguments]),
          [
            ["read", '{"path":"a"}'],
            ["grep", "{}"]
          ]
        )
        messages = restarted([...messages, message, ...resultsOf(message)])
      }
      assert.deepStrictEqual(server.rejections, [])
      assert.match(server.requests[2]!.body, /Plan 0.*Looking\..*Plan 1/)
      assert.lengthOf(server.requests[2]!.results, 4)
    })
  )

  it.scoped("one model's reasoning is never sent to another", () =>
    Effect.gen(function* () {
      const { ask, server } = yield* setup(() => Reply.text("Hi", { reasoning: "Private plan" }), protocol)
      const { message } = yield* ask()
      for (const model of protocols.map((other) => `${models[other]}-other`)) {
        yield* ask({ model, messages: [user("Go"), message, user("More")] })
        assert.notInclude(server.requests.at(-1)!.body, "Private plan")
      }
    })
  )

  it.scoped("an untidy history and a last round without tools make a valid request", () =>
    Effect.gen(function* () {
      const { ask, server } = yield* setup(() => Reply.text("Done"), protocol)
      const calls = [{ id: "functions.read:0", name: "read", arguments: '{"path": ' }]
      const messages: Array<Message> = [
        user("Go"),
        user("and hurry \ud83c"),
        { role: "assistant", text: "", calls: [] },
        user("Report"),
        { role: "assistant", text: "\n", calls },
        { role: "tool", callId: "functions.read:0", name: "read", text: "", failed: true },
        user("Wrap up")
      ]
      yield* ask({ messages, tools: [] })
      assert.deepInclude(server.requests[0], { tools: [], latest: "Wrap up" })
      assert.notInclude(server.requests[0]!.body, "\\ud83c")
    })
  )

  it.scoped("calls in a reply that hit the output limit are not returned, nor is their narration", () =>
    Effect.gen(function* () {
      const { ask } = yield* setup(() => Reply.outputLimit("I will", [{ name: "read" }]), protocol)
      assert.deepInclude(yield* ask(), {
        finish: "output_limit",
        message: { role: "assistant", text: "", calls: [] }
      })
    })
  )

  it.scoped.each([Reply.cut(), Reply.reset(), Reply.raw(""), Reply.raw("<html>Sign in</html>")])(
    "a reply that never finishes is a failure (%#)",
    (reply) =>
      Effect.gen(function* () {
        const { ask, seen } = yield* setup(() => reply, protocol)
        assert.strictEqual((yield* Effect.flip(ask()))._tag, "ModelFailed")
        assert.deepStrictEqual(seen.usage, [noTokens])
      })
  )

  it.scoped.each(["before", "during"])("interrupting %s the reply closes the request and reports it once", (when) =>
    Effect.gen(function* () {
      const started = yield* Deferred.make<void>()
      const start = () => Deferred.unsafeDone(started, Exit.void)
      const script = () => (when === "during" ? Reply.hang() : Effect.zipRight(Effect.sync(start), Effect.never))
      const { ask, seen, server } = yield* setup(script, protocol)
      const fiber = yield* Effect.fork(ask({ onText: start }))
      yield* started
      assert.strictEqual(server.open(), 1)
      assert.isTrue(Exit.isInterrupted(yield* Fiber.interrupt(fiber)))
      assert.deepStrictEqual(seen.usage, [noTokens])
      yield* server.requests[0]!.closed
      assert.strictEqual(server.open(), 0)
    })
  )

  it.scoped("a request that is too long is not retried", () =>
    Effect.gen(function* () {
      const { ask, server } = yield* setup(() => Reply.error(400, "prompt is too long"), protocol, { maxAttempts: 5 })
      assert.strictEqual((yield* Effect.flip(ask()))._tag, "ContextOverflow")
      assert.lengthOf(server.requests, 1)
    })
  )

  it.scoped("an error gives the provider's words without the key or control characters", () =>
    Effect.gen(function* () {
      const { ask } = yield* setup(() => Reply.error(401, `Wrong key ${key}\n\u001b[2J`), protocol, { maxAttempts: 5 })
      const { message } = yield* Effect.flip(ask())
      assert.include(message, "failed: access was denied (HTTP 401). Wrong key [key] [2J. Check the API key")
    })
  )

  it.scoped.each([
    [401, "secret", "ModelFailed", "denied"],
    [400, "secret: prompt is too long", "ContextOverflow", "overflow"]
  ] as const)("HTTP %j is one warning with its kind and status, and none of its words", ([status, words, _tag, kind]) =>
    Effect.gen(function* () {
      const { ask, seen } = yield* setup(() => Reply.error(status, words), protocol, { maxAttempts: 5 })
      assert.deepInclude(yield* Effect.flip(ask()), { _tag, kind, status })
      assert.lengthOf(seen.logs, 1)
      for (const field of ["level=WARN", `kind=${kind}`, `status=${status}`]) assert.include(seen.logs[0], field)
      assert.notInclude(seen.logs[0], "secret")
    })
  )

  it.scoped("a reply without end is stopped at the size limit", () =>
    Effect.gen(function* () {
      const pieces = [...Array.from({ length: 9 }, () => "x".repeat(1_000_000)), Effect.never]
      const { ask, server } = yield* setup(() => Reply.text(pieces), protocol, { maxAttempts: 5 })
      assert.include((yield* Effect.flip(ask())).message, "size limit")
      yield* server.requests[0]!.closed
    })
  )
})

it.scoped("a bug in onText is a defect and not a reason to retry", () =>
  Effect.gen(function* () {
    const { ask } = yield* setup(() => Reply.text("Hi"), "chat", { maxAttempts: 5 })
    const bug = new Error("bug")
    const exit = yield* Effect.exit(
      ask({
        onText: () => {
          throw bug
        }
      })
    )
    assert.isTrue(Exit.isFailure(exit) && exit.cause._tag === "Die")
  })
)

it.scoped("each generate is one span, with usage and without anyone's words", () =>
  Effect.gen(function* () {
    const tokens = { input_tokens: 7, output_tokens: 3 }
    const { ask } = yield* setup(({ index }) =>
      index === 0 ? Reply.text("secret", { tokens }) : Reply.error(400, "secret")
    )
    const spans: Array<Tracer.Span> = []
    const native = yield* Effect.tracer
    const tracer = Tracer.make({
      context: (run) => run(),
      span: (...args) => spans[spans.push(native.span(...args)) - 1]!
    })
    yield* Effect.withTracer(Effect.zipRight(ask(), Effect.flip(ask())), tracer)
    assert.deepStrictEqual(
      spans.map(({ name, kind }) => `${kind} ${name}`),
      ["client chat scripted", "client chat scripted"]
    )
    assert.deepStrictEqual(Object.fromEntries(spans[0]!.attributes), {
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": "deepseek",
      "gen_ai.request.model": "scripted",
      "gen_ai.usage.input_tokens": 7,
      "gen_ai.usage.output_tokens": 3
    })
    const { status, attributes } = spans[1]!
    assert.strictEqual(attributes.get("error.type"), "refused")
    assert(status._tag === "Ended")
    assert.notInclude(JSON.stringify(status.exit), "secret")
  })
)
