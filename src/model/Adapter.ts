import type * as Effect from "effect/Effect"
import type * as Either from "effect/Either"
import type { AssistantMessage, Image, Message } from "../delegation/Message.ts"
import type { ToolDefinition } from "../delegation/Tool.ts"
import type { Tokens } from "../delegation/Usage.ts"
import type { Failure } from "./Failure.ts"
import type { Counted } from "./prices.ts"

/** A history has images only in results. Most protocols take them only from the user, so they are moved on the way. */
export type Sent = Message & { readonly image?: Image | undefined }

export interface ModelRequest {
  /** `provider/name`, or a plain name when `baseUrl` is set. */
  readonly model: string
  /** The instructions that every session in a workspace shares. */
  readonly system: string
  /** Those that fewer sessions share, which follow. */
  readonly systemTail?: string | undefined
  /** Requests with the same key are sent to the same cache, where a provider has several. */
  readonly cacheKey?: string | undefined
  /** When the work will be stopped, on Effect's clock. A rate limit is waited out until then. */
  readonly deadline?: number | undefined
  readonly messages: ReadonlyArray<Sent>
  /** It may be empty although the history holds tool calls. */
  readonly tools: ReadonlyArray<ToolDefinition>
  /** When `tools` is empty, those of the earlier rounds. To define them again keeps a provider's cached prefix valid. */
  readonly withheld?: ReadonlyArray<ToolDefinition> | undefined
  /** Answer text as it streams, never reasoning. */
  readonly onText?: ((delta: string) => void) | undefined
  /** Attempt number `attempt` failed and another follows, so the text streamed so far is void. */
  readonly onRetry?: ((info: { attempt: number; reason: string; delayMs: number }) => void) | undefined
  /** Runs exactly once for every request attempted, also a failed or interrupted one. */
  readonly onUsage: (tokens: Tokens) => Effect.Effect<void>
}

export interface ModelReply {
  /** Its calls have ids that are unique in the history. It has none when the output limit cut it short. */
  readonly message: AssistantMessage
  readonly tokens: Tokens
  readonly finish: "complete" | "output_limit"
}

export type Outcome = Either.Either<Omit<ModelReply, "tokens">, Failure>

/** A call that was cut short cannot run, and the text before it was narration, so neither is kept. */
export const cutShort = (text: string, hasCalls: boolean): Omit<ModelReply, "tokens"> => ({
  message: { role: "assistant", text: hasCalls ? "" : text, calls: [] },
  finish: "output_limit"
})

/** Where an adapter reports on one request. Whatever follows the first `end` is ignored. */
export interface Listener {
  /** The model produced this many characters of text, reasoning or arguments. With 0, the server only showed life. */
  readonly progress: (characters: number) => void
  /** Whether the server may now say nothing while the model works, as Ollama does until a call is whole. */
  readonly expectSilence: (isExpected: boolean) => void
  readonly text: (delta: string) => void
  readonly usage: (counted: Counted) => void
  readonly end: (outcome: Outcome) => void
}

/** One request in flight. */
export interface Call {
  /** Ends the call with `failure`, unless the model had already finished its reply. */
  cut(failure: Failure): void
  /** Lets go of the request. One that did not succeed is closed: at once, or when the promise resolves. */
  release(succeeded: boolean): Promise<unknown> | undefined
}

/** Makes one request in one protocol. Retries and time limits are not its concern. */
export type Adapter = (request: ModelRequest, listener: Listener) => Call

/** One model on one server. */
export interface Client {
  readonly adapter: Adapter
  readonly takesImagesInResults?: boolean
  /** Whether the server says that the model takes no images. */
  readonly isBlind?: () => Promise<boolean>
  /** The window in tokens, from a server that tells it. Only its first response shows which server it is. */
  readonly askWindow?: () => Promise<unknown>
}
