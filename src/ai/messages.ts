import * as Prompt from "@effect/ai/Prompt"
import type * as Response from "@effect/ai/Response"
import * as Either from "effect/Either"
import type { AssistantMessage, Message } from "../delegation/Message.ts"

type Part = Response.Part<{}> | Response.ToolCallPart<string, unknown>

/** `@effect/ai` encodes a tool's result as JSON, so text that is JSON already would be quoted twice. */
const parsed = (text: string): unknown =>
  Either.getOrElse(
    Either.try((): unknown => JSON.parse(text)),
    () => text
  )

/** What the provider sent, with its metadata, since it may want its reasoning back signed. */
interface Kept {
  readonly effectAi?: ReadonlyArray<Prompt.AssistantMessagePartEncoded>
}

const partsOf = ({ text, calls, provider }: AssistantMessage): ReadonlyArray<Prompt.AssistantMessagePartEncoded> =>
  (provider as Kept | undefined)?.effectAi ?? [
    ...(text.trim() === "" ? [] : [{ type: "text", text } as const]),
    ...calls.map(({ id, name, arguments: args }) => ({ type: "tool-call", id, name, params: parsed(args) }) as const)
  ]

const encoded = (message: Message): ReadonlyArray<Prompt.MessageEncoded> => {
  switch (message.role) {
    case "user":
      return [{ role: "user", content: message.text }]
    case "assistant": {
      const content = partsOf(message)
      return content.length === 0 ? [] : [{ role: "assistant", content }]
    }
    case "tool": {
      const { callId: id, name, failed: isFailure, text } = message
      const result = parsed(text)
      return [
        { role: "tool", content: [{ type: "tool-result", id, name, isFailure, result, providerExecuted: false }] }
      ]
    }
  }
}

/** For a request without tools, in which a provider may refuse their calls and results. */
export const inWords = (message: Message): Message => {
  if (message.role === "user") return message
  return message.role === "tool"
    ? { role: "user", text: `[Result of ${message.name}] ${message.text}` }
    : {
        role: "assistant",
        text: [message.text, ...message.calls.map((call) => `[Called ${call.name} with ${call.arguments}]`)].join("\n"),
        calls: []
      }
}

export const toPrompt = (system: string, messages: ReadonlyArray<Message>): Prompt.Prompt =>
  Prompt.make([{ role: "system", content: system }, ...messages.flatMap(encoded)])

const kept = (part: Part): ReadonlyArray<Prompt.AssistantMessagePartEncoded> => {
  const options = part.metadata
  if (part.type === "reasoning") return [{ type: part.type, text: part.text, options }]
  if (part.type === "text") return part.text.trim() === "" ? [] : [{ type: part.type, text: part.text, options }]
  return part.type === "tool-call" && !part.providerExecuted
    ? [{ type: part.type, id: part.id, name: part.providerName ?? part.name, params: part.params, options }]
    : []
}

/** Calls that the provider ran itself are left out. */
export const toMessage = (text: string, content: ReadonlyArray<Part>): AssistantMessage => {
  const calls = content.flatMap((part) =>
    part.type === "tool-call" && !part.providerExecuted
      ? [{ id: part.id, name: part.name, arguments: JSON.stringify(part.params) }]
      : []
  )
  // Only a reply with calls must come back as it was sent.
  const provider: Kept | undefined = calls.length === 0 ? undefined : { effectAi: content.flatMap(kept) }
  return { role: "assistant", text, calls, provider }
}
