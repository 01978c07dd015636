import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { BudgetExhausted, StorageFailed } from "../delegation/errors.ts"
import type { Message, ToolCall } from "../delegation/Message.ts"
import { note } from "../delegation/remarks.ts"
import type { Reply, Round, Turn } from "../delegation/SessionHost.ts"
import { inInnerSpan } from "../delegation/span.ts"
import type { ToolDefinition } from "../delegation/Tool.ts"
import { isPrompt } from "../delegation/Transcript.ts"
import { clip } from "../delegation/text.ts"
import { together } from "../delegation/together.ts"
import type { ModelError, ModelReply } from "../model/Model.ts"
import type { Aside, Exchange } from "./aside.ts"
import { compact } from "./compaction.ts"
import type { Gauge } from "./Gauge.ts"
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
  /** A question about the history as far as the message `upTo`. */
  readonly ask: (aside: Aside, upTo: Message | undefined) => Effect.Effect<string, ModelError>
  /** The latest round, if the provider has shown that it caches. */
  readonly cached?: () => Exchange | undefined
  readonly gauge: Gauge
}

export interface Answered extends Reply {
  /** The round that gave the answer, on top of which a reflection may cost less. */
  readonly cached?: Exchange | undefined
}

export type LoopError = ModelError | StorageFailed | BudgetExhausted

const maxCuts = 3
const maxCompactions = 8
const noTools: ReadonlyArray<ToolDefinition> = []

const writtenCall = note(
  "You wrote a tool call as text, so nothing ran. Make it as a real tool call. If you meant it as your answer, say so in words."
)
const cutOff = note(
  "Your reply was cut off at the output limit, so nothing in it ran. Say less at a time: write a long file in several calls."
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
export const toolLoop: (loop: Loop) => Effect.Effect<Answered, LoopError> = Effect.fnUntraced(function* (loop) {
  const { turn, toolbox } = loop
  let cuts = 0
  const repeats = new Repeats()
  const narration: Array<string> = []
  let isCorrected = false
  let isStuck = false
  while (true) {
    const next = yield* turn.nextRound
    const round: Round = isStuck ? { ...next, last: true } : next
    const { message, finish, attempts }: Played = yield* inInnerSpan("round", {}, runRound(loop, round))
    const { text, calls } = message
    if (finish === "output_limit") {
      if (text.trim() !== "") return { answer: text, stop: finish }
      if (round.last || ++cuts === maxCuts)
        return { answer: "Its reply was cut off at the output limit.", stop: finish }
      yield* turn.record(cutOff)
      continue
    }
    cuts = 0
    if (round.last) {
      // Text that comes with calls is narration, and no answer.
      const answer = calls.length === 0 ? answerOf(text, narration) : ""
      return isStuck
        ? { answer: answer || "It kept repeating a failing call, and gave no report.", stop: "stuck" }
        : { answer, cached: calls.length === 0 ? loop.cached?.() : undefined }
    }
    if (calls.length === 0) {
      if (!isWrittenCall(text, toolbox.definitions, expectsJson(turn)))
        return { answer: answerOf(text, narration), cached: loop.cached?.() }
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

const runRound = Effect.fnUntraced(function* (loop: Loop, round: Round) {
  yield* Effect.logInfo("asking the model")
  const reply = yield* generateToFit(loop, round)
  const { message } = reply
  const attempts: Array<Attempt> = []
  if (round.last && message.calls.length > 0) {
    yield* loop.turn.record({ role: "assistant", text: message.text, calls: [] })
    return { ...reply, attempts }
  }
  yield* loop.turn.record(message)
  const fit = loop.gauge.fitter(message.calls.length)
  const attempt = (call: ToolCall) =>
    Effect.map(runCall(loop, call, fit), (output) => attempts.push({ ...call, ...output }))
  for (const batch of batches(message.calls)) yield* together(batch.map(attempt))
  return { ...reply, attempts }
})

const shrink = ({ turn, ask }: Loop, messages: ReadonlyArray<Message>) =>
  compact(messages, turn.session.depth === 0, ask)

/** A shorter history replaces the real one only once the provider has taken it, so a hopeless request loses nothing. */
const generateToFit = Effect.fnUntraced(function* (loop: Loop, { messages: whole, last }: Round) {
  const { gauge } = loop
  let messages = whole
  let compactions = 0
  while (compactions === 0 ? gauge.isNearlyFull(messages) : compactions < maxCompactions && gauge.overflows(messages)) {
    const shorter = yield* shrink(loop, messages)
    if (shorter === undefined) break
    messages = shorter
    compactions++
  }
  for (; ; compactions++) {
    const result = yield* Effect.either(loop.generate(messages, last ? noTools : loop.toolbox.definitions))
    const isFull = Either.isLeft(result)
      ? result.left._tag === "ContextOverflow"
      : result.right.finish === "output_limit" && gauge.isFilledBy(result.right.tokens)
    const shorter = isFull && compactions < maxCompactions ? yield* shrink(loop, messages) : undefined
    if (shorter !== undefined) {
      if (Either.isRight(result))
        loop.turn.emit({ type: "retry", attempt: 1, reason: "the window filled up", delay_ms: 0 })
      messages = shorter
      continue
    }
    const reply = yield* result
    gauge.count(messages, reply.message, reply.tokens)
    if (messages === whole) return reply
    yield* Effect.logInfo(`compacted ${whole.length} messages to ${messages.length}`)
    return yield* Effect.as(loop.turn.compact(messages), reply)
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

const runCall = Effect.fnUntraced(function* ({ turn, toolbox }: Loop, call: ToolCall, fit: (result: string) => string) {
  const tool = clip(call.name, 64)
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": tool,
    "gen_ai.tool.call.id": call.id
  }
  yield* turn.begin(call)
  yield* Effect.logInfo(`calling ${tool}`)
  const output = yield* inInnerSpan(`execute_tool ${tool}`, attributes, toolbox.call(call))
  yield* turn.record({ role: "tool", callId: call.id, name: call.name, ...output, text: fit(output.text) })
  return output
})
