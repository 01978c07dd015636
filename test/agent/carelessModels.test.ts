import { readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import { Reply, type Script } from "../../src/testing/index.ts"
import { eventually, makeStage } from "./stage.ts"

/** Delegates one job to a scripted model. */
const outcomeOf = Effect.fnUntraced(function* (script: Script, args: object = {}) {
  const { start, workspace, model } = yield* makeStage(script)
  const agent = yield* start()
  const result = yield* agent.use({ cwd: workspace }, ({ id }, delegation) =>
    delegation.subagent(id, { prompt: "job", ...args })
  )
  expect(model.rejections).toEqual([])
  return { ...result, requests: model.requests, workspace }
})

const inOrder =
  (...replies: ReadonlyArray<Reply>): Script =>
  ({ index }) =>
    replies[index] ?? Reply.error(400, "One request too many")

const glob = (narration: string): Reply => Reply.call("glob", { pattern: "*" }, { narration })

describe("a report beside a tool call", () => {
  const report = `Findings:\n${"- The cache is never invalidated.\n".repeat(20)}End.`
  it.scopedLive.each([
    ["See above.", report],
    ["See my previous message for the full report.", report],
    ["Done.", `${report}\n\nDone.`],
    ["The findings are above, but two tests fail.", `${report}\n\nThe findings are above, but two tests fail.`],
    ["Three values are above 10.", "Three values are above 10."],
    ["I was wrong: the cache is fine.", "I was wrong: the cache is fine."]
  ])("followed by %s", ([last = "", expected]) =>
    Effect.gen(function* () {
      const { answer } = yield* outcomeOf(inOrder(glob("Let me look."), glob(report), Reply.text(last)))
      expect(answer).toBe(expected)
    })
  )
})

describe("a tool call written as text", () => {
  const json = '{"name": "read", "arguments": {"path": "a.txt"}}'
  it.scopedLive.each([
    json,
    `[${json}]`,
    `I'll read the file.\n\`\`\`json\n${json}\n\`\`\``,
    '{"arguments": {"path": "a.txt"}, "name": "read"}',
    '{"type": "function", "function": {"name": "read", "parameters": {"path": "a.txt"}}}',
    `<tool_call>\n${json}\n</tool_call>`,
    `The file should have it.\n<tool_call>\n${json}\n</tool_call>\nIt has three lines.`,
    "<tool_call>\n<function=read>\n<parameter=path>a.txt</parameter>\n</function>\n</tool_call>",
    '<function=read_file>{"path": "a.txt"}</function>',
    '<function_calls>\n<invoke name="read">',
    `[TOOL_CALLS] [${json}]`,
    '[TOOL_CALLS]read[ARGS]{"path": "a.txt"}',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read\n```json\n{"path": "a.txt"}\n```',
    `<|python_tag|>${json}`,
    '[read(path="a.txt")]'
  ])("is corrected once, and then is no success: %j", (text) =>
    Effect.gen(function* () {
      const { stop, requests } = yield* outcomeOf(() => Reply.text(text))
      expect([stop, requests.length]).toEqual(["stuck", 2])
      expect(requests[1]?.latest).toContain("nothing ran")
    })
  )

  it.scopedLive.each([
    `The parser accepts this:\n\`\`\`json\n${json}\n\`\`\`\nLet me know if you need more.`,
    `Qwen wraps a call as \`<tool_call>${json}</tool_call>\`.`,
    `The log has:\n\`\`\`\n<tool_call>\n${json}\n</tool_call>\n\`\`\``,
    "<tool_call> is the tag that the template lacks.",
    '{"name": "Ada", "arguments": ["cost", "speed"]}',
    '{"name": "read", "description": "Reads a file", "parameters": {}}'
  ])("is not seen in %j", (text) =>
    Effect.map(outcomeOf(inOrder(Reply.text(text))), (result) =>
      expect(result).toMatchObject({ stop: "answered", answer: text })
    )
  )

  it.scopedLive("is not seen in an answer for output_schema", () =>
    Effect.map(outcomeOf(inOrder(Reply.text(json)), { output_schema: { type: "object" } }), (result) =>
      expect(result).toMatchObject({ stop: "answered", output: { name: "read" } })
    )
  )

  it.scopedLive("does no harm once the model makes the call", () =>
    Effect.gen(function* () {
      const write = Reply.call("write", { path: "a.txt", content: "a" })
      const { stop, workspace } = yield* outcomeOf(inOrder(Reply.text(json), write, Reply.text("Written.")))
      expect([stop, readFileSync(join(workspace, "a.txt"), "utf8")]).toEqual(["answered", "a"])
    })
  )
})

describe("a model that repeats itself", () => {
  const bash = (command: string): Reply => Reply.call("bash", { command })
  const missing = (n: number): Reply => Reply.call("read", { path: `missing-${n}` })
  const loops: Record<string, (round: number) => Reply> = {
    "one failing call": () => missing(0),
    "a tool that does not exist": () => Reply.call("search", "{not json"),
    "shuffled keys": (n) =>
      Reply.call("read", n % 2 ? { path: "x", limit: 1 } : `{ "limit":${" ".repeat(n)}1, "path":"x"}`),
    "a cycle of three": (n) => missing(n % 3),
    "a cycle of five with one failure": (n) => (n % 5 === 4 ? missing(0) : Reply.call("glob", { pattern: `${n % 5}` })),
    "a command that fails alike, but for its timing": () => bash('echo "1 failed in 0.$RANDOM s"; exit 1')
  }
  it.scopedLive.each(Object.entries(loops))("is warned, then stopped: %s", ([, next]) =>
    Effect.gen(function* () {
      const { stop, answer, requests } = yield* outcomeOf(({ index, latest }) =>
        latest.includes("last round") ? Reply.text("I could not do it.") : next(index)
      )
      expect([stop, answer]).toEqual(["stuck", "I could not do it."])
      expect(requests.length).toBeLessThanOrEqual(20)
      expect(requests.at(-3)?.latest).toContain("You are repeating")
    })
  )

  it.scopedLive("is stopped even if it will not report", () =>
    Effect.map(
      outcomeOf(() => missing(0)),
      ({ stop, answer, requests }) => expect([stop, answer !== "", requests.length]).toEqual(["stuck", true, 9])
    )
  )

  const honest: Record<string, (round: number) => Reply> = {
    "polling with a sleep": () => bash("sleep 0.001; test -f ready"),
    "polling that succeeds": () => Reply.call("subagent_list"),
    "tests between edits": (n) => (n % 2 ? bash("exit 1") : Reply.call("write", { path: `f${n}`, content: "x" })),
    "a search through missing files": missing
  }
  it.scopedLive.each(Object.entries(honest))("is not seen in %s", ([, next]) =>
    Effect.gen(function* () {
      const { stop, requests } = yield* outcomeOf(({ index }) => (index < 10 ? next(index) : Reply.text("Ready.")))
      expect([stop, requests.at(-1)?.latest]).toEqual(["answered", "job"])
    })
  )
})

it.scoped("five 2 s jobs in one reply all answer within a timeout_s of 5", () =>
  Effect.gen(function* () {
    const jobs = Array(5).fill({ name: "subagent", args: { prompt: "job", timeout_s: 5 } })
    const go = yield* Effect.makeSemaphore(0)
    const { start, workspace, model } = yield* makeStage(({ prompt, results }) => {
      if (prompt === "job") return Effect.as(go.take(1), Reply.text("done"))
      return results.length === 0
        ? Reply.calls(jobs)
        : Reply.text(results.map(({ text }) => JSON.parse(text).stop).join())
    })
    const agent = yield* start()
    const turn = yield* Effect.fork(agent.run({ prompt: "root", cwd: workspace }))
    for (let started = 1; started <= 5; started++) {
      yield* eventually(() => model.requests.length > started)
      yield* Effect.zipRight(TestClock.adjust("2 seconds"), go.release(1))
    }
    expect((yield* Fiber.join(turn)).answer).toBe(Array(5).fill("answered").join())
  })
)
