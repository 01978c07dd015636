import * as Schema from "@effect/schema/Schema"
import type { CallToolResult, Tool } from "@modelcontextprotocol/client"
import * as Effect from "effect/Effect"
import { InvalidArguments, Text } from "../../delegation/Arguments.ts"
import { nearest } from "../../delegation/nearest.ts"
import type { Role } from "../../delegation/Role.ts"
import { clip } from "../../delegation/text.ts"
import { AccessRefused, CallFailed } from "../errors.ts"
import { makeOutput } from "../output.ts"
import { type WorkTool, witnessed, workTool } from "../WorkTool.ts"
import type { Failure, McpServers, McpSettings } from "./McpServers.ts"
import { operatorPermits, rolePermits } from "./permits.ts"

// One tool stands for all the servers' tools. Its definition comes from the settings alone, so no server has to start
// before it is needed, and a session pays only for the schemas that it asks to see.

const catalogueLimit = 30_000

const Arguments = Schema.Struct({
  server: Text(200, "Its name"),
  tool: Schema.optional(Text(200, "Leave out to list its tools")),
  arguments: Schema.optional(Schema.Record({ key: Schema.String, value: Schema.Unknown })),
  describe: Schema.optional(Text(200, "In place of tool: one whose schema to show"))
})

const bounded = (text: string): string => {
  const output = makeOutput()
  output.add(Buffer.from(text))
  return output.text().trimEnd()
}

const inFull = ({ name, description = "", inputSchema }: Tool): string =>
  `${name}: ${description}\narguments: ${JSON.stringify(inputSchema)}`

const catalogue = (tools: ReadonlyArray<Tool>): string => {
  const whole = tools.map(inFull).join("\n\n")
  if (whole.length <= catalogueLimit) return whole || "[It has no tools that you may call.]"
  const room = Math.min(200, Math.floor(catalogueLimit / tools.length) - 1)
  const lines = tools.map(({ name, description = "" }) =>
    clip(`${name}: ${description.replace(/\s+/g, " ")}`, Math.max(room, name.length + 1))
  )
  return `${lines.join("\n")}\n[See a tool's arguments with describe.]`
}

const textOf = ({ content, structuredContent }: CallToolResult): string =>
  content
    .map((part) => {
      if (part.type === "text") return part.text
      if (part.type === "resource_link") return `[Link: ${part.uri}]`
      return part.type === "resource" && "text" in part.resource ? part.resource.text : `[Left out: ${part.type}]`
    })
    .join("\n") || (structuredContent === undefined ? "[Done, with no output.]" : JSON.stringify(structuredContent))

/** The `mcp` tool of one session, over the servers in `offered`. */
export const mcpTool = (servers: McpServers, offered: McpSettings["mcpServers"], role: Role | undefined): WorkTool => {
  const entries = Object.entries(offered)
  const list = entries.map(([name, { description }]) => (description ? `${name} (${clip(description, 300)})` : name))
  return workTool(
    "mcp",
    `Call a tool of an MCP server. List its tools first. Servers: ${list.join(", ")}.`,
    Arguments,
    { aliases: { server: ["server_name"], tool: ["tool_name", "name"], arguments: ["args", "input", "parameters"] } },
    Effect.fnUntraced(function* (args, context) {
      const [name, server] = entries.find(([name]) => name.toLowerCase() === args.server.trim().toLowerCase()) ?? []
      if (name === undefined || server === undefined) {
        return yield* new InvalidArguments({
          field: "server",
          problem: `use one of ${Object.keys(offered).join(", ")}`
        })
      }
      if (args.tool === undefined ? Object.keys(args.arguments ?? {}).length > 0 : args.describe !== undefined) {
        return yield* new InvalidArguments({
          field: "tool",
          problem: "give tool with its arguments, or describe alone"
        })
      }
      const { tier } = context.policy
      const permits = (tool: string): boolean => operatorPermits(server, tier, tool) && rolePermits(role, name, tool)
      const wanted = args.tool ?? args.describe
      const target = wanted === undefined ? `mcp__${name}` : `mcp__${name}__${wanted}`
      if (wanted !== undefined && !permits(wanted)) {
        const reason = operatorPermits(server, tier, wanted)
          ? "it is not among this worker's tools"
          : `the operator has not opened it to ${tier} sessions`
        return yield* new AccessRefused({ path: target, reason })
      }

      const failed = ({ problem }: Failure): CallFailed => new CallFailed({ target, problem })
      const tools = (yield* Effect.mapError(servers.list(name), failed)).filter((tool) => permits(tool.name))
      if (wanted === undefined) return bounded(catalogue(tools))
      const tool = tools.find((tool) => tool.name === wanted)
      if (tool === undefined) {
        const meant = nearest(
          wanted,
          tools.map((tool) => tool.name)
        )
        return yield* failed({
          problem: `there is no such tool. ${meant ? `Did you mean ${meant}?` : "List them first."}`
        })
      }
      if (args.tool === undefined) return bounded(inFull(tool))

      const input = args.arguments ?? {}
      // Most servers strip a field that they do not know, and carry on.
      const { properties, additionalProperties = false, patternProperties } = tool.inputSchema
      const isClosed = properties !== undefined && additionalProperties === false && patternProperties === undefined
      const unknown = isClosed ? Object.keys(input).filter((field) => !Object.hasOwn(properties, field)) : []
      if (unknown.length > 0) {
        const problem = `there is no such field. Nothing was done. ${clip(inFull(tool), 4000)}`
        return yield* new InvalidArguments({ field: clip(unknown.join(", "), 200), problem })
      }
      const call = Effect.flatMap(Effect.mapError(servers.call(name, wanted, input), failed), (result) =>
        result.isError ? failed({ problem: bounded(textOf(result)) }) : Effect.succeed(bounded(textOf(result)))
      )
      return yield* context.track(witnessed(call, context, { tool: target, input: JSON.stringify(input) }))
    })
  )
}
