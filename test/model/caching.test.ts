import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { billOf, type Sent } from "../../scripts/bench/harness/cache.ts"
import { Reply, type Script, type ScriptedRequest } from "../../src/testing/index.ts"
import { makeStage } from "../agent/stage.ts"
import { envFor } from "./harness.ts"

const text = (name: string, lines: number) =>
  Array.from({ length: lines }, (_, line) => `${name} has a fact on line ${line}\n`).join("")

/** A workspace with 8 KB of rules, and files of 8 KB. */
const project = Effect.fnUntraced(function* (model: string, script: Script) {
  const stage = yield* makeStage(script)
  writeFileSync(join(stage.workspace, "AGENTS.md"), text("The project", 250))
  for (let file = 0; file < 24; file++) writeFileSync(join(stage.workspace, `${file}.txt`), text(`File ${file}`, 250))
  const env = { ...stage.env, ...envFor(stage.model.url), SUBAGENT_BASE_URL: "" }
  return { ...stage, start: (options: object = {}) => stage.start({ env, model, snapshots: false, ...options }) }
})

const read = (file: number) => Reply.call("read", { path: `${file}.txt` })
const isReflection = ({ system, latest }: ScriptedRequest) => (system + latest).includes("You keep notes")

/** What the cache could not serve of the last of `requests`. */
const missOf = (requests: ReadonlyArray<Sent>) => billOf(requests).uncached - billOf(requests.slice(0, -1)).uncached

describe.each([
  "anthropic/claude-sonnet-4-5",
  "openai/gpt-5",
  "openai/gpt-5.6",
  "openrouter/anthropic/claude-sonnet-4.5",
  "deepseek/deepseek-chat"
])("under the cache rules of %s", (model) => {
  it.scopedLive("four children, a follow-up and a second turn pay within a tenth of once for each byte", () =>
    Effect.gen(function* () {
      const stage = yield* project(model, ({ prompt, latest, results }) => {
        const step = results.length
        if (prompt !== "root") {
          const rounds = latest.includes("more") ? 6 : 5
          return step < rounds ? read(Number(prompt) * 6 + step) : Reply.text(`Done with ${prompt}`)
        }
        if (step < 4) return Reply.call("subagent", { prompt: `${step}`, name: `w${step}`, retained: step === 0 })
        if (latest === "again" && step === 4)
          return Reply.call("subagent_send", { to: "w0", message: "more", trigger: true })
        return Reply.text("Done")
      })
      for (const prompt of ["root", "again"]) {
        yield* Effect.scoped(
          Effect.flatMap(stage.start({ contextTokens: 200_000 }), (agent) =>
            agent.run({ prompt, cwd: stage.workspace, sessionId: "s" })
          )
        )
      }
      const { requests, rejections } = stage.model
      const { total, uncached, limit } = billOf(requests)
      assert.isEmpty(rejections)
      assert.isAbove(total, 5 * limit)
      assert.isAtMost(uncached, 1.1 * limit)
      assert.isBelow(missOf(requests.slice(0, requests.findIndex(({ latest }) => latest.includes("more")) + 1)), 1000)
      assert.isBelow(missOf(requests.slice(0, requests.findIndex(({ prompt }) => prompt === "2") + 1)), 1000)
    })
  )

  it.scopedLive("a last round, a turn after a reflection and a restart, and a fork pay only for what is new", () =>
    Effect.gen(function* () {
      const stage = yield* project(model, (request) => {
        const { latest, results } = request
        if (isReflection(request)) return Reply.text("A lesson")
        if (latest === "fork" && results.length === 2) return Reply.call("subagent", { prompt: "job", context: "fork" })
        return results.length < 2 ? read(results.length) : Reply.text("Done")
      })
      for (const prompt of ["root", "fork"]) {
        const agent = stage.start({ memory: true, maxRounds: 3 })
        yield* Effect.scoped(Effect.flatMap(agent, ({ run }) => run({ prompt, cwd: stage.workspace, sessionId: "s" })))
      }
      const rounds = stage.model.requests.filter((request) => !isReflection(request))
      assert.deepStrictEqual(
        [rounds[2]!.latest.includes("last round"), rounds[3]!.latest, rounds[4]!.latest],
        [true, "fork", "job"]
      )
      assert.isBelow(missOf(rounds.slice(0, 3)), rounds[2]!.results[1]!.text.length * 1.1 + 1000)
      for (const count of [4, 5]) assert.isBelow(missOf(rounds.slice(0, count)), 1500)
    })
  )

  it.scopedLive("a model that calls a tool in its last round is asked once more, with none", () =>
    Effect.gen(function* () {
      const stage = yield* project(model, ({ results, index }) =>
        index < 2 ? read(results.length) : Reply.text("Done")
      )
      const result = yield* (yield* stage.start({ maxRounds: 2 })).run({ prompt: "root", cwd: stage.workspace })
      assert.deepInclude(result, { answer: "Done", stop: "round_limit" })
      assert.isEmpty(stage.model.requests[2]!.tools)
    })
  )
})

