import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { BudgetExhausted, StorageFailed } from "../delegation/errors.ts"
import type { Message, ToolCall } from "../delegation/Message.ts"
import type { Reply, Round, Turn } from "../delegation/SessionHost.ts"
import type { ToolDefinition } from "../delegation/Tool.ts"
import { clip } from "../delegation/text.ts"
import { together } from "../delegation/together.ts"
import { traced } from "../delegation/traced.ts"
import { totalTokens } from "../delegation/Usage.ts"
import type { ModelError, ModelReply } from "../model/Model.ts"
import type { Happening } from "./AgentEvent.ts"
import { compact } from "./compaction.ts"
import type { Toolbox } from "./toolbox.ts"

/** One session's view of the bundled host, for one turn. */
export interface Loop {
  readonly turn: Turn
  readonly toolbox: Toolbox
  /** A round's request, with the session's instructions. */
  readonly generate: (
    messages: ReadonlyArray<Message>,
    tools: ReadonlyArray<ToolDefinition>
  ) => Effect.Effect<ModelReply, ModelError>
  /** A request on the side, with no tools and no history. */
  readonly ask: (system: string, prompt: string) => Effect.Effect<string, ModelError>
  readonly contextTokens: number | undefined
  readonly emit: (happening: Happening) => void
  readonly setActivity: (activity: string) => void
}

export type LoopError = ModelError | StorageFailed | BudgetExhausted

const eventLimit = 500
const compactAtShare = 0.8
const maxCompactions = 8
const noTools: ReadonlyArray<ToolDefinition> = []

/** Asks the model and runs its calls, round after round, until a reply has no calls. */
export const toolLoop: (loop: Loop) => Effect.Effect<Reply, LoopError> = Effect.fnUntraced(function* (loop) {
  const fullAt = (loop.contextTokens ?? Infinity) * compactAtShare
  // Until the provider has counted this turn's tokens, four characters stand for one.
  let isNearlyFull = loop.turn.history.reduce((size, { text }) => size + text.length, 0) / 4 > fullAt
  while (true) {
    const round = yield* loop.turn.nextRound
    const { message, finish, tokens }: ModelReply = yield* traced(runRound(loop, round, isNearlyFull), "round")
    if (finish === "output_limit") return { answer: message.text, stop: finish }
    if (message.calls.length === 0) return { answer: message.text }
    // Text that comes with calls is narration, and no answer.
    if (round.last) return { answer: "" }
    isNearlyFull = totalTokens(tokens) > fullAt
  }
})

const runRound = Effect.fnUntraced(function* (loop: Loop, round: Round, isNearlyFull: boolean) {
  loop.setActivity("model")
  yield* Effect.logInfo("asking the model")
  const reply = yield* generateToFit(loop, round, isNearlyFull)
  const { message } = reply
  if (round.last && message.calls.length > 0) {
    yield* loop.turn.record({ role: "assistant", text: message.text, calls: [] })
    return reply
  }
  yield* loop.turn.record(message)
  for (const batch of batches(message.calls)) yield* together(batch.map((call) => runCall(loop, call)))
  return reply
})

const shrink = ({ turn, ask }: Loop, messages: ReadonlyArray<Message>) =>
  compact(messages, turn.session.depth === 0, ask)

/** A shorter history replaces the real one only once the provider has taken it, so a hopeless request loses nothing. */
const generateToFit = Effect.fnUntraced(function* (
  loop: Loop,
  { messages: whole, last }: Round,
  isNearlyFull: boolean
) {
  let messages = isNearlyFull ? ((yield* shrink(loop, whole)) ?? whole) : whole
  for (let compactions = 0; ; compactions++) {
    const reply = yield* Effect.either(loop.generate(messages, last ? noTools : loop.toolbox.definitions))
    if (Either.isRight(reply)) {
      if (messages === whole) return reply.right
      yield* Effect.logInfo(`compacted ${whole.length} messages to ${messages.length}`)
      return yield* Effect.as(loop.turn.compact(messages), reply.right)
    }
    const mayShrink = reply.left._tag === "ContextOverflow" && compactions < maxCompactions
    messages = (mayShrink ? yield* shrink(loop, messages) : undefined) ?? (yield* reply.left)
  }
})

/** Calls run in order. Neighbouring delegations are made together, and the slots decide how many run at once. */
const batches = (calls: ReadonlyArray<ToolCall>): ReadonlyArray<ReadonlyArray<ToolCall>> => {
  const all: Array<Array<ToolCall>> = []
  for (const call of calls) {
    const last = all.at(-1)
    if (call.name === "subagent" && last?.[0]?.name === "subagent") last.push(call)
    else all.push([call])
  }
  return all
}

const runCall = Effect.fnUntraced(function* ({ turn, toolbox, emit, setActivity }: Loop, call: ToolCall) {
  const tool = clip(call.name, 64)
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": tool,
    "gen_ai.tool.call.id": call.id
  }
  setActivity(tool)
  emit({ type: "tool_start", call_id: call.id, tool, arguments: clip(call.arguments, eventLimit) })
  yield* Effect.logInfo(`calling ${tool}`)
  const output = yield* traced(toolbox.call(call), `execute_tool ${tool}`, attributes)
  yield* turn.record({ role: "tool", callId: call.id, name: call.name, ...output })
  emit({ type: "tool_end", call_id: call.id, tool, failed: output.failed, output: clip(output.text, eventLimit) })
})
