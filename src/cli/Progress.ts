import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Event as AgentEvent, Listener } from "../delegation/Event.ts"
import { clip } from "../delegation/text.ts"
import { totalTokens } from "../delegation/Usage.ts"
import { isActive, type Worker } from "../delegation/Worker.ts"
import { makeScreen, type Row } from "./Screen.ts"
import { duration, inline, tokenCount } from "./text.ts"

interface Runner {
  readonly name: string
  readonly path: ReadonlyArray<string>
  readonly since: number
  row?: Worker
  activity: string
  /** With those of its descendants. */
  tokens: number
}

const runner = (name: string, path: ReadonlyArray<string>): Runner => ({
  name,
  path,
  since: Date.now(),
  activity: "thinking",
  tokens: 0
})

const secondsOf = ({ since }: Runner): string => duration((Date.now() - since) / 1000)

/** The argument that says most about a call. The text may be clipped, so it is searched and not parsed. */
const subjectOf = (args: string): string => {
  const [, value = ""] = /"(?:command|pattern|path|to|id)"\s*:\s*"((?:[^"\\]|\\.)*)/.exec(args) ?? []
  return clip(value.replace(/\\(["\\/])/g, "$1"), 120)
}

/** Who is running in one session and what each is doing, as its events tell it. */
export class Progress {
  private root = runner("root", [])
  private readonly workers = new Map<string, Runner>()

  /** Starts the clock and the count again, for a new turn. */
  restart(): void {
    this.root = runner("root", [])
  }

  /** Whether a worker of this id or name has a turn. */
  isRunning(address: string | undefined): boolean {
    return [...this.workers].some(([id, { name }]) => id === address || name === address)
  }

  /** Takes in an event, and gives a line of safe text if it is worth one. */
  observe(event: AgentEvent): string | undefined {
    const who = event.worker === undefined ? this.root : this.workers.get(event.worker)
    const news = event.type === "worker" ? this.change(event.row, event.path ?? []) : who && this.note(who, event)
    if (news === undefined) return undefined
    const name = event.type === "worker" ? (event.row.name ?? event.row.id) : who?.name
    const indent = "  ".repeat(event.path?.length ?? 0)
    return inline(
      `${secondsOf(this.root).padStart(6)} ${indent}${event.label ? `${event.label} ` : ""}${name}: ${news}`
    )
  }

  /** The running workers under their parents, and the root first if it has a turn. */
  tree(maxRows: number, withRoot: boolean): ReadonlyArray<Row> {
    const all = [...this.workers.values()]
    const below = (id: string | undefined): ReadonlyArray<Runner> =>
      all.filter(({ path }) => path.at(-2) === id).flatMap((child) => [child, ...below(child.path.at(-1))])
    const rows = [...(withRoot ? [this.root] : []), ...below(undefined)].map((who) => {
      const branch = who.path.length === 0 ? "● " : `${"  ".repeat(who.path.length - 1)}└ `
      const facts = [who.name, secondsOf(who), tokenCount(who.tokens), who.activity, who.row?.intent]
      return { text: inline(branch + facts.filter(Boolean).join(" · ")) }
    })
    const kept = Math.max(maxRows - 1, 0)
    return rows.length <= maxRows ? rows : [...rows.slice(0, kept), { text: `… and ${rows.length - kept} more` }]
  }

  private change(row: Worker, path: ReadonlyArray<string>): string | undefined {
    const known = this.workers.get(row.id)
    if (!isActive(row)) {
      if (!this.workers.delete(row.id)) return undefined
      const ending = row.error === undefined ? "answered" : row.status.replace("_", " ")
      return `${ending} after ${duration(row.elapsed_s ?? 0)}, ${tokenCount(known?.tokens ?? 0)}`
    }
    if (known?.row?.status === row.status) return undefined
    const isWaiting = row.status === "waiting"
    const activity = isWaiting ? "waiting for a slot" : "thinking"
    this.workers.set(row.id, { ...runner(row.name ?? row.id, path), row, activity })
    if (isWaiting) return undefined
    const verb = `${row.turn > 1 ? "resumed" : "started"}${row.name === undefined ? "" : ` as ${row.id}`}`
    return row.intent === undefined ? verb : `${verb} (${clip(row.intent, 120)})`
  }

  private note(who: Runner, event: Exclude<AgentEvent, { readonly type: "worker" }>): string | undefined {
    switch (event.type) {
      case "question":
      case "answered":
        return undefined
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
        return `${event.reason}; trying again in ${duration(event.delay_ms / 1000)}`
      case "tool_start":
        who.activity = event.tool === "subagent" ? "delegating" : `${event.tool} ${subjectOf(event.arguments)}`.trim()
        return event.tool === "subagent" ? undefined : who.activity
      case "tool_end": {
        if (![...this.workers.values()].some(({ path }) => path.at(-2) === event.worker)) who.activity = "thinking"
        const [, message = event.output] = /^\{"error":"\w+","message":"((?:[^"\\]|\\.)*)/.exec(event.output) ?? []
        return event.failed
          ? `${event.tool} failed: ${clip(
              message.replace(/\\(["\\n])/g, (_, found: string) => (found === "n" ? " " : found)),
              200
            )}`
          : undefined
      }
    }
  }
}

/** Shows events on stderr until the scope closes: a line for each step and, on a terminal, a live tree. */
export const showProgress = (withRoot: boolean): Effect.Effect<Listener, never, Scope.Scope> =>
  Effect.suspend(() => {
    const progress = new Progress()
    return Effect.map(
      makeScreen(process.stderr, (maxRows) => progress.tree(maxRows, withRoot)),
      (screen) => (event) => {
        const line = progress.observe(event)
        if (line !== undefined) screen.say(line, true)
      }
    )
  })
