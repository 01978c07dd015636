import type * as AiError from "@effect/ai/AiError"
import * as LanguageModel from "@effect/ai/LanguageModel"
import * as Tool from "@effect/ai/Tool"
import * as Toolkit from "@effect/ai/Toolkit"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Inspectable from "effect/Inspectable"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import { Gauge } from "../agent/Gauge.ts"
import { compileOutputSchema } from "../agent/outputSchema.ts"
import type { Output, Toolbox } from "../agent/toolbox.ts"
import { type Loop, toolLoop } from "../agent/toolLoop.ts"
import type { Message } from "../delegation/Message.ts"
import { allows } from "../delegation/Role.ts"
import { type Host, type Session, SessionHost, type Turn } from "../delegation/SessionHost.ts"
import type { Parameters } from "../delegation/Tool.ts"
import { noTokens, type Tokens } from "../delegation/Usage.ts"
import { ModelFailed } from "../model/errors.ts"
import { inWords, toMessage, toPrompt } from "./messages.ts"
import { asTool, SubagentToolkit, unchecked } from "./toolkit.ts"

type Tools = Record<string, Tool.Any>

export interface LanguageModelHostOptions<T extends Tools> {
  /** What children work with, beside the subagent tools that they are handed. */
  readonly toolkit?: Toolkit.Toolkit<T> | undefined
  /** The children's system prompt. A role's prompt follows it. */
  readonly system?: string | undefined
  /** The model's window. With it, a history that nearly fills the window is compacted. */
  readonly contextTokens?: number | undefined
}

type Needs<T extends Tools> = LanguageModel.LanguageModel | Tool.HandlersFor<T> | Tool.Requirements<T[keyof T]>

type Handle = (name: string, params: unknown) => Effect.Effect<Tool.HandlerResult<Tool.Any>, unknown>

const defaultSystem = "Another agent has delegated this job to you. Do it, and report the result in your last message."

const malformed: Message = {
  role: "user",
  text: "[Runtime] Your last reply could not be read, so nothing ran. Call only the tools that you were given, with JSON arguments."
}

const failure = (error: unknown): Output => {
  const tag = Predicate.hasProperty(error, "_tag") ? error._tag : "ToolFailed"
  const message = error instanceof Error ? error.message : Inspectable.toStringUnknown(error, 0)
  return { text: JSON.stringify({ error: tag, message }), failed: true }
}

const jsonSchemaOf = (tool: Tool.Any): object => Tool.getJsonSchemaFromSchemaAst(tool.parametersSchema.ast)

const toolboxOf = (turn: Turn, own: ReadonlyArray<Tool.Any>, handle: Handle): Toolbox => ({
  definitions: [
    ...own.map((tool) => ({
      name: tool.name,
      description: tool.description ?? "",
      parameters: jsonSchemaOf(tool) as Parameters
    })),
    ...turn.tools.map(({ definition }) => definition)
  ],
  call: ({ id, name, arguments: args }) => {
    const bound = turn.tools.find(({ definition }) => definition.name === name)
    const output: Effect.Effect<Output, unknown> = bound
      ? Effect.map(bound.call(args, id), (result) => ({ text: JSON.stringify(result), failed: "error" in result }))
      : Effect.map(handle(name, JSON.parse(args)), ({ encodedResult, isFailure }) => ({
          text: JSON.stringify(encodedResult ?? null),
          failed: isFailure
        }))
    return output.pipe(
      Effect.catchAll((error) => Effect.succeed(failure(error))),
      Effect.catchAllDefect((defect) =>
        Effect.as(Effect.logError("defect in a tool", Cause.die(defect)), failure(defect))
      )
    )
  }
})

/** The handler decodes a call's arguments, so that the model reads what was wrong with them. */
const offered = (tool: Tool.Any): Tool.Any =>
  Tool.isUserDefined(tool) ? tool.setParameters(unchecked(jsonSchemaOf(tool))) : tool

const modelFailed = (kind: string, detail: string, status?: number): ModelFailed =>
  new ModelFailed({ model: "The language model", kind, status, reason: kind, detail, advice: "", attempts: 1 })

const fromAiError = (error: AiError.AiError): ModelFailed =>
  modelFailed(error._tag, error.message, error._tag === "HttpResponseError" ? error.response.status : undefined)

const tokensOf = ({ usage }: LanguageModel.GenerateTextResponse<{}>): Tokens => ({
  input_tokens: usage.inputTokens ?? 0,
  output_tokens: usage.outputTokens ?? 0
})

