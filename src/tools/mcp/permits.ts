import * as Regex from "effect/RegExp"
import type { McpServer } from "../../config/mcpServers.ts"
import type { Role } from "../../delegation/Role.ts"
import type { Tier } from "../../delegation/Tier.ts"

/** `*` stands for any text and `?` for one character. Each middle part takes its first match, so nothing backtracks. */
const matches = (pattern: string, name: string): boolean => {
  const [first, ...rest] = pattern.split("*").map((part) => Regex.escape(part).replaceAll("\\?", "."))
  const last = rest.length === 0 ? "" : `.*${rest.pop()}`
  const middle = rest.map((part, index) => `(?=(.*?${part}))(?:\\${index + 1})`)
  return new RegExp(`^${first}${middle.join("")}${last}$`, "is").test(name)
}

/** The patterns of the tools that a tier may call. A wider tier has those of the narrower ones too. */
export const patternsFor = (server: McpServer, tier: Tier): ReadonlyArray<string> => {
  const { read_only_tools: reading = [], workspace_write_tools: writing = ["*"] } = server
  return tier === "read-only" ? reading : tier === "workspace-write" ? [...reading, ...writing] : ["*"]
}

export const operatorPermits = (server: McpServer, tier: Tier, tool: string): boolean => {
  const has = (patterns: ReadonlyArray<string>): boolean => patterns.some((pattern) => matches(pattern, tool))
  return has(patternsFor(server, tier)) && has(server.enabled_tools ?? ["*"]) && !has(server.disabled_tools ?? [])
}

export const rolePermits = (role: Role | undefined, server: string, tool: string): boolean => {
  // As Claude Code, Gemini CLI, opencode and Copilot spell them.
  const names = [
    `mcp__${server}__${tool}`,
    `mcp__${server}`,
    `mcp_${server}_${tool}`,
    `${server}_${tool}`,
    `${server}/${tool}`
  ]
  const denies = (rule: string): boolean => rule.startsWith("!")
  const applies = (rule: string): boolean =>
    (denies(rule) ? [...names, server, tool] : names).some((name) => matches(rule.replace(/^!/, ""), name))
  return (role?.mcp ?? []).every((rules) => !denies(rules.findLast(applies) ?? ""))
}
