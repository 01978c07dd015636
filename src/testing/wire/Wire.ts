import type { IncomingHttpHeaders } from "node:http"
import type { Message, ToolCall } from "../../delegation/Message.ts"
import type { Tokens } from "../../delegation/Usage.ts"

/** What a request says, in no protocol's shape. */
export interface Conversation {
  readonly model: string
  readonly system: string
  readonly messages: ReadonlyArray<Message>
  /** The names of the tools that the model may call. */
  readonly tools: ReadonlyArray<string>
}

/** A reply as a protocol needs it. Its text arrives later, piece by piece. */
export interface Outline {
  readonly id: string
  readonly model: string
  readonly reasoning: string | undefined
  readonly hasText: boolean
  readonly calls: ReadonlyArray<ToolCall>
  readonly limited: boolean
  /** Numbers the events of this reply, from 0. */
  readonly nextEvent: () => number
}

/** One provider protocol, from the server's side. */
export interface Wire {
  readonly protocol: "chat" | "anthropic" | "openai"
  readonly path: string
  /** Throws where the real server answers 400. */
  read(body: unknown, headers: IncomingHttpHeaders): Conversation
  head(reply: Outline): string
  delta(reply: Outline, text: string): string
  tail(reply: Outline, text: string, tokens: Tokens): string
  /** The body for a request that asked for no stream. */
  whole(reply: Outline, text: string, tokens: Tokens): object
}

export function demand(condition: unknown, complaint: string): asserts condition {
  if (!condition) throw new Error(complaint)
}

export const event = (type: string, fields: object = {}): string =>
  `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`

export type Content = string | ReadonlyArray<{ readonly text?: string }> | null | undefined

export const textOf = (content: Content): string =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("")

export const result = (callId: string, text: string, failed = false): Message => ({
  role: "tool",
  callId,
  name: "",
  text,
  failed
})

// A signature follows from its reasoning, and a call's id shows that reasoning led to it.
// So a server can check a history that another one wrote, as the real ones do.
export const sign = (reasoning: string): string => Buffer.from(`signed:${reasoning}`).toString("base64")
export const callId = (serial: string, reasoned: boolean): string => `call_${reasoned ? "reasoned_" : ""}${serial}`
export const wasReasoned = (id: string, protocol: Wire["protocol"]): boolean =>
  id.startsWith(`call_reasoned_${protocol}`)

/** Checks that each call is followed at once by exactly one result, and gives each result its tool's name. */
export const paired = (messages: ReadonlyArray<Message>): Array<Message> => {
  const seen = new Set<string>()
  const open = new Map<string, string>()
  const settled = (): void => demand(open.size === 0, `tool calls have no result: ${[...open.keys()].join(", ")}`)
  const named = messages.map((message) => {
    if (message.role === "tool") {
      const name = open.get(message.callId)
      demand(name !== undefined, `the tool result ${message.callId} answers no open call`)
      open.delete(message.callId)
      return { ...message, name }
    }
    settled()
    for (const { id, name } of message.role === "assistant" ? message.calls : []) {
      demand(id && name && !seen.has(id), `the tool call "${id}" needs a name and an id of its own`)
      seen.add(id)
      open.set(id, name)
    }
    return message
  })
  settled()
  demand(named.length > 0, "there are no messages")
  return named
}
