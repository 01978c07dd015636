import type { AssistantMessage, Message } from "../../delegation/Message.ts"
import type { ModelRequest } from "../Adapter.ts"
import { inputOf, orPlaceholder, providerData } from "../history.ts"
import { type Fields, fieldsOf, listOf } from "../json.ts"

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
  readonly #head: Fields

  constructor(name: string, origin: string, maxTokens: number | undefined, refused: ReadonlySet<string> = new Set()) {
    this.#refused = refused
    this.#name = name
    this.#origin = origin
    this.#maxTokens = maxTokens
    const limit = refused.has("max_tokens") ? { max_completion_tokens: maxTokens } : { max_tokens: maxTokens }
    const options = this.#accepted({ stream_options: { include_usage: true } })
    this.#head = { model: name, stream: true, ...options, ...limit }
  }

  body({ system, messages, tools }: ModelRequest): string {
    const history = messages.map((message) => this.#message(message))
    if (system !== "") history.unshift({ role: "system", content: system.toWellFormed() })
    const functions = tools.map(({ name, description, parameters }) => ({
      type: "function",
      function: { name, description, parameters }
    }))
    // An empty list of tools is refused, while past calls without the list are not.
    return JSON.stringify({ ...this.#head, messages: history, tools: tools.length > 0 ? functions : undefined })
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
