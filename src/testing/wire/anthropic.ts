import * as Predicate from "effect/Predicate"
import type { Message } from "../../delegation/Message.ts"
import type { Tokens } from "../../delegation/Usage.ts"
import { parseJson } from "../../model/json.ts"
import { type Content, demand, event, type Outline, result, sign, textOf, type Wire, wasReasoned } from "./Wire.ts"

type Block = { readonly cache_control?: unknown } & (
  | { readonly type: "text"; readonly text: string }
  | { readonly type: "image" }
  | { readonly type: "thinking"; readonly thinking: string; readonly signature?: string }
  | { readonly type: "tool_use"; readonly id: string; readonly name: string; readonly input: unknown }
  | {
      readonly type: "tool_result"
      readonly tool_use_id: string
      readonly content?: Content
      readonly is_error?: boolean
    }
)

interface Body {
  readonly model: string
  readonly max_tokens?: number
  readonly system?: Content
  readonly messages: ReadonlyArray<{ readonly role: string; readonly content: string | ReadonlyArray<Block> }>
  readonly tools?: ReadonlyArray<{ readonly name: string }>
  readonly tool_choice?: { readonly type: string }
}

const fromUser = (block: Block): Message => {
  if (block.type === "tool_result") return result(block.tool_use_id, textOf(block.content), block.is_error)
  demand(block.type === "text", `a user message cannot hold a ${block.type} block`)
  return { role: "user", text: block.text }
}

const fromAssistant = (blocks: ReadonlyArray<Block>): Message => {
  for (const block of blocks) {
    if (block.type === "thinking")
      demand(block.signature === sign(block.thinking), "Invalid `signature` in `thinking` block")
  }
  demand(blocks.at(-1)?.type !== "thinking", "the final block of an assistant message cannot be thinking")
  const calls = blocks
    .filter((block) => block.type === "tool_use")
    .map(({ id, name, input }) => {
      demand(/^[\w-]+$/.test(id) && Predicate.isRecord(input), `tool_use ${id} needs a plain id and an object as input`)
      demand(
        !wasReasoned(id, "anthropic") || blocks[0]?.type === "thinking",
        "the message must start with its thinking block"
      )
      return { id, name, arguments: JSON.stringify(input) }
    })
  return { role: "assistant", text: textOf(blocks.filter((block) => block.type === "text")), calls }
}

const start = (index: number, block: object): string => event("content_block_start", { index, content_block: block })
const delta = (index: number, delta: object): string => event("content_block_delta", { index, delta })
const stop = (index: number): string => event("content_block_stop", { index })
const textIndex = (reply: Outline): number => (reply.reasoning === undefined ? 0 : 1)

const stopReason = ({ limited, calls }: Outline): string =>
  limited ? "max_tokens" : calls.length > 0 ? "tool_use" : "end_turn"

const usageOf = ({ input_tokens, output_tokens, cached_tokens = 0 }: Tokens): object => ({
  input_tokens: input_tokens - cached_tokens,
  output_tokens,
  cache_read_input_tokens: cached_tokens
})

const begun = ({ id, model }: Outline): object => ({
  id,
  type: "message",
  role: "assistant",
  model,
  content: [],
  stop_reason: null,
  usage: { input_tokens: 0, output_tokens: 0 }
})

/** Anthropic Messages. */
export const anthropic: Wire = {
  protocol: "anthropic",
  path: "/messages",
  read(json, headers) {
    const body = json as Body
    demand(headers["anthropic-version"] && headers["x-api-key"], "anthropic-version and x-api-key are required")
    demand(body.max_tokens, "max_tokens is required")
    demand(JSON.stringify(body).split('"cache_control":').length <= 5, "at most 4 blocks may have cache_control")
    const messages = body.messages.flatMap(({ role, content }) => {
      const blocks = typeof content === "string" ? [{ type: "text", text: content } as const] : content
      demand(blocks.length > 0, "a message has no content")
      demand(
        blocks.every((block) => block.type !== "text" || /\S/.test(block.text)),
        "a text block is blank"
      )
      return role === "user" ? blocks.filter(({ type }) => type !== "image").map(fromUser) : [fromAssistant(blocks)]
    })
    demand(
      body.tools?.length || messages.every(({ role }) => role !== "tool"),
      "tool_use blocks need tools to be defined"
    )
    const system =
      typeof body.system === "string" ? body.system : (body.system ?? []).map(({ text }) => text).join("\n\n")
    const tools = body.tool_choice?.type === "none" ? [] : (body.tools ?? []).map(({ name }) => name)
    return { model: body.model, system, messages, tools }
  },
  head(reply) {
    const { reasoning } = reply
    const thinking =
      reasoning === undefined
        ? ""
        : start(0, { type: "thinking", thinking: "", signature: "" }) +
          delta(0, { type: "thinking_delta", thinking: reasoning }) +
          delta(0, { type: "signature_delta", signature: sign(reasoning) }) +
          stop(0)
    const text = reply.hasText ? start(textIndex(reply), { type: "text", text: "" }) : ""
    return event("message_start", { message: begun(reply) }) + event("ping") + thinking + text
  },
  delta: (reply, text) => delta(textIndex(reply), { type: "text_delta", text }),
  tail(reply, _, tokens) {
    const usage = usageOf(tokens)
    const calls = reply.calls.map(({ id, name, arguments: json }, position) => {
      const index = textIndex(reply) + Number(reply.hasText) + position
      const input = delta(index, { type: "input_json_delta", partial_json: json })
      return start(index, { type: "tool_use", id, name, input: {} }) + input + stop(index)
    })
    const end =
      event("message_delta", { delta: { stop_reason: stopReason(reply), stop_sequence: null }, usage }) +
      event("message_stop")
    return (reply.hasText ? stop(textIndex(reply)) : "") + calls.join("") + end
  },
  whole: (reply, text, tokens) => ({
    ...begun(reply),
    content: [
      ...(reply.reasoning === undefined
        ? []
        : [{ type: "thinking", thinking: reply.reasoning, signature: sign(reply.reasoning) }]),
      ...(reply.hasText ? [{ type: "text", text }] : []),
      ...reply.calls.map(({ id, name, arguments: json }) => ({ type: "tool_use", id, name, input: parseJson(json) }))
    ],
    stop_reason: stopReason(reply),
    usage: usageOf(tokens)
  })
}
