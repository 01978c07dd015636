import type { Message, ToolCall } from "../../delegation/Message.ts"
import { type Content, demand, event, type Outline, result, sign, textOf, type Wire, wasReasoned } from "./Wire.ts"

type Item =
  | { readonly type?: "message"; readonly role: string; readonly content: Content }
  | { readonly type: "reasoning"; readonly summary: Content; readonly encrypted_content?: string }
  | { readonly type: "function_call"; readonly call_id: string; readonly name: string; readonly arguments: string }
  | { readonly type: "function_call_output"; readonly call_id: string; readonly output: Content }
  | { readonly type: "item_reference" }

interface Body {
  readonly model: string
  readonly instructions?: string
  readonly input: ReadonlyArray<Item>
  readonly tools?: ReadonlyArray<{ readonly name: string }>
  readonly tool_choice?: unknown
}

const numbered = (reply: Outline, type: string, fields: object): string =>
  event(`response.${type}`, { sequence_number: reply.nextEvent(), ...fields })
const added = (reply: Outline, index: number, item: object): string =>
  numbered(reply, "output_item.added", { output_index: index, item: { ...item, status: "in_progress" } })
const done = (reply: Outline, index: number, item: object): string =>
  numbered(reply, "output_item.done", { output_index: index, item })
const textIndex = (reply: Outline): number => (reply.reasoning === undefined ? 0 : 1)

const messageItem = ({ id }: Outline, text?: string): object => ({
  type: "message",
  id: `msg_${id}`,
  role: "assistant",
  status: "completed",
  content: text === undefined ? [] : [{ type: "output_text", text, annotations: [] }]
})

const callItem = ({ id, ...call }: ToolCall) => ({
  type: "function_call",
  id: `fc_${id}`,
  call_id: id,
  status: "completed",
  ...call
})

const reasoningItem = ({ id }: Outline, text: string) => ({
  type: "reasoning",
  id: `rs_${id}`,
  summary: [{ type: "summary_text", text }],
  encrypted_content: sign(text)
})

const reasoningEvents = (reply: Outline, text: string): string => {
  const item = reasoningItem(reply, text)
  const place = { item_id: item.id, output_index: 0, summary_index: 0 }
  return (
    added(reply, 0, { type: item.type, id: item.id, summary: [] }) +
    numbered(reply, "reasoning_summary_part.added", { ...place, part: { type: "summary_text", text: "" } }) +
    numbered(reply, "reasoning_summary_text.delta", { ...place, delta: text }) +
    numbered(reply, "reasoning_summary_part.done", { ...place, part: item.summary[0] }) +
    done(reply, 0, item)
  )
}

/** A response before its output. Strict clients need every one of these fields. */
const begun = ({ id, model }: Outline): object => ({
  id: `resp_${id}`,
  object: "response",
  created_at: 0,
  status: "in_progress",
  model,
  output: [],
  tools: [],
  tool_choice: "auto",
  parallel_tool_calls: true,
  error: null,
  incomplete_details: null,
  instructions: null,
  metadata: null,
  temperature: null,
  top_p: null
})

const whole: Wire["whole"] = (reply, text, { input_tokens, output_tokens, cached_tokens = 0 }) => ({
  ...begun(reply),
  status: reply.limited ? "incomplete" : "completed",
  incomplete_details: reply.limited ? { reason: "max_output_tokens" } : null,
  output: [
    ...(reply.reasoning === undefined ? [] : [reasoningItem(reply, reply.reasoning)]),
    ...(reply.hasText ? [messageItem(reply, text)] : []),
    ...reply.calls.map(callItem)
  ],
  usage: {
    input_tokens,
    output_tokens,
    total_tokens: input_tokens + output_tokens,
    input_tokens_details: { cached_tokens },
    output_tokens_details: { reasoning_tokens: 0 }
  }
})

/** OpenAI Responses, on a server that stores nothing. */
export const openai: Wire = {
  protocol: "openai",
  path: "/responses",
  read(json) {
    const body = json as Body
    const system = body.instructions === undefined ? [] : [body.instructions]
    const messages: Array<Message> = []
    let reasoned = false
    for (const item of body.input) {
      demand(item.type !== "item_reference", "items are not stored, so they cannot be referred to")
      const last = messages.at(-1)
      if (item.type === "reasoning") {
        demand(item.encrypted_content === sign(textOf(item.summary)), "the encrypted content could not be verified")
        reasoned = true
      } else if (item.type === "function_call") {
        demand(reasoned || !wasReasoned(item.call_id, "openai"), `${item.call_id} came without its reasoning item`)
        const call = { id: item.call_id, name: item.name, arguments: item.arguments }
        if (last?.role === "assistant") messages[messages.length - 1] = { ...last, calls: [...last.calls, call] }
        else messages.push({ role: "assistant", text: "", calls: [call] })
      } else if (item.type !== "function_call_output" && item.role === "assistant") {
        messages.push({ role: "assistant", text: textOf(item.content), calls: [] })
      } else {
        demand(!reasoned || last?.role === "assistant", "a reasoning item came without its following item")
        reasoned = false
        if (item.type === "function_call_output") messages.push(result(item.call_id, textOf(item.output)))
        else if (item.role === "user") messages.push({ role: "user", text: textOf(item.content) })
        else system.push(textOf(item.content))
      }
    }
    const tools = body.tool_choice === "none" ? [] : (body.tools ?? []).map(({ name }) => name)
    return { model: body.model, system: system.join("\n"), messages, tools }
  },
  head: (reply) =>
    numbered(reply, "created", { response: begun(reply) }) +
    (reply.reasoning === undefined ? "" : reasoningEvents(reply, reply.reasoning)) +
    (reply.hasText ? added(reply, textIndex(reply), messageItem(reply)) : ""),
  delta: (reply, delta) =>
    numbered(reply, "output_text.delta", {
      item_id: `msg_${reply.id}`,
      output_index: textIndex(reply),
      content_index: 0,
      delta
    }),
  tail(reply, text, tokens) {
    const message = reply.hasText ? done(reply, textIndex(reply), messageItem(reply, text)) : ""
    const calls = reply.calls.map(callItem).map((item, position) => {
      const index = textIndex(reply) + Number(reply.hasText) + position
      const input = { item_id: item.id, output_index: index, delta: item.arguments }
      return (
        added(reply, index, { ...item, arguments: "" }) +
        numbered(reply, "function_call_arguments.delta", input) +
        done(reply, index, item)
      )
    })
    const end = numbered(reply, reply.limited ? "incomplete" : "completed", { response: whole(reply, text, tokens) })
    return message + calls.join("") + end
  },
  whole
}
