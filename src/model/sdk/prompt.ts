import type {
  LanguageModelV4CallOptions,
  LanguageModelV4Message,
  LanguageModelV4ReasoningPart,
  LanguageModelV4TextPart,
  LanguageModelV4ToolCallPart,
  LanguageModelV4ToolResultOutput,
  SharedV4ProviderOptions
} from "@ai-sdk/provider"
import type { AssistantMessage, Message, ToolCall } from "../../delegation/Message.ts"
import type { ToolDefinition } from "../../delegation/Tool.ts"
import type { ModelRequest, Sent } from "../Adapter.ts"
import { isClaude, markedMessages, systemBlocks, takesBreakpoints } from "../caching.ts"
import { inputOf, orPlaceholder } from "../history.ts"

/** The layout of a reply, in its order, with what the provider attached. Its text and calls stay in the message. */
export type Part = { readonly providerOptions?: SharedV4ProviderOptions } & (
  | { readonly type: "reasoning"; readonly text: string }
  | { readonly type: "text"; readonly length: number }
  | { readonly type: "tool-call" }
)

type Content = LanguageModelV4TextPart | LanguageModelV4ReasoningPart | LanguageModelV4ToolCallPart

/** An id from another provider may have characters that Anthropic refuses. */
const safeId = (id: string): string => id.replace(/[^\w-]/g, (character) => `_${character.charCodeAt(0)}`)

const textContent = (text: string): Array<Content> =>
  /\S/.test(text) ? [{ type: "text", text: text.toWellFormed() }] : []

const callContent = (call: ToolCall): Content => ({
  type: "tool-call",
  toolCallId: safeId(call.id),
  toolName: call.name,
  input: inputOf(call)
})

/** Lays the message out as `parts` say. Whatever they do not cover follows them. */
const assistantContent = (message: AssistantMessage, parts: ReadonlyArray<Part>): Array<Content> => {
  const calls = message.calls.map(callContent)
  let text = message.text
  const take = (part: Part): Array<Content> => {
    if (part.type === "reasoning") return [part]
    if (part.type === "tool-call") return calls.splice(0, 1)
    const taken = text.slice(0, part.length)
    text = text.slice(part.length)
    return textContent(taken)
  }
  const laidOut = parts.flatMap((part) =>
    take(part).map((content) => ({ ...content, providerOptions: part.providerOptions ?? {} }))
  )
  const content = [...laidOut, ...textContent(text), ...calls]
  // Reasoning that leads to nothing is refused.
  while (content.at(-1)?.type === "reasoning") content.pop()
  return content.length > 0 ? content : textContent(orPlaceholder(""))
}

const messageOf = (
  message: Sent,
  partsOf: (message: AssistantMessage) => ReadonlyArray<Part>
): LanguageModelV4Message => {
  const text = { type: "text", text: orPlaceholder(message.text) } as const
  const image =
    message.image &&
    ({ type: "file", mediaType: message.image.type, data: { type: "data", data: message.image.data } } as const)
  switch (message.role) {
    case "user":
      return { role: "user", content: image ? [text, image] : [text] }
    case "assistant":
      return { role: "assistant", content: assistantContent(message, partsOf(message)) }
    case "tool": {
      const output: LanguageModelV4ToolResultOutput = image
        ? { type: "content", value: [text, image] }
        : { type: message.failed ? "error-text" : "text", value: text.text }
      const result = {
        type: "tool-result",
        toolCallId: safeId(message.callId),
        toolName: message.name,
        output
      } as const
      return { role: "tool", content: [result] }
    }
  }
}

const cached = { anthropic: { cacheControl: { type: "ephemeral" } } }
const breakpoint = { openai: { promptCacheBreakpoint: { mode: "explicit" } } }

/** With the cache marks that the model called `name` takes. A provider package ignores another's options. */
export const promptOf = (
  request: ModelRequest,
  name: string,
  partsOf: (message: AssistantMessage) => ReadonlyArray<Part>
): Array<LanguageModelV4Message> => {
  const marks = markedMessages(request.messages)
  const providerOptions = takesBreakpoints(name) ? breakpoint : cached
  const system = systemBlocks(request, isClaude(name) || takesBreakpoints(name))
  return [
    ...system.map((content) => ({ role: "system", content, providerOptions }) as const),
    ...request.messages.map((message, index) => ({
      ...messageOf(message, partsOf),
      ...(marks.includes(index) ? { providerOptions: cached } : {})
    }))
  ]
}

const outlinesOf = (messages: ReadonlyArray<Message>): Array<ToolDefinition> => {
  const names = new Set(messages.flatMap((message) => (message.role === "tool" ? [message.name] : [])))
  return [...names]
    .filter((name) => /^[\w-]{1,64}$/.test(name))
    .map((name) => ({
      name,
      description: "Not available now.",
      parameters: { type: "object", properties: {}, required: [] }
    }))
}

/**
 * Some providers refuse past calls unless their tools are defined, so a round without tools defines them and forbids
 * their use. The same definitions as before also keep the cached prefix valid.
 */
export const toolsOf = (
  { messages, tools, withheld }: ModelRequest,
  provider: string
): Pick<LanguageModelV4CallOptions, "tools" | "toolChoice"> => {
  if (tools.length === 0 && !withheld?.length && !messages.some(({ role }) => role === "tool")) return {}
  const defined = tools.length > 0 ? tools : withheld?.length ? withheld : outlinesOf(messages)
  return {
    tools: defined.map(({ name, description, parameters }) => ({
      type: "function",
      name,
      description,
      inputSchema: parameters as object,
      // Left unsaid, the Responses API tries strict mode, in which the model must fill every optional argument.
      ...(provider.endsWith(".responses") ? { strict: false } : {})
    })),
    toolChoice: { type: tools.length > 0 ? "auto" : "none" }
  }
}
