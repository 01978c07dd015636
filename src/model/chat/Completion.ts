import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { noTokens } from "../../delegation/Usage.ts"
import { cutShort, type Listener, type ModelRequest, type Outcome } from "../Adapter.ts"
import { Failure } from "../Failure.ts"
import { distinctCalls, textLength } from "../history.ts"
import { type Fields, fieldsOf, listOf, stringOf } from "../json.ts"
import type { Counted } from "../prices.ts"
import { Calls } from "./Calls.ts"
import { addExtra, type Extras } from "./extras.ts"
import { afterUnopenedThink, ThinkFilter } from "./ThinkFilter.ts"

const limited = /length|max_?(output_)?tokens|context_window|token_limit/i
const filtered = /filter|safety|recitation|prohibited|blocklist|sensitive|guardrail/i
const broken = /error|abort|cancel|timeout|malformed|insufficient/i

/** Fields of a delta that describe the reply and are not part of the message. */
const incidental = new Set([
  "role",
  "index",
  "name",
  "annotations",
  "audio",
  "images",
  "logprobs",
  "token_id",
  "channel"
])

/** No tokenizer packs a prompt this densely, so a count that implies it is of a prompt that was cut. */
const maxCharactersPerToken = 6

const count = (value: unknown): number => {
  const number = typeof value === "string" ? Number(value) : value
  return typeof number === "number" && Number.isSafeInteger(number) && number > 0 ? number : 0
}

/** With the user's own key for the provider behind it, OpenRouter's `cost` is only its fee. */
const statedCost = ({ cost, is_byok, cost_details }: Fields): number | undefined => {
  if (typeof cost !== "number" || !Number.isFinite(cost) || cost < 0) return undefined
  return cost + (is_byok === true ? Number(fieldsOf(cost_details).upstream_inference_cost) || 0 : 0)
}

/** Content is a string, a part, or a list of parts among which reasoning may be. */
const textOf = (content: unknown): string => {
  if (Array.isArray(content)) return content.map(textOf).join("")
  if (!Predicate.isRecord(content)) return stringOf(content)
  return content.thought === true || /think|reason/.test(stringOf(content.type)) ? "" : stringOf(content.text)
}

/** Builds one reply from the chunks of a stream, or from a whole completion. */
export class Completion {
  readonly #request: ModelRequest
  readonly #listener: Listener
  readonly #origin: string
  readonly #think = new ThinkFilter()
  #calls: Calls | undefined
  #extras: Extras | undefined
  readonly #mayCut: boolean
  #tokens: Counted = noTokens
  #text = ""
  #finish = ""
  #hasChoice = false
  #hasOutput = false

  /** `mayCut` is for a server that cuts a long prompt silently. */
  constructor(request: ModelRequest, listener: Listener, origin: string, mayCut = false) {
    this.#mayCut = mayCut
    this.#request = request
    this.#listener = listener
    this.#origin = origin
  }

  /** Whether the model has said that it finished. */
  get finished(): boolean {
    return this.#finish !== ""
  }

  add(chunk: Fields): void {
    const first = listOf(chunk.choices)[0]
    const choice = fieldsOf(first)
    const usage = chunk.usage ?? choice.usage ?? fieldsOf(chunk.x_groq).usage
    if (usage) this.#addUsage(fieldsOf(usage))
    if (first === undefined) return
    this.#hasChoice = true

    let size = this.#addDelta(fieldsOf(choice.delta), false)
    // After deltas, a whole message only repeats them.
    if (choice.message && size === 0 && !this.#hasOutput) size = this.#addDelta(fieldsOf(choice.message), true)
    this.#hasOutput ||= size > 0
    this.#listener.progress(size)

    const finish = stringOf(choice.finish_reason)
    const isBad = this.finished && [limited, filtered, broken].some((reason) => reason.test(this.#finish))
    // Output that follows a finish shows that it was not the end.
    if (!isBad && (finish !== "" || size > 0)) this.#finish = finish === "null" ? "" : finish
  }

  /** The reply, now that the server has said that nothing follows. */
  outcome(): Outcome {
    const finish = this.#finish
    const detail = `Its finish reason was ${finish}`
    if (filtered.test(finish)) return Either.left(new Failure("filtered", { detail }))
    if (broken.test(finish)) return Either.left(new Failure("server", { detail }))
    if (!this.#hasChoice || (finish === "" && this.#calls?.unfinished)) return Either.left(new Failure("cut"))
    const read = this.#tokens.input_tokens
    if (
      this.#mayCut &&
      read > 0 &&
      this.#request.system.length + textLength(this.#request.messages) > read * maxCharactersPerToken
    )
      return Either.left(new Failure("overflow", { detail: `The server cut it to ${read} tokens` }))

    this.#say(this.#think.flush())
    const text = afterUnopenedThink(this.#text)
    const drafts = this.#calls?.list() ?? []
    if (limited.test(finish)) return Either.right(cutShort(text, drafts.length > 0))

    const message = { role: "assistant", text, calls: distinctCalls(drafts, this.#request.messages) } as const
    const provider = { origin: this.#origin, message: this.#extras ?? {}, calls: drafts.map(({ extras }) => extras) }
    const hasExtras = [provider.message, ...provider.calls].some((extras) => Object.keys(extras).length > 0)
    return Either.right({ message: hasExtras ? { ...message, provider } : message, finish: "complete" })
  }

  #addDelta(delta: Fields, isWhole: boolean): number {
    let size = 0
    for (const field in delta) {
      const value = delta[field]
      if (value === null) continue
      if (field === "content" || field === "refusal") {
        const text = textOf(value)
        size += typeof value === "string" ? text.length : Math.max(text.length, listOf(value).length)
        this.#say(this.#think.push(text))
      } else if (field === "tool_calls" || field === "function_call") {
        this.#calls ??= new Calls(this.#request.tools)
        for (const call of Array.isArray(value) ? listOf(value) : [value])
          size += this.#calls.add(fieldsOf(call), isWhole)
      } else if (field === "usage") {
        this.#addUsage(fieldsOf(value))
      } else if (!incidental.has(field)) {
        this.#extras ??= {}
        size += addExtra(this.#extras, field, value)
      }
    }
    return size
  }

  #say(text: string): void {
    this.#text += text
    this.#listener.text(text)
  }

  /** Counts are running totals, and a later chunk may leave some out. Some servers count reasoning only in the total. */
  #addUsage(usage: Fields): void {
    const input = count(usage.prompt_tokens ?? usage.input_tokens) || this.#tokens.input_tokens
    const output = count(usage.completion_tokens ?? usage.output_tokens)
    const rest = input > 0 ? count(usage.total_tokens) - input : 0
    const { cached_tokens, cache_write_tokens } = fieldsOf(usage.prompt_tokens_details)
    const cached =
      cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens ?? usage.cache_read_input_tokens
    this.#tokens = {
      input_tokens: input,
      output_tokens: Math.max(output, rest, this.#tokens.output_tokens),
      cached_tokens: count(cached) || this.#tokens.cached_tokens,
      written_tokens: count(cache_write_tokens ?? usage.cache_creation_input_tokens) || this.#tokens.written_tokens,
      cost_usd: statedCost(usage) ?? this.#tokens.cost_usd
    }
    this.#listener.usage(this.#tokens)
  }
}