const requestsOf = (
  model: LanguageModel.Service,
  turn: Turn,
  system: string,
  tools: ReadonlyArray<Tool.Any>
): Pick<Loop, "generate" | "ask"> => {
  // The loop runs the calls itself, so that each is stored before it starts.
  const toolkit: Toolkit.WithHandler<{}> = { tools: Toolkit.make(...tools).tools, handle: () => Effect.never }
  const request = (system: string, messages: ReadonlyArray<Message>, mayCall: boolean) =>
    Effect.onExit(
      model.generateText({
        prompt: toPrompt(system, mayCall ? messages : messages.map(inWords)),
        toolkit: mayCall ? toolkit : undefined,
        disableToolCallResolution: true
      }),
      (exit) => turn.reportUsage(Exit.isSuccess(exit) ? tokensOf(exit.value) : noTokens)
    )
  return {
    generate: (messages, { length }) =>
      request(system, messages, length > 0).pipe(
        Effect.catchTag("MalformedOutput", () => request(system, [...messages, malformed], length > 0)),
        Effect.mapError(fromAiError),
        Effect.filterOrFail(
          ({ finishReason }) => finishReason !== "error" && finishReason !== "content-filter",
          ({ finishReason }) => modelFailed(finishReason, "")
        ),
        Effect.map((response) => {
          const isCut = response.finishReason === "length"
          const message = toMessage(response.text, isCut ? [] : response.content)
          return { message, tokens: tokensOf(response), finish: isCut ? "output_limit" : "complete" }
        })
      ),
    ask: ({ instructions, digest, more = "" }) =>
      Effect.mapBoth(request(instructions, [{ role: "user", text: digest + more }], false), {
        onFailure: fromAiError,
        onSuccess: (response) => response.text
      })
  }
}

/** A `runTurn` over your `LanguageModel`, for a `SessionHost` that keeps sessions of its own. */
export const languageModelTurn = <T extends Tools = {}>({
  toolkit,
  system = defaultSystem,
  contextTokens
}: LanguageModelHostOptions<T> = {}): Effect.Effect<Host["runTurn"], never, Needs<T>> =>
  Effect.gen(function* () {
    const model = yield* LanguageModel.LanguageModel
    const context = yield* Effect.context<Needs<T>>()
    const { tools, handle } = yield* toolkit ?? (Toolkit.empty as Toolkit.Any as Toolkit.Toolkit<T>)
    // A child's subagent tools are its own. Those of a merged `SubagentToolkit` would act as its parent.
    const own = Object.values(tools).filter(({ name }) => !Object.hasOwn(SubagentToolkit.tools, name))
    const handleOwn = ((name, params) => Effect.provide(handle(name, params as never), context)) as Handle
    return (turn) => {
      const allowed = own.filter(({ name }) => allows(turn.role, name))
      const all = [...allowed.map(offered), ...turn.tools.map(({ definition }) => asTool(definition))]
      const prompt = turn.role === undefined ? system : `${system}\n\n${turn.role.prompt}`
      const toolbox = toolboxOf(turn, allowed, handleOwn)
      const gauge = new Gauge(
        () => contextTokens,
        () => JSON.stringify([prompt, toolbox.definitions])
      )
      return toolLoop({ turn, toolbox, gauge, ...requestsOf(model, turn, prompt, all) })
    }
  })

/** Sessions with no directories. Any id is a parent's, unless it has the form of a child's. */
const sessionsInMemory = (): Pick<Host, "get" | "create" | "delete"> => {
  const children = new Map<string, Session>()
  const parent = (id: string): Session => ({
    id,
    dir: `memory:/${encodeURIComponent(id)}`,
    depth: 0,
    tier: "workspace-write"
  })
  return {
    get: (id) => Effect.sync(() => (id.startsWith("sub-") ? children.get(id) : parent(id))),
    create: (child) =>
      Effect.suspend(() =>
        children.has(child.id)
          ? Effect.fail({ message: `${child.id} exists` })
          : Effect.sync(() => void children.set(child.id, child))
      ),
    delete: ({ dir }) =>
      Effect.sync(() => {
        for (const child of children.values()) if (`${child.dir}/`.startsWith(`${dir}/`)) children.delete(child.id)
      })
  }
}

/** A `SessionHost` whose children run on your `LanguageModel` and tools, with their sessions in memory. */
export const languageModelHost = <T extends Tools = {}>(
  options?: LanguageModelHostOptions<T>
): Layer.Layer<SessionHost, never, Needs<T>> =>
  Layer.effect(
    SessionHost,
    Effect.map(languageModelTurn(options), (runTurn) => ({
      ...sessionsInMemory(),
      runTurn,
      compileSchema: compileOutputSchema
    }))
  )
