import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as Scope from "effect/Scope"
import * as fc from "fast-check"
import { memoryStore, type Store } from "../../src/delegation/WorkerStore.ts"
import type { Turn } from "../../src/index.ts"
import { delegating, quiesce } from "./harness.ts"

/** What the registry and mailboxes should hold, with none of the machinery. */
interface Expected {
  id: string
  retained: boolean
  status: string
  pending: Array<string>
  seen: Array<string>
  triggered: boolean
}

const step = fc.record({
  action: fc.constantFrom(
    "spawn",
    "spawn",
    "send",
    "send",
    "trigger",
    "trigger",
    "answer",
    "answer",
    "answer",
    "delete",
    "cancel",
    "restart",
    "crash"
  ),
  worker: fc.nat(7),
  retained: fc.constantFrom(true, true, false)
})

const play = Effect.fnUntraced(function* (steps: Array<{ action: string; worker: number; retained: boolean }>) {
  const disk = memoryStore()
  const running = new Map<string, { turn: Turn; reply: Deferred.Deferred<string> }>()
  const turn = (turn: Turn) =>
    Effect.flatMap(Deferred.make<string>(), (reply) => (running.set(turn.history[0]!.text, { turn, reply }), reply))
  const boot = Effect.gen(function* () {
    const scope = yield* Scope.make()
    const process = { isKilled: false }
    const store: Store = { ...disk, append: (log, lines) => (process.isKilled ? Effect.void : disk.append(log, lines)) }
    return { ...(yield* Scope.extend(delegating({ turn }, { parallel: 9 }, store), scope)), scope, process }
  })
  let system = yield* boot
  const workers = new Map<string, Expected>()
  let [ordinal, outcomesMailed] = [0, 0]
  const end = (worker: Expected, status: string) => {
    if (worker.status !== "running") return
    if (worker.triggered || status === "interrupted") outcomesMailed++
    worker.status = status
  }
  const deliver = (worker: Expected) => worker.seen.push(...worker.pending.splice(0))

  for (const [index, { action, worker: pick, retained }] of steps.entries()) {
    const { delegation } = system
    const name = `w${pick % Math.max(ordinal, 1)}`
    const worker = workers.get(name)
    const outcome = <A, E extends { _tag: string }>(call: Effect.Effect<A, E>) =>
      Effect.match(call, { onSuccess: () => "ok", onFailure: (error) => error._tag })

    if (action === "spawn" && ordinal < 8) {
      const name = `w${ordinal++}`
      yield* Effect.fork(Effect.ignore(delegation.subagent("root", { prompt: name, name, retained })))
      workers.set(name, { id: `sa-${ordinal}-`, retained, status: "running", pending: [], seen: [], triggered: false })
    } else if (action === "send" || action === "trigger") {
      const message = `m${index}`
      const got = yield* outcome(delegation.send("root", { to: name, message, trigger: action === "trigger" }))
      const isLive = worker?.retained || worker?.status === "running"
      expect(got).toBe(worker === undefined ? "UnknownWorker" : isLive ? "ok" : "NotRetained")
      if (isLive) worker.pending.push(message)
      if (isLive && action === "trigger" && worker.status !== "running") {
        Object.assign(worker, { status: "running", triggered: true })
        deliver(worker)
      }
    } else if (action === "answer" && worker?.status === "running") {
      yield* Deferred.succeed(running.get(name)!.reply, "answer")
      if (worker.pending.length > 0) deliver(worker)
      else end(worker, worker.retained ? "idle" : "done")
    } else if (action === "cancel" || action === "delete") {
      const got = yield* action === "cancel"
        ? outcome(delegation.cancel("root", name))
        : outcome(delegation.delete("root", name))
      expect(got).toBe(worker === undefined ? "UnknownWorker" : "ok")
      if (worker !== undefined) end(worker, "cancelled")
      if (action === "delete" && worker?.status === "cancelled" && worker.triggered) outcomesMailed--
      if (action === "delete") workers.delete(name)
    } else if (action === "restart" || action === "crash") {
      system.process.isKilled = action === "crash"
      yield* Scope.close(system.scope, Exit.void)
      system = yield* boot
      for (const worker of workers.values()) end(worker, action === "crash" ? "interrupted" : "cancelled")
    }
    yield* quiesce

    const listed = (yield* system.delegation.list("root")).workers.toSorted((a, b) => a.id.localeCompare(b.id))
    expect(
      listed.map((row) => [row.name, row.id.slice(0, -8), row.status, row.pending ?? row.undelivered ?? 0])
    ).toEqual([...workers].map(([name, { id, status, pending }]) => [name, id, status, pending.length]))
    for (const [name, { seen }] of workers) {
      expect(running.get(name)!.turn.history.flatMap(({ text }) => /\n(m\d+)$/.exec(text)?.[1] ?? [])).toEqual(seen)
    }
  }
  expect(yield* system.delegation.takeMessages("root")).toHaveLength(outcomesMailed)
  yield* Scope.close(system.scope, Exit.void)
})

it("random spawns, sends, triggers, deletes, cancels, restarts and crashes agree with a simple model", () =>
  fc.assert(
    fc.property(fc.array(step, { minLength: 20, maxLength: 45, size: "max" }), (steps) =>
      Effect.runPromise(Logger.withMinimumLogLevel(play(steps), LogLevel.None))
    ),
    { seed: 392_417, numRuns: 80 }
  ))
