import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Tokens } from "../../delegation/Usage.ts"

/** A piece to send, or an effect to wait for before the next piece. */
export type Step<A> = A | Effect.Effect<unknown>

export interface ScriptedCall {
  readonly name: string
  /** A string is sent as it is, so it need not be JSON. */
  readonly args?: unknown
}

export interface ReplyOptions {
  /** Sent as the protocol's reasoning. If the reply makes calls, later requests must bring it back. */
  readonly reasoning?: string
  /** What to bill. By default, a token for every four characters. */
  readonly tokens?: Tokens
}

export interface StreamReply extends ReplyOptions {
  readonly kind: "stream"
  readonly steps: Iterable<Step<string>>
  readonly calls: ReadonlyArray<ScriptedCall>
  readonly ending: "complete" | "output_limit" | "cut" | "reset"
}

export interface RawReply {
  readonly kind: "raw"
  readonly steps: Iterable<Step<string | Uint8Array>>
  readonly status: number
  readonly headers: Readonly<Record<string, string>>
  readonly ending: "complete" | "reset"
}

/** What the scripted model does with one request. */
export type Reply = StreamReply | RawReply

type Text = string | Iterable<Step<string>>
type CallOptions = ReplyOptions & { readonly narration?: Text }
type RawOptions = Partial<Pick<RawReply, "status" | "headers" | "ending">>

const stream = (text: Text, ending: StreamReply["ending"], rest: Partial<StreamReply> = {}): Reply => ({
  kind: "stream",
  steps: typeof text === "string" ? [text] : text,
  calls: [],
  ending,
  ...rest
})

const errorTypes: Readonly<Record<number, string>> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  429: "rate_limit_error",
  529: "overloaded_error"
}

/** Anthropic's names, which its strict clients insist on. */
const errorType = (status: number): string =>
  errorTypes[status] ?? (status < 500 ? "invalid_request_error" : "api_error")

export const Reply = {
  /** An answer. A list is sent piece by piece, and an effect in it holds the stream until it completes. */
  text: (text: Text, options?: ReplyOptions): Reply => stream(text, "complete", options),

  call: (name: string, args: unknown = {}, options?: CallOptions): Reply => Reply.calls([{ name, args }], options),

  calls: (calls: ReadonlyArray<ScriptedCall>, { narration = "", ...options }: CallOptions = {}): Reply =>
    stream(narration, "complete", { ...options, calls }),

  /** One piece of text, then silence until the client leaves. */
  hang: (text = "Working"): Reply => stream([text, Effect.never], "complete"),

  /** A piece of text at every interval on Effect's clock, for ever. */
  drip: (interval: Duration.DurationInput = "1 second"): Reply =>
    stream(
      {
        *[Symbol.iterator]() {
          while (true) yield* ["more ", Effect.sleep(interval)]
        }
      },
      "complete"
    ),

  /** Some text, then a clean end of the body with no finish event. */
  cut: (text: Text = "Half an"): Reply => stream(text, "cut"),

  /** Some text, then the connection breaks. */
  reset: (text: Text = "Half an"): Reply => stream(text, "reset"),

  /** A reply that the output limit ended. */
  outputLimit: (text: Text, calls: ReadonlyArray<ScriptedCall> = []): Reply => stream(text, "output_limit", { calls }),

  /** An HTTP error, in an envelope that all three protocols read. */
  error: (status: number, message = "Scripted error", headers: RawReply["headers"] = {}): RawReply =>
    Reply.raw(JSON.stringify({ type: "error", error: { type: errorType(status), message } }), {
      status,
      headers: { "content-type": "application/json", ...headers }
    }),

  /** Exactly these bytes, each piece in a write of its own. Nothing is billed. */
  raw: (body: string | ReadonlyArray<Step<string | Uint8Array>>, options?: RawOptions): RawReply => ({
    kind: "raw",
    steps: typeof body === "string" ? [body] : body,
    status: 200,
    headers: { "content-type": "text/event-stream" },
    ending: "complete",
    ...options
  })
}
