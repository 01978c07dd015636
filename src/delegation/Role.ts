import * as Schema from "@effect/schema/Schema"
import { Tier } from "./Tier.ts"

export const Isolation = Schema.Literal("worktree", "none")

/** A named kind of worker that a parent can ask for. A role can only narrow what its worker may do. */
export const Role = Schema.Struct({
  name: Schema.String,
  description: Schema.String,
  /** Added to the worker's instructions. */
  prompt: Schema.String,
  /** Absent means the model that children get by default. */
  model: Schema.optional(Schema.String),
  /** Tool names, with `subagent` standing for all five subagent tools. Absent means every tool. */
  tools: Schema.optional(Schema.Array(Schema.String)),
  /** Narrows the `mcp` tool. Every list must allow a call. Its last matching pattern decides, and one with `!` refuses. */
  mcp: Schema.optional(Schema.Array(Schema.Array(Schema.String))),
  /** A cap on the tier that the worker inherits. */
  tier: Schema.optional(Tier),
  /** For a call that does not say. */
  isolation: Schema.optional(Isolation)
})
export interface Role extends Schema.Schema.Type<typeof Role> {}

export const allows = (role: Role | undefined, tool: string): boolean => role?.tools?.includes(tool) ?? true
