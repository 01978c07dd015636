import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { addFact, type Evidence, type Fact, mergeEvidence, noEvidence } from "./Evidence.ts"
import type { StorageFailed } from "./errors.ts"
import type { Message, ToolCall, ToolMessage } from "./Message.ts"
import type { Run } from "./Run.ts"
import type { Entry, Work } from "./records.ts"
import { clip } from "./text.ts"

const toolLimit = 64
const textLimit = 500

/** A tool call that has no result yet. */
interface Pending {
  readonly call: ToolCall
  /** 0 until its `call` record is stored. */
  step: number
  at: number
  evidence: Evidence
}

/** Stores and announces the tool calls of one turn. It keeps neither the model's text nor a tool's output. */
export class Steps {
  private readonly run: Run
  private pending: Array<Pending> = []
  private count = 0

  constructor(run: Run) {
    this.run = run
  }

  /** Numbers the coming steps after those that this turn has stored. */
  continueFrom(records: ReadonlyArray<Entry>): void {
    this.count = records.filter((record) => record.type === "call" && record.turn === this.run.turn).length
  }

  /** Notes the calls of a reply, or ends the step that a result belongs to. */
  record(message: Message): Effect.Effect<void, StorageFailed> {
    if (message.role === "tool") return this.end(message)
    if (message.role === "user" || message.calls.length === 0) return Effect.void
    return Effect.map(Clock.currentTimeMillis, (at) => {
      for (const call of message.calls) this.pending.push({ call, step: 0, at, evidence: noEvidence })
    })
  }

  begin({ id }: ToolCall): Effect.Effect<void, StorageFailed> {
    return Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const pending = this.pending.find(({ call, step }) => call.id === id && step === 0)
      if (pending === undefined) return Effect.void
      pending.at = now
      return this.store(this.start(pending))
    })
  }

  /** A fact is stored with the step that has begun, so that one command's many files are one write. */
  witness(fact: Fact): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.run.witness(fact)
      const pending = this.pending.findLast(({ step }) => step > 0)
      if (pending === undefined) {
        return this.storeOrLog([{ type: "evidence", turn: this.run.turn, evidence: addFact(noEvidence, fact) }])
      }
      pending.evidence = addFact(pending.evidence, fact)
      return Effect.void
    })
  }

  /** Ends the steps that were running when the turn stopped. */
  abandon(): Effect.Effect<void> {
    return Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const begun = this.pending.filter(({ step }) => step > 0)
      this.pending = []
      return this.storeOrLog(begun.flatMap((pending) => this.finish(pending, "stopped", now)))
    })
  }

  private end({ callId, failed, text }: ToolMessage): Effect.Effect<void, StorageFailed> {
    return Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const pending = this.pending.find(({ call }) => call.id === callId)
      if (pending === undefined) return Effect.void
      this.pending.splice(this.pending.indexOf(pending), 1)
      const records = [
        ...(pending.step === 0 ? this.start(pending) : []),
        ...this.finish(pending, failed ? "failed" : "ok", now)
      ]
      const tool = clip(pending.call.name, toolLimit)
      const exit_code = pending.evidence.commands.at(-1)?.exit_code
      const ending = { failed, output: clip(text, textLimit), ...(typeof exit_code === "number" && { exit_code }) }
      return Effect.map(this.store(records), () =>
        this.run.emit({ type: "tool_end", call_id: callId, tool, ...ending })
      )
    })
  }

  private start(pending: Pending): ReadonlyArray<Work> {
    const { call, at } = pending
    const shown = { tool: clip(call.name, toolLimit), arguments: clip(call.arguments, textLimit) }
    pending.step = ++this.count
    this.run.activity = shown.tool
    this.run.emit({ type: "tool_start", call_id: call.id, ...shown })
    return [{ type: "call", turn: this.run.turn, step: pending.step, ...shown, at }]
  }

  private finish(
    { step, at, evidence }: Pending,
    outcome: "ok" | "failed" | "stopped",
    now: number
  ): ReadonlyArray<Work> {
    const { turn } = this.run
    const result: Work = { type: "result", turn, step, outcome, elapsed_s: Math.max(0, now - at) / 1000 }
    return evidence === noEvidence ? [result] : [{ type: "evidence", turn, step, evidence }, result]
  }

  private store(records: ReadonlyArray<Work>): Effect.Effect<void, StorageFailed> {
    const { tree, branch } = this.run
    if (records.length === 0) return Effect.void
    return Effect.uninterruptible(tree.atomically(() => tree.journal.work(branch.line).append(records)))
  }

  private storeOrLog(records: ReadonlyArray<Work>): Effect.Effect<void> {
    return Effect.catchAll(this.store(records), (error) => Effect.logError(error.message))
  }
}

/** One tool call, as it is stored. */
export interface Step {
  readonly turn: number
  readonly tool: string
  /** Clipped. */
  readonly arguments: string
  /** Milliseconds since 1970. */
  readonly at: number
  /** Absent while it runs, and if its process died. */
  outcome?: "ok" | "failed" | "stopped"
  elapsed_s?: number
  evidence?: Evidence
}

export const stepsIn = (records: ReadonlyArray<Entry>): ReadonlyArray<Step> => {
  const steps: Array<Step> = []
  const byNumber = new Map<string, Step>()
  for (const record of records) {
    if (record.type === "call") {
      const { type: _, step: number, ...step } = record
      steps.push(step)
      byNumber.set(`${record.turn}/${number}`, step)
    } else if (record.type === "result" || record.type === "evidence") {
      const found =
        record.type === "result"
          ? { outcome: record.outcome, elapsed_s: record.elapsed_s }
          : { evidence: record.evidence }
      Object.assign(byNumber.get(`${record.turn}/${record.step}`) ?? {}, found)
    }
  }
  return steps
}

/** Adds what was witnessed in one turn. */
export const withEvidenceIn = (evidence: Evidence, records: ReadonlyArray<Entry>, turn: number): Evidence =>
  records.reduce(
    (all, record) => (record.type === "evidence" && record.turn === turn ? mergeEvidence(all, record.evidence) : all),
    evidence
  )
