import * as Schema from "@effect/schema/Schema"
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as fc from "fast-check"
import { AssistantMessage } from "../../src/delegation/Message.ts"
import { Tokens } from "../../src/delegation/Usage.ts"
import type { Outcome } from "../../src/model/Adapter.ts"
import { Completion } from "../../src/model/chat/Completion.ts"
import { Encoder } from "../../src/model/chat/Encoder.ts"
import { Reader } from "../../src/model/chat/Reader.ts"
import { Reply } from "../../src/testing/ScriptedModel.ts"
import { anthropic } from "../../src/testing/wire/anthropic.ts"
import { chat } from "../../src/testing/wire/chat.ts"
import { openai } from "../../src/testing/wire/openai.ts"
import { sample } from "../sample.ts"
import { data, done, protocols, setup, tools, user } from "./harness.ts"

const seed = 20_270_102
const pieces = ["naïve ", "日本語", " 🌍\n", "data: x"]
const call = { id: "call_1", name: "read", arguments: '{"path":"é🌍"}' }
const tokens = { input_tokens: 7, output_tokens: 3, cached_tokens: 2 }
const outline = {
  id: "1",
  model: "m",
  reasoning: "思う",
  hasText: true,
  calls: [call],
  limited: false,
  nextEvent: () => 0
}

const bytesOf = (protocol: (typeof protocols)[number], lineEnd: string) => {
  const wire = { chat, anthropic, openai }[protocol]
  const text =
    wire.head(outline) +
    pieces.map((piece) => wire.delta(outline, piece)).join("") +
    wire.tail(outline, pieces.join(""), tokens)
  return Buffer.from(`\ufeff${text.replaceAll("\n", lineEnd)}`)
}

it.scoped.each(protocols)("a %s stream gives the same reply wherever its bytes are split", (protocol) =>
  Effect.gen(function* () {
    let chunks: Array<Uint8Array> = []
    const { ask } = yield* setup(() => Reply.raw(chunks), protocol)
    for (const bytes of [bytesOf(protocol, "\n"), bytesOf(protocol, "\r\n")]) {
      chunks = [bytes]
      const expected = yield* ask()
      assert.deepInclude(expected.message, { text: pieces.join(""), calls: [call] })
      assert.deepInclude(expected.tokens, tokens)
      const everywhere = [...bytes.keys()].slice(1)
      for (const cuts of [
        everywhere,
        ...(yield* sample(fc.subarray(everywhere, { maxLength: 40 }), { seed, numRuns: 10 }))
      ]) {
        chunks = [0, ...cuts].map((start, index) => bytes.subarray(start, cuts[index]))
        assert.deepStrictEqual(yield* ask(), expected)
      }
    }
  })
)

it.scoped.each(protocols)("a %s stream that stops before its finish event is never a success", (protocol) =>
  Effect.gen(function* () {
    const bytes = bytesOf(protocol, "\n")
    const finish = bytes.indexOf(
      { chat: '"finish_reason":"tool_calls"', anthropic: "message_stop", openai: "response.completed" }[protocol]
    )
    const betweenEvents = [...bytes.keys()].filter(
      (end) => end < finish && bytes[end - 1] === 10 && bytes[end - 2] === 10
    )
    const ends = [...betweenEvents, ...(yield* sample(fc.nat(finish), { seed, numRuns: 15 }))]
    const { ask } = yield* setup(({ index }) => Reply.raw([bytes.subarray(0, ends[index])]), protocol)
    for (const end of ends) assert.strictEqual((yield* Effect.flip(ask()))._tag, "ModelFailed", `cut at ${end}`)
  })
)

it("no stream makes assembly throw, or yields a message that cannot be stored and sent back", async () => {
  const or = (...likely: Array<fc.Arbitrary<unknown>>) =>
    fc.oneof({ arbitrary: fc.oneof(...likely), weight: 6 }, { arbitrary: fc.jsonValue({ maxDepth: 2 }), weight: 1 })
  const some = (fields: Record<string, fc.Arbitrary<unknown>>) => or(fc.record(fields, { requiredKeys: [] }))
  const list = (item: fc.Arbitrary<unknown>) => or(fc.array(item, { maxLength: 3 }))
  const word = or(
    fc.constantFrom("", "read", "re", "1", "{", "}", "{}", '"', "\\", "<think>", "</think>", "<", " ", "\ud83c")
  )
  const fragment = some({
    index: or(fc.nat(2)),
    id: word,
    function: some({ name: word, arguments: word }),
    extra_content: word
  })
  const message = some({
    content: word,
    tool_calls: list(fragment),
    reasoning: word,
    reasoning_details: list(some({ type: word, text: word })),
    constructor: word
  })
  const choice = some({ delta: message, message, finish_reason: or(fc.constantFrom(null, "stop", "length")) })
  const chunk = some({ choices: list(choice), usage: some({ prompt_tokens: word, total_tokens: or(fc.integer()) }) })
  const line = fc.oneof(
    { arbitrary: chunk.map(data), weight: 12 },
    { arbitrary: some({ error: some({ message: word, code: word }) }).map(data), weight: 1 },
    { arbitrary: fc.string(), weight: 1 }
  )
  const request = { model: "m", system: "", messages: [user("Go")], tools, onUsage: () => Effect.void }
  const route = {
    protocol: "chat",
    provider: "p",
    name: "m",
    url: new URL("http://127.0.0.1"),
    key: undefined,
    proxy: undefined
  } as const
  let withCalls = 0

  await fc.assert(
    fc.property(fc.array(line, { maxLength: 8 }), (lines) => {
      const outcomes: Array<Outcome> = []
      const listener = {
        progress() {},
        expectSilence() {},
        text() {},
        usage: Schema.validateSync(Tokens),
        end: (outcome: Outcome) => outcomes.push(outcome)
      }
      const reader = new Reader(new Completion(request, listener, "p/m"), listener, {})
      reader.head(200, {})
      for (const text of [...lines, done]) reader.data(Buffer.from(text))
      reader.end()
      assert.lengthOf(outcomes, 1)
      if (Either.isLeft(outcomes[0]!)) return
      const stored = Schema.decodeUnknownSync(AssistantMessage)(JSON.parse(JSON.stringify(outcomes[0]!.right.message)))
      assert.strictEqual(new Set(stored.calls.map(({ id }) => id)).size, stored.calls.length)
      if (stored.calls.length > 0) withCalls++
      chat.read(JSON.parse(new Encoder(route, undefined).body({ ...request, messages: [stored] })), {})
    }),
    { seed, numRuns: 1000 }
  )
  assert.isAbove(withCalls, 50)
})
