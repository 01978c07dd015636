import type { Message } from "../delegation/Message.ts"
import { boundary } from "../delegation/text.ts"
import { type Tokens, totalTokens } from "../delegation/Usage.ts"

/** Shares of the room that the tools and instructions leave in the window. */
const compactAtShare = 0.8
const resultsShare = 0.4

// Bytes to a token: in prose, at the very most, and in what tools return.
const usualRate = 4
const highestRate = 5
const resultRate = 3

const maxImageTokens = 2500
const leastResult = 400
/** What a template puts around a message or a call. */
const framing = 30

/** As much text as would fill the same room. Providers count about 750 pixels to a token, and scale large images down. */
export const imageBytesOf = (message: Message): number =>
  message.role === "tool" && message.image
    ? Math.min(Math.ceil((message.image.width * message.image.height) / 750), maxImageTokens) * usualRate
    : 0

const bytesOf = (message: Message): number =>
  (message.role === "assistant" ? message.calls : []).reduce(
    (size, call) => size + call.arguments.length + framing,
    Buffer.byteLength(message.text) + imageBytesOf(message) + framing
  )

const bytesIn = (messages: ReadonlyArray<Message>): number =>
  messages.reduce((size, message) => size + bytesOf(message), 0)

/**
 * Counts a request before it is sent: the provider's own count of the last one, and an estimate of what is new, at the
 * rate that the count implied. While the window is unknown it does no work, and everything fits.
 */
export class Gauge {
  readonly #window: () => number | undefined
  readonly #prefix: () => string
  #prefixBytes: number | undefined
  #rate = usualRate
  #counted = { tokens: 0, bytes: 0 }

  /** `prefix` is the tools and instructions, as text. */
  constructor(window: () => number | undefined, prefix: () => string) {
    this.#window = window
    this.#prefix = prefix
  }

  /** Takes note of a request and its reply. */
  count(messages: ReadonlyArray<Message>, reply: Message, tokens: Tokens): void {
    if (this.#window() === undefined) return
    const sent = this.#fixed + bytesIn(messages)
    const bytes = sent + bytesOf(reply)
    if (tokens.input_tokens > 0) this.#rate = Math.min(Math.max(sent / tokens.input_tokens, 1), usualRate)
    this.#counted = { bytes, tokens: Math.max(totalTokens(tokens), bytes / highestRate) }
  }

  isNearlyFull(messages: ReadonlyArray<Message>): boolean {
    return this.#window() !== undefined && this.#free(bytesIn(messages)) < this.#room * (1 - compactAtShare)
  }

  overflows(messages: ReadonlyArray<Message>): boolean {
    return this.#window() !== undefined && this.#free(bytesIn(messages)) < 0
  }

  /** Whether a reply ended for lack of room. */
  isFilledBy(tokens: Tokens): boolean {
    return totalTokens(tokens) >= (this.#window() ?? Infinity) * 0.97
  }

  /**
   * Makes the function that fits the results of the latest reply's calls. They share what is free. Where that is
   * little they get more, and older rounds are compacted instead.
   */
  fitter(calls: number): (result: string) => string {
    if (this.#window() === undefined) return (result) => result
    const free = this.#free(this.#counted.bytes - this.#fixed) - this.#room * (1 - compactAtShare)
    let left = Math.max(free, this.#room * resultsShare) * Math.min(this.#rate, resultRate)
    return (result) => {
      const [size, share] = [Buffer.byteLength(result), Math.max(left / calls-- - framing, leastResult)]
      left -= Math.min(size, share) + framing
      return size <= share ? result : withoutMiddle(result, Math.floor((result.length * share) / size))
    }
  }

  get #fixed(): number {
    this.#prefixBytes ??= Buffer.byteLength(this.#prefix())
    return this.#prefixBytes
  }

  get #room(): number {
    return Math.max((this.#window() ?? Infinity) - this.#fixed / this.#rate, 0)
  }

  #free(historyBytes: number): number {
    const { tokens, bytes } = this.#counted
    return (this.#window() ?? Infinity) - tokens - (this.#fixed + historyBytes - bytes) / this.#rate
  }
}

const cutMark = "\n[The middle is cut, to fit the context window. Ask for less at a time.]\n"

/** A command says at its end how it went, so the end stays too. */
const withoutMiddle = (text: string, length: number): string => {
  const quarter = Math.floor(Math.max(length - cutMark.length, 0) / 4)
  return text.slice(0, boundary(text, 3 * quarter)) + cutMark + text.slice(boundary(text, text.length - quarter))
}
