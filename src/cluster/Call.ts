import * as Effect from "effect/Effect"
import type { Client, Order } from "../daemon/Backend.ts"
import type { Failure, Reply } from "../daemon/frames.ts"
import type { Event as AgentEvent } from "../delegation/Event.ts"
import type { StoredTask } from "./TaskTable.ts"

/** What a node wants of a session's owner: to see a task to its end, or to carry out any other request. */
export type Errand = { readonly task: StoredTask } | { readonly order: Order }

export type Item =
  | { readonly reply: Reply }
  | { readonly failure: Failure }
  | { readonly event: AgentEvent }
  | { readonly watched: AgentEvent }

/** Asks for a call's items from number `after` on. An owner that does not know the call starts it. */
export interface Poll {
  readonly call: string
  readonly after: number
  readonly errand: Errand
}

export interface Batch {
  readonly items: ReadonlyArray<Item>
  readonly isOver: boolean
}

/** The longest that a poll waits for news. */
export const pollSeconds = 8

/** An errand under way on the owner. Items stay until a later poll shows that they arrived, so a repeated poll loses none. */
export class Call implements Client {
  hasReplied = false
  polledAt = Date.now()
  private state: "open" | "over" | "dropped" = "open"
  private items: Array<Item> = []
  /** The number of the first item. */
  private first: number
  private readonly news = Effect.unsafeMakeLatch()
  private readonly urgent = Effect.unsafeMakeLatch()

  constructor(first: number) {
    this.first = first
  }

  readonly event = (event: AgentEvent): void => this.add({ event })
  readonly watched = (watched: AgentEvent): void => this.add({ watched })
  readonly reply = (reply: Reply): void => this.answer({ reply })

  answer(item: Item): void {
    this.hasReplied = true
    this.add(item)
    this.urgent.unsafeOpen()
  }

  /** A call that is dropped has to be made again. */
  end(state: "over" | "dropped"): void {
    if (this.state !== "dropped") this.state = state
    this.news.unsafeOpen()
    this.urgent.unsafeOpen()
  }

  /** Events gather for a moment, so that a stream of them takes few round trips. */
  poll(after: number): Effect.Effect<Batch | null> {
    this.polledAt = Date.now()
    this.first += this.items.splice(0, after - this.first).length
    if (this.items.length === 0 && this.state === "open") {
      this.news.unsafeClose()
      this.urgent.unsafeClose()
    }
    return this.news.await.pipe(
      Effect.zipRight(Effect.timeoutOption(this.urgent.await, "30 millis")),
      Effect.timeoutOption(`${pollSeconds} seconds`),
      Effect.map(() => (this.state === "dropped" ? null : { items: [...this.items], isOver: this.state === "over" }))
    )
  }

  private add(item: Item): void {
    if (this.state !== "open") return
    this.items.push(item)
    this.news.unsafeOpen()
  }
}
