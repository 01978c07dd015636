import type { Event as AgentEvent } from "../delegation/Event.ts"
import { clip } from "../delegation/text.ts"
import { totalTokens } from "../delegation/Usage.ts"
import { isActive, type Worker } from "../delegation/Worker.ts"
import { cutShort, subjectOf } from "../delegation/wording.ts"
import { duration, inline, mergeWords, quoted, stringIn, style, tokenCount } from "./text.ts"

interface Runner {
  readonly name: string
  readonly path: ReadonlyArray<string>
  readonly since: number
  row?: Worker
  activity: string
  /** Its tool calls that have not ended, by id. */
  readonly calls: Map<string, string>
  /** With those of its descendants. */
  tokens: number
}

const runner = (name: string, path: ReadonlyArray<string>): Runner => ({
  name,
  path,
  since: Date.now(),
  activity: "thinking",
  calls: new Map(),
  tokens: 0
})

const secondsOf = ({ since }: Runner): string => duration((Date.now() - since) / 1000)

/** Untrusted text that is worth a line. */
interface News {
  readonly text: string
  readonly isBad?: boolean
  /** Output to quote below it. */
  readonly excerpt?: string | undefined
}

const excerptLines = 3

const failureOf = (
  call: string,
  { failed, output, exit_code }: Extract<AgentEvent, { type: "tool_end" }>
): News | undefined => {
  if (typeof exit_code === "number" && exit_code !== 0) {
    const lines = output.split("\n").filter((line) => line.trim() !== "" && !line.startsWith("[exit code"))
    const excerpt = lines
      .slice(0, excerptLines)
      .map((line) => clip(line, 120))
      .join("\n")
    return { text: `failed with exit code ${exit_code}: ${call}`, isBad: true, excerpt }
  }
  const message = output.startsWith('{"error":') ? stringIn(output, "message") : undefined
  return failed ? { text: `${call} failed: ${clip(message ?? output, 200)}`, isBad: true } : undefined
}

/** Who is running in one session and what each is doing, as its events tell it. */
export class Progress {
  private root = runner("root", [])
  private readonly workers = new Map<string, Runner>()

  /** Starts the clock and the count again, for a new turn. */
  restart(): void {
    this.root = runner("root", [])
  }

  get hasWorkers(): boolean {
    return this.workers.size > 0
  }

  nameOf(worker: string | undefined): string {
    return worker === undefined ? this.root.name : (this.workers.get(worker)?.name ?? worker)
  }

  /** Whether a worker of this id or name has a turn. */
  isRunning(address: string | undefined): boolean {
    return this.workers.entries().some(([id, { name }]) => id === address || name === address)
  }

  /** Takes in an event, and gives a line of safe text if it is worth one. */
  observe(event: AgentEvent): string | undefined {
    const who = event.worker === undefined ? this.root : this.workers.get(event.worker)
    const news = event.type === "worker" ? this.change(event.row, event.path ?? []) : who && this.note(who, event)
    if (news === undefined) return undefined
    const name = event.type === "worker" ? (event.row.name ?? event.row.id) : who?.name
    const indent = "  ".repeat(event.path?.length ?? 0)
    const label = [news.isBad && "✗", event.label, name].filter(Boolean).join(" ")
    const line = inline(`${secondsOf(this.root).padStart(6)} ${indent}${label}: ${news.text}`)
    return (
      (news.isBad ? style.red : style.dim)(line) +
      (news.excerpt ? style.dim(`\n${quoted(news.excerpt)}`.replaceAll("\n", `\n       ${indent}`)) : "")
    )
  }

  /** The running workers under their parents, and the root first if it has a turn. */
  tree(maxRows: number, withRoot: boolean): ReadonlyArray<string> {
    const all = [...this.workers.values()]
    const below = (id: string | undefined): ReadonlyArray<Runner> =>
      all.filter(({ path }) => path.at(-2) === id).flatMap((child) => [child, ...below(child.path.at(-1))])
    const rows = [...(withRoot ? [this.root] : []), ...below(undefined)].map((who) => {
      const branch = who.path.length === 0 ? "● " : `${"  ".repeat(who.path.length - 1)}└ `
      const facts = [secondsOf(who), tokenCount(who.tokens), who.activity, who.row?.intent].filter(Boolean)
      return style.cyan(branch + inline(who.name)) + inline(` · ${facts.join(" · ")}`)
    })
    const kept = Math.max(maxRows - 1, 0)
    return rows.length <= maxRows ? rows : [...rows.slice(0, kept), `… and ${rows.length - kept} more`]
  }

  private change(row: Worker, path: ReadonlyArray<string>): News | undefined {
    const known = this.workers.get(row.id)
    if (!isActive(row)) {
      if (!this.workers.delete(row.id)) return undefined
      const ending =
        row.error === undefined ? (row.stop ? cutShort(row.stop) : "answered") : row.status.replace("_", " ")
      const text = `${ending} after ${duration(row.elapsed_s ?? 0)}, ${tokenCount(known?.tokens ?? 0)}`
      const merge = row.merge === undefined ? "" : `; ${mergeWords[row.merge]}`
      return { text: text + merge, isBad: (row.error ?? row.stop) !== undefined || row.merge === "conflict" }
    }
    if (known !== undefined && row.status === "stopping") known.activity = "stopping"
    if (known?.row?.status === row.status || row.status === "stopping") return undefined
    const isWaiting = row.status === "waiting"
    const activity = isWaiting ? "waiting for a slot" : "thinking"
    this.workers.set(row.id, { ...runner(row.name ?? row.id, path), row, activity })
    if (isWaiting) return undefined
    const verb = `${row.turn > 1 ? "resumed" : "started"}${row.name === undefined ? "" : ` as ${row.id}`}`
    const where = `${row.background && row.turn === 1 ? ", in the background" : ""}${row.isolation ? ", in a private copy" : ""}`
    return { text: verb + where + (row.intent === undefined ? "" : ` (${clip(row.intent, 120)})`) }
  }

  private note(who: Runner, event: Exclude<AgentEvent, { readonly type: "worker" }>): News | undefined {
    switch (event.type) {
      case "question":
        who.activity = "waiting for an answer"
        return undefined
      case "answered":
        return event.outcome === "lapsed" ? { text: "its question lapsed" } : undefined
      case "delta":
        who.activity = "writing"
        return undefined
      case "usage":
        for (const payer of [this.root, ...who.path.map((id) => this.workers.get(id))]) {
          if (payer !== undefined) payer.tokens += totalTokens(event)
        }
        return undefined
      case "retry":
        who.activity = "waiting to retry"
        return { text: `${event.reason}; trying again in ${duration(event.delay_ms / 1000)}` }
      case "tool_start": {
        const call = `${event.tool} ${event.tool === "subagent" ? "" : clip(subjectOf(event.arguments), 120)}`.trim()
        who.calls.set(event.call_id, call)
        who.activity = event.tool === "subagent" ? "delegating" : call
        return event.tool === "subagent" || event.tool === "ask" ? undefined : { text: call }
      }
      case "tool_end": {
        const call = who.calls.get(event.call_id) ?? event.tool
        who.calls.delete(event.call_id)
        if (who.calls.size === 0) who.activity = "thinking"
        return failureOf(call, event) ?? (event.tool === "verify" ? { text: `${call} passed` } : undefined)
      }
    }
  }
}
