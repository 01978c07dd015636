import { existsSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { assert, describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import { Reply } from "../../src/testing/index.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { delegateOnce, eventually, makeStage, nextEvent } from "./stage.ts"

const processesWith = (marker: string) =>
  readdirSync("/proc").filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(marker)
    } catch {
      return false
    }
  })

describe("timeout_s", () => {
  it.scoped.each([
    ["goes quiet", Reply.hang()],
    ["drips for ever", Reply.drip()]
  ] as const)("ends a stream that %s, and closes its request", ([, reply]) =>
    Effect.gen(function* () {
      const { start, workspace, model } = yield* makeStage(delegateOnce({ timeout_s: 30 }, () => reply))
      const agent = yield* start()
      const streaming = yield* nextEvent(agent, "s", (event) => event.type === "delta")
      const run = yield* Effect.fork(agent.run({ prompt: "root", cwd: workspace, sessionId: "s" }))
      yield* streaming
      yield* TestClock.adjust("30 seconds")

      expect(JSON.parse((yield* Fiber.join(run)).answer)).toMatchObject({
        error: "ChildTimedOut",
        usage: { requests: 1 }
      })
      yield* model.requests[1]!.closed
      expect(model.requests).toHaveLength(3)
    })
  )

  it.scoped("lets no request and no write follow a child that writes every round", () =>
    Effect.gen(function* () {
      const { start, workspace, model } = yield* makeStage(
        delegateOnce({ timeout_s: 30 }, ({ results }) =>
          Reply.call("write", { path: `f${results.length}`, content: "x" })
        )
      )
      const agent = yield* start({ maxRounds: 10_000, maxRequests: 10_000 })
      const busy = yield* nextEvent(agent, "s", (event) => event.type === "tool_end" && event.output.includes("f3"))
      const run = yield* Effect.fork(agent.run({ prompt: "root", cwd: workspace, sessionId: "s" }))
      yield* busy
      yield* TestClock.adjust("30 seconds")
      const { error, evidence } = JSON.parse((yield* Fiber.join(run)).answer)
      const requests = model.requests.length

      yield* Effect.zipRight(TestClock.adjust("1 hour"), agent.drain)
      expect(error).toBe("ChildTimedOut")
      expect(readdirSync(workspace)).toHaveLength(evidence.files_edited.length + (evidence.omitted ?? 0))
      expect([model.requests.length, model.requests.at(-1)?.prompt]).toEqual([requests, "root"])
    })
  )
})

/** Cancels a root while its depth-3 descendant does `leaf`, and checks that the session can go on. */
const escapeFrom = Effect.fnUntraced(function* (leaf: Reply, reached: "delta" | "retry" | "started") {
  const { start, workspace, model } = yield* makeStage(({ prompt, latest }) =>
    latest === "again"
      ? Reply.text("still here")
      : prompt === "3"
        ? leaf
        : Reply.call("subagent", { prompt: `${Number(prompt) + 1}` })
  )
  const agent = yield* start()
  const event = yield* nextEvent(agent, "s", (event) => event.type === reached)
  const run = yield* Effect.fork(agent.run({ prompt: "0", cwd: workspace, sessionId: "s" }))
  yield* reached === "started" ? eventually(() => existsSync(join(workspace, "started"))) : event
  expect(agent.running.size).toBe(4)

  yield* Fiber.interrupt(run)
  expect(agent.running.size).toBe(0)
  yield* Effect.forEach(model.requests, (request) => request.closed)
  yield* agent.drain
  yield* TestClock.adjust("5 minutes")
  expect((yield* agent.run({ prompt: "again", sessionId: "s" })).answer).toBe("still here")
  expect([model.requests.length, model.rejections]).toEqual([5, []])
})

describe("Esc", () => {
  it.scoped("stops a depth-3 descendant that streams", () => escapeFrom(Reply.hang(), "delta"))

  it.scoped("stops a depth-3 descendant that waits out a 429", () =>
    escapeFrom(Reply.error(429, "Slow down", { "retry-after": "60" }), "retry")
  )

  it.scoped("leaves a turn to finish while its caller is uninterruptible", () =>
    Effect.gen(function* () {
      const replies = [Reply.error(429, "Slow down", { "retry-after": "60" }), Reply.text("done")]
      const { start, workspace } = yield* makeStage(() => replies.shift()!)
      const agent = yield* start()
      const waiting = yield* nextEvent(agent, "s", (event) => event.type === "retry")
      const answer = yield* Deferred.make<{ answer: string }, unknown>()
      const turn = Effect.intoDeferred(agent.run({ prompt: "x", cwd: workspace, sessionId: "s" }), answer)
      const run = yield* Effect.fork(Effect.uninterruptible(turn))
      yield* Effect.zipRight(waiting, Fiber.interruptFork(run))
      yield* TestClock.adjust("2 minutes")
      expect((yield* answer).answer).toBe("done")
    })
  )

  it.scoped("stops both a waiting parent and the worker that it triggered", () =>
    Effect.gen(function* () {
      const waiting = yield* Deferred.make<void>()
      const { start, workspace, model } = yield* makeStage(({ prompt, latest, results }) => {
        if (prompt === "job") return latest === "job" ? Reply.text("done") : Reply.hang("busy")
        if (results.length === 0) return Reply.call("subagent", { prompt: "job", name: "w", retained: true })
        return results.length === 1
          ? Reply.call("subagent_send", { to: "w", message: "more", trigger: true })
          : Reply.text("waiting")
      })
      const agent = yield* start()
      let [rootRequests, isBusy] = [0, false]
      yield* agent.listen("s", (event) => {
        if (event.type === "usage" && event.worker === undefined) rootRequests++
        isBusy ||= event.type === "delta" && event.text === "busy"
        if (rootRequests === 3 && isBusy) Deferred.unsafeDone(waiting, Effect.void)
      })
      const run = yield* Effect.fork(agent.run({ prompt: "root", cwd: workspace, sessionId: "s" }))
      yield* waiting
      yield* TestClock.adjust("100 seconds")
      assert.isNull(run.unsafePoll())
      expect(model.requests).toHaveLength(5)

      assert.isTrue(yield* agent.cancel("s"))
      expect((yield* Effect.flip(Fiber.join(run)))._tag).toBe("TurnCancelled")
      expect(agent.running.size).toBe(0)
      yield* Effect.forEach(model.requests, (request) => request.closed)
      expect((yield* agent.use({ sessionId: "s" }, (_, delegation) => delegation.list("s"))).workers).toMatchObject([
        { status: "cancelled" }
      ])
    })
  )
})

describeFenced("Esc during a command", () => {
  it.scoped("kills a depth-3 descendant's processes, even those that detach or ignore SIGTERM", () =>
    Effect.gen(function* () {
      const seconds = `600.${process.pid}`
      const command = `trap '' TERM; setsid sleep ${seconds} & sleep ${seconds} & touch started; wait`
      yield* escapeFrom(Reply.call("bash", { command }), "started")
      if (process.platform === "linux") expect(processesWith(seconds)).toEqual([])
    })
  )
})
