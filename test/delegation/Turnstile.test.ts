import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { Turnstile } from "../../src/delegation/Turnstile.ts"
import { quiesce } from "./harness.ts"

const blocked = Effect.gen(function* () {
  const turnstile = new Turnstile<string>()
  const passed: Array<string> = []
  const pass = (key: string, name: string) => turnstile.pass(key, () => Effect.sync(() => passed.push(name)))
  const gate = yield* Deferred.make<void>()
  const unblock = Deferred.succeed(gate, undefined)
  return { turnstile, passed, pass, gate, unblock }
})

it.effect("lets a key's steps through in order, with no newcomer ahead and no other key held up", () =>
  Effect.gen(function* () {
    const { turnstile, passed, pass, gate, unblock } = yield* blocked
    const first = Effect.zipRight(
      turnstile.pass("a", () => gate),
      pass("a", "newcomer")
    )
    const fibers = yield* Effect.forEach([first, pass("a", "second"), pass("a", "third")], Effect.fork)
    yield* quiesce
    yield* pass("b", "other key")
    yield* unblock
    yield* Fiber.joinAll(fibers)
    expect(passed).toEqual(["other key", "second", "third", "newcomer"])
    expect([...turnstile.busyKeys]).toEqual([])
  })
)

it.effect("goes on after a step that throws, and never runs the step of a waiter that was interrupted", () =>
  Effect.gen(function* () {
    const { turnstile, passed, pass, gate, unblock } = yield* blocked
    const throws = turnstile.pass("a", () => {
      throw new Error("a bug")
    })
    yield* Effect.fork(turnstile.pass("a", () => gate))
    const thrower = yield* Effect.fork(throws)
    const interrupted = yield* Effect.fork(pass("a", "interrupted"))
    yield* quiesce
    yield* Fiber.interrupt(interrupted)
    yield* unblock
    yield* pass("a", "last")
    expect(passed).toEqual(["last"])
    expect(Exit.isFailure(yield* Fiber.await(thrower))).toBe(true)
    expect(Exit.isFailure(yield* Effect.exit(throws))).toBe(true)
    expect([...turnstile.busyKeys]).toEqual([])
  })
)

it.effect("passes the turn on when an interrupt lands just as a waiter is admitted", () =>
  Effect.gen(function* () {
    const { turnstile, passed, pass, gate, unblock } = yield* blocked
    const admitted = yield* Deferred.make<Fiber.RuntimeFiber<number>>()
    yield* Effect.fork(Effect.flatMap(admitted, (fiber) => Effect.zipRight(gate, Fiber.interrupt(fiber))))
    yield* Effect.fork(turnstile.pass("a", () => gate))
    yield* Deferred.succeed(admitted, yield* Effect.fork(pass("a", "interrupted")))
    const behind = yield* Effect.fork(pass("a", "behind"))
    yield* quiesce
    yield* unblock
    yield* Fiber.join(behind)
    expect(passed).toEqual(["behind"])
  })
)
