import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import { makeWaits } from "../../src/mcp/Waits.ts"

const setUp = Effect.gen(function* () {
  const stopped: Array<string> = []
  const person = { isAsked: false }
  const waits = yield* makeWaits({
    stop: (id, by) => Effect.sync(() => void stopped.push(`${id} ${by}`)),
    isAsking: () => person.isAsked
  })
  const becomes = (id: string, status: string, background = false) =>
    waits.hear({ type: "worker", session_id: "s", path: [id], row: { id, status, background } } as never)
  const waitFor = (id: string, seconds: number) =>
    Effect.tap(Effect.fork(waits.during(id, Effect.sleep(seconds * 1000))), () => TestClock.adjust(0))
  return { stopped, person, becomes, waitFor }
})

it.scoped("a job stops two minutes after its last wait, and each wait renews it", () =>
  Effect.gen(function* () {
    const { stopped, becomes, waitFor } = yield* setUp
    becomes("a", "running")
    for (const seconds of [50, 600, 1]) {
      yield* waitFor("a", seconds)
      yield* TestClock.adjust((seconds + 119) * 1000)
      expect(stopped).toEqual([])
    }
    yield* TestClock.adjust("1 second")
    expect(stopped).toEqual(["a unattended"])
  })
)

it.scoped("cancelling the last wait stops a job, unless it is in the background", () =>
  Effect.gen(function* () {
    const { stopped, becomes, waitFor } = yield* setUp
    becomes("a", "running")
    becomes("b", "running", true)
    const [first, second, other] = [yield* waitFor("a", 50), yield* waitFor("a", 50), yield* waitFor("b", 50)]
    yield* Fiber.interruptAll([first, other])
    yield* waitFor("b", 1)
    expect(stopped).toEqual([])
    yield* Fiber.interrupt(second)
    yield* TestClock.adjust("1 hour")
    expect(stopped).toEqual(["a caller"])
  })
)

it.scoped("a later turn is not stopped for an earlier one, nor a job while the person is being asked", () =>
  Effect.gen(function* () {
    const { stopped, person, becomes, waitFor } = yield* setUp
    for (const id of ["a", "b"]) {
      becomes(id, "running")
      yield* waitFor(id, 1)
    }
    person.isAsked = true
    yield* TestClock.adjust("1 minute")
    becomes("a", "idle")
    becomes("a", "running")
    yield* TestClock.adjust("299 seconds")
    person.isAsked = false
    yield* TestClock.adjust("119 seconds")
    expect(stopped).toEqual([])
    yield* TestClock.adjust("1 hour")
    expect(stopped).toEqual(["b unattended"])
  })
)
