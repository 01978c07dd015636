// Clients as they should be written: each task has an id, and is sent again to any node until its `done` comes.
import { setTimeout as delay } from "node:timers/promises"
import { type Daemon, type Frame, Gone } from "../Daemon.ts"
import type { Findings } from "../Findings.ts"
import { inTime } from "../waiting.ts"
import type { Promises } from "./audit.ts"
import { type Plan, workersIn } from "./plans.ts"

/** What a request can fail with while a node or the database is away. */
const passing = new Set(["ShuttingDown", "StorageFailed", "OutcomeUnknown"])

export class Clients implements Promises {
  readonly tasks = new Map<string, Plan>()
  readonly messages = new Map<string, Map<string, boolean>>()
  private readonly accepted = new Set<string | undefined>()
  private readonly findings: Findings
  private readonly cwd: string
  private readonly random: () => number
  private readonly anyNode: () => Daemon

  constructor(findings: Findings, cwd: string, random: () => number, anyNode: () => Daemon) {
    this.findings = findings
    this.cwd = cwd
    this.random = random
    this.anyNode = anyNode
  }

  readonly hear = ({ type, task_id, duplicate }: Frame): void => {
    if (type !== "accepted") return
    this.findings.check(duplicate === true || !this.accepted.has(task_id), `task ${task_id} was accepted and forgotten`)
    this.accepted.add(task_id)
  }

  async runOne(): Promise<void> {
    const tag = `t${this.tasks.size}`
    const isSteered = this.random() < 0.15
    const plan: Plan = isSteered ? { tag, steps: [{ tag: `${tag}.h`, steps: [], hangs: true }] } : this.planFor(tag, 0)
    this.tasks.set(tag, plan)
    const task = { type: "task", task_id: tag, session_id: tag, cwd: this.cwd, prompt: JSON.stringify(plan) }
    const both = Promise.all([this.insist(() => task), isSteered ? this.steer(tag) : "ok"])
    const [done, expected] = await inTime(`task ${tag}`, both)
    const isRight = done.status === expected && (expected !== "ok" || done.answer === `done ${tag}`)
    this.findings.check(isRight, `task ${tag} ended in ${JSON.stringify(done)}, not "${expected}"`)
    this.findings.count("answers")
    this.findings.count("delegations", workersIn(plan))
  }

  private planFor(tag: string, depth: number): Plan {
    const count = [1 + Math.floor(this.random() * 3), Number(this.random() < 0.4), 0][depth] ?? 0
    const children = Array.from({ length: count }, (_, n) => this.planFor(`${tag}.${n}`, depth + 1))
    return { tag, steps: this.random() < 0.1 ? ["command", ...children, "command"] : children }
  }

  /** Sends a message to the hanging worker, cancels it or its whole task, and gives the status that must follow. */
  private async steer(session_id: string): Promise<string> {
    const sent = new Map<string, boolean>()
    this.messages.set(session_id, sent)
    let message = ""
    const send = () => {
      message = `message ${sent.size}`
      sent.set(message, false)
      return { type: "send", session_id, to: "hanging", message }
    }
    const reply = await this.insist(send, ["UnknownSession", "UnknownWorker"])
    this.findings.check(reply.type === "sent", `a message to ${session_id} gave ${JSON.stringify(reply)}`)
    sent.set(message, true)
    this.findings.count("messages")
    await delay(this.random() * 1000)
    const worker = this.random() < 0.5 ? "hanging" : undefined
    const cancelled = await this.insist(() => ({ type: "cancel", session_id, worker }))
    this.findings.check(cancelled.type === "cancelled", `a cancel of ${session_id} gave ${JSON.stringify(cancelled)}`)
    this.findings.count("cancelled")
    return worker === undefined ? "cancelled" : "ok"
  }

  private async insist(request: () => Record<string, unknown>, tooEarly: ReadonlyArray<string> = []): Promise<Frame> {
    for (; ; await delay(200)) {
      const reply = await this.anyNode()
        .ask(request())
        .catch((error: unknown) => (error instanceof Gone ? undefined : Promise.reject(error)))
      if (reply === undefined) continue
      if (reply.type !== "error" || !(passing.has(reply.error ?? "") || tooEarly.includes(reply.error ?? "")))
        return reply
    }
  }
}
