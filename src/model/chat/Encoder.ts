import type { AssistantMessage, Message } from "../../delegation/Message.ts"
import type { ToolDefinition } from "../../delegation/Tool.ts"
import type { ModelRequest } from "../Adapter.ts"
import { inputOf, orPlaceholder, providerData } from "../history.ts"
import { type Fields, fieldsOf, listOf } from "../json.ts"

const endings = new WeakMap<ReadonlyArray<ToolDefinition>, Buffer>()

/** What follows the last message. An empty list of tools is refused, while past calls without the list are not. */
const endingWith = (tools: ReadonlyArray<ToolDefinition>): Buffer => {
  let ending = endings.get(tools)
  if (ending === undefined) {
    const functions = tools.map(({ name, description, parameters }) => ({
      type: "function",
      function: { name, description, parameters }
    }))
    ending = Buffer.from(tools.length === 0 ? "]}" : `],"tools":${JSON.stringify(functions)}}`)
    endings.set(tools, ending)
  }
  return ending
}

/** A request's body up to the end of its last message. */
interface Opening extends Pick<ModelRequest, "system" | "messages"> {
  readonly bytes: Buffer
}

const isOpeningOf = ({ system, messages }: ModelRequest, opening: Opening): boolean =>
  opening.system === system && opening.messages.every((message, index) => message === messages[index])

const unknownField =
  /unsupported|not (supported|permitted|allowed)|unknown|unrecognized|unexpected|extra_forbidden|additional/i

/** Among the refused fields, this stands for a reply without `reasoning_content`, which DeepSeek wants even if empty. */
const absentReasoning = "absent reasoning"

/** Writes request bodies for one model, leaving out the optional fields that its server has refused. */
export class Encoder {
  readonly #refused: ReadonlySet<string>
  readonly #name: string
  readonly #origin: string
  readonly #maxTokens: number | undefined
  readonly #head: string
  /** Of each history's latest request, by its first message. */
  readonly #openings = new WeakMap<Message, Opening>()

  constructor(name: string, origin: string, maxTokens: number | undefined, refused: ReadonlySet<string> = new Set()) {
    this.#refused = refused
    this.#name = name
    this.#origin = origin
    this.#maxTokens = maxTokens
    const limit = refused.has("max_tokens") ? { max_completion_tokens: maxTokens } : { max_tokens: maxTokens }
    const options = this.#accepted({ stream_options: { include_usage: true } })
    this.#head = JSON.stringify({ model: name, stream: true, ...options, ...limit }).slice(0, -1)
  }

  /** A round costs what it adds to the history, and one copy of the rest. */
  body(request: ModelRequest): Buffer {
    const { system, messages, tools } = request
    const [first] = messages
    const latest = first && this.#openings.get(first)
    const known = latest && isOpeningOf(request, latest) ? latest : undefined
    const added = messages.slice(known?.messages.length).map((message) => this.#message(message))
    if (known === undefined && system !== "") added.unshift({ role: "system", content: system.toWellFormed() })
    const list = JSON.stringify(added).slice(1, -1)
    const ending = endingWith(tools)
    const body = Buffer.concat(
      known === undefined
        ? [Buffer.from(`${this.#head},"messages":[${list}`), ending]
        : [known.bytes, Buffer.from(added.length === 0 ? "" : `,${list}`), ending]
    )
    if (first) this.#openings.set(first, { system, messages: [...messages], bytes: body.subarray(0, -ending.length) })
    return body
  }

  /** The optional fields of `request` that a refusal complains of. */
  blamed(request: ModelRequest, refusal: string): Array<string> {
    const echoed = request.messages.flatMap((message) => {
      const data = message.role === "assistant" ? providerData(message, this.#origin) : {}
      return [data.message, ...listOf(data.calls)].flatMap((extras) => Object.keys(fieldsOf(extras)))
    })
    const words = new Set(refusal.split(/\W+/))
    const blamed = unknownField.test(refusal) ? echoed.filter((field) => words.has(field)) : []
    if (words.has("stream_options") || words.has("include_usage")) blamed.push("stream_options")
    if (words.has("max_completion_tokens") && this.#maxTokens !== undefined) blamed.push("max_tokens")
    if (words.has("reasoning_content") && /passed back|missing/i.test(refusal)) blamed.push(absentReasoning)
    return blamed.filter((field) => !this.#refused.has(field))
  }

  without(fields: ReadonlyArray<string>): Encoder {
    return new Encoder(this.#name, this.#origin, this.#maxTokens, new Set([...this.#refused, ...fields]))
  }

  #accepted(fields: unknown): Fields {
    return Object.fromEntries(Object.entries(fieldsOf(fields)).filter(([field]) => !this.#refused.has(field)))
  }

  #message(message: Message): Fields {
    if (message.role === "assistant") return this.#assistant(message)
    if (message.role === "user") return { role: "user", content: orPlaceholder(message.text) }
    return { role: "tool", tool_call_id: message.callId, content: message.text.toWellFormed() }
  }

  #assistant(message: AssistantMessage): Fields {
    const data = providerData(message, this.#origin)
    const reasoning = this.#refused.has(absentReasoning) ? { reasoning_content: "" } : {}
    const base = { role: "assistant", ...reasoning, ...this.#accepted(data.message) }
    if (message.calls.length === 0) return { ...base, content: orPlaceholder(message.text) }
    const calls = message.calls.map((call, index) => {
      const input = inputOf(call)
      // The model's own spelling keeps a server's cached prefix valid.
      const args = "invalid_arguments" in input ? JSON.stringify(input) : call.arguments
      const extras = this.#accepted(listOf(data.calls)[index])
      return { id: call.id, type: "function", function: { name: call.name, arguments: args }, ...extras }
    })
    return { ...base, content: message.text.trim() === "" ? null : message.text.toWellFormed(), tool_calls: calls }
  }
}
