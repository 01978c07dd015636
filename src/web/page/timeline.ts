import { isActive, type Worker } from "../../delegation/Worker.ts"

/** A worker's latest turn, in milliseconds since 1970. It waited for a slot from `called` to `began`. */
export interface Span {
  readonly called: number
  readonly began: number
  readonly ended: number
}

/** Nobody knows when a turn ended whose process died, so it ends where it began. */
export const spanOf = (row: Worker, now: number): Span => {
  const { started_at: called, waited_s = 0, elapsed_s = waited_s, session_id } = row
  const ended = Math.max(called, isActive(row) ? now : called + elapsed_s * 1000)
  return { called, began: session_id === undefined ? ended : Math.min(called + waited_s * 1000, ended), ended }
}

export interface Scale {
  /** From 0 to 1, for a time within one of the spans. */
  readonly at: (time: number) => number
  /** Where a time in which no worker was active has been cut out. */
  readonly cuts: ReadonlyArray<number>
  readonly ticks: ReadonlyArray<{ readonly at: number; readonly seconds: number }>
}

const steps = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400]
const maxTicks = 5

/** Idle time is left out, or a session that was resumed the next day would be two hairlines. */
export const scaleOf = (spans: ReadonlyArray<Span>): Scale => {
  const busy: Array<{ readonly from: number; to: number; readonly before: number }> = []
  for (const { called, ended } of spans.toSorted((a, b) => a.called - b.called)) {
    const last = busy.at(-1)
    if (last !== undefined && called <= last.to) last.to = Math.max(last.to, ended)
    else busy.push({ from: called, to: ended, before: last ? last.before + last.to - last.from : 0 })
  }
  const workedBy = (time: number): number => {
    const { from = time, before = 0 } = busy.findLast(({ from }) => from <= time) ?? {}
    return before + time - from
  }
  const total = Math.max(1, workedBy(busy.at(-1)?.to ?? 0))
  const step = steps.find((step) => step * 1000 * maxTicks >= total) ?? total / 1000 / maxTicks
  return {
    at: (time) => workedBy(time) / total,
    cuts: busy.flatMap(({ from, before }, index) =>
      from - (busy[index - 1]?.to ?? from) > total ? [before / total] : []
    ),
    ticks: Array.from({ length: Math.ceil((total * 0.9) / 1000 / step) }, (_, index) => ({
      at: (index * step * 1000) / total,
      seconds: index * step
    }))
  }
}
