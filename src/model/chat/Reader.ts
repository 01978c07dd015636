import { StringDecoder } from "node:string_decoder"
import * as Either from "effect/Either"
import { createParser, type EventSourceMessage, type EventSourceParser } from "eventsource-parser"
import type { Listener, Outcome } from "../Adapter.ts"
import type { Receiver } from "../Connections.ts"
import { connectionFailure, Failure, gist, providerFailure } from "../Failure.ts"
import { type Fields, fieldsOf, listOf, parseJson } from "../json.ts"
import type { Completion } from "./Completion.ts"

const hasError = ({ error }: Fields): boolean =>
  typeof error === "string" ? error !== "" : Object.values(fieldsOf(error)).some(Boolean)

const maxDrainedChunks = 512

interface Hooks {
  /** Is shown a refusal, and says whether the next request will avoid it. */
  readonly adapt?: (body: string) => boolean
  /** If the server turns out to be Ollama, the response is discarded, and this runs once it has ended or gone on too long. */
  readonly onOllama?: (() => void) | undefined
  /** With it, the stream is lines of JSON. */
  readonly lineToChunk?: (line: Fields) => Fields
}

/** Reads one HTTP response into a completion. The body itself says whether it is a stream: content types lie. */
export class Reader implements Receiver {
  readonly #completion: Completion
  readonly #listener: Listener
  readonly #hooks: Hooks
  readonly #decoder = new StringDecoder()
  #events: EventSourceParser | undefined
  /** The body so far, unless it is a stream. */
  #body = ""
  #isDocument = false
  #status = 0
  #headers: Fields | undefined
  #ended = false
  #drained = 0
  #afterDraining: (() => void) | undefined

  constructor(completion: Completion, listener: Listener, hooks: Hooks) {
    this.#completion = completion
    this.#listener = listener
    this.#hooks = hooks
  }

  head(status: number, headers: Fields): void {
    this.#status = status
    this.#isDocument = status >= 300
    if (this.#isDocument) this.#headers = headers
  }

  data(chunk: Uint8Array): void {
    if (this.#afterDraining !== undefined && ++this.#drained > maxDrainedChunks) return this.end()
    if (this.#ended) return
    if (!this.#completion.finished) this.#listener.progress(0)
    const text = this.#decoder.write(chunk)
    if (this.#events !== undefined) return this.#events.feed(text)
    // Trimming also drops a byte order mark.
    this.#body += this.#body === "" ? text.trimStart() : text
    if (this.#isDocument || this.#body === "") return
    this.#isDocument = this.#hooks.lineToChunk === undefined && /^[[{<]/.test(this.#body)
    if (this.#isDocument) return
    this.#events = createParser({
      onEvent: (event) => this.#event(event),
      // An error can also come on a line that is no event: after `error:`, or as bare JSON.
      onError: ({ field, value = "", line = "" }) => {
        if (field === "error") this.#event({ event: "error", data: value })
        else if (line.startsWith("{")) this.#event({ data: line })
      }
    })
    this.#events.feed(this.#body)
    this.#body = ""
  }

  end(error?: Error): void {
    this.#afterDraining?.()
    this.#afterDraining = undefined
    if (this.#ended) return
    if (error !== undefined) return this.cut(connectionFailure(error))
    if (this.#isDocument && this.#status < 300) return this.#document()
    // The last event may lack its blank line.
    this.#events?.feed("\n\n")
    if (!this.#ended) this.cut(new Failure("cut"))
  }

  /** Nothing more will be read. That is `failure`, unless the response has already said how it went. */
  cut(failure: Failure): void {
    if (this.#status >= 300) return this.#fail(this.#body, this.#status)
    this.#settle(this.#completion.finished ? this.#completion.outcome() : Either.left(failure))
  }

  #event({ event, data }: EventSourceMessage): void {
    if (this.#ended) return
    if (event === "error") return this.#fail(data)
    if (data.startsWith("[DONE]")) return this.#settle(this.#completion.outcome())
    const chunk = parseJson(data)
    if (chunk !== undefined) this.#chunk(fieldsOf(chunk), data)
    // Some servers leave out the blank line between events, which joins their data.
    else if (data.includes("\n")) for (const line of data.split("\n")) this.#event({ data: line })
    // To skip a broken chunk would lose words from the middle of the answer. Other text is a keep-alive.
    else if (data.includes("{")) this.cut(new Failure("cut", { detail: "A chunk was not valid JSON" }))
  }

  #document(): void {
    const document = fieldsOf(parseJson(this.#body))
    if (listOf(document.choices).length > 0 || hasError(document)) this.#chunk(document, this.#body)
    else this.#settle(Either.left(new Failure("garbled", { detail: gist(this.#body) })))
    if (!this.#ended) this.#settle(this.#completion.outcome())
  }

  #chunk(sent: Fields, text: string): void {
    const { onOllama, lineToChunk } = this.#hooks
    if (onOllama !== undefined && sent.system_fingerprint === "fp_ollama") {
      this.#ended = true
      this.#afterDraining = onOllama
      return this.#listener.expectSilence(true)
    }
    const chunk = lineToChunk?.(sent) ?? sent
    this.#completion.add(chunk)
    const choice = fieldsOf(listOf(chunk.choices)[0])
    if ((chunk.error && hasError(chunk)) || chunk.object === "error" || chunk.type === "error") this.#fail(text)
    else if (choice.error && hasError(choice)) this.#fail(JSON.stringify({ error: choice.error }))
  }

  #fail(body: string, status?: number): void {
    const failure = providerFailure(body, status, this.#headers)
    const adapted = failure.kind === "refused" && this.#hooks.adapt?.(body)
    this.#settle(Either.left(adapted ? new Failure("adapted", { status }) : failure))
  }

  #settle(outcome: Outcome): void {
    this.#ended = true
    this.#listener.end(outcome)
  }
}
