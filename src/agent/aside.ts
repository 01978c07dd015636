import * as Effect from "effect/Effect"
import type { Message } from "../delegation/Message.ts"
import { type Tokens, totalTokens } from "../delegation/Usage.ts"
import type { Model, ModelError, ModelReply, ModelRequest } from "../model/Model.ts"

/** A question about a history, such as for a summary or for notes. */
export interface Aside {
  readonly instructions: string
  /** The history in brief. */
  readonly digest: string
  /** Facts from outside the history. */
  readonly more?: string | undefined
}

/** A round, which a provider may still have in its cache. */
export interface Exchange {
  readonly request: ModelRequest
  readonly reply: ModelReply
}

export type Caller = Pick<ModelRequest, "model" | "deadline" | "onUsage">

/** What the question and its answer may take of the window. */
const asideTokens = 3000

/** Whether a provider that has shown that it caches would charge less for the whole history than for a digest. */
const isCheaper = (model: Model["Type"], { request, reply: { tokens } }: Exchange, digest: string): boolean => {
  const total = totalTokens(tokens)
  if (!tokens.cached_tokens || total + asideTokens > (model.windowOf(request.model) ?? Infinity)) return false
  const weigh = (input_tokens: number, cached_tokens: number): number => {
    const asked: Tokens = { input_tokens, cached_tokens, output_tokens: 0 }
    return model.costOf(request.model, asked) || input_tokens - 0.9 * cached_tokens
  }
  return weigh(total, tokens.input_tokens) < weigh(Math.ceil(digest.length / 4), 0)
}

/** Asks on top of `latest`, which must hold the history in question, or with the digest if that costs less. */
export const askAside = (
  model: Model["Type"],
  caller: Caller,
  { instructions, digest, more = "" }: Aside,
  latest: Exchange | undefined
): Effect.Effect<string, ModelError> => {
  const ask = (request: ModelRequest) =>
    Effect.map(model.generate(request), ({ message }) => (message.calls.length === 0 ? message.text : ""))
  if (latest === undefined || !isCheaper(model, latest, digest)) {
    return ask({ ...caller, system: instructions, messages: [{ role: "user", text: digest + more }], tools: [] })
  }
  const { request, reply } = latest
  const text = `[Runtime] Set the job aside, and call no tool. The record is everything above. ${instructions}${more}`
  const answer: ReadonlyArray<Message> = reply.message.calls.length === 0 ? [reply.message] : []
  const messages = [...request.messages, ...answer, { role: "user", text } as const]
  return ask({ ...request, onText: undefined, onRetry: undefined, deadline: undefined, ...caller, messages, tools: [] })
}
