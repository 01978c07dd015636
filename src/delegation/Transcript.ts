import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { StorageFailed } from "./errors.ts"
import type { Log } from "./Log.ts"
import type { Message, ToolCall, ToolMessage } from "./Message.ts"
import { Role } from "./Role.ts"
import type { Checkpoint, HistoryEntry as Entry } from "./records.ts"

/** Each turn of a root stores one. */
export const isPrompt = (message: Message): boolean =>
  message.role === "user" && !message.note && message.mail === undefined

/** A host's role can have more, such as the path of its file. */
const roleFields = (role: Role): Role => Struct.pick(role, ...Struct.keys(Role.fields))

const entryOf = (message: Message): Entry => ({ type: "message", message })

const interrupted = ({ name }: ToolCall): string =>
  `This call was interrupted before it returned. It may have had some or all of its effect.${name === "subagent" ? " Use subagent_list to see what became of the worker." : ""}`

const resultFor = ({ id, name }: ToolCall, text: string): ToolMessage => ({
  role: "tool",
  callId: id,
  name,
  text,
  failed: true
})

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
  /** Of the latest turn that was begun with one. If that turn goes on, `added` is what it had added. */
  checkpoint: Checkpoint | undefined
  private readonly log: Log<Entry> | undefined

  constructor(log?: Log<Entry>) {
    this.log = log
  }

  static load(log: Log<Entry>): Effect.Effect<Transcript, StorageFailed> {
    return Effect.map(log.read, (entries) => new Transcript(log).replay(entries))
  }

  /** What `load` would give the next turn, without reading the log. */
  next(): Transcript {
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
      ...this.openCalls.map((call) => resultFor(call, "This call is your parent's, so do not repeat it."))
    ]
  }

  /** The calls of the latest reply that have no result. */
  get openCalls(): ReadonlyArray<ToolCall> {
    const index = this.messages.findLastIndex((message) => message.role !== "tool")
    const last = this.messages[index]
    const answered = new Set(this.messages.slice(index + 1).map((message) => message.role === "tool" && message.callId))
    return last?.role === "assistant" ? last.calls.filter((call) => !answered.has(call.id)) : []
  }

  /** For the calls that a cancel or a crash left open, since providers refuse a history without their results. */
  closeOpenCalls(): Effect.Effect<void, StorageFailed> {
    return this.add(...this.openCalls.map((call) => resultFor(call, interrupted(call))))
  }

  /** Adds the first message of a turn. With a checkpoint, another process can tell that the turn has begun. */
  begin(message: Message, checkpoint: Checkpoint | undefined): Effect.Effect<void, StorageFailed> {
    return this.commit([{ type: "message", message, checkpoint }], () => {
      this.messages = [...this.messages, message]
      this.added.push(message)
    })
  }

  /** Ends whatever the turn before left open. */
  endEarlierTurn(): Effect.Effect<void, StorageFailed> {
    this.added.length = 0
    return this.closeOpenCalls()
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
    return this.commit([{ type: "role", role: roleFields(role) }], () => {
      this.role = role
    })
  }

  require(schema: unknown): Effect.Effect<void, StorageFailed> {
    return this.commit([{ type: "schema", schema }], () => {
      this.schema = schema
    })
  }

  private replay(entries: ReadonlyArray<Entry>): Transcript {
    let messages: Array<Message> = []
    for (const entry of entries) {
      if (entry.type === "role") this.role = entry.role
      else if (entry.type === "schema") this.schema = entry.schema
      else if (entry.type === "compacted") {
        messages = [...entry.messages]
        this.isCompacted = true
      } else {
        messages.push(entry.message)
        if (entry.checkpoint !== undefined) {
          this.checkpoint = entry.checkpoint
          this.added.length = 0
        }
        if (this.checkpoint !== undefined) this.added.push(entry.message)
        if (isPrompt(entry.message)) this.earlierTurns += 1
        if (entry.message.role === "user") this.storedMail = entry.message.mail ?? this.storedMail
      }
    }
    this.messages = messages
    return this
  }

  private commit(entries: ReadonlyArray<Entry>, apply: () => void): Effect.Effect<void, StorageFailed> {
    return this.log === undefined || entries.length === 0
      ? Effect.sync(apply)
      : Effect.uninterruptible(Effect.map(this.log.append(entries), apply))
  }
}
