import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Message } from "../../src/delegation/Message.ts"
import { Reply, type ScriptedRequest } from "../../src/testing/index.ts"
import { makeStage } from "../agent/stage.ts"
import { data, done, envFor, protocols, setup, user } from "./harness.ts"

const large = "a line of a large file, of no interest\n".repeat(1900)

it.scopedLive.each([1, 5])("with context_tokens, %i large results are cut before they are sent", (count) =>
  Effect.gen(function* () {
    const calls = Array.from({ length: count }, () => ({ name: "read", args: { path: "a.txt" } }))
    const stage = yield* makeStage(({ results }) => (results.length === 0 ? Reply.calls(calls) : Reply.text("Done")))
    writeFileSync(join(stage.workspace, "a.txt"), large)
    yield* (yield* stage.start({ contextTokens: 8192 })).run({ prompt: "Read", cwd: stage.workspace })
    const [, second, ...more] = stage.model.requests
    assert.isEmpty(more)
    assert.isBelow(second!.body.length, 8192 * 3)
    for (const { text } of second!.results) assert.match(text, /^[^]{1000,}to fit the context window/)
  })
)

it.scopedLive("a hosted model's window comes from the table", () =>
  Effect.gen(function* () {
    const stage = yield* makeStage(({ results }) =>
      results.length === 0 ? Reply.call("read", { path: "a.txt" }) : Reply.text("Done")
    )
    writeFileSync(join(stage.workspace, "a.txt"), large)
    const env = { ...stage.env, ...envFor(stage.model.url), SUBAGENT_BASE_URL: "" }
    yield* (yield* stage.start({ env, model: "openai/gpt-4" })).run({ prompt: "Read", cwd: stage.workspace })
    assert.isBelow(stage.model.requests[1]!.body.length, 8192 * 3)
  })
)

it.scoped.each([
  "request (6200 tokens) exceeds the available context size (4096 tokens), try increasing it",
  "This model's maximum context length is 4096 tokens. However, you requested 6200 tokens.",
  "prompt is too long: 6200 tokens > 4096 maximum",
  "Prompt contains 6200 tokens, too large for model with 4096 maximum context length"
])("the window is read from %j", (words) =>
  Effect.gen(function* () {
    const { ask } = yield* setup(() => Reply.error(400, words))
    assert.deepInclude(yield* Effect.flip(ask()), { _tag: "ContextOverflow", window: 4096 })
  })
)

it.scoped("an Ollama behind a proxy that passes only Chat Completions is caught cutting a prompt", () =>
  Effect.gen(function* () {
    const choices = [{ delta: { content: "Hi" }, finish_reason: "stop" }]
    const { ask } = yield* setup(() =>
      Reply.raw(data({ system_fingerprint: "fp_ollama", choices, usage: { prompt_tokens: 4096 } }) + done)
    )
    assert.strictEqual((yield* ask()).message.text, "Hi")
    assert.include((yield* Effect.flip(ask({ messages: [user(large)] }))).message, "cut it to 4096 tokens")
  })
)

it.scopedLive("a reply that fills the window is asked for again, after compaction", () =>
  Effect.gen(function* () {
    const isCompacted = ({ body }: ScriptedRequest) => body.includes("replaced by this summary")
    const stage = yield* makeStage((request) => {
      if (request.index < 3) return Reply.call("read", { path: "a.txt", offset: request.index + 1, limit: 50 })
      if (request.tools.length === 0 || isCompacted(request)) return Reply.text("Whole")
      return { ...Reply.outputLimit("Half"), tokens: { input_tokens: 6000, output_tokens: 2192 } }
    })
    writeFileSync(join(stage.workspace, "a.txt"), large)
    const result = yield* (yield* stage.start({ contextTokens: 8192 })).run({ prompt: "Read", cwd: stage.workspace })
    assert.deepInclude(result, { answer: "Whole", stop: "answered" })
  })
)

it.scopedLive("a write that the output limit cut is reported to the model, which tries again", () =>
  Effect.gen(function* () {
    const stage = yield* makeStage(({ latest, results }) => {
      if (!latest.includes("cut off")) return Reply.outputLimit("", [{ name: "write", args: '{"path":"a' }])
      return results.length === 0 ? Reply.call("write", { path: "a.txt", content: "short" }) : Reply.text("Done")
    })
    const result = yield* (yield* stage.start()).run({ prompt: "Write", cwd: stage.workspace })
    assert.deepInclude(result, { answer: "Done", stop: "answered" })
    assert.strictEqual(readFileSync(join(stage.workspace, "a.txt"), "utf8"), "short")
  })
)

describe.each(protocols)("over %s", (protocol) => {
  it.scoped.each(["Unexpected role 'user' after role 'tool'", "Conversation roles must alternate user/assistant"])(
    "a server that says %j refuses only once",
    (words) =>
      Effect.gen(function* () {
        const isOutOfTurn = ({ role }: Message, index: number, all: ReadonlyArray<Message>) =>
          role === "user" && index > 0 && all[index - 1]!.role !== "assistant"
        const { ask, server } = yield* setup(
          ({ messages }) => (messages.some(isOutOfTurn) ? Reply.error(400, words) : Reply.text("Hi")),
          protocol
        )
        const messages: Array<Message> = [
          user("Go"),
          user("Hurry"),
          { role: "assistant", text: "", calls: [{ id: "a", name: "read", arguments: "{}" }] },
          { role: "tool", callId: "a", name: "read", text: "alpha", failed: false },
          user("Wrap up")
        ]
        yield* Effect.replicateEffect(ask({ messages }), 2)
        assert.deepStrictEqual(
          server.requests.map(({ latest }) => latest),
          ["Wrap up", "Wrap up", "Wrap up"]
        )
      })
  )
})
