// For a parent whose loop is not ours, such as an MCP client. Nothing can wake it when a worker replies, so it must ask.
import * as Effect from "effect/Effect"
import type { Delegation } from "./Delegation.ts"
import { NotPermitted } from "./errors.ts"
import { stillRunning } from "./inspect.ts"
import { errorResult } from "./Result.ts"
import type { ToolDefinition, ToolResult } from "./Tool.ts"

const sendDescription =
  "Queue a message for one of your workers. Never waits. A running worker reads it before its next round. An idle retained one needs trigger; then call subagent_result with wait_s for its reply."

const background = {
  type: "boolean",
  description: "Return at once, and leave it running. Call subagent_result with wait_s for the outcome"
}

/** A tool's definition, with `subagent_result` in place of each promise of a message. */
export const withoutMailbox = (tool: ToolDefinition): ToolDefinition => {
  const { name, parameters } = tool
  if (name === "subagent_send") return { ...tool, description: sendDescription }
  return "background" in parameters.properties
    ? { ...tool, parameters: { ...parameters, properties: { ...parameters.properties, background } } }
    : tool
}

export interface Polled {
  readonly result: ToolResult
  /** The outcomes that the parent had yet to see. */
  readonly messages: ReadonlyArray<string>
}

/** As one object. */
export const withMessages = ({ result, messages }: Polled): ToolResult =>
  messages.length === 0 ? result : { ...result, messages }

export const callWithMail: (
  delegation: Delegation["Type"],
  parentId: string,
  call: { readonly name: string; readonly args: unknown; readonly maxWait?: number | undefined }
) => Effect.Effect<Polled> = Effect.fnUntraced(
  function* (delegation, parentId, { name, args, maxWait }) {
    const tools = yield* delegation.tools(parentId, { maxWait })
    const tool = tools.find(({ definition }) => definition.name === name)
    if (tool === undefined) return yield* new NotPermitted({ reason: `This session may not use ${name}.` })
    const result = yield* tool.call(args)
    // Mail that cannot be marked as delivered stays queued, and must not cost the parent its result.
    const mail = yield* Effect.orElseSucceed(delegation.takeMessages(parentId), () => [])
    return {
      result: name === "subagent" && result.status === "running" ? stillRunning(String(result.id)) : result,
      messages: mail.map(({ text }) => text)
    }
  },
  Effect.catchAll((error) => Effect.succeed({ result: errorResult(error), messages: [] }))
)
