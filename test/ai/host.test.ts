import * as LanguageModel from "@effect/ai/LanguageModel"
import * as Tool from "@effect/ai/Tool"
import * as Toolkit from "@effect/ai/Toolkit"
import { describe, expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { languageModelHost, SubagentToolkit, subagentHandlers } from "../../src/ai.ts"
import { memoryStore, type Store, WorkerStore } from "../../src/delegation/WorkerStore.ts"
import { Delegation, StorageFailed, subagent } from "../../src/index.ts"
import { Reply, type Script, ScriptedModel } from "../../src/testing/index.ts"
import { providers } from "./providers.ts"

const Work = Toolkit.make(Tool.make("double", { parameters: { n: Schema.Number }, success: Schema.Number }))

describe.each(["openai", "anthropic"] as const)("on @effect/ai-%s", (provider) => {
  const setUp = Effect.fnUntraced(function* (script: Script, options = {}) {
    const model = yield* ScriptedModel.serve(script)
    const context = yield* Layer.build(
      subagentHandlers("main").pipe(
        Layer.provideMerge(Delegation.layerWith(options)),
        Layer.provide(languageModelHost({ toolkit: Work, system: "Be brief." })),
        Layer.provide(Work.toLayer({ double: ({ n }) => (n === 13 ? Effect.die("unlucky") : Effect.succeed(2 * n)) })),
        Layer.provideMerge(providers[provider](model.url))
      )
    )
    /** One round of the parent, which is the results of its calls. */
    const parent = (prompt: string) =>
      LanguageModel.generateText({ prompt, toolkit: SubagentToolkit }).pipe(
        Effect.map(({ toolResults }) => toolResults.map(({ result }) => result)),
        Effect.provide(context)
      )
    return { model, parent, delegation: Context.get(context, Delegation) }
  })

  it.scopedLive("a child uses tools, reads its mistakes, keeps its reasoning, and delegates in its turn", () =>
    Effect.gen(function* () {
      const steps = [{ n: "two" }, { n: 13 }, { n: 2 }]
      const { model, delegation } = yield* setUp(({ prompt, results, index }) => {
        if (index === 0) return Reply.call("triple")
        if (prompt === "inner") return Reply.text("deep")
        const step = steps[results.length]
        if (step) return Reply.call("double", step, { reasoning: "Hm" })
        return results.length === 3 ? Reply.call("subagent", { prompt: "inner" }) : Reply.text("done")
      })
      const result = yield* delegation.subagent("main", { prompt: "outer" })
      expect(model.rejections).toEqual([])
      expect(result).toMatchObject({ answer: "done", usage: { requests: 7 } })
      const last = model.requests.at(-1)!
      expect(last.system).toBe("Be brief.")
      expect(last.results.map(({ text }) => JSON.parse(text))).toMatchObject([
        { message: expect.stringContaining("Failed to decode") },
        { error: "ToolFailed", message: "unlucky" },
        4,
        { answer: "deep" }
      ])
    })
  )

  it.scopedLive("the round limit holds, and a message reaches a running child", () =>
    Effect.gen(function* () {
      const [asked, sent] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
      const { model, delegation } = yield* setUp(
        ({ tools, index }) =>
          tools.length === 0
            ? Reply.text("out of rounds")
            : Effect.as(Effect.zipRight(asked.open, sent.await), Reply.call("double", { n: index })),
        { maxRounds: 3 }
      )
      const call = yield* Effect.fork(delegation.subagent("main", { prompt: "loop", name: "w" }))
      yield* asked.await
      yield* delegation.send("main", { to: "w", message: "Turn left" })
      yield* sent.open
      const result = yield* Effect.merge(Fiber.join(call))
      expect(model.rejections).toEqual([])
      expect(result).toMatchObject({ answer: "out of rounds", stop: "round_limit", rounds: 3 })
      expect(model.requests[1]!.latest).toContain("Turn left")
    })
  )

  it.scopedLive("an interrupt closes the request, a cut reply says so, and a refusal has no key in it", () =>
    Effect.gen(function* () {
      const asked = yield* Effect.makeLatch()
      const { model, delegation } = yield* setUp(({ prompt }) => {
        if (prompt === "hang") return Effect.as(asked.open, Reply.hang())
        return prompt === "long" ? Reply.outputLimit("Half") : Reply.error(401, "Who are you?")
      })
      const call = yield* Effect.fork(delegation.subagent("main", { prompt: "hang" }))
      yield* asked.await
      yield* Fiber.interrupt(call)
      yield* model.requests[0]!.closed
      expect(yield* delegation.subagent("main", { prompt: "long" })).toMatchObject({ stop: "output_limit" })
      const { message } = yield* Effect.flip(delegation.subagent("main", { prompt: "refuse" }))
      expect(message).toContain("401")
      expect(message).not.toContain("must-not-leak")
    })
  )

  it.scopedLive("a parent's model gets strict schemas, our argument errors, and a follow-up's outcome", () =>
    Effect.gen(function* () {
      const { model, parent, delegation } = yield* setUp(({ prompt, latest }) => {
        if (!prompt.startsWith("[")) return Reply.text(`echo: ${latest}`)
        const [name, args] = JSON.parse(prompt)
        return Reply.call(name, args)
      })
      const call = (name: string, args: object) => Effect.map(parent(JSON.stringify([name, args])), ([only]) => only)
      expect(yield* call("subagent", { prompt: "hi", timeout_s: "soon" })).toMatchObject({ error: "InvalidArguments" })
      const blanks = { timeout_s: null, intent: null }
      expect(yield* call("subagent", { prompt: "hi", name: "w", retained: true, ...blanks })).toMatchObject({
        answer: "echo: hi"
      })
      const sent = yield* call("subagent_send", { to: "w", message: "again", trigger: true })
      yield* delegation.drain()
      expect(JSON.stringify([sent, yield* call("subagent_list", {})])).toMatch(/"messages":\["\[Outcome.*again/)

      for (const tool of model.requests.flatMap(({ body }) => JSON.parse(body).tools ?? [])) {
        const { properties, required, additionalProperties } = tool.parameters ?? tool.input_schema
        expect([required, additionalProperties]).toEqual([Object.keys(properties), false])
      }
    })
  )
})

it.scopedLive("with contextTokens, a history that nearly fills the window is summarised", () =>
  Effect.gen(function* () {
    let rounds = 0
    const model = yield* ScriptedModel.serve(({ tools }) => {
      if (tools.length === 0) return Reply.text("The numbers so far were doubled.")
      return ++rounds > 12
        ? Reply.text("done")
        : Reply.call("double", { n: rounds }, { narration: "word ".repeat(400) })
    })
    const layer = Delegation.layer.pipe(
      Layer.provide(languageModelHost({ toolkit: Work, contextTokens: 6000 })),
      Layer.provide([Work.toLayer({ double: ({ n }) => Effect.succeed(2 * n) }), providers.openai(model.url)])
    )
    const result = yield* Effect.provide(subagent("main", { prompt: "job" }), layer)
    expect([result.stop, model.rejections]).toEqual(["answered", []])
    expect(model.requests.at(-1)!.body).toContain("The numbers so far were doubled.")
  })
)

it.scopedLive("a child reads the fields of a tool's failure that is no Error", () =>
  Effect.gen(function* () {
    const Lookup = Toolkit.make(Tool.make("look", { failure: Schema.Struct({ missing: Schema.String }) }))
    const model = yield* ScriptedModel.serve(({ results: [result] }) =>
      result ? Reply.text(result.text) : Reply.call("look")
    )
    const layer = Delegation.layer.pipe(
      Layer.provide(languageModelHost({ toolkit: Lookup })),
      Layer.provide([Lookup.toLayer({ look: () => Effect.fail({ missing: "a.txt" }) }), providers.openai(model.url)])
    )
    const { answer } = yield* Effect.provide(subagent("main", { prompt: "job" }), layer)
    expect(JSON.parse(answer)).toEqual({ error: "ToolFailed", message: '{"missing":"a.txt"}' })
  })
)

it.scopedLive("with checkpoints, a turn that is continued finds its worker and starts no second one", () =>
  Effect.gen(function* () {
    const asked = yield* Effect.makeLatch()
    const model = yield* ScriptedModel.serve(({ prompt, results: [result], index }) => {
      if (prompt === "job") return index === 1 ? Effect.as(asked.open, Reply.hang()) : Reply.text("done")
      return result ? Reply.text(result.text) : Reply.call("subagent", { prompt: "job" })
    })
    const task = Effect.flatMap(Delegation, (delegation) =>
      Effect.zipRight(delegation.turn("main", "go", { taskId: "t" }), delegation.list("main"))
    )
    const on = (store: Store) =>
      Delegation.layerWith({ checkpoints: true }).pipe(
        Layer.provide([languageModelHost(), Layer.succeed(WorkerStore, store)]),
        Layer.provide(providers.openai(model.url))
      )
    const store = memoryStore()
    let isDead = false
    const whileAlive = (write: Effect.Effect<void, StorageFailed>) =>
      Effect.suspend(() => (isDead ? new StorageFailed({ path: "", reason: "dead" }) : write))
    const mortal: Store = {
      ...store,
      append: (log, lines) => whileAlive(store.append(log, lines)),
      remove: (log) => whileAlive(store.remove(log))
    }
    const first = yield* Effect.fork(Effect.provide(task, on(mortal)))
    yield* asked.await
    isDead = true
    yield* Fiber.interrupt(first)

    expect((yield* Effect.provide(task, on(store))).workers).toMatchObject([{ status: "done" }])
  })
)
