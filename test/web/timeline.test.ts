import { describe, expect, it } from "@effect/vitest"
import type { Worker } from "../../src/delegation/Worker.ts"
import { scaleOf, spanOf } from "../../src/web/page/timeline.ts"

const span = (fields: Partial<Worker>) => spanOf({ started_at: 1000, ...fields } as Worker, 9000)

describe("the timeline", () => {
  it("splits a turn where it got its slot", () => {
    const ran = { session_id: "sub-s-1", waited_s: 2 }
    expect(span({ status: "done", ...ran, elapsed_s: 5 })).toEqual({ called: 1000, began: 3000, ended: 6000 })
    expect(span({ status: "running", ...ran })).toMatchObject({ began: 3000, ended: 9000 })
    expect(span({ status: "interrupted", ...ran })).toMatchObject({ began: 3000, ended: 3000 })
    expect(span({ status: "cancelled", elapsed_s: 4 })).toMatchObject({ began: 5000, ended: 5000 })
  })

  it("leaves out the time in which no worker was active", () => {
    const day = 86_400_000
    const between = (called: number, ended: number) => ({ called, began: called, ended })
    const { at, cuts, ticks } = scaleOf([between(day, day + 4000), between(0, 6000), between(1000, 2000)])
    expect([0, 2000, 6000, day, day + 4000].map(at)).toEqual([0, 0.2, 0.6, 0.6, 1])
    expect(cuts).toEqual([0.6])
    expect(ticks.map(({ seconds }) => seconds)).toEqual([0, 2, 4, 6, 8])
  })
})
