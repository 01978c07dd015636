import type { CallToolResult, Tool, ToolAnnotations } from "@modelcontextprotocol/server"
import * as Effect from "effect/Effect"
import { workspaceAt } from "../agent/enter.ts"
import { loadRoles } from "../agent/roles/loadRoles.ts"
import type { Settings } from "../config/Settings.ts"
import { type Polled, withMessages, withoutMailbox } from "../delegation/polling.ts"
import { rolesTool } from "../delegation/roleSearch.ts"
import type { Tier } from "../delegation/Tier.ts"
import type { Offer } from "../delegation/task.ts"
import { toolDefinitions } from "../delegation/tools.ts"
import { hasNetwork } from "../sandbox/Policy.ts"

const offerOf = (settings: Settings): Offer => ({
  output_schema: true,
  verify: true,
  background: true,
  isolation: settings.snapshots,
  changes: settings.snapshots,
  models: Object.keys(settings.modelAliases)
})

/** The tools that some workspace could have. */
export const toolNames = (settings: Settings): ReadonlyArray<string> =>
  [...toolDefinitions([], offerOf(settings)), rolesTool].map(({ name }) => name)

const abilities: Readonly<Record<Tier, string>> = {
  "read-only": "it cannot change your workspace",
  "workspace-write": "it can edit your workspace and run commands there",
  "danger-full-access": "it can change any file and run any command"
}

/** A client's own sandbox and prompts do not reach a child, so its model is told what does. */
const termsOf = (settings: Settings, tier: Tier): string => {
  const network = hasNetwork({ tier, network: settings.network, grants: [] }) ? "with" : "without"
  const atOnce =
    settings.parallel === 1
      ? ""
      : ` Up to ${settings.parallel} run at once: if you can make only one call at a time, start each with background.`
  return `The child has none of this conversation. Whatever your own permissions, its sandbox is ${tier}: ${abilities[tier]}, ${network} the network.${atOnce}`
}

/** Clients approve and overlap calls by these, so a call that starts a child is as harmless as that child and no more. */
const annotationsOf = (settings: Settings, tier: Tier): ((name: string) => ToolAnnotations) => {
  const hasServers = Object.keys(settings.mcpServers).length > 0
  const mayChange = tier !== "read-only" || hasServers
  const child = {
    destructiveHint: mayChange,
    openWorldHint: hasNetwork({ tier, network: settings.network, grants: [] }) || hasServers
  }
  const byName: Readonly<Record<string, ToolAnnotations>> = {
    subagent: { readOnlyHint: !mayChange, ...child },
    subagent_send: { readOnlyHint: false, ...child },
    subagent_delete: { readOnlyHint: false, destructiveHint: true, idempotentHint: true, openWorldHint: false },
    subagent_changes: {
      readOnlyHint: tier === "read-only",
      destructiveHint: tier !== "read-only",
      openWorldHint: false
    },
    subagent_list: { readOnlyHint: true, openWorldHint: false },
    subagent_result: { readOnlyHint: true, openWorldHint: false },
    subagent_roles: { readOnlyHint: true, openWorldHint: false }
  }
  return (name) => byName[name] ?? {}
}

/** Needs no session, so a client that never calls a tool leaves nothing behind. A call will report a bad workspace. */
export const listTools = (
  settings: Settings,
  { cwd, tier }: { readonly cwd: string; readonly tier: Tier }
): Effect.Effect<Array<Tool>> =>
  workspaceAt(cwd).pipe(
    Effect.flatMap((workspace) => loadRoles({ ...settings, workspace })),
    Effect.match({ onSuccess: ({ roles }) => roles, onFailure: () => [] }),
    Effect.map((roles) =>
      toolDefinitions(roles, { ...offerOf(settings), terms: termsOf(settings, tier) })
        .map(withoutMailbox)
        .map(({ name, description, parameters }) => ({
          name,
          description,
          inputSchema: parameters as Tool["inputSchema"],
          annotations: annotationsOf(settings, tier)(name)
        }))
    )
  )

/** Some clients show a model only the text, and some only the structure, so each has the result and the unread outcomes. */
export const rendered = (polled: Polled): CallToolResult => ({
  content: [JSON.stringify(polled.result), ...polled.messages].map((text) => ({ type: "text", text })),
  structuredContent: withMessages(polled),
  isError: "error" in polled.result
})
