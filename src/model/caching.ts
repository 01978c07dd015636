// What each family of models needs in order to cache a prompt. Others cache any prefix by themselves, or nothing.
import type { Message } from "../delegation/Message.ts"
import type { ModelRequest } from "./Adapter.ts"
import { textLength } from "./history.ts"

/** Claude caches only up to a mark, and forgets the history when `tool_choice` changes. */
export const isClaude = (name: string): boolean => /claude/i.test(name)

/** A model that only OpenAI serves. */
export const isOpenAi = (name: string): boolean => /(^|\/)(gpt-(?!oss)|o\d)/.test(name)

/** From GPT-5.6, OpenAI marks the end of a request itself, and finds a shorter prefix only at a mark of ours. */
export const takesBreakpoints = (name: string): boolean => /(^|\/)gpt-(5\.([6-9]|\d\d)|[6-9]|\d\d(?!-turbo))/.test(name)

/** The instructions, in two blocks where each gets a mark. Elsewhere they are one, as many templates allow no more. */
export const systemBlocks = ({ system, systemTail = "" }: ModelRequest, isMarked: boolean): Array<string> => {
  const blocks = [system, systemTail].filter((text) => text !== "").map((text) => text.toWellFormed())
  return isMarked || blocks.length < 2 ? blocks : [blocks.join("\n\n")]
}

/** A mark at the end serves the next round. One where the last round ended finds its cache, however many calls followed. */
export const markedMessages = (messages: ReadonlyArray<Message>): ReadonlyArray<number> => [
  messages.findLastIndex(({ role }) => role === "assistant") - 1,
  messages.length - 1
]

/** A shorter history costs less to pay for again than a second request might. */
const longHistory = 8000

/**
 * The forms in which to ask for a reply without calls: one that keeps the cache, and then a stricter one, for a model
 * that calls a tool all the same. Undefined when the request should go as it is.
 */
export const formsWithoutCalls = (
  request: ModelRequest,
  name: string
): readonly [ModelRequest, ModelRequest] | undefined => {
  const { tools, withheld = [], messages } = request
  if (tools.length > 0 || withheld.length === 0) return undefined
  if (textLength(messages) < longHistory) return undefined
  return isClaude(name) ? [{ ...request, tools: withheld }, request] : [request, { ...request, withheld: undefined }]
}
