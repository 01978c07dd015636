import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { BudgetExhausted, StorageFailed } from "../delegation/errors.ts"
import type { Message, ToolCall } from "../delegation/Message.ts"
import type { Reply, Round, Turn } from "../delegation/SessionHost.ts"
import { inSpan } from "../delegation/span.ts"
import type { ToolDefinition } from "../delegation/Tool.ts"
import { isPrompt } from "../delegation/Transcript.ts"
import { clip } from "../delegation/text.ts"
import { together } from "../delegation/together.ts"
import { totalTokens } from "../delegation/Usage.ts"
import type { ModelError, ModelReply } from "../model/Model.ts"
import { compact } from "./compaction.ts"
import { type Attempt, Repeats } from "./Repeats.ts"
import { answerOf, isWrittenCall } from "./replies.ts"
import type { Toolbox } from "./toolbox.ts"
import { ourToolName } from "./toolNames.ts"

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
}

export type LoopError = ModelError | StorageFailed | BudgetExhausted

const compactAtShare = 0.8
const maxCompactions = 8
const noTools: ReadonlyArray<ToolDefinition> = []

const note = (text: string): Message => ({ role: "user", text: `[Runtime] ${text}`, note: true })

const writtenCall = note(
  "You wrote a tool call as text, so nothing ran. Make it as a real tool call. If you meant it as your answer, say so in words."
)
const repeating = note(
  "You are repeating calls that fail in the same way. Try something else, or report what blocks you. If you are waiting for something, sleep between tries. Otherwise you will be stopped."
)
const stuck = note(
  "You kept repeating a failing call, so this is your last round and you have no tools. Report what is done and what is not."
)

const expectsJson = ({ history, session }: Turn): boolean =>
  session.depth > 0 && history.findLast(isPrompt)?.text.includes("that meets this JSON Schema:\n") === true

/** Asks the model and runs its calls, round after round, until a reply has no calls or the model is stuck. */
export const toolLoop: (loop: Loop) => Effect.Effect<Reply, LoopError> = Effect.fnUntraced(function* (loop) {
  const { turn, toolbox } = loop
  const fullAt = (loop.contextTokens ?? Infinity) * compactAtShare
  // Until the provider has counted this turn's tokens, four characters stand for one.
  let isNearlyFull = turn.history.reduce((size, { text }) => size + text.length, 0) / 4 > fullAt
  const repeats = new Repeats()
  const narration: Array<string> = []
  let isCorrected = false
  let isStuck = false
  while (true) {
    const next = yield* turn.nextRound
    const round: Round = isStuck ? { ...next, last: true } : next
    const { message, finish, tokens, attempts }: Played = yield* inSpan("round", {}, () =>
      runRound(loop, round, isNearlyFull)
    )
    const { text, calls } = message
    isNearlyFull = totalTokens(tokens) > fullAt
    if (finish === "output_limit") return { answer: text, stop: finish }
    if (round.last) {
      // Text that comes with calls is narration, and no answer.
      const answer = calls.length === 0 ? answerOf(text, narration) : ""
      return isStuck
        ? { answer: answer || "It kept repeating a failing call, and gave no report.", stop: "stuck" }
        : { answer }
    }
    if (calls.length === 0) {
      if (!isWrittenCall(text, toolbox.definitions, expectsJson(turn))) return { answer: answerOf(text, narration) }
      if (isCorrected) return { answer: text, stop: "stuck" }
      isCorrected = true
      yield* turn.record(writtenCall)
      continue
    }
    isCorrected = false
    if (text.trim() !== "") narration.push(text)
    const verdict = repeats.judge(attempts)
    isStuck = verdict === "stuck"
    if (verdict !== "fine") yield* turn.record(isStuck ? stuck : repeating)
  }
})

interface Played extends ModelReply {
  readonly attempts: ReadonlyArray<Attempt>
}

const runRound = Effect.fnUntraced(function* (loop: Loop, round: Round, isNearlyFull: boolean) {
  yield* Effect.logInfo("asking the model")
  const reply = yield* generateToFit(loop, round, isNearlyFull)
  const { message } = reply
  const attempts: Array<Attempt> = []
  if (round.last && message.calls.length > 0) {
    yield* loop.turn.record({ role: "assistant", text: message.text, calls: [] })
    return { ...reply, attempts }
  }
  yield* loop.turn.record(message)
  const attempt = (call: ToolCall) => Effect.map(runCall(loop, call), (output) => attempts.push({ ...call, ...output }))
  for (const batch of batches(message.calls)) yield* together(batch.map(attempt))
  return { ...reply, attempts }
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

const delegates = ({ name }: ToolCall): boolean => ourToolName(name) === "subagent"

/** Calls run in order. Neighbouring delegations are made together, and the slots decide how many run at once. */
const batches = (calls: ReadonlyArray<ToolCall>): ReadonlyArray<ReadonlyArray<ToolCall>> => {
  const all: Array<Array<ToolCall>> = []
  for (const call of calls) {
    const last = all.at(-1)
    if (delegates(call) && last?.[0] !== undefined && delegates(last[0])) last.push(call)
    else all.push([call])
  }
  return all
}

const runCall = Effect.fnUntraced(function* ({ turn, toolbox }: Loop, call: ToolCall) {
  const tool = clip(call.name, 64)
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": tool,
    "gen_ai.tool.call.id": call.id
  }
  yield* turn.begin(call)
  yield* Effect.logInfo(`calling ${tool}`)
  const output = yield* inSpan(`execute_tool ${tool}`, attributes, () => toolbox.call(call))
  yield* turn.record({ role: "tool", callId: call.id, name: call.name, ...output })
  return output
})
