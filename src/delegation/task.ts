// From the arguments of a `subagent` call to what its worker starts with.
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { argumentsOf, InvalidArguments, Seconds, Text } from "./Arguments.ts"
import type { Aliases, Convert } from "./aliases.ts"
import { WorkerBranch } from "./Journal.ts"
import type { Message } from "./Message.ts"
import { allows, Isolation, type Role } from "./Role.ts"
import { remarks } from "./remarks.ts"
import { otherRoles } from "./roleSearch.ts"
import type { OutputCheck } from "./SessionHost.ts"
import { type Caller, lookUp } from "./Tree.ts"
import { clip } from "./text.ts"
import type { Worker } from "./Worker.ts"

export const promptLimit = 1_000_000
const intentLimit = 200
const commandLimit = 4000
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

const described = <S extends Schema.Annotable.All>(schema: S, description: string) =>
  Schema.optional(Schema.annotations(schema, { description }))

const SubagentArguments = Schema.Struct({
  prompt: Prompt,
  timeout_s: Schema.optional(Seconds(`The child is stopped after this. Default ${defaultTimeoutSeconds}`)),
  intent: described(Schema.String, "One sentence on why, for logs"),
  retained: described(Schema.Boolean, "Keep its history for follow-ups"),
  name: Schema.optional(Name),
  agent: described(Schema.String, "A role from the list"),
  output_schema: described(
    Schema.Record({ key: Schema.String, value: Schema.Unknown }),
    "JSON Schema that the answer must meet"
  ),
  isolation: described(
    Isolation,
    '"worktree": edit a private copy, merged whole when it answers. Default for parallel or background edits; "none" declines'
  ),
  verify: Schema.optional(
    Text(commandLimit, "Command that must pass after its edits, such as the tests. It repairs failures")
  ),
  background: described(Schema.Boolean, "Return at once, to do other work. The outcome comes as a message"),
  context: described(Schema.Literal("fresh", "fork"), '"fork" gives it this conversation, when a brief would be long'),
  model: described(Schema.String, "A model")
})
export type SubagentArguments = typeof SubagentArguments.Type

const lowered: Convert = (value) => Either.right(typeof value === "string" ? value.trim().toLowerCase() : value)
const fromFlag: Convert = (value) =>
  Either.right(/^true$/i.test(JSON.stringify(value).replaceAll('"', "")) ? "fork" : "fresh")

const aliases: Aliases = {
  isolation: [["isolation", lowered]],
  background: ["run_in_background", "is_background"],
  context: [
    ["context", lowered],
    ["fork_context", fromFlag]
  ]
}

export const subagentArguments = argumentsOf(SubagentArguments, { aliases })

/** Takes every field, and tells a model only of these. */
export const subagentArgumentsListing = (listed: ReadonlyArray<string>): typeof subagentArguments =>
  argumentsOf(SubagentArguments, {
    aliases,
    unlisted: Object.keys(SubagentArguments.fields).filter((field) => !listed.includes(field))
  })

/** What a host, its operator and the caller's role make possible. A model is told of nothing else. */
export interface Offer {
  readonly output_schema?: boolean
  readonly isolation?: boolean
  readonly verify?: boolean
  readonly background?: boolean
  readonly context?: boolean
  readonly models?: ReadonlyArray<string>
  /** The `subagent_changes` tool. */
  readonly changes?: boolean
  /** What a child has and may do, for a caller whose permissions it does not inherit. */
  readonly terms?: string
}

export const offerOf = ({ tree: { runtime }, run }: Caller): Offer => ({
  output_schema: runtime.host.compileSchema !== undefined,
  isolation: runtime.workspace?.copies !== undefined,
  verify: runtime.host.runCheck !== undefined && allows(run?.role, "bash"),
  background: true,
  context: run !== undefined,
  models: Object.keys(runtime.modelAliases),
  changes: runtime.workspace !== undefined
})

/** What a worker's first turn starts from. A resumed turn has none: it starts from its transcript and mailbox. */
export interface Task {
  readonly prompt: string
  readonly role: Role | undefined
  /** Its parent's, for a fork. */
  readonly history: ReadonlyArray<Message> | undefined
  readonly schema: unknown
  readonly check: OutputCheck | undefined
  /** The part of its row that every turn keeps. */
  readonly terms: Pick<
    Worker,
    "intent" | "retained" | "agent" | "model" | "tier" | "timeout_s" | "isolation" | "verify" | "background"
  >
}

