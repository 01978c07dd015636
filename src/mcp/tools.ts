import type { CallToolResult, Tool } from "@modelcontextprotocol/server"
import * as Effect from "effect/Effect"
import type { Agent } from "../agent/Agent.ts"
import { workspaceAt } from "../agent/enter.ts"
import { loadRoles } from "../agent/roles/loadRoles.ts"
import { InvalidArguments } from "../delegation/Arguments.ts"
import type { UserMessage } from "../delegation/Message.ts"
import { errorResult } from "../delegation/Result.ts"
import type { Tier } from "../delegation/Tier.ts"
import type { ToolDefinition, ToolResult } from "../delegation/Tool.ts"
import { toolDefinitions } from "../delegation/tools.ts"
import { checkModel } from "../model/Model.ts"

/** The root session that a client is the parent of. The first call creates it. */
export interface Seat {
  readonly agent: Agent["Type"]
  readonly sessionId: string
  readonly cwd: string
  readonly sandbox: Tier | undefined
  readonly maxWait: number | undefined
}

/** Our own loop wakes a parent when a worker replies. Nothing can wake a client, so it is told to ask. */
const sendDescription =
  "Queue a message for one of your workers. Never waits. A running worker reads it before its next round. An idle retained one needs trigger; then call subagent_result with wait_s for its reply."

const readOnly = new Set(["subagent_list", "subagent_roles", "subagent_result"])

const listed = ({ name, description, parameters }: ToolDefinition): Tool => ({
  name,
  description: name === "subagent_send" ? sendDescription : description,
  inputSchema: parameters as Tool["inputSchema"],
  annotations: { readOnlyHint: readOnly.has(name) }
})

/** Needs no session, so a client that never calls a tool leaves nothing behind. A call will report a bad workspace. */
export const listTools = ({ agent: { settings }, cwd }: Seat): Effect.Effect<Array<Tool>> =>
  workspaceAt(cwd).pipe(
    Effect.flatMap((workspace) => loadRoles({ ...settings, workspace })),
    Effect.match({ onSuccess: ({ roles }) => roles, onFailure: () => [] }),
    Effect.map((roles) =>
      toolDefinitions(roles, {
        output_schema: true,
        verify: true,
        background: true,
        isolation: settings.snapshots,
        changes: settings.snapshots,
        models: Object.keys(settings.modelAliases)
      }).map(listed)
    )
  )

const rendered = (result: ToolResult, mail: ReadonlyArray<UserMessage>): CallToolResult => ({
  content: [JSON.stringify(result), ...mail.map(({ text }) => text)].map((text) => ({ type: "text", text })),
  isError: "error" in result
})

/** The result comes first, and then the outcomes of triggered turns that the client has yet to see. */
export const callTool: (seat: Seat, name: string, args: unknown) => Effect.Effect<CallToolResult> = Effect.fnUntraced(
  function* (seat: Seat, name: string, args: unknown) {
    const { agent, maxWait } = seat
    const { settings } = agent
    if (name === "subagent") yield* checkModel(settings, settings.childModel ?? settings.model)
    return yield* agent.use(seat, ({ id }, delegation) =>
      Effect.gen(function* () {
        const tools = yield* delegation.tools(id, { maxWait })
        const tool = tools.find(({ definition }) => definition.name === name)
        if (tool === undefined) {
          const problem = `expected one of ${tools.map(({ definition }) => definition.name).join(", ")}`
          return yield* new InvalidArguments({ field: "tool name", problem })
        }
        const result = yield* tool.call(args)
        // Mail that cannot be marked as delivered stays queued, and must not cost the client its result.
        return rendered(result, yield* Effect.orElseSucceed(delegation.takeMessages(id), () => []))
      })
    )
  },
  Effect.catchAll((error) => Effect.succeed(rendered(errorResult(error), [])))
)
