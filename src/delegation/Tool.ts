import type * as Effect from "effect/Effect"

/** The JSON Schema of a tool's arguments. */
export type Parameters = {
  readonly type: "object"
  readonly properties: Readonly<Record<string, { readonly type?: string; readonly [keyword: string]: unknown }>>
  readonly required: ReadonlyArray<string>
}

/** A tool as a model is told of it. */
export interface ToolDefinition {
  readonly name: string
  readonly description: string
  readonly parameters: Parameters
}

/** The one JSON object that a subagent tool gives the model. A failure has `error` and `message`. */
export type ToolResult = Readonly<Record<string, unknown>>

/** A subagent tool bound to one session. `call` takes what the model wrote, parsed or as text, and never fails.
 * With checkpoints, give it the id of the call, so that the call finds its worker after a handover. */
export interface BoundTool {
  readonly definition: ToolDefinition
  readonly call: (args: unknown, callId?: string) => Effect.Effect<ToolResult>
}
