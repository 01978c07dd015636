import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import type { AgentOptions } from "../../src/node.ts"
import { Reply, type Script } from "../../src/testing/index.ts"
import { delegateOnce, makeStage, nextEvent } from "./stage.ts"

/** The JSON that the parent's model receives, and the child's requests. */
const outcomeOf = Effect.fnUntraced(function* (child: Script, args: object = {}, options: AgentOptions = {}) {
  const { start, workspace, model } = yield* makeStage(delegateOnce(args, child))
  writeFileSync(join(workspace, "a.txt"), "alpha\n")
  const { answer } = yield* (yield* start(options)).run({ prompt: "root", cwd: workspace })
  expect(model.rejections).toEqual([])
  return { outcome: JSON.parse(answer), requests: model.requests.filter((request) => request.prompt !== "root") }
})

describe("a child's outcome", () => {
  it.scopedLive("is its last text, without narration or reasoning", () =>
    Effect.gen(function* () {
      const { outcome, requests } = yield* outcomeOf(({ results }) =>
        results.length === 0
          ? Reply.call("read", { path: "a.txt" }, { narration: "Let me look.", reasoning: "Hmm." })
          : Reply.text(`It says ${results[0]!.text.includes("alpha") && "alpha"}.`, { reasoning: "Aha." })
      )
      expect(outcome).toMatchObject({ answer: "It says alpha.", rounds: 2, stop: "answered" })
      expect(requests[0]!.tools).toHaveLength(12)
      expect(Buffer.byteLength(requests[0]!.body)).toBeLessThanOrEqual(6500)
      const definition = JSON.parse(requests[0]!.body).tools.find(
        (tool: { function: { name: string } }) => tool.function.name === "subagent"
      )
      expect(Buffer.byteLength(JSON.stringify(definition))).toBeLessThanOrEqual(1700)
    })
  )

  it.scopedLive("is NoAnswer when it stays blank after being asked once for a report", () =>
    Effect.gen(function* () {
      const blank = yield* outcomeOf(() => Reply.text(" \n"))
      expect([blank.outcome.error, blank.requests.length]).toEqual(["NoAnswer", 2])
      const prodded = yield* outcomeOf(({ latest }) => Reply.text(latest.includes("Report") ? "the report" : ""))
      expect(prodded.outcome).toMatchObject({ answer: "the report", rounds: 2 })
    })
  )

  it.scopedLive("says so when the output limit cut it, and passes off no narration", () =>
    Effect.gen(function* () {
      expect((yield* outcomeOf(() => Reply.outputLimit("The findings ar"))).outcome).toMatchObject({
        stop: "output_limit",
        answer: "The findings ar"
      })
      const midCall = yield* outcomeOf(() =>
        Reply.outputLimit("Now I will write it.", [{ name: "write", args: '{"path":"a' }])
      )
      expect(midCall.outcome).toMatchObject({
        stop: "output_limit",
        rounds: 3,
        answer: "Its reply was cut off at the output limit.",
        evidence: { files_edited: [] }
      })
    })
  )

  it.scopedLive("comes from one last round without tools at the round limit", () =>
    Effect.gen(function* () {
      const read = Reply.call("read", { path: "a.txt" }, { narration: "Still looking." })
      const { outcome, requests } = yield* outcomeOf(
        ({ tools }) => (tools.length > 0 ? read : Reply.text("Half done.")),
        {},
        { maxRounds: 4 }
      )
      expect(outcome).toMatchObject({ stop: "round_limit", answer: "Half done.", rounds: 4 })
      expect(requests.map((request) => request.tools.length > 0)).toEqual([true, true, true, false])
      expect((yield* outcomeOf(() => read, {}, { maxRounds: 4 })).outcome).toMatchObject({
        stop: "round_limit",
        answer: "",
        rounds: 4
      })
    })
  )

  it.scopedLive.each([Reply.cut(), Reply.reset()])("is ChildFailed when its stream keeps breaking (%#)", (reply) =>
    Effect.gen(function* () {
      const { outcome, requests } = yield* outcomeOf(() => reply, {}, { maxAttempts: 2 })
      expect([outcome.error, outcome.answer, outcome.usage.requests, requests.length]).toEqual([
        "ChildFailed",
        undefined,
        2,
        2
      ])
    })
  )

  it.scopedLive("has the cause and the evidence so far when the provider fails for good", () =>
    Effect.gen(function* () {
      const { outcome, requests } = yield* outcomeOf(({ results }) =>
        results.length < 2
          ? Reply.call("write", { path: `f${results.length}`, content: "x" })
          : Reply.error(401, "Key revoked")
      )
      expect(outcome).toMatchObject({
        error: "ChildFailed",
        message: expect.stringContaining("Key revoked"),
        evidence: { files_edited: ["f0", "f1"] }
      })
      expect(requests).toHaveLength(3)
    })
  )

  it.scopedLive("survives sloppy calls, each of which gets an error that names the cause", () =>
    Effect.gen(function* () {
      const sloppy = [
        { name: "subagent", args: "{not json" },
        { name: "subagent", args: { prompt: "x", timeout_s: "soon" } },
        { name: "teleport" },
        { name: "subagent_result", args: { id: "sa-7-deadbeef" } },
        { name: "read", args: { path: "a.txt", limit: "1", offset: "" } }
      ]
      const { outcome, requests } = yield* outcomeOf(({ results }) =>
        results.length === 0 ? Reply.calls(sloppy) : Reply.text("went on")
      )
      expect(outcome.answer).toBe("went on")
      expect(requests[1]!.results.map((result) => result.text)).toEqual(
        [/Invalid arguments/, /Invalid timeout_s/, /UnknownTool.*teleport.*read, write/, /UnknownWorker/, /alpha/].map(
          (text) => expect.stringMatching(text)
        )
      )
    })
  )
})

