import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { argumentsOf } from "./Arguments.ts"
import { ask, askArguments } from "./ask.ts"
import { changes, changesArguments } from "./changes.ts"
import type { Call } from "./delegate.ts"
import { endsWithin, list, result, resultArguments, stillRunning } from "./inspect.ts"
import { errorResult, forModel, type Tagged } from "./Result.ts"
import type { Role } from "./Role.ts"
import { describeRoles, needsSearch, rolesTool, searchRoles } from "./roleSearch.ts"
import { send, sendArguments } from "./send.ts"
import { awaitOutcome, containment, spawn } from "./spawn.ts"
import { deleteArguments, remove } from "./stop.ts"
import type { BoundTool, ToolDefinition, ToolResult } from "./Tool.ts"
import type { Caller } from "./Tree.ts"
import { type Offer, offerOf, rolesOf, subagentArguments } from "./task.ts"

const describe = (terms = "The child has your workspace and permissions but none of this conversation."): string =>
  `Delegate a self-contained job to a child agent and wait for its answer. ${terms} Use it for work whose detail you need not see, such as a broad search or a fix with its tests; do small things yourself. The result has the answer and the runtime's own evidence of files edited and commands run.`

const subagentFor = (roles: ReadonlyArray<Role>, offer: Offer): ToolDefinition => {
  const { parameters } = subagentArguments
  const { output_schema, isolation, verify, background, context, models = [] } = offer
  const offered: Readonly<Record<string, unknown>> = {
    output_schema,
    isolation,
    verify,
    background,
    context,
    agent: roles.length > 0,
    model: models.length > 0
  }
  const all = { ...parameters.properties, model: { type: "string", description: `One of: ${models.join(", ")}` } }
  const properties = Record.filter(all, (_, field: string) => !(field in offered) || offered[field] === true)
  const roleList = roles.length === 0 ? "" : describeRoles(roles)
  return { name: "subagent", description: describe(offer.terms) + roleList, parameters: { ...parameters, properties } }
}

/** With only the arguments that every host takes, and that need no other tool. */
export const plainSubagent: ToolDefinition = subagentFor([], {})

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
  description: "See what a worker's latest turn changed, undo it (again to redo), or apply a held change.",
  parameters: changesArguments.parameters
}

const askTool: ToolDefinition = {
  name: "ask",
  description: "Ask the person, when only they can decide or you need access that you lack. Your clock runs on.",
  parameters: askArguments.parameters
}

/** The subagent tools that `toolsOf` offers, for a host that must list them before it has a session. */
export const toolDefinitions = (roles: ReadonlyArray<Role>, offer: Offer): ReadonlyArray<ToolDefinition> => [
  subagentFor(roles, offer),
  sendTool,
  listTool,
  resultTool,
  deleteTool,
  ...(offer.changes ? [changesTool] : []),
  ...(needsSearch(roles) ? [rolesTool] : [])
]

/** A model reads a failure as it reads any other result. */
export const asResult = <R>(call: Effect.Effect<ToolResult, Tagged, R>): Effect.Effect<ToolResult, never, R> =>
  Effect.catchAll(call, (error) => Effect.succeed(forModel(errorResult(error))))

const callSubagent = (
  caller: Caller,
  args: unknown,
  callId: string | undefined,
  maxWait?: number
): Effect.Effect<ToolResult> => {
  const outcome = (call: Call): Effect.Effect<ToolResult, Tagged> => Effect.map(awaitOutcome(call), forModel)
  return asResult(
    spawn(
      caller,
      args,
      (call) =>
        maxWait === undefined
          ? outcome(call)
          : Effect.flatMap(endsWithin(call.run, maxWait), (ended) =>
              ended ? outcome(call) : Effect.succeed(stillRunning(call.run.branch.row.id))
            ),
      callId
    )
  )
}

const changesOf = (caller: Caller): ReadonlyArray<BoundTool> => {
  const { workspace } = caller.tree.runtime
  return workspace ? [{ definition: changesTool, call: (args) => asResult(changes(caller, workspace, args)) }] : []
}

const searchOf = (roles: ReadonlyArray<Role> = []): ReadonlyArray<BoundTool> =>
  needsSearch(roles) ? [{ definition: rolesTool, call: (args) => asResult(searchRoles(roles, args)) }] : []

const askOf = ({ tree, run }: Caller): ReadonlyArray<BoundTool> =>
  run !== undefined && tree.runtime.questions.attending(tree.id).length > 0
    ? [{ definition: askTool, call: (args) => asResult(ask(run, args)) }]
    : []

/** The tools, bound to one session. One that may not delegate can still ask. */
export const toolsOf = (caller: Caller, maxWait?: number): Effect.Effect<ReadonlyArray<BoundTool>> =>
  containment(caller) !== undefined
    ? Effect.succeed(askOf(caller))
    : Effect.map(rolesOf(caller), (roles) => [
        {
          definition: subagentFor(roles ?? [], offerOf(caller)),
          call: (args, callId) => callSubagent(caller, args, callId, maxWait)
        },
        { definition: sendTool, call: (args) => asResult(send(caller, args)) },
        { definition: listTool, call: (args) => asResult(Effect.map(listArguments.decode(args), () => list(caller))) },
        { definition: resultTool, call: (args) => asResult(result(caller, args, maxWait)) },
        { definition: deleteTool, call: (args) => asResult(remove(caller, args)) },
        ...changesOf(caller),
        ...searchOf(roles),
        ...askOf(caller)
      ])
