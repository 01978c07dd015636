import * as Effect from "effect/Effect"
import type { StorageFailed } from "./errors.ts"
import type { Log } from "./Log.ts"
import type { Message, ToolCall, ToolMessage } from "./Message.ts"
import type { Role } from "./Role.ts"
import type { HistoryEntry as Entry } from "./records.ts"

/** Each turn of a root stores one. */
export const isPrompt = (message: Message): boolean =>
  message.role === "user" && !message.note && message.mail === undefined

const entryOf = (message: Message): Entry => ({ type: "message", message })

const interrupted = ({ name }: ToolCall): string =>
  `This call was interrupted before it returned. It may have had some or all of its effect.${name === "subagent" ? " Use subagent_list to see what became of the worker." : ""}`

/** Results for the calls that a cancel, a crash or a fork left open, since providers refuse a history without them. */
const closeOpenCalls = (
  messages: ReadonlyArray<Message>,
  textFor: (call: ToolCall) => string
): ReadonlyArray<ToolMessage> => {
  const index = messages.findLastIndex((message) => message.role !== "tool")
  const last = messages[index]
  if (last?.role !== "assistant") return []
  const answered = new Set(messages.slice(index + 1).map((message) => message.role === "tool" && message.callId))
  return last.calls
    .filter((call) => !answered.has(call.id))
    .map((call) => ({
      role: "tool",
      callId: call.id,
      name: call.name,
      text: textFor(call),
      failed: true
    }))
}

/** A session's history during one turn. Without a log, it is stored nowhere. */
export class Transcript {
  messages: ReadonlyArray<Message> = []
  role: Role | undefined
  schema: unknown
  /** What this turn has added, whatever compaction has dropped since. */
  readonly added: Array<Message> = []
  /** The last queued message that earlier turns stored. */
  storedMail = 0
  /** How many turns of a root came before this one. */
  earlierTurns = 0
  isCompacted = false
  private readonly log: Log<Entry> | undefined

  constructor(log?: Log<Entry>) {
    this.log = log
  }

  static load(log: Log<Entry>): Effect.Effect<Transcript, StorageFailed> {
    return Effect.flatMap(log.read, (entries) => new Transcript(log).replay(entries))
  }

  /** What `load` would give the next turn, without reading the log. */
  next(): Effect.Effect<Transcript, StorageFailed> {
    const next = new Transcript(this.log)
    next.role = this.role
    next.earlierTurns = this.earlierTurns
    next.storedMail = this.storedMail
    return next.replay([...this.added.map(entryOf), { type: "compacted", messages: this.messages }])
  }

  /** The history as a fork starts from it. It begins with this session's latest request, so the two share a cache. */
  fork(): ReadonlyArray<Message> {
    return [
      ...this.messages,
      ...closeOpenCalls(this.messages, () => "This call is your parent's, so do not repeat it.")
    ]
  }

  add(...messages: ReadonlyArray<Message>): Effect.Effect<void, StorageFailed> {
    return this.commit(messages.map(entryOf), () => {
      this.messages = [...this.messages, ...messages]
      this.added.push(...messages)
    })
  }

  compact(messages: ReadonlyArray<Message>): Effect.Effect<void, StorageFailed> {
    return this.commit([{ type: "compacted", messages }], () => {
      this.messages = messages
      this.isCompacted = true
    })
  }

  assume(role: Role): Effect.Effect<void, StorageFailed> {
    const { name, description, prompt, model, tools, tier } = role
    return this.commit([{ type: "role", role: { name, description, prompt, model, tools, tier } }], () => {
      this.role = role
    })
  }

  require(schema: unknown): Effect.Effect<void, StorageFailed> {
    return this.commit([{ type: "schema", schema }], () => {
      this.schema = schema
    })
  }

  private replay(entries: ReadonlyArray<Entry>): Effect.Effect<Transcript, StorageFailed> {
    let messages: Array<Message> = []
    for (const entry of entries) {
      if (entry.type === "role") this.role = entry.role
      else if (entry.type === "schema") this.schema = entry.schema
      else if (entry.type === "compacted") {
        messages = [...entry.messages]
        this.isCompacted = true
      } else {
        messages.push(entry.message)
        if (isPrompt(entry.message)) this.earlierTurns += 1
        if (entry.message.role === "user") this.storedMail = entry.message.mail ?? this.storedMail
      }
    }
    this.messages = messages
    return Effect.as(this.add(...closeOpenCalls(messages, interrupted)), this)
  }

  private commit(entries: ReadonlyArray<Entry>, apply: () => void): Effect.Effect<void, StorageFailed> {
    return this.log === undefined || entries.length === 0
      ? Effect.sync(apply)
      : Effect.uninterruptible(Effect.map(this.log.append(entries), apply))
  }
}
