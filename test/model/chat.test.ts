import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Message } from "../../src/delegation/Message.ts"
import { Reply } from "../../src/testing/ScriptedModel.ts"
import { data, delta, done, resultsOf, setup, stop, user } from "./harness.ts"

const replyTo = (body: string, options?: Parameters<typeof Reply.raw>[1]) =>
  Effect.flatMap(
    setup(() => Reply.raw(body, options)),
    ({ ask, seen }) => Effect.map(ask(), (reply) => ({ ...reply, streamed: seen.text.join("") }))
  )

const part = (index: unknown, id: unknown, name: unknown, args: unknown) => ({
  index,
  id,
  function: { name, arguments: args }
})
const _ = undefined
const [a, b] = ['{"path":"a"}', '{"path":"b"}']
const one = [`read ${a}`]
const two = [`read ${a}`, `grep ${b}`]
const twice = [`read ${a}`, `read ${b}`]

describe("tool calls are assembled", () => {
  const cases: Record<string, [Array<unknown>, Array<string>]> = {
    "both at index 0": [[part(0, "1", "read", a), part(0, "2", "grep", b)], two],
    "with no index": [[part(_, "1", "read", ""), part(_, _, _, a), part(_, "2", "grep", ""), part(_, _, _, b)], two],
    "with no index and no id": [[part(_, _, "read", a), part(_, _, "read", b)], twice],
    "with no index and no id, heads first": [
      [part(_, _, "read", ""), part(_, _, _, a), part(_, _, "read", ""), part(_, _, _, b)],
      twice
    ],
    "with no arguments, index or id": [
      [part(_, _, "read", ""), part(_, _, "grep", _)],
      ["read {}", "grep {}"]
    ],
    "with empty ids and names after the first": [[part(0, "1", "read", '{"pa'), part(0, "", "", 'th":"a"}')], one],
    "with nulls": [[part(null, null, "read", null), part(null, null, null, a), part(null, null, null, null)], one],
    "with a late id": [[part(0, _, "read", ""), part(0, 7, _, a)], one],
    "with arguments before the name": [[part(0, "1", _, a), part(0, _, "read", "")], one],
    "with arguments as an object": [[part(0, "1", "read", { path: "a" })], one],
    "with the name repeated": [
      [part(0, "1", "read", '{"path"'), part(0, "1", "read", ':"a"}'), part(0, "1", "read", "")],
      one
    ],
    "with the name split": [
      [part(0, "1", "subagent", ""), part(0, _, "_list", ""), part(0, _, _, "{}")],
      ["subagent_list {}"]
    ],
    "with a new id on each fragment": [
      [part(0, "1", "read", '{"path"'), part(0, "2", "read", ':"a"'), part(0, "3", _, "}")],
      one
    ],
    "with a new index on each fragment": [
      [part(0, "1", "read", '{"path"'), part(1, _, _, ':"a"'), part(2, "1", _, "}")],
      one
    ],
    "with one id for two indexes": [[part(0, "1", "read", a), part(1, "1", "grep", b)], two],
    "with one id and one index for two": [[part(0, "1", "read", a), part(0, "1", "read", b)], twice],
    "interleaved by index": [
      [part(1, "1", "read", "{"), part(2, "2", "grep", "{"), part(1, _, _, a.slice(1)), part(2, _, _, b.slice(1))],
      two
    ],
    "interleaved by id": [
      [part(0, "1", "read", "{"), part(0, "2", "grep", "{"), part(0, "1", _, a.slice(1)), part(0, "2", _, b.slice(1))],
      two
    ],
    "sent again whole": [[part(0, "1", "read", '{"path"'), part(0, _, _, ':"a"}'), part(0, "1", "read", a)], one],
    "sent cumulatively": [[part(0, "1", "read", '{"pa'), part(0, _, _, '{"path":'), part(0, _, _, a)], one],
    "after a placeholder": [[part(0, "1", "read", "{}"), part(0, _, _, '{"path"'), part(0, _, _, ':"a"}')], one],
    "with braces in strings": [
      [
        part(0, _, "read", '{"a":"}\\"'),
        part(0, _, "read", '{","b":'),
        part(0, _, "read", "{}"),
        part(0, _, "read", "}")
      ],
      ['read {"a":"}\\"{","b":{}}']
    ],
    "with arguments that are not JSON": [[part(0, "1", "read", "path=a"), part(0, _, _, ",b")], ["read path=a,b"]],
    "with a broken call before a good one": [
      [part(0, "1", "read", '{"path'), part(0, "2", "read", b)],
      ['read {"path', `read ${b}`]
    ]
  }
  it.scoped.each(Object.keys(cases))("%s, although finish_reason is stop", (name) =>
    Effect.gen(function* () {
      const [fragments, expected] = cases[name]!
      const { message } = yield* replyTo(fragments.map((call) => delta({ tool_calls: [call] })).join("") + stop)
      assert.deepStrictEqual(
        message.calls.map((call) => `${call.name} ${call.arguments}`),
        expected
      )
      const ids = message.calls.map(({ id }) => id).filter((id) => typeof id === "string" && id !== "")
      assert.strictEqual(new Set(ids).size, expected.length)
    })
  )

  it.scoped("with an id of their own when the server repeats one from an earlier round", () =>
    Effect.gen(function* () {
      const { ask, server } = yield* setup(() =>
        Reply.raw(delta({ tool_calls: [part(0, "call_0", "read", a)] }) + stop)
      )
      const messages = [user("Go")]
      for (let round = 0; round < 3; round++) {
        const { message } = yield* ask({ messages })
        messages.push(message, ...resultsOf(message))
      }
      assert.strictEqual(server.requests[2]!.results[0]!.callId, "call_0")
      assert.notStrictEqual(server.requests[2]!.results[1]!.callId, "call_0")
    })
  )
})