export const rolesOf = ({ tree, sessionId }: Caller): Effect.Effect<ReadonlyArray<Role> | undefined> => {
  const { host } = tree.runtime
  return host.roles === undefined
    ? Effect.succeed(undefined)
    : Effect.orElseSucceed(Effect.flatMap(lookUp(host, sessionId), host.roles.bind(host)), () => undefined)
}

const refuse = (field: string, problem: string): InvalidArguments => new InvalidArguments({ field, problem })

/** How other agents ask for a child with no role. */
const noRole = /^\s*(general-purpose|general|default)\s*$/i

const findRole = (caller: Caller, name: string): Effect.Effect<Role | undefined, InvalidArguments> =>
  Effect.flatMap(rolesOf(caller), (roles = []) => {
    const role = roles.find((role) => role.name.toLowerCase() === name.trim().toLowerCase())
    if (role !== undefined || noRole.test(name)) return Effect.succeed(role)
    return new InvalidArguments({
      field: "agent",
      problem: `no role is called ${JSON.stringify(clip(name, 100))}; ${otherRoles(roles, name)}`
    })
  })

/** Undefined leaves the choice to the host, as for a root. A fork keeps its parent's model, whose cache it shares. */
const modelFor = (
  { tree: { runtime }, branch, run }: Caller,
  { model: alias, context }: SubagentArguments,
  role: Role | undefined
): Either.Either<string | undefined, InvalidArguments> => {
  if (alias === undefined || alias.trim().toLowerCase() === "inherit") {
    const parents = branch instanceof WorkerBranch ? branch.row.model : run?.model
    return Either.right(role?.model ?? (context === "fork" ? parents : (run?.childModel ?? runtime.childModel)))
  }
  const aliases = Object.entries(runtime.modelAliases)
  const found = aliases.find(([name]) => name.toLowerCase() === alias.trim().toLowerCase())
  const choice =
    aliases.length === 0
      ? "there is no choice of model, so leave it out"
      : `use one of ${aliases.map(([name]) => name).join(", ")}`
  return found === undefined ? Either.left(refuse("model", choice)) : Either.right(found[1])
}

/** Unless it is told otherwise, a child that may write gets a copy when something else can run beside it. */
const isolates = Effect.fnUntraced(function* (caller: Caller, args: SubagentArguments, role: Role | undefined) {
  const { host, parallel, workspace } = caller.tree.runtime
  const asked = args.isolation ?? role?.isolation
  if (asked === "worktree" && workspace?.copies === undefined) {
    return yield* refuse(
      "isolation",
      'no private copy can be made here, so give "none" to work in the shared workspace'
    )
  }
  if (asked !== undefined) return asked === "worktree"
  if (workspace?.copies === undefined || (parallel === 1 && !args.background)) return false
  const mayWrite =
    role?.tier !== "read-only" && ["write", "edit", "bash", "subagent"].some((tool) => allows(role, tool))
  return mayWrite && (yield* lookUp(host, caller.sessionId)).tier !== "read-only"
})

export const taskOf = Effect.fnUntraced(function* (caller: Caller, args: SubagentArguments) {
  const { prompt, agent, intent, verify, context } = args
  const { host } = caller.tree.runtime
  const role = agent === undefined ? undefined : yield* findRole(caller, agent)
  // An empty schema is how a model leaves that field blank.
  const schema = Object.keys(args.output_schema ?? {}).length === 0 ? undefined : args.output_schema
  if (schema !== undefined && host.compileSchema === undefined) {
    return yield* refuse("output_schema", "this host cannot check schemas, so leave it out")
  }
  if (verify !== undefined && !offerOf(caller).verify) {
    return yield* refuse("verify", "this session cannot run commands, so leave it out")
  }
  const history = context === "fork" ? caller.run?.transcript?.fork() : undefined
  if (context === "fork" && history === undefined) {
    return yield* refuse(
      "context",
      "your history is not known here, so leave it out and put all that the child needs in the prompt"
    )
  }
  const task: Task = {
    prompt: schema === undefined ? prompt : remarks.withSchema(prompt, schema),
    role,
    history,
    schema,
    check: schema === undefined ? undefined : yield* host.compileSchema?.(schema) ?? Effect.succeed(undefined),
    terms: {
      intent: intent && clip(intent, intentLimit),
      retained: args.retained ?? false,
      agent: role?.name,
      model: yield* modelFor(caller, args, role),
      tier: role?.tier,
      timeout_s: args.timeout_s ?? defaultTimeoutSeconds,
      isolation: (yield* isolates(caller, args, role)) ? "worktree" : undefined,
      verify,
      background: args.background || undefined
    }
  }
  return task
})
