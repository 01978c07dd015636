import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { Image, ToolCall, ToolMessage } from "../delegation/Message.ts"
import { allows, type Role } from "../delegation/Role.ts"
import type { Turn } from "../delegation/SessionHost.ts"
import type { ToolDefinition } from "../delegation/Tool.ts"
import { clip, messageOf } from "../delegation/text.ts"
import { toolDefinitions } from "../delegation/tools.ts"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { inCopy } from "../sandbox/privateCopy.ts"
import { asideMark } from "../tools/content.ts"
import { makeSeen, type Seen } from "../tools/Seen.ts"
import type { ToolContext, WorkTool } from "../tools/WorkTool.ts"
import { makeNestedInstructions } from "./instructions.ts"
import { ourToolName, similarTool } from "./toolNames.ts"

export type Output = Pick<ToolMessage, "text" | "failed" | "image">

/** The tools of one turn: the work tools that its role allows, and the subagent tools that it was handed. */
export interface Toolbox {
  readonly definitions: ReadonlyArray<ToolDefinition>
  /** Whatever goes wrong becomes a result that the model reads, and the turn goes on. */
  readonly call: (call: ToolCall) => Effect.Effect<Output>
}

const subagentTools = toolDefinitions([], { changes: true }).map(({ name }) => name)

/** Why a session lacks a tool that others may have. Undefined for a name that is no tool of ours. */
const whyWithheld = (name: string, role: Role | undefined, available: ReadonlyArray<WorkTool>): string | undefined => {
  const byRole = "it is not among this worker's tools"
  if (available.some((tool) => tool.definition.name === name)) return byRole
  if (name === "fetch") return "this session started without the network"
  if (name === "mcp") return "the operator has opened no MCP server to this session"
  if (!subagentTools.includes(name)) return undefined
  return role === undefined ? "a retained worker can neither delegate nor send" : byRole
}

/** Roles and instructions name a server's tool as `mcp__server__tool`, so a model may call it that way. */
const inOurWords = ({ name, arguments: args }: ToolCall): readonly [name: string, args: unknown] => {
  const [, server, tool] = /^mcp__(.+?)__(.+)$/s.exec(name) ?? []
  return server === undefined ? [ourToolName(name) ?? name, args] : ["mcp", { server, tool, arguments: args }]
}

const failure = (error: string, message: string): Output => ({ text: JSON.stringify({ error, message }), failed: true })

export const makeToolbox = (
  turn: Turn,
  available: ReadonlyArray<WorkTool>,
  context: Pick<ToolContext, "policy" | "sandbox" | "track" | "jobs">
): Toolbox => {
  const { policy } = context
  const workTools = available.filter((tool) => allows(turn.role, tool.definition.name))
  const definitions = [...workTools, ...turn.tools].map((tool) => tool.definition)
  const known = makeSeen()
  const instructionsFor = makeNestedInstructions(inCopy(policy.copy, policy.workspace))

  const notOffered = (name: string): Effect.Effect<Output> => {
    const offered = definitions.map((tool) => tool.name)
    const choice = `Your tools are: ${offered.join(", ") || "none"}.`
    const reason = whyWithheld(name, turn.role, available)
    if (reason === undefined) {
      const meant = similarTool(name, offered)
      const hint = meant === undefined ? "" : ` Did you mean ${meant}?`
      return Effect.succeed(
        failure("UnknownTool", `There is no tool ${JSON.stringify(clip(name, 100))}.${hint} ${choice}`)
      )
    }
    const refusal = failure("NotPermitted", `${name} is refused: ${reason}. ${choice}`)
    return Effect.as(turn.witness({ kind: "refusal", tool: name, reason }), refusal)
  }

  const dispatch = (call: ToolCall): Effect.Effect<Output> => {
    const [name, args] = inOurWords(call)
    const bound = turn.tools.find((tool) => tool.definition.name === name)
    if (bound !== undefined) {
      return Effect.map(bound.call(args, call.id), (result) => ({
        text: JSON.stringify(result),
        failed: "error" in result
      }))
    }
    const work = workTools.find((tool) => tool.definition.name === name)
    if (work === undefined) return notOffered(name)
    let instructions = ""
    let shown: Pick<Output, "image"> = {}
    const onImage = (image: Image): void => void (shown = { image })
    const seen: Seen = {
      ...known,
      add: (real, ...glimpse) => {
        instructions = instructionsFor(real)
        known.add(real, ...glimpse)
      }
    }
    return Effect.match(
      work.run(args, {
        ...context,
        policy: { ...policy, grants: turn.grants() },
        seen,
        onImage,
        witness: turn.witness
      }),
      {
        onSuccess: (text) => ({
          text: instructions ? `${text}\n${asideMark}\n${instructions}` : text,
          failed: false,
          ...shown
        }),
        onFailure: (error) => failure(error._tag, error.message)
      }
    )
  }

  return {
    definitions,
    call: (call) =>
      Effect.catchAllDefect(
        Effect.suspend(() => dispatch(call)),
        (defect) =>
          Effect.as(Effect.logError("defect in a tool", Cause.die(defect)), failure("ToolFailed", messageOf(defect)))
      )
  }
}

/** The same tools, whose calls wait for `ready` and fail as it does. */
export const onceReady = (toolbox: Toolbox, ready: Effect.Effect<void, SnapshotFailed>): Toolbox => ({
  ...toolbox,
  call: (call) =>
    Effect.matchEffect(ready, {
      onSuccess: () => toolbox.call(call),
      onFailure: ({ _tag, message }) => Effect.succeed(failure(_tag, message))
    })
})
