import * as Predicate from "effect/Predicate"
import type { AssistantMessage, Message, ToolCall } from "../delegation/Message.ts"
import { type Fields, fieldsOf, parseJson } from "./json.ts"

/** Nine letters and digits, which is the one form that every provider accepts. */
const newCallId = (): string => crypto.randomUUID().slice(-9)

/** Makes a reply's calls fit to store: each has a name, arguments, and an id that no other call in the history has. */
export const distinctCalls = (calls: ReadonlyArray<ToolCall>, history: ReadonlyArray<Message>): Array<ToolCall> => {
  if (calls.length === 0) return []
  const offered = new Set(calls.map((call) => call.id))
  const taken = new Set([""])
  for (const message of history) if (message.role === "tool" && offered.has(message.callId)) taken.add(message.callId)
  return calls.map((call) => {
    const id = taken.has(call.id) ? newCallId() : call.id
    taken.add(id)
    return { id, name: call.name || "unnamed", arguments: call.arguments.trim() === "" ? "{}" : call.arguments }
  })
}

/** A past call's arguments as an object. Providers refuse a history that holds anything else. */
export const inputOf = (call: ToolCall): Fields => {
  const input = parseJson(call.arguments)
  return Predicate.isRecord(input) ? input : { invalid_arguments: call.arguments.toWellFormed() }
}

/** Stands in for a message that says nothing, which providers refuse. */
export const orPlaceholder = (text: string): string => (/\S/.test(text) ? text.toWellFormed() : "(empty)")

/** What the model named `origin` asked to have back. Another model's signatures would only be refused. */
export const providerData = (message: AssistantMessage, origin: string): Fields => {
  const data = fieldsOf(message.provider)
  return data.origin === origin ? data : {}
}

export const textLength = (messages: ReadonlyArray<Message>): number =>
  messages.reduce((size, { text }) => size + text.length, 0)
