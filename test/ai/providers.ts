import { AnthropicClient, AnthropicLanguageModel } from "@effect/ai-anthropic"
import { OpenAiClient, OpenAiLanguageModel } from "@effect/ai-openai"
import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"

const apiKey = Redacted.make("key-that-must-not-leak")

/** The real `@effect/ai` providers, pointed at a scripted model's URL. */
export const providers = {
  openai: (url: string) =>
    OpenAiLanguageModel.layer({ model: "scripted" }).pipe(
      Layer.provide(OpenAiClient.layer({ apiUrl: url, apiKey })),
      Layer.provide(FetchHttpClient.layer)
    ),
  anthropic: (url: string) =>
    AnthropicLanguageModel.layer({ model: "scripted" }).pipe(
      Layer.provide(AnthropicClient.layer({ apiUrl: new URL(url).origin, apiKey })),
      Layer.provide(FetchHttpClient.layer)
    )
}
