// An `@effect/ai` agent that delegates. The model is scripted, on loopback: put your own in its place.
import { Chat, Tool, Toolkit } from "@effect/ai"
import { OpenAiClient, OpenAiLanguageModel } from "@effect/ai-openai"
import { FetchHttpClient } from "@effect/platform"
import { Effect, Layer, Logger, LogLevel, Schema } from "effect"
import { Delegation } from "effect-subagent"
import { languageModelHost, SubagentToolkit, subagentHandlers } from "effect-subagent/ai"
import { Reply, type Script, ScriptedModel } from "effect-subagent/testing"

// What you have already: tools and their handlers.
const WorkTools = Toolkit.make(Tool.make("count", { parameters: { text: Schema.String }, success: Schema.Number }))
const WorkHandlers = WorkTools.toLayer({ count: ({ text }) => Effect.succeed(text.length) })

// The set-up. Children get the same model, your tools, and subagent tools of their own.
const Subagents = subagentHandlers("conversation-1").pipe(
  Layer.provide(Delegation.layerWith({ parallel: 3, maxRounds: 20 })),
  Layer.provide(languageModelHost({ toolkit: WorkTools })),
  Layer.provideMerge(WorkHandlers)
)

const agent = Effect.gen(function* () {
  const toolkit = Toolkit.merge(WorkTools, SubagentToolkit)
  const chat = yield* Chat.fromPrompt("Have a worker count the letters of a word")
  const round = chat.generateText({ prompt: [], toolkit })
  return (yield* Effect.repeat(round, { while: ({ toolCalls }) => toolCalls.length > 0 })).text
}).pipe(Effect.provide(Subagents))

const script: Script = ({ prompt, results: [result] }) => {
  if (prompt === "Count: effect") return result ? Reply.text(result.text) : Reply.call("count", { text: "effect" })
  if (result === undefined) return Reply.call("subagent", { prompt: "Count: effect" })
  return Reply.text(`The worker counted ${JSON.parse(result.text).answer}.`)
}

const Model = Layer.unwrapScoped(
  Effect.map(ScriptedModel.serve(script), ({ url }) =>
    OpenAiLanguageModel.layer({ model: "scripted" }).pipe(
      Layer.provide(OpenAiClient.layer({ apiUrl: url })),
      Layer.provide(FetchHttpClient.layer)
    )
  )
)
console.log(await Effect.runPromise(agent.pipe(Effect.provide(Model), Logger.withMinimumLogLevel(LogLevel.Warning))))
