// The servers are real. The model is not trained: see scripts/real/model.ts for what it does.
import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { assert, beforeAll, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { cues, noTask } from "../../scripts/real/model.ts"
import { startLlama, startOllama } from "../../scripts/real/servers.ts"
import { strictJinja } from "../../scripts/real/templates.ts"
import { Agent, type AgentEvent, type AgentOptions } from "../../src/node.ts"
import { temporaryFolder } from "../agent/stage.ts"

const window = 16_384
const origins = { llama: "", strict: "", ollama: "" }

beforeAll(async () => {
  const scope = Effect.runSync(Scope.make())
  const close = () => Effect.runPromise(Scope.close(scope, Exit.void))
  const all = { llama: startLlama(window), strict: startLlama(window, strictJinja), ollama: startOllama(window) }
  const started = Scope.extend(Effect.all(all, { concurrency: 3 }), scope)
  Object.assign(origins, await Effect.runPromise(Effect.onError(started, () => Effect.promise(close))))
  return close
})

const ways = {
  "Chat Completions": (origin: string) => ({ SUBAGENT_MODEL: "tiny", SUBAGENT_BASE_URL: `${origin}/v1` }),
  Messages: (origin: string) => ({
    SUBAGENT_MODEL: "anthropic/tiny",
    ANTHROPIC_BASE_URL: origin,
    ANTHROPIC_API_KEY: "none"
  }),
  Responses: (origin: string) => ({
    SUBAGENT_MODEL: "openai/tiny",
    OPENAI_BASE_URL: `${origin}/v1`,
    OPENAI_API_KEY: "none"
  }),
  "ollama/": (origin: string) => ({ SUBAGENT_MODEL: "ollama/tiny", OLLAMA_HOST: origin })
}

/** Each use has an agent of its own, so whatever a later one knows has come from the disk. */
const stage = Effect.fnUntraced(function* (
  env: Record<string, string>,
  notes: string | Buffer,
  options: AgentOptions = {}
) {
  const [home, cwd] = [yield* temporaryFolder, yield* temporaryFolder]
  writeFileSync(join(cwd, "notes.txt"), notes)
  const layer = Agent.layerWith({ env: { ...env, HOME: home, PATH: process.env.PATH }, memory: false, ...options })
  const events: Array<AgentEvent> = []
  const run = (prompt: string) =>
    Effect.provide(Agent.run({ prompt, cwd, sessionId: "real", onEvent: (event) => events.push(event) }), layer)
  const asParent = <A, E>(work: (...args: Parameters<Parameters<Agent["Type"]["use"]>[1]>) => Effect.Effect<A, E>) =>
    Effect.provide(
      Effect.flatMap(Agent, (agent) => agent.use({ sessionId: "real", cwd }, work)),
      layer
    )
  return { cwd, run, asParent, retries: () => events.filter(({ type }) => type === "retry") }
})

const onePixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="

const lines = (count: number): string => "a line of no interest\n".repeat(count)

describe.each([
  ["llama", "Chat Completions"],
  ["llama", "Messages"],
  ["llama", "Responses"],
  ["ollama", "ollama/"],
  ["ollama", "Chat Completions"]
] as const)("%s through %s", (server, way) => {
  const on = (notes: string | Buffer, options?: AgentOptions) => stage(ways[way](origins[server]), notes, options)

  it.scopedLive("a model that takes no images is told so, and goes on", () =>
    Effect.gen(function* () {
      const { run, retries } = yield* on(Buffer.from(onePixel, "base64"))
      // llama.cpp refuses the image, and Ollama says beforehand what its model takes.
      assert.deepStrictEqual(
        [(yield* run(cues.read)).answer, retries().length],
        ["Finished.", server === "llama" ? 1 : 0]
      )
    })
  )

  it.scopedLive("a delegation carries a file's word to the root in four requests, with no retry", () =>
    Effect.gen(function* () {
      const { run, retries } = yield* on(cues.secret)
      const { answer, usage } = yield* run(cues.delegate)
      assert.deepStrictEqual([answer, usage.requests, retries()], [cues.secret, 4, []])
      assert.notProperty(usage, "cost_usd")
      // Ollama does not report what it had cached.
      if (server === "llama") assert.isAbove(usage.cached_tokens ?? 0, usage.input_tokens * 0.65)
    })
  )

  it.scopedLive("a timeout stops a reply that has no end", () =>
    Effect.gen(function* () {
      // Ollama can hang for good when a client leaves a fast stream, so the other tests keep theirs.
      const origin = server === "ollama" ? yield* startOllama(window) : origins.llama
      const { asParent } = yield* stage(ways[way](origin), cues.secret, { maxOutputTokens: window })
      const late = yield* Effect.flip(
        asParent(({ id }, parent) => parent.subagent(id, { prompt: cues.ramble, timeout_s: 1.5 }))
      )
      assert.strictEqual(late._tag, "ChildTimedOut")
      if (server === "ollama") return
      const next = yield* asParent(({ id }, parent) => parent.subagent(id, { prompt: cues.read }))
      assert.strictEqual(next.answer, cues.secret)
    })
  )

  it.scopedLive("a retained worker resumes with its history after a restart", () =>
    Effect.gen(function* () {
      const { asParent, cwd } = yield* on(cues.secret)
      const worker = yield* asParent(({ id }, parent) => parent.subagent(id, { prompt: cues.read, retained: true }))
      rmSync(join(cwd, "notes.txt"))
      const outcome = yield* asParent(({ id }, parent) =>
        Effect.zipRight(
          parent.send(id, { to: worker.id, message: "Again?", trigger: true }),
          parent.result(id, { id: worker.id, wait_s: 50 })
        )
      )
      assert.deepInclude(outcome, { answer: cues.secret, turn: 2, rounds: 1 })
    })
  )

  it.scopedLive("a read that is larger than the window is cut to fit before it is sent", () =>
    Effect.gen(function* () {
      const { run } = yield* on(`${cues.secret}\n${lines(1500)}`)
      const { answer, usage } = yield* run(cues.read)
      assert.deepStrictEqual([answer, usage.requests], [cues.secret, 2])
    })
  )

  it.scopedLive("a task that is larger than the window fails, and the error names the window", () =>
    Effect.gen(function* () {
      const { run } = yield* on("")
      const error = yield* Effect.flip(run(`${cues.read}\n${lines(1000)}`))
      assert.include(error.message, `context window is ${window} tokens`)
    })
  )

  it.scopedLive("a history that outgrows the window is compacted, and the latest prompt stays", () =>
    Effect.gen(function* () {
      const { run } = yield* on(cues.secret)
      assert.strictEqual((yield* run(lines(250))).answer, noTask)
      assert.strictEqual((yield* run(`${cues.read}\n${lines(250)}`)).answer, cues.secret)
    })
  )

  it.scopedLive("a reply that reaches the output limit is marked as such", () =>
    Effect.gen(function* () {
      const { run } = yield* on("", { maxOutputTokens: 20 })
      assert.strictEqual((yield* run(cues.ramble)).stop, "output_limit")
    })
  )

  it.scopedLive("a reply that fills the window is marked likewise", () =>
    Effect.gen(function* () {
      const { usage } = yield* (yield* on("")).run("Hello")
      const { run } = yield* on("", { maxOutputTokens: 400 })
      const room = window - usage.input_tokens - 200
      const filled = yield* run(cues.ramble + "x".repeat(room))
      assert.strictEqual(filled.stop, "output_limit")
      assert.isBelow(filled.usage.output_tokens, 400)
    })
  )

  it.scopedLive("a long call finishes, although Ollama says nothing for longer than the stall limit", () =>
    Effect.gen(function* () {
      const { run, retries, cwd } = yield* on("", server === "ollama" ? { stall: "0.01" } : {})
      assert.deepStrictEqual([(yield* run(cues.write)).answer, retries()], ["Finished.", []])
      assert.include(readFileSync(join(cwd, "long.txt"), "utf8"), "(line 79)")
    })
  )
})

it.scopedLive.each(["Chat Completions", "Messages", "Responses"] as const)(
  "a template that wants roles to alternate takes the last round's note, and the next turn, through %s",
  (way) =>
    Effect.gen(function* () {
      const { run } = yield* stage(ways[way](origins.strict), cues.secret, { maxRounds: 2 })
      assert.deepInclude(yield* run(cues.read), { answer: cues.secret, stop: "round_limit" })
      assert.strictEqual((yield* run("Again?")).answer, cues.secret)
    })
)

it.scopedLive("context_tokens gives Ollama a larger window", () =>
  Effect.gen(function* () {
    const { run } = yield* stage(ways["ollama/"](origins.ollama), cues.secret, { contextTokens: 2 * window })
    assert.strictEqual((yield* run(`${cues.read}\n${lines(600)}`)).answer, cues.secret)
  })
)
