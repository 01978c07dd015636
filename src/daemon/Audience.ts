import type { Event as AgentEvent } from "../delegation/Event.ts"
import type { Client } from "./Backend.ts"
import type { Done, Echo, Reply } from "./frames.ts"

/** The clients that hear of one task. None is greeted before the task is safely stored. */
export class Audience {
  /** Each with the `id` that its `done` echoes. */
  readonly clients = new Map<Client, Echo["id"]>()
  /** The open ones, for a client that comes later. */
  private readonly questions = new Map<string, AgentEvent>()
  private ungreeted: Array<() => void> | undefined = []

  join(client: Client, greeting?: Reply): void {
    if (this.ungreeted !== undefined) return void this.ungreeted.push(() => this.join(client, greeting))
    if (greeting !== undefined) client.reply(greeting)
    if (this.clients.has(client)) return
    this.clients.set(client, greeting?.id)
    for (const question of this.questions.values()) client.event(question)
  }

  open(): void {
    const joins = this.ungreeted ?? []
    this.ungreeted = undefined
    for (const join of joins) join()
  }

  readonly tell = (event: AgentEvent): void => {
    if (event.type === "question") this.questions.set(event.question_id, event)
    if (event.type === "answered") this.questions.delete(event.question_id)
    for (const client of this.clients.keys()) client.event(event)
  }

  end(done: Done): void {
    for (const [client, id] of this.clients) client.reply({ ...done, id })
  }
}

const recentLimits = { sessions: 1000, characters: 16_000_000 }

/** The last `done` of each recent session, for clients that reconnect. The latest is kept whatever its size. */
export class Recent {
  /** Oldest first. */
  private readonly bySession = new Map<string, Done>()
  private characters = 0

  get(sessionId: string): Done | undefined {
    return this.bySession.get(sessionId)
  }

  add(done: Done): void {
    this.forget(done.session_id)
    this.characters += done.answer.length
    for (const oldest of this.bySession.keys()) {
      if (this.bySession.size < recentLimits.sessions && this.characters <= recentLimits.characters) break
      this.forget(oldest)
    }
    this.bySession.set(done.session_id, done)
  }

  forget(sessionId: string): void {
    this.characters -= this.bySession.get(sessionId)?.answer.length ?? 0
    this.bySession.delete(sessionId)
  }
}
