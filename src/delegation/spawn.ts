import * as Schema from "@effect/schema/Schema"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { argumentsOf, InvalidArguments, Seconds, Text } from "./Arguments.ts"
import { type Call, launch, type Task } from "./delegate.ts"
import { NameTaken, NotPermitted, type SubagentError } from "./errors.ts"
import { WorkerBranch } from "./Journal.ts"
import type { SubagentResult } from "./Result.ts"
import { allows, type Role } from "./Role.ts"
import { remarks } from "./remarks.ts"
import { otherRoles } from "./roleSearch.ts"
import { type Caller, lookUp } from "./Tree.ts"
import { clip } from "./text.ts"
import { noUsage } from "./Usage.ts"
import { isLive, workerId } from "./Worker.ts"
import { beside } from "./within.ts"

export const promptLimit = 1_000_000
const intentLimit = 200
const defaultTimeoutSeconds = 600

export const Prompt: Schema.Schema<string> = Text(promptLimit, "The whole job, with all it needs and what to report")

const Name = Schema.String.pipe(
  Schema.filter(
    (name) =>
      /^(?!sa-\d|parent$|user$)[\p{L}\p{N}_][\p{L}\p{N}_ .-]{0,63}$/iu.test(name.trim()) ||
      'use up to 64 letters, digits, spaces, "_", "." or "-", and not an id, "parent" or "user"'
  ),
  Schema.annotations({ jsonSchema: { type: "string", description: "Alias for its id" } })
)

const SubagentArguments = Schema.Struct({
  prompt: Prompt,
  timeout_s: Schema.optional(Seconds(`The child is stopped after this. Default ${defaultTimeoutSeconds}`)),
  intent: Schema.optional(Schema.String.annotations({ description: "One sentence on why, for logs" })),
  retained: Schema.optional(Schema.Boolean.annotations({ description: "Keep its history for follow-ups" })),
  name: Schema.optional(Name),
  agent: Schema.optional(Schema.String.annotations({ description: "A role from the list" })),
  output_schema: Schema.optional(
    Schema.Record({ key: Schema.String, value: Schema.Unknown }).annotations({
      description: "JSON Schema that the answer must meet"
    })
  )
})
export type SubagentArguments = typeof SubagentArguments.Type

export const subagentArguments = argumentsOf(SubagentArguments)

/** Why a session may neither spawn nor send, if it may not. */
export const containment = ({ branch, run }: Caller): string | undefined => {
  if (branch instanceof WorkerBranch && branch.row.retained)
    return "A retained worker can neither delegate nor send. Do the job yourself."
  return allows(run?.role, "subagent") ? undefined : "Your role does not include delegating. Do the job yourself."
}

export const rolesOf = ({
  tree: {
    runtime: { host }
  },
  sessionId
}: Caller): Effect.Effect<ReadonlyArray<Role> | undefined> =>
  host.roles === undefined
    ? Effect.succeed(undefined)
    : Effect.orElseSucceed(Effect.flatMap(lookUp(host, sessionId), host.roles.bind(host)), () => undefined)

const findRole = (caller: Caller, name: string): Effect.Effect<Role, InvalidArguments> =>
  Effect.flatMap(rolesOf(caller), (roles = []) => {
    const role = roles.find((role) => role.name.toLowerCase() === name.trim().toLowerCase())
    if (role !== undefined) return Effect.succeed(role)
    return new InvalidArguments({
      field: "agent",
      problem: `no role is called ${JSON.stringify(clip(name, 100))}; ${otherRoles(roles, name)}`
    })
  })

const taskOf = Effect.fnUntraced(function* (caller: Caller, { prompt, agent, output_schema }: SubagentArguments) {
  const role = agent === undefined ? undefined : yield* findRole(caller, agent)
  // An empty schema is how a model leaves that field blank.
  if (Object.keys(output_schema ?? {}).length === 0) return { prompt, role }
  const { host } = caller.tree.runtime
  if (host.compileSchema === undefined) {
    return yield* new InvalidArguments({
      field: "output_schema",
      problem: "this host cannot check schemas, so leave it out"
    })
  }
  const check = yield* host.compileSchema(output_schema)
  return { prompt: remarks.withSchema(prompt, output_schema), role, schema: output_schema, check }
})

const enrol = Effect.fnUntraced(function* (caller: Caller, args: SubagentArguments) {
  const { tree, branch } = caller
  // Compiling a schema takes time, so it happens inside the step, where no later call can overtake this one.
  const task: Task = yield* taskOf(caller, args)
  const name = args.name?.trim()
  const holder = name === undefined ? undefined : branch.find(name)?.row
  if (name !== undefined && holder !== undefined && isLive(holder)) {
    return yield* new NameTaken({ alias: name, holder: holder.id })
  }
  const worker = yield* tree.save(branch, {
    id: workerId(tree.id, branch.line, branch.lastOrdinal + 1),
    name,
    intent: args.intent && clip(args.intent, intentLimit),
    status: "waiting",
    retained: args.retained ?? false,
    agent: task.role?.name,
    model: task.role?.model ?? tree.runtime.childModel,
    tier: task.role?.tier,
    timeout_s: args.timeout_s ?? defaultTimeoutSeconds,
    turn: 1,
    started_at: yield* Clock.currentTimeMillis,
    usage: noUsage
  })
  return yield* launch(caller, worker, task)
})

const start = (caller: Caller, input: unknown): Effect.Effect<Call, SubagentError> => {
  const reason = containment(caller)
  if (reason !== undefined) return new NotPermitted({ reason })
  return Effect.flatMap(subagentArguments.decode(input), (args) =>
    caller.tree.request(caller, () => enrol(caller, args))
  )
}

/**
 * Starts a worker and waits on it with `wait`.
 * If the wait fails or is interrupted, it returns once the child has stopped.
 */
export const spawn = <A, E>(
  caller: Caller,
  input: unknown,
  wait: (call: Call) => Effect.Effect<A, E>
): Effect.Effect<A, E | SubagentError> =>
  Effect.acquireUseRelease(start(caller, input), wait, ({ run }, exit) =>
    Exit.isFailure(exit) ? caller.tree.stop([run], run.owner?.passedOn ?? "caller") : Effect.void
  )

export const awaitOutcome = ({ outcome }: Call): Effect.Effect<SubagentResult, SubagentError> => Deferred.await(outcome)

/** `awaitOutcome`, with the run cancelled as soon as `cancelOn` completes. */
export const awaitOrCancel = (
  call: Call,
  cancelOn: Effect.Effect<void>
): Effect.Effect<SubagentResult, SubagentError> =>
  beside(Effect.zipRight(cancelOn, call.run.tree.stop([call.run], "caller")), () => awaitOutcome(call))
