import type * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { AssistantMessage, Message } from "../delegation/Message.ts"
import type { ToolDefinition } from "../delegation/Tool.ts"
import type { Tokens } from "../delegation/Usage.ts"
import type { Failure } from "./Failure.ts"

export interface ModelRequest {
  /** `provider/name`, or a plain name when `baseUrl` is set. */
  readonly model: string
  readonly system: string
  readonly messages: ReadonlyArray<Message>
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
export const outputLimited = (text: string, hasCalls: boolean): Outcome =>
  Either.right({ message: { role: "assistant", text: hasCalls ? "" : text, calls: [] }, finish: "output_limit" })

/** Where an adapter reports on one request. Whatever follows the first `end` is ignored. */
export interface Listener {
  /** The model produced this many characters of text, reasoning or arguments. Nothing else holds off a stall. */
  progress(characters: number): void
  text(delta: string): void
  usage(tokens: Tokens): void
  end(outcome: Outcome): void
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
