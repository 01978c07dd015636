import { expect, it } from "@effect/vitest"
import * as fc from "fast-check"
import { FairQueue, type Place } from "../../src/daemon/FairQueue.ts"

it("never runs too many, leaves no place idle, keeps each tenant's order, and serves the tenant with the fewest", async () => {
  const step = fc.oneof(fc.constantFrom("a", "a", "a", "b", "c"), fc.nat())
  const property = fc.property(fc.integer({ min: 1, max: 4 }), fc.array(step, { size: "large" }), (maxTasks, steps) => {
    const queue = new FairQueue({ maxTasks, maxQueued: 3 })
    const held: Array<{ tenant: string; place: Place }> = []
    const of = (waits: boolean, name?: string) =>
      held.filter(({ tenant, place }) => place.isWaiting() === waits && (name ?? tenant) === tenant)
    for (const step of steps) {
      const waited = of(true)
      if (typeof step === "number") held.splice(step % (held.length || 1), 1)[0]?.place.leave()
      else {
        expect(queue.refusal(step) !== undefined).toBe(of(true, step).length === 3)
        if (queue.refusal(step) === undefined) held.push({ tenant: step, place: queue.enter(step) })
      }
      expect([queue.running, queue.waiting]).toEqual([of(false).length, of(true).length])
      expect(queue.running).toBe(Math.min(maxTasks, held.length))
      const served = waited.find((each) => held.includes(each) && !each.place.isWaiting())
      if (served === undefined) continue
      expect(waited.find(({ tenant }) => tenant === served.tenant)).toBe(served)
      for (const { tenant } of of(true))
        expect(of(false, served.tenant).length - 1).toBeLessThanOrEqual(of(false, tenant).length)
    }
  })
  await fc.assert(property, { seed: 16, numRuns: 100 })
})

it("is bounded however many tenants there are", () => {
  const queue = new FairQueue({ maxTasks: 1, maxQueued: 2 })
  for (let tenant = 0; tenant < 100; tenant++) if (!queue.refusal(`${tenant}`)) queue.enter(`${tenant}`)
  expect([queue.running, queue.waiting, queue.isFull]).toEqual([1, 20, true])
})