const say = (...pieces: Array<unknown>) => pieces.map((content) => delta({ content })).join("")
const hello = say("Hel", "lo")
const whole = { choices: [{ message: { role: "assistant", content: "Hello" }, finish_reason: "stop" }] }

describe("the answer is read", () => {
  const cases: Record<string, string> = {
    "with CRLF": (hello + stop).replaceAll("\n", "\r\n"),
    "with CR": (hello + stop).replaceAll("\n", "\r"),
    "after a BOM": `\ufeff${hello}${stop}`,
    "among comments and pings": `: wait\n\nevent: ping\ndata: ping\n\ndata:\n\n${hello}: wait\n${stop}`,
    "with no space after the colon": (hello + stop).replaceAll("data: ", "data:"),
    "with no blank lines": (hello + stop).replaceAll("\n\n", "\n"),
    "with no line end after the last event": (hello + delta({}, "stop")).trimEnd(),
    "with [DONE] and no finish_reason": hello + done,
    "with an empty finish_reason on each chunk": delta({ content: "Hel" }, "") + delta({ content: "lo" }, "") + stop,
    "with nulls":
      data({ choices: null, usage: null, error: null }) +
      delta(null) +
      delta({ content: null, tool_calls: null }) +
      hello +
      stop,
    "from parts":
      say(
        [
          { type: "thinking", thinking: [{ type: "text", text: "Hm" }] },
          { type: "text", text: "Hel" }
        ],
        ["lo"]
      ) + stop,
    "without reasoning": delta({ reasoning_content: "Hm", reasoning: "Hm" }) + hello + stop,
    "without a think block": say("\n<th", "ink>Hm <", "/thi", "nk>\n", "\nHello") + stop,
    "once when the last chunk repeats it": hello + data(whole) + done,
    "up to [DONE]": hello + stop + say("more"),
    "from plain JSON": `\ufeff\n${JSON.stringify(whole, null, 2)}`
  }
  it.scoped.each(Object.keys(cases))("%s, whatever the content type", (name) =>
    Effect.gen(function* () {
      const reply = yield* replyTo(cases[name]!, { headers: { "content-type": "text/plain" } })
      assert.deepStrictEqual([reply.message.text, reply.streamed, reply.finish], ["Hello", "Hello", "complete"])
    })
  )

  it.scoped.each([
    ["Use <think>x</think> tags", "Use <think>x</think> tags"],
    ["<th", "<th"],
    ["<think>never closed", ""],
    ["Hm, so.\n</think>\n\nHello", "Hello"],
    ["```\n</think>\n```", "```\n</think>\n```"]
  ])("with only real reasoning taken from %j", ([text, answer]) =>
    Effect.map(replyTo(say(text) + stop), ({ message }) => assert.strictEqual(message.text, answer))
  )

  it.scoped("when the connection breaks after the finish, or stays open after [DONE]", () =>
    Effect.gen(function* () {
      assert.strictEqual((yield* replyTo(hello + delta({}, "stop"), { ending: "reset" })).message.text, "Hello")
      const { ask } = yield* setup(() => Reply.raw([hello + stop, Effect.never]))
      assert.strictEqual((yield* ask()).message.text, "Hello")
    })
  )

  it.scoped("with the calls of a plain JSON reply kept apart", () =>
    Effect.gen(function* () {
      const tool_calls = [part(0, _, "read", ""), part(0, _, "read", "")]
      assert.lengthOf((yield* replyTo(JSON.stringify({ choices: [{ message: { tool_calls } }] }))).message.calls, 2)
    })
  )
})

const usage = { prompt_tokens: 7, completion_tokens: 3 }
it.scoped.each([
  data({ choices: [{ delta: {}, usage }] }),
  data({ x_groq: { usage } }),
  data({ usage: { input_tokens: "7", output_tokens: "3" } }),
  data({ usage: { prompt_tokens: 7, completion_tokens: 1 } }) + data({ usage }) + data({ usage: {} }),
  data({ usage: { prompt_tokens: 7, completion_tokens: 1, total_tokens: 10 } })
])("usage is found wherever it is put (%#)", (chunk) =>
  Effect.map(replyTo(hello + delta({}, "stop") + chunk + done), ({ tokens }) =>
    assert.deepStrictEqual(tokens, { input_tokens: 7, output_tokens: 3, cached_tokens: 0 })
  )
)

