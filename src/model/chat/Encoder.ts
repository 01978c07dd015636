import type { AssistantMessage } from "../../delegation/Message.ts"
import type { ToolDefinition } from "../../delegation/Tool.ts"
import type { ModelRequest, Sent } from "../Adapter.ts"
import { isClaude, isOpenAi, markedMessages, systemBlocks, takesBreakpoints } from "../caching.ts"
import { inputOf, orPlaceholder, providerData } from "../history.ts"
import { type Fields, fieldsOf, listOf } from "../json.ts"
import type { Remote } from "../providers.ts"

const unknownField =
  /unsupported|not (supported|permitted|allowed)|unknown|unrecognized|unexpected|extra_forbidden|additional/i

/** Among the refused fields, this stands for a reply without `reasoning_content`, which DeepSeek wants even if empty. */
const absentReasoning = "absent reasoning"

export const functionsOf = (tools: ReadonlyArray<ToolDefinition>): ReadonlyArray<Fields> =>
  tools.map(({ name, description, parameters }) => ({ type: "function", function: { name, description, parameters } }))

const cacheFields = ["cache_control", "prompt_cache_breakpoint", "prompt_cache_key", "session_id"]

/** Writes request bodies for one model, leaving out the optional fields that its server has refused. */
export class Encoder {
  readonly #refused: ReadonlySet<string>
  readonly #route: Remote
  readonly #origin: string
  readonly #maxTokens: number | undefined
  readonly #head: Fields
  /** What marks the end of a prefix to cache, if this model needs anything. */
  readonly #mark: Fields | undefined
  readonly #keyFields: Array<string> = []

  constructor(route: Remote, maxTokens: number | undefined, refused: ReadonlySet<string> = new Set()) {
    const { provider, name, url } = route
    this.#refused = refused
    this.#route = route
    this.#origin = `${provider}/${name}`
    this.#maxTokens = maxTokens
    const limit = refused.has("max_tokens") ? { max_completion_tokens: maxTokens } : { max_tokens: maxTokens }
    const options = this.#accepted({ stream_options: { include_usage: true } })
    this.#head = { model: name, stream: true, ...options, ...limit }
    if (refused.has("cache_control")) return
    if (isClaude(name)) this.#mark = { cache_control: { type: "ephemeral" } }
    else if (takesBreakpoints(name)) this.#mark = { prompt_cache_breakpoint: { mode: "explicit" } }
    // OpenRouter keeps a session with the provider that has its cache.
    if (provider === "openrouter" || url.hostname === "openrouter.ai") this.#keyFields.push("session_id")
    if (isOpenAi(name)) this.#keyFields.push("prompt_cache_key")
  }

  body(request: ModelRequest): string {
    const { messages, tools, withheld = [], cacheKey } = request
    const mark = this.#mark
    const marked = (text: unknown) => [{ type: "text", text, ...mark }]
    const ends = mark?.cache_control ? markedMessages(messages) : []
    const history = messages.map((message, index) => {
      const entry = this.#message(message)
      const { image } = message
      const isMarked = ends.includes(index) && entry.content
      if (image === undefined) return isMarked ? { ...entry, content: marked(entry.content) } : entry
      const picture = { type: "image_url", image_url: { url: `data:${image.type};base64,${image.data}` } }
      return {
        ...entry,
        content: [{ type: "text", text: entry.content }, isMarked ? { ...picture, ...mark } : picture]
      }
    })
    const system = systemBlocks(request, mark !== undefined)
    if (system.length > 0) history.unshift({ role: "system", content: mark ? system.flatMap(marked) : system[0] })
    const defined = tools.length > 0 || this.#refused.has("tool_choice") ? tools : withheld
    return JSON.stringify({
      ...this.#head,
      ...Object.fromEntries(this.#keyFields.map((field) => [field, cacheKey])),
      // An empty list of tools is refused, while past calls without the list are not.
      tools: defined.length > 0 ? functionsOf(defined) : undefined,
      messages: history,
      tool_choice: defined.length > tools.length ? "none" : undefined
    })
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
    if (words.has("tool_choice") && request.tools.length === 0) blamed.push("tool_choice")
    if ((this.#mark ?? this.#keyFields[0]) && cacheFields.some((field) => words.has(field)))
      blamed.push("cache_control")
    return blamed.filter((field) => !this.#refused.has(field))
  }

  without(fields: ReadonlyArray<string>): Encoder {
    return new Encoder(this.#route, this.#maxTokens, new Set([...this.#refused, ...fields]))
  }

  #accepted(fields: unknown): Fields {
    return Object.fromEntries(Object.entries(fieldsOf(fields)).filter(([field]) => !this.#refused.has(field)))
  }

  #message(message: Sent): Fields {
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
