import type { Fact } from "../delegation/Evidence.ts"
import type { Message, ToolCall } from "../delegation/Message.ts"
import type * as Port from "../delegation/SessionHost.ts"
import type { ToolDefinition, ToolResult } from "../delegation/Tool.ts"

export interface CallOptions {
  /** Aborting it stops the child. The call resolves with `ChildCancelled` once the child has stopped. */
  readonly signal?: AbortSignal | undefined
}

/** A subagent tool bound to one session. */
export interface Tool {
  readonly name: string
  readonly description: string
  /** JSON Schema, typed so that model clients take it as it is. It is not strict, since most fields are optional. */
  readonly parameters: {
    readonly type: "object"
    readonly properties: Record<string, {}>
    readonly required: Array<string>
    readonly additionalProperties: true
  }
  /** Takes what the model wrote, parsed or as text. A failure resolves too, with `error` and `message`. */
  readonly call: (args: unknown, options?: CallOptions) => Promise<ToolResult>
}

export const toolOf = ({ parameters, ...definition }: ToolDefinition, call: Tool["call"]): Tool => ({
  ...definition,
  parameters: { ...parameters, required: [...parameters.required], additionalProperties: true },
  call
})

export interface Work {
  /** Aborted on a timeout or cancel. The slot stays held until your promise settles, so stop promptly. */
  readonly signal: AbortSignal
  /** Call it once for each model request, even one that failed. A count that is missing is 0. */
  readonly reportUsage: (tokens: {
    readonly input_tokens?: number | undefined
    readonly output_tokens?: number | undefined
    readonly cached_tokens?: number | undefined
    readonly cost_usd?: number | undefined
  }) => Promise<void>
}

/** All that `runTurn` needs to work one prompt. Once its promise has settled, nothing here has any effect. */
export interface Turn extends Work, Pick<Port.Turn, "session" | "prompt" | "history"> {
  /** The subagent tools that this session may call. They stop with the turn, so they need no signal. */
  readonly tools: ReadonlyArray<Tool>
  /** Await it before each model request, when every tool call so far has its result. It rejects after an abort. */
  readonly nextRound: () => Promise<Port.Round>
  /** Adds a reply or a tool result to the history. */
  readonly record: (message: Message) => Promise<void>
  /** Says that a recorded tool call starts now, so that its step is stored first, and timed alone. */
  readonly begin: (call: ToolCall) => Promise<void>
  /** Replaces the history with a shorter one. */
  readonly compact: (messages: ReadonlyArray<Message>) => Promise<void>
  /** Adds to the evidence that the parent receives. */
  readonly witness: (fact: Fact) => Promise<void>
}

/** A turn that has answered, for `reflect` to draw notes from. */
export interface Reflection extends Work, Pick<Port.Reflection, "session" | "messages" | "childNotes"> {}
