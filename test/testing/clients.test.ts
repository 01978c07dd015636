import { createOpenAI } from "@ai-sdk/openai"
import * as LanguageModel from "@effect/ai/LanguageModel"
import * as Tool from "@effect/ai/Tool"
import * as Toolkit from "@effect/ai/Toolkit"
import { expect, it } from "@effect/vitest"
import { generateText } from "ai"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Reply, ScriptedModel } from "../../src/testing/index.ts"
import { providers } from "../ai/providers.ts"

const toolkit = Toolkit.make(Tool.make("read", { parameters: { path: Schema.String } }))
const tokens = { input_tokens: 7, output_tokens: 3 }
const reply = () => Reply.call("read", { path: "a" }, { narration: ["One ", "moment"], reasoning: "Hm", tokens })

it.scopedLive.each(["openai", "anthropic"] as const)("@effect/ai-%s reads a reply, whole and streamed", (provider) =>
  Effect.gen(function* () {
    const { url } = yield* ScriptedModel.serve(reply)
    const options = { prompt: "Go", toolkit, disableToolCallResolution: true } as const
    const [whole, parts] = yield* Effect.provide(
      Effect.all([LanguageModel.generateText(options), Stream.runCollect(LanguageModel.streamText(options))]),
      [providers[provider](url), toolkit.toLayer({ read: () => Effect.void })]
    )
    const call = { type: "tool-call", name: "read", params: { path: "a" } }
    const finish = { type: "finish", reason: "tool-calls", usage: { inputTokens: 7, outputTokens: 3 } }
    const only = (all, ...types) => [...all].filter(({ type }) => types.includes(type))
    expect(only(whole.content, "reasoning", "text", "tool-call", "finish")).toMatchObject([
      { text: "Hm" },
      { text: "One moment" },
      call,
      finish
    ])
    expect(only(parts, "text-delta", "tool-call", "finish")).toMatchObject([
      { delta: "One " },
      { delta: "moment" },
      call,
      { ...finish, usage: { outputTokens: 3 } }
    ])
  })
)

it.scopedLive("a Chat Completions client reads a whole reply", () =>
  Effect.gen(function* () {
    const { url } = yield* ScriptedModel.serve(() => Reply.text(["One ", "moment"], { tokens }))
    const model = createOpenAI({ baseURL: url, apiKey: "scripted" }).chat("scripted")
    const { text, finishReason, usage } = yield* Effect.promise(() => generateText({ model, prompt: "Go" }))
    expect([text, finishReason, usage.totalTokens]).toEqual(["One moment", "stop", 10])
  })
)