describe("no half answer is a success", () => {
  const cases: Record<string, [string, string]> = {
    "an error object in the stream": [
      hello + data({ error: { message: "Upstream died", code: 502 } }) + stop,
      "Upstream died"
    ],
    "an error string in the stream": [hello + data({ error: "out of memory" }) + done, "out of memory"],
    "an error event": [`${hello}event: error\ndata: Overloaded\n\n${done}`, "Overloaded"],
    "an error in the choice": [
      hello + data({ choices: [{ error: { message: "Died" }, finish_reason: "stop" }] }),
      "Died"
    ],
    "a bare error line": [`${hello}{"error":{"message":"Died"}}\n${done}`, "Died"],
    "an error field": [`${hello}error: {"code":500,"message":"Died"}\n\n${done}`, "Died"],
    "an error as plain JSON": ['{"error":{"message":"No such model","type":"invalid_request_error"}}', "No such model"],
    "finish_reason error": [hello + delta({}, "error") + stop, "reported an error"],
    "finish_reason content_filter": [hello + delta({}, "content_filter") + done, "content filter"],
    "a broken chunk": [`${hello}data: {"choices":[{"del\n\n${hello}${stop}`, "not valid JSON"],
    "a cut after output that followed a finish": [delta({ content: "a" }, "stop") + hello, "before it was finished"],
    "[DONE] in the middle of a call": [
      delta({ tool_calls: [part(0, "1", "read", '{"pa')] }) + done,
      "before it was finished"
    ],
    "[DONE] alone": [done, "before it was finished"],
    "half of a JSON reply": [JSON.stringify(whole).slice(0, -9), "not a model's"],
    "an HTML page": [
      "<!doctype html><title>Sign in to Wi-Fi</title><script>x</script>",
      "not a model's. Sign in to Wi-Fi. Check"
    ]
  }
  it.scoped.each(Object.keys(cases))("%s", (name) =>
    Effect.map(Effect.flip(replyTo(cases[name]![0])), (error) => assert.include(error.message, cases[name]![1]))
  )
})

it.scoped("provider fields go back as they came, after a restart", () =>
  Effect.gen(function* () {
    const signed = { extra_content: { google: { thought_signature: "c2ln" } } }
    const thought = (fields: object) => ({ type: "reasoning.text", index: 0, ...fields })
    const encrypted = { type: "reasoning.encrypted", index: 0, data: "ZW5j" }
    const body = [
      { reasoning: "Let ", reasoning_details: [thought({ text: "Let ", signature: "" })], state: "s1" },
      { reasoning: "me", reasoning_details: [thought({ text: "me" })], state: "s1" },
      { reasoning: null, reasoning_details: [thought({ signature: "sig" }), encrypted, encrypted] },
      { reasoning_details: [], tool_calls: [{ ...part(0, "1", "read", a), ...signed }] }
    ]
    const script = () => Reply.raw(body.map((fields) => delta(fields)).join("") + stop)
    const { message } = yield* (yield* setup(script)).ask()
    const { ask, server } = yield* setup(script)
    yield* ask({ messages: JSON.parse(JSON.stringify([user("Go"), message, ...resultsOf(message)])) })
    assert.deepStrictEqual(JSON.parse(server.requests[0]!.body).messages[2], {
      role: "assistant",
      content: null,
      reasoning: "Let me",
      reasoning_details: [thought({ text: "Let me", signature: "sig" }), encrypted, encrypted],
      state: "s1",
      tool_calls: [{ id: "1", type: "function", function: { name: "read", arguments: a }, ...signed }]
    })
  })
)

describe("a server's refusal changes later requests, at no cost in attempts", () => {
  const provider = { origin: "deepseek/scripted", message: { reasoning: "Hm" } }
  const messages: Array<Message> = [user("Go"), { role: "assistant", text: "Hi", calls: [], provider }, user("More")]
  it.scoped.each([
    { refusal: "Unrecognized request argument supplied: stream_options", bad: /stream_options/ },
    { refusal: "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", bad: /"max_tokens"/ },
    { refusal: "messages.2: property 'reasoning' is unsupported", bad: /"reasoning"/ },
    {
      refusal: "The `reasoning_content` in the thinking mode must be passed back to the API.",
      bad: /^(?!.*reasoning_content)/
    }
  ])("$refusal", ({ refusal, bad }) =>
    Effect.gen(function* () {
      const { ask, server } = yield* setup(
        ({ body }) => (bad.test(body) ? Reply.error(400, refusal) : Reply.text("Hi")),
        "chat",
        { maxOutputTokens: 9 }
      )
      yield* Effect.all([ask({ messages }), ask({ messages })])
      assert.lengthOf(server.requests, 3)

      const stubborn = yield* setup(() => Reply.error(400, refusal), "chat", { maxOutputTokens: 9 })
      yield* Effect.flip(stubborn.ask({ messages }))
      assert.lengthOf(stubborn.server.requests, 2)
    })
  )
})
