import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import type * as Scope from "effect/Scope"
import type { Role } from "../delegation/Role.ts"
import { hasNetwork, type Policy } from "../sandbox/Policy.ts"
import { bash } from "./bash.ts"
import { edit } from "./edit.ts"
import { makeFetch } from "./fetch.ts"
import { glob } from "./glob.ts"
import { grep } from "./grep.ts"
import { type McpSettings, makeMcpServers } from "./mcp/McpServers.ts"
import { patternsFor } from "./mcp/permits.ts"
import { mcpTool } from "./mcp/tool.ts"
import { read } from "./read.ts"
import type { WorkTool } from "./WorkTool.ts"
import { write } from "./write.ts"

/** Those that every tier has. */
export const workTools: ReadonlyArray<WorkTool> = [read, write, edit, grep, glob, bash]

/** The work tools that a policy has. Their definitions do not depend on the role, which only narrows what `mcp` calls. */
export type ToolsFor = (policy: Policy, role: Role | undefined) => ReadonlyArray<WorkTool>

/** The scope owns the MCP servers. */
export const makeWorkTools = (settings: McpSettings): Effect.Effect<ToolsFor, never, Scope.Scope> =>
  Effect.map(makeMcpServers(settings), (servers) => {
    const fetch = makeFetch(settings.env)
    return (policy, role) => {
      const offered = Record.filter(settings.mcpServers, (server) => patternsFor(server, policy.tier).length > 0)
      return [
        ...workTools,
        ...(hasNetwork(policy) ? [fetch] : []),
        ...(Record.isEmptyRecord(offered) ? [] : [mcpTool(servers, offered, role)])
      ]
    }
  })
