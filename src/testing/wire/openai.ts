import type { Message } from "../../delegation/Message.ts"
import { type Content, demand, event, type Outline, result, sign, textOf, type Wire, wasReasoned } from "./Wire.ts"

type Item =
  | { readonly type?: "message"; readonly role: string; readonly content: Content }
  | { readonly type: "reasoning"; readonly summary: Content; readonly encrypted_content?: string }
  | { readonly type: "function_call"; readonly call_id: string; readonly name: string; readonly arguments: string }
  | { readonly type: "function_call_output"; readonly call_id: string; readonly output: Content }
  | { readonly type: "item_reference" }

interface Body {
  readonly model: string
  readonly stream?: boolean
  readonly instructions?: string
  readonly input: ReadonlyArray<Item>
  readonly tools?: ReadonlyArray<{ readonly name: string }>
  readonly tool_choice?: unknown
}

const added = (index: number, item: object): string =>
  event("response.output_item.added", { output_index: index, item })
const done = (index: number, item: object): string => event("response.output_item.done", { output_index: index, item })
const textIndex = (reply: Outline): number => (reply.reasoning === undefined ? 0 : 1)
const messageItem = ({ id }: Outline): object => ({ type: "message", id: `msg_${id}`, role: "assistant", content: [] })

const reasoningItem = (id: string, text: string): string => {
  const item = { type: "reasoning", id: `rs_${id}`, summary: [] }
  const place = { item_id: item.id, output_index: 0, summary_index: 0 }
  return (
    added(0, item) +
    event("response.reasoning_summary_part.added", place) +
    event("response.reasoning_summary_text.delta", { ...place, delta: text }) +
    event("response.reasoning_summary_part.done", place) +
    done(0, { ...item, summary: [{ type: "summary_text", text }], encrypted_content: sign(text) })
  )
}

/** OpenAI Responses, on a server that stores nothing. */
export const openai: Wire = {
  protocol: "openai",
  path: "/responses",
  read(json) {
    const body = json as Body
    demand(body.stream, "the scripted model only streams")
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
    event("response.created", { response: { id: `resp_${reply.id}`, created_at: 0, model: reply.model } }) +
    (reply.reasoning === undefined ? "" : reasoningItem(reply.id, reply.reasoning)) +
    (reply.hasText ? added(textIndex(reply), messageItem(reply)) : ""),
  delta: (reply, delta) =>
    event("response.output_text.delta", {
      item_id: `msg_${reply.id}`,
      output_index: textIndex(reply),
      content_index: 0,
      delta
    }),
  tail(reply, text, { input_tokens, output_tokens, cached_tokens = 0 }) {
    const usage = { input_tokens, output_tokens, input_tokens_details: { cached_tokens } }
    const message = done(textIndex(reply), { ...messageItem(reply), content: [{ type: "output_text", text }] })
    const calls = reply.calls.map(({ id, name, arguments: delta }, position) => {
      const index = textIndex(reply) + Number(reply.hasText) + position
      const item = { type: "function_call", id: `fc_${id}`, call_id: id, name, arguments: "" }
      const input = event("response.function_call_arguments.delta", { item_id: item.id, output_index: index, delta })
      return added(index, item) + input + done(index, { ...item, arguments: delta, status: "completed" })
    })
    const end = reply.limited
      ? event("response.incomplete", { response: { usage, incomplete_details: { reason: "max_output_tokens" } } })
      : event("response.completed", { response: { usage } })
    return (reply.hasText ? message : "") + calls.join("") + end
  }
}
