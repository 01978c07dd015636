import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { addRequest, noTokens, noUsage } from "../../src/delegation/Usage.ts"
import type { AgentEvent } from "../../src/node.ts"
import { Reply, type Script } from "../../src/testing/index.ts"
import { makeCli } from "../cli/command.ts"
import { data, delta, done, envFor, setup } from "./harness.ts"

const tokens = { input_tokens: 10_000, cached_tokens: 8000, output_tokens: 1000 }
const mine = { input: 1, output: 2, cache_read: 0.5 }

it.scoped.each([
  ["the table's, over Messages", "anthropic/claude-sonnet-4-5", {}, (2000 * 3 + 8000 * 0.3 + 1000 * 15) / 1e6],
  ["the table's, over Responses", "openai/gpt-5", {}, (2000 * 1.25 + 8000 * 0.125 + 1000 * 10) / 1e6],
  ["the provider's own", "openrouter/anthropic/claude-sonnet-4.5", { cost_usd: 0.5 }, 0.5],
  ["the operator's", "ollama/mine", {}, (2000 + 8000 * 0.5 + 1000 * 2) / 1e6],
  ["absent, if nobody knows it", "anthropic/unheard-of", {}, undefined]
] as const)("a price is %s", ([, model, stated, cost]) =>
  Effect.gen(function* () {
    const { ask } = yield* setup(() => Reply.text("Hi", { tokens: { ...tokens, ...stated } }), "chat", {
      prices: { "Ollama/mine": mine }
    })
    const reply = yield* ask({ model })
    assert.deepInclude(reply.tokens, tokens)
    if (cost === undefined) assert.notProperty(reply.tokens, "cost_usd")
    else assert.closeTo(reply.tokens.cost_usd!, cost, 1e-9)
  })
)

it.scoped.each([
  [{ prompt_tokens_details: { cache_write_tokens: 1000 } }, 0.00375],
  [{ prompt_cache_hit_tokens: 1000 }, 0.0003],
  [{ prompt_tokens_details: { cached_tokens: 5000 } }, 0.0003],
  [{ cost: 0.1, is_byok: true, cost_details: { upstream_inference_cost: 2 } }, 2.1]
] as const)("1,000 tokens with %j cost %d", ([usage, cost]) =>
  Effect.gen(function* () {
    const { ask } = yield* setup(() =>
      Reply.raw(delta({ content: "Hi" }, "stop") + data({ usage: { prompt_tokens: 1000, ...usage } }) + done)
    )
    assert.closeTo((yield* ask({ model: "openrouter/anthropic/claude-sonnet-4.5" })).tokens.cost_usd!, cost, 1e-9)
  })
)

it("a sum has a cost only if all its tokens had one", () => {
  const priced = { ...tokens, cost_usd: 0.1 }
  assert.strictEqual([noTokens, priced, noTokens, priced, priced].reduce(addRequest, noUsage).cost_usd, 0.3)
  for (const requests of [[noTokens], [priced, tokens], [tokens, priced], [priced, tokens, priced]])
    assert.notProperty(requests.reduce(addRequest, noUsage), "cost_usd")
})

const configured = Effect.fnUntraced(function* (script: Script, toml: string) {
  const stage = yield* makeCli(script)
  const folder = join(stage.userHome, ".config/effect-subagent")
  mkdirSync(folder, { recursive: true })
  writeFileSync(join(folder, "config.toml"), toml)
  return stage
})

const prices = "[prices]\nscripted = { input = 1, output = 2, cache_read = 0.5 }\n"

it.scopedLive("cached tokens and cost reach results, events, metrics, ls and show", () =>
  Effect.gen(function* () {
    const stage = yield* configured(
      ({ prompt, results: [result] }) =>
        prompt === "root" && result === undefined
          ? Reply.call("subagent", { prompt: "job", name: "scout" }, { tokens })
          : Reply.text(result?.text ?? "Done", { tokens }),
      prices
    )
    const spent = Effect.map(Metric.snapshot, (all) =>
      Number(Object(all.find(({ metricKey }) => metricKey.name === "subagent.cost_usd")?.metricState).count ?? 0)
    )
    const [events, before] = [[] as Array<AgentEvent>, yield* spent]
    const { usage, answer } = yield* Effect.scoped(
      Effect.flatMap(stage.start(), ({ run }) =>
        run({ prompt: "root", cwd: stage.workspace, onEvent: (event) => events.push(event) })
      )
    )
    assert.deepInclude(usage, { cached_tokens: 24_000, cost_usd: 0.024 })
    assert.deepInclude(JSON.parse(answer).usage, { cached_tokens: 8000, cost_usd: 0.008 })
    assert.deepInclude(
      events.find(({ type }) => type === "usage"),
      { cached_tokens: 8000, cost_usd: 0.008 }
    )
    assert.closeTo((yield* spent) - before, 0.024, 1e-9)
    assert.include((yield* stage.subagent(["ls"])).stdout, "33.0k tokens (24.0k cached), $0.024")
    assert.include((yield* stage.subagent(["show", "scout"])).stdout, "11.0k tokens (8.0k cached), $0.0080")
  })
)

it.scopedLive("cost_budget has a tree wrap up within it, and holds after a restart", () =>
  Effect.gen(function* () {
    const stage = yield* configured(({ prompt, tools, index }) => {
      if (tools.length === 0) return Reply.text("So far", { tokens })
      return prompt === "root"
        ? Reply.call("subagent", { prompt: "job" }, { tokens })
        : Reply.call("glob", { pattern: `${index}` }, { tokens })
    }, `cost_budget = 0.1\n${prices}`)
    const turn = Effect.scoped(
      Effect.flatMap(stage.start(), ({ run }) => run({ prompt: "root", cwd: stage.workspace, sessionId: "s" }))
    )
    const { stop, answer, usage } = yield* turn
    assert.deepStrictEqual([stop, answer], ["budget", "So far"])
    assert.closeTo(usage.cost_usd!, 0.09, 0.01)
    yield* Effect.ignore(turn)
    assert.include((yield* Effect.flip(turn)).message, "$0.1 in one session")
  })
)

it.scopedLive.each([{}, { model: "openai/gpt-5", childModel: "ollama/mine" }])(
  "cost_budget is refused for a model with no price (%j)",
  (options) =>
    Effect.gen(function* () {
      const stage = yield* configured(() => Reply.text("Hi"), "cost_budget = 1")
      const env = "model" in options ? { ...stage.env, ...envFor(stage.model.url), SUBAGENT_BASE_URL: "" } : stage.env
      const { message } = yield* Effect.flip(
        (yield* stage.start({ env, ...options })).run({ prompt: "Hi", cwd: stage.workspace })
      )
      assert.match(message, /(scripted|ollama\/mine) has no known price.*\[prices\./)
      assert.isEmpty(stage.model.requests)
    })
)

it.scopedLive.each([
  ["[prices]\nmine = 3", "is not a table of prices"],
  ["[prices.mine]\ninput = 3", "needs both input and output"],
  ["[prices.mine]\ninput = 3\noutput = -1", "has no price as its output"],
  ["[prices.mine]\ninput = 3\noutput = 1\ncost_budget = 2", 'has a stray field, "cost_budget"'],
  ["[prices.gpt-5.4]\ninput = 3\noutput = 1", "needs quotes"],
  ["cost_budget = 0", "US dollars above 0"]
] as const)("%j is refused", ([toml, problem]) =>
  Effect.gen(function* () {
    const stage = yield* configured(() => Reply.text("Hi"), toml)
    assert.include((yield* Effect.flip(stage.start())).message, problem)
  })
)
