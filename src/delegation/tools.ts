import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { argumentsOf } from "./Arguments.ts"
import { changes, changesArguments } from "./changes.ts"
import type { Call } from "./delegate.ts"
import { endsWithin, list, result, resultArguments, stillRunning } from "./inspect.ts"
import { errorResult, forModel, type Tagged } from "./Result.ts"
import type { Role } from "./Role.ts"
import { describeRoles, needsSearch, rolesTool, searchRoles } from "./roleSearch.ts"
import { send, sendArguments } from "./send.ts"
import { awaitOutcome, containment, rolesOf, spawn, subagentArguments } from "./spawn.ts"
import { deleteArguments, remove } from "./stop.ts"
import type { BoundTool, ToolDefinition, ToolResult } from "./Tool.ts"
import type { Caller } from "./Tree.ts"

const description =
  "Delegate a self-contained job to a child agent and wait for its answer. The child has your workspace and permissions but none of this conversation. Use it for work whose detail you need not see, such as a broad search or a fix with its tests; do small things yourself. The result has the answer and the runtime's own evidence of files edited and commands run."

const subagentWithout = (fields: ReadonlyArray<string>, roles = ""): ToolDefinition => {
  const { parameters } = subagentArguments
  const properties = Record.filter(parameters.properties, (_, field) => !fields.includes(field))
  return { name: "subagent", description: description + roles, parameters: { ...parameters, properties } }
}

/** For a host with neither roles nor schemas. */
export const plainSubagent: ToolDefinition = subagentWithout(["agent", "output_schema"])
const typedSubagent = subagentWithout(["agent"])

const subagentFor = (roles: ReadonlyArray<Role> | undefined, takesSchema: boolean): ToolDefinition => {
  if (roles === undefined || roles.length === 0) return takesSchema ? typedSubagent : plainSubagent
  return subagentWithout(takesSchema ? [] : ["output_schema"], describeRoles(roles))
}

const sendTool: ToolDefinition = {
  name: "subagent_send",
  description:
    "Queue a message for one of your workers, or a sibling. Never waits. A running worker reads it before its next round. An idle retained one needs trigger, and its reply then reaches you as a message: just end your reply to wait for it.",
  parameters: sendArguments.parameters
}

const listArguments = argumentsOf(Schema.Struct({}))

const listTool: ToolDefinition = {
  name: "subagent_list",
  description: "List your workers and their status.",
  parameters: listArguments.parameters
}

const resultTool: ToolDefinition = {
  name: "subagent_result",
  description: "Read a worker's latest outcome. A long answer comes in pages: pass next_offset as offset.",
  parameters: resultArguments.parameters
}

const deleteTool: ToolDefinition = {
  name: "subagent_delete",
  description: "Stop a worker and delete its history and answers.",
  parameters: deleteArguments.parameters
}

const changesTool: ToolDefinition = {
  name: "subagent_changes",
  description: "See what a worker's latest turn changed, as a patch, or undo it. A second undo brings it back.",
  parameters: changesArguments.parameters
}

/** What `toolsOf` offers, for a host that must list its tools before it has a session. */
export const toolDefinitions = (
  roles: ReadonlyArray<Role>,
  takesSchema: boolean,
  hasWorkspace = false
): ReadonlyArray<ToolDefinition> => [
  subagentFor(roles, takesSchema),
  sendTool,
  listTool,
  resultTool,
  deleteTool,
  ...(hasWorkspace ? [changesTool] : []),
  ...(needsSearch(roles) ? [rolesTool] : [])
]

/** A model reads a failure as it reads any other result. */
export const asResult = <R>(call: Effect.Effect<ToolResult, Tagged, R>): Effect.Effect<ToolResult, never, R> =>
  Effect.catchAll(call, (error) => Effect.succeed(forModel(errorResult(error))))

const callSubagent = (caller: Caller, args: unknown, maxWait?: number): Effect.Effect<ToolResult> => {
  const outcome = (call: Call): Effect.Effect<ToolResult, Tagged> => Effect.map(awaitOutcome(call), forModel)
  return asResult(
    spawn(caller, args, (call) =>
      maxWait === undefined
        ? outcome(call)
        : Effect.flatMap(endsWithin(call.run, maxWait), (ended) =>
            ended ? outcome(call) : Effect.succeed(stillRunning(call.run.branch.row.id))
          )
    )
  )
}

const changesOf = (caller: Caller): ReadonlyArray<BoundTool> => {
  const { workspace } = caller.tree.runtime
  return workspace ? [{ definition: changesTool, call: (args) => asResult(changes(caller, workspace, args)) }] : []
}

const searchOf = (roles: ReadonlyArray<Role> = []): ReadonlyArray<BoundTool> =>
  needsSearch(roles) ? [{ definition: rolesTool, call: (args) => asResult(searchRoles(roles, args)) }] : []

/** The tools, bound to one session, or none for a session that may not delegate. */
export const toolsOf = (caller: Caller, maxWait?: number): Effect.Effect<ReadonlyArray<BoundTool>> =>
  containment(caller) !== undefined
    ? Effect.succeed([])
    : Effect.map(rolesOf(caller), (roles) => [
        {
          definition: subagentFor(roles, caller.tree.runtime.host.compileSchema !== undefined),
          call: (args) => callSubagent(caller, args, maxWait)
        },
        { definition: sendTool, call: (args) => asResult(send(caller, args)) },
        { definition: listTool, call: (args) => asResult(Effect.map(listArguments.decode(args), () => list(caller))) },
        { definition: resultTool, call: (args) => asResult(result(caller, args, maxWait)) },
        { definition: deleteTool, call: (args) => asResult(remove(caller, args)) },
        ...changesOf(caller),
        ...searchOf(roles)
      ])
