import type { Message } from "../../delegation/Message.ts"
import type { Tokens } from "../../delegation/Usage.ts"
import { parseJson } from "../../model/json.ts"
import { type Content, demand, type Outline, result, textOf, type Wire, wasReasoned } from "./Wire.ts"

interface Entry {
  readonly role: string
  readonly content?: Content
  readonly reasoning_content?: string
  readonly tool_call_id?: string
  readonly tool_calls?: ReadonlyArray<{ readonly id: string; readonly function: { name: string; arguments: string } }>
}

interface Body {
  readonly model: string
  readonly messages: ReadonlyArray<Entry>
  readonly tools?: ReadonlyArray<{ readonly function: { readonly name: string } }>
  readonly tool_choice?: unknown
}

const messageOf = (entry: Entry): Message => {
  const text = textOf(entry.content)
  if (entry.role === "user") return { role: "user", text }
  if (entry.role === "tool") return result(entry.tool_call_id ?? "", text)
  demand(entry.role === "assistant", `the role "${entry.role}" is unknown`)
  demand(entry.tool_calls?.length !== 0, "tool_calls is empty")
  demand(text !== "" || entry.tool_calls, "an assistant message needs content or tool_calls")
  const calls = (entry.tool_calls ?? []).map(({ id, function: { name, arguments: args } }) => {
    demand(parseJson(args) !== undefined, `the arguments of ${id} are not JSON`)
    demand(!wasReasoned(id, "chat") || entry.reasoning_content !== undefined, "reasoning_content must be passed back")
    return { id, name, arguments: args }
  })
  return { role: "assistant", text, calls }
}

const data = ({ id, model }: Outline, fields: object): string =>
  `data: ${JSON.stringify({ id, object: "chat.completion.chunk", created: 0, model, ...fields })}\n\n`

const chunk = (reply: Outline, delta: object, finish: string | null = null): string =>
  data(reply, { choices: [{ index: 0, delta, finish_reason: finish }] })

const finishReason = ({ limited, calls }: Outline): string =>
  limited ? "length" : calls.length > 0 ? "tool_calls" : "stop"

const usageOf = ({ input_tokens, output_tokens, cached_tokens, cost_usd }: Tokens): object => ({
  prompt_tokens: input_tokens,
  completion_tokens: output_tokens,
  total_tokens: input_tokens + output_tokens,
  prompt_tokens_details: cached_tokens ? { cached_tokens } : undefined,
  cost: cost_usd
})

/** Chat Completions, with DeepSeek's `reasoning_content`. */
export const chat: Wire = {
  protocol: "chat",
  path: "/chat/completions",
  read(json) {
    const body = json as Body
    const isSystem = ({ role }: Entry): boolean => role === "system" || role === "developer"
    demand(body.tools?.length !== 0, "tools is empty")
    demand(body.tools || body.tool_choice === undefined, "tool_choice needs tools")
    return {
      model: body.model,
      system: body.messages
        .filter(isSystem)
        .map(({ content }) => textOf(content))
        .join("\n"),
      messages: body.messages.filter((entry) => !isSystem(entry)).map(messageOf),
      tools: body.tool_choice === "none" ? [] : (body.tools ?? []).map((tool) => tool.function.name)
    }
  },
  head: (reply) => chunk(reply, { role: "assistant", content: "", reasoning_content: reply.reasoning }),
  delta: (reply, content) => chunk(reply, { content }),
  tail(reply, _, tokens) {
    const calls = reply.calls.map(
      ({ id, name, arguments: args }, index) =>
        chunk(reply, { tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] }) +
        chunk(reply, { tool_calls: [{ index, function: { arguments: args } }] })
    )
    const end = chunk(reply, {}, finishReason(reply)) + data(reply, { choices: [], usage: usageOf(tokens) })
    return `${calls.join("")}${end}data: [DONE]\n\n`
  },
  whole(reply, content, tokens) {
    const calls = reply.calls.map(({ id, ...call }) => ({ id, type: "function", function: call }))
    const tool_calls = calls.length === 0 ? undefined : calls
    const message = { role: "assistant", content, reasoning_content: reply.reasoning, tool_calls }
    const choices = [{ index: 0, message, finish_reason: finishReason(reply) }]
    return { id: reply.id, object: "chat.completion", created: 0, model: reply.model, choices, usage: usageOf(tokens) }
  }
}
