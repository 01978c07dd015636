import { assert, describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import * as Scheduler from "effect/Scheduler"
import { together } from "../../src/delegation/together.ts"
import { quiesce } from "./harness.ts"

const hanging = (open: Set<string>, name: string) =>
  Effect.acquireUseRelease(
    Effect.sync(() => open.add(name)),
    () => Effect.never,
    () => Effect.sync(() => open.delete(name))
  )

describe("together", () => {
  it.effect("stops, with all that it started, at whichever step an interrupt lands", () =>
    Effect.gen(function* () {
      for (let step = 1; step < 100; step++) {
        const open = new Set<string>()
        let steps = 0
        const scheduler = Scheduler.make(
          (task, priority) => Scheduler.defaultScheduler.scheduleTask(task, priority),
          () => {
            if (++steps !== step) return false
            caller.unsafeInterruptAsFork(FiberId.none)
            return 0
          }
        )
        const caller = Effect.runFork(together([hanging(open, "a"), hanging(open, "b")]), {
          scheduler,
          immediate: false
        })
        yield* quiesce
        if (steps < step) return expect([step > 20, open.size]).toEqual([true, 2])
        assert.isTrue(caller.unsafePoll() !== null && open.size === 0, `at step ${step}`)
      }
      assert.fail("it never came to rest")
    })
  )

  it.effect("fails with a failure, once the rest have stopped", () =>
    Effect.gen(function* () {
      const open = new Set<string>()
      const fails = Effect.flatMap(quiesce, () => Effect.fail([...open]))
      expect(yield* Effect.flip(together([fails, hanging(open, "a"), hanging(open, "b")]))).toEqual(["a", "b"])
      expect(open.size).toBe(0)
    })
  )
})