it.scopedLive("a root and its workers have one prompt_cache_key, and another root has another", () =>
  Effect.gen(function* () {
    const stage = yield* project("openai/gpt-5", ({ prompt, results }) =>
      prompt === "root" && results.length === 0 ? Reply.call("subagent", { prompt: "job" }) : Reply.text("Done")
    )
    const agent = yield* stage.start()
    for (const prompt of ["root", "other"]) yield* agent.run({ prompt, cwd: stage.workspace })
    const keys = stage.model.requests.map(({ body }) => JSON.parse(body).prompt_cache_key)
    assert.deepStrictEqual(
      keys.map((key) => key === keys[0]),
      [true, true, true, false]
    )
  })
)

it.scopedLive.each([
  ["is asked on top of a short cached history", 5000, 3000, true],
  ["gets a digest of a long one", 150_000, 140_000, false],
  ["gets a digest where nothing is cached", 9000, 0, false]
] as const)("a reflection %s", ([, input_tokens, cached_tokens, reuses]) =>
  Effect.gen(function* () {
    const tokens = { input_tokens, cached_tokens, output_tokens: 5 }
    const stage = yield* project("anthropic/claude-sonnet-4-5", ({ results }) =>
      results.length < 4 ? read(results.length) : Reply.text("Done", { tokens })
    )
    const agent = yield* stage.start({ memory: true })
    yield* Effect.zipRight(agent.run({ prompt: "root", cwd: stage.workspace }), agent.drain)
    const { requests } = stage.model
    assert.isTrue(isReflection(requests.at(-1)!))
    assert.strictEqual(missOf(requests) < 1000, reuses)
  })
)

it.scopedLive("a summary is asked on top of the cached history", () =>
  Effect.gen(function* () {
    const isSummary = ({ latest }: ScriptedRequest) => latest.includes("You shorten")
    const stage = yield* project("anthropic/claude-sonnet-4-5", (request) => {
      if (isSummary(request) || request.index > 12) return Reply.text("Done")
      const input_tokens = Math.ceil(request.body.length / 4)
      return Reply.call(
        "read",
        { path: `${request.index}.txt` },
        { tokens: { input_tokens, cached_tokens: 100, output_tokens: 5 } }
      )
    })
    yield* (yield* stage.start({ contextTokens: 30_000 })).run({ prompt: "root", cwd: stage.workspace })
    const { requests } = stage.model
    assert.isTrue(requests.some(isSummary))
    assert.isBelow(missOf(requests.slice(0, requests.findIndex(isSummary) + 1)), 1000)
  })
)

describe("the bill", () => {
  const mark = { cache_control: { type: "ephemeral" } }
  const sent = (protocol: Sent["protocol"], ...texts: Array<string | object>): Sent => {
    const parts = texts.map((part) =>
      typeof part === "string" ? { text: part.repeat(5000) } : { text: "end", ...part }
    )
    return { protocol, body: JSON.stringify({ model: "m", messages: [{ role: "user", content: parts }] }) }
  }

  it("serves any shared prefix where caching is automatic, and nothing after a difference", () => {
    assert.isBelow(missOf([sent("chat", "a", "b"), sent("chat", "a", "b")]), 512)
    const shifted = [sent("chat", "a", "b"), sent("chat", "c", "b")]
    assert.isAbove(missOf(shifted), 10_000)
    assert.closeTo(billOf(shifted).limit, 15_000, 100)
  })

  it("serves Anthropic only what was marked, within twenty blocks, under the same tool_choice", () => {
    const first = sent("anthropic", "a", mark)
    assert.strictEqual(missOf([first, first]), 0)
    assert.isAbove(missOf([sent("anthropic", "a", {}), first]), 5000)
    assert.isAbove(missOf([first, sent("anthropic", "a", ...Array(25).fill({}), mark)]), 5000)
    const forbidding = { ...first, body: JSON.stringify({ ...JSON.parse(first.body), tool_choice: { type: "none" } }) }
    assert.isAbove(missOf([first, forbidding]), 5000)
  })
})
