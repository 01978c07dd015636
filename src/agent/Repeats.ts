import { hash } from "node:crypto"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import type { ToolCall } from "../delegation/Message.ts"
import type { Output } from "./toolbox.ts"

/** A tool call and what came of it. */
export type Attempt = ToolCall & Output

const warnAfter = 3
const roundsOfGrace = 4

/** Arguments that only say why. */
const remarks = new Set(["description", "intent"])

const inKeyOrder = (_key: string, value: unknown): unknown =>
  Predicate.isRecord(value)
    ? Object.entries(value)
        .filter(([key]) => !remarks.has(key))
        .sort(([a], [b]) => (a < b ? -1 : 1))
    : value

/** Durations, times of day, and the ids and usage of workers, which differ between two runs of one failure. */
const noise =
  /\b\d+(?:\.\d+)? ?(?:[mµn]?s|secs?|seconds)\b|\d\d[:_]\d\d[:_]\d\d[\d._]*|\bsa-\d+-\w+|"usage":\{[^}]*\}|duration_ms:? [\d.]+/g

const fingerprint = ({ name, arguments: args, text }: Attempt): string => {
  const canonical = Either.getOrElse(
    Either.try(() => JSON.stringify(JSON.parse(args, inKeyOrder))),
    () => args
  )
  return hash("sha1", `${name}\n${canonical}\n${text.replace(noise, "")}`)
}

const isFailure = ({ name, text, failed }: Attempt): boolean =>
  failed || (name === "bash" && /^\[exit code [1-9]/.test(text.slice(text.lastIndexOf("[exit code "))))

/** A model that sleeps between its tries is waiting for something, unless the command cannot even be found. */
const isWait = ({ name, arguments: args, text, failed }: Attempt): boolean =>
  name === "bash" && !failed && /(?:\b|\\n)sleep +[\d.$]/.test(args) && !text.includes("[exit code 127]")

/** Notices a turn that goes round in a circle: round after round of calls and results that it has had before, with a failure among them. */
export class Repeats {
  private readonly seen = new Set<string>()
  private staleRounds = 0
  private warnedAt: number | undefined

  /** Takes each round's calls in turn. */
  judge(attempts: ReadonlyArray<Attempt>): "fine" | "warn" | "stuck" {
    const known = this.seen.size
    for (const attempt of attempts) this.seen.add(fingerprint(attempt))
    if (this.seen.size > known || attempts.some(isWait)) {
      this.staleRounds = 0
      this.warnedAt = undefined
      return "fine"
    }
    this.staleRounds += 1
    if (this.staleRounds < warnAfter || !attempts.some(isFailure)) return "fine"
    if (this.warnedAt !== undefined) return this.staleRounds >= this.warnedAt + roundsOfGrace ? "stuck" : "fine"
    this.warnedAt = this.staleRounds
    return "warn"
  }
}
