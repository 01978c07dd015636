import { signal } from "@preact/signals"
import { groupBy } from "effect/Array"
import type { Event, Origin, Question } from "../../delegation/Event.ts"
import { clipStart } from "../../delegation/text.ts"
import { addRequest } from "../../delegation/Usage.ts"
import { isActive, type Worker } from "../../delegation/Worker.ts"
import { subjectOf } from "../../delegation/wording.ts"
import type { Summary, Update } from "../protocol.ts"

const textLimit = 4000

/** The root or a worker. */
export interface Member {
  /** Empty for the root. */
  readonly id: string
  readonly path: ReadonlyArray<string>
  /** With its usage so far. The root has none. */
  readonly row?: Worker
  /** The tool call that it began last, until that ends. */
  readonly call?: { readonly id: string; readonly label: string } | undefined
  /** The end of what it is writing in this round. */
  readonly text: string
  /** Changes whenever what is stored about it may have. */
  readonly stamp: number
}

export const nameOf = ({ row }: Member): string => (row === undefined ? "root" : (row.name ?? row.id))

/** One session, as a fold over its updates. A component that reads it is drawn again after each batch. */
export class Live {
  private readonly members = new Map<string, Member>()
  private readonly open = new Map<string, Question & Origin>()
  private readonly latest = signal<Summary | undefined>(undefined)
  /** The same maps, announced once for each batch. */
  private readonly shown = signal({ members: this.members, open: this.open })
  private stamps = 0

  get summary(): Summary | undefined {
    return this.latest.value
  }

  get questions(): ReadonlyArray<Question & Origin> {
    return [...this.shown.value.open.values()]
  }

  member(id = ""): Member | undefined {
    return this.shown.value.members.get(id)
  }

  /** The root, and each worker after its parent and earlier siblings. */
  get tree(): ReadonlyArray<Member> {
    const children = groupBy(this.shown.value.members.values(), ({ id, path }) => id && `${path.at(-2) ?? ""}/`)
    const from = (key: string): ReadonlyArray<Member> =>
      (children[key] ?? []).flatMap((member) => [member, ...from(`${member.id}/`)])
    return from("")
  }

  apply(updates: ReadonlyArray<Update>): void {
    for (const update of updates) {
      if (update.type === "summary") this.latest.value = update.summary
      else if (update.type !== "snapshot") this.hear(update)
      else {
        this.members.clear()
        this.open.clear()
        this.members.set("", { id: "", path: [], text: "", stamp: ++this.stamps })
        for (const event of update.events) this.hear(event)
      }
    }
    this.shown.value = { ...this.shown.peek() }
  }

  private hear(event: Event): void {
    const { worker: id = "", path = [] } = event
    const member = this.members.get(id) ?? { id, path, text: "", stamp: 0 }
    const change = (fields: Partial<Member>): void =>
      void this.members.set(id, { ...member, stamp: ++this.stamps, ...fields })
    switch (event.type) {
      case "worker":
        return change({ row: event.row, ...(!isActive(event.row) && { text: "", call: undefined }) })
      case "delta":
        return change({ text: clipStart(member.text + event.text, textLimit), stamp: member.stamp })
      case "retry":
        return change({ text: "" })
      case "tool_start":
        return change({ call: { id: event.call_id, label: `${event.tool} ${subjectOf(event.arguments)}` } })
      case "tool_end":
        return change(member.call?.id === event.call_id ? { call: undefined } : {})
      case "question":
        return void this.open.set(event.question_id, event)
      case "answered":
        return void this.open.delete(event.question_id)
      case "usage":
        change({ text: "" })
        for (const payer of path.map((id) => this.members.get(id))) {
          if (payer?.row === undefined) continue
          this.members.set(payer.id, { ...payer, row: { ...payer.row, usage: addRequest(payer.row.usage, event) } })
        }
    }
  }
}