describe("output_schema", () => {
  const output_schema = { type: "object", properties: { count: { type: "integer" } }, required: ["count"] }

  it.scopedLive("gives output after at most one correction", () =>
    Effect.gen(function* () {
      const { outcome, requests } = yield* outcomeOf(
        ({ latest }) =>
          Reply.text(latest.includes("does not meet") ? 'Here:\n```json\n{"count": 3}\n```' : '{"count": "three"}'),
        { output_schema }
      )
      expect(outcome).toMatchObject({ output: { count: 3 }, rounds: 2 })
      expect([requests[0]!.prompt, requests[1]!.latest]).toEqual([
        expect.stringContaining('"required":["count"]'),
        expect.stringContaining("count")
      ])
    })
  )

  it.scopedLive("keeps the raw answer when the correction fails too", () =>
    Effect.gen(function* () {
      const { outcome, requests } = yield* outcomeOf(() => Reply.text("three"), {
        output_schema: JSON.stringify(output_schema)
      })
      expect([outcome.error, outcome.answer, requests.length]).toEqual(["InvalidOutput", "three", 2])
    })
  )

  it.scopedLive("does not cost a call its place in line", () =>
    Effect.gen(function* () {
      const calls = [{ prompt: "first", output_schema }, { prompt: "second" }].map((args) => ({
        name: "subagent",
        args
      }))
      const { start, workspace, model } = yield* makeStage(({ prompt, results }) =>
        prompt === "root" && results.length === 0 ? Reply.calls(calls) : Reply.text('{"count": 1}')
      )
      yield* (yield* start()).run({ prompt: "root", cwd: workspace })
      expect(model.requests.map(({ prompt }) => prompt.split("\n")[0])).toEqual(["root", "first", "second", "root"])
    })
  )

  it.scopedLive("is refused before a slot is taken when it is no schema", () =>
    Effect.gen(function* () {
      const { outcome, requests } = yield* outcomeOf(() => Reply.text("{}"), { output_schema: { type: "wibble" } })
      expect([outcome, requests]).toEqual([
        { error: "InvalidArguments", message: expect.stringContaining("output_schema") },
        []
      ])
    })
  )
})

describe("spending", () => {
  it.scopedLive("stops a tree in which every child delegates several more, and the root still answers", () =>
    Effect.gen(function* () {
      const three = Reply.calls([1, 2, 3].map(() => ({ name: "subagent", args: { prompt: "more" } })))
      const { start, workspace, model } = yield* makeStage(({ tools }) =>
        tools.length > 0 ? three : Reply.text("wrapped up")
      )
      const result = yield* (yield* start({ maxRequests: 120, parallel: 3 })).run({ prompt: "root", cwd: workspace })
      expect(result).toMatchObject({ answer: "wrapped up", stop: "budget", usage: model.usage() })
      expect(model.requests.length).toSatisfy((count: number) => count > 100 && count <= 120)
      expect(model.requests.some((request) => request.body.includes("BudgetExhausted"))).toBe(true)
    })
  )

  it.scoped("adds up to the server's total at depth 3 with one child timed out", () =>
    Effect.gen(function* () {
      const { start, workspace, model } = yield* makeStage(({ prompt, results }) => {
        if (prompt === "3") return results.length === 0 ? Reply.call("glob", { pattern: "*" }) : Reply.hang("stuck")
        const args = { prompt: `${Number(prompt) + 1}`, timeout_s: prompt === "2" ? 5 : 600 }
        return results.length === 0 ? Reply.call("subagent", args) : Reply.text("done")
      })
      const agent = yield* start()
      const stuck = yield* nextEvent(agent, "s", (event) => event.type === "delta")
      const run = yield* Effect.fork(agent.run({ prompt: "0", cwd: workspace, sessionId: "s" }))
      yield* Effect.zipRight(stuck, TestClock.adjust("5 seconds"))
      expect((yield* Fiber.join(run)).usage).toEqual({ ...model.usage(), requests: 8, cached_tokens: 0 })
    })
  )
})
