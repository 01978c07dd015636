import { existsSync, readdirSync, readFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as MetricState from "effect/MetricState"
import { askOwner } from "../../src/daemon/client.ts"
import { Reply, type Script } from "../../src/testing/index.ts"
import { eventually } from "../agent/stage.ts"
import { delegate, logIn, makeDaemon, obedient } from "./peer.ts"

type Peer = Effect.Effect.Success<ReturnType<typeof logIn>>

/** The `done` of a task, or its `error`. */
const outcome = (peer: Peer, frame: object) =>
  Effect.flatMap(peer.ask(frame), (reply) =>
    reply.type === "error" ? Effect.succeed(reply) : peer.take({ type: "done", id: reply.id })
  )

describe("the queue", () => {
  it.scopedLive(
    "gives tenants turns, refuses a flood and not its neighbour, and lets a waiting task be cancelled",
    () =>
      Effect.gen(function* () {
        const { peer, task, model, home } = yield* makeDaemon(obedient, { maxTasks: 1, maxQueued: 4 })
        const send = (name: string) => peer.ask({ ...task(name, name), tenant: name[0] })
        expect((yield* peer.ask(task("first", "hang"))).queued).toBeUndefined()
        for (const name of ["a1", "a2", "a3", "a4"]) expect((yield* send(name)).queued).toBe(true)
        expect(yield* send("a5")).toMatchObject({ error: "QueueFull", message: expect.stringContaining("max_queued") })
        for (const name of ["b1", "b2"]) yield* send(name)
        expect((yield* send("b2")).error).toBe("SessionBusy")
        expect(yield* peer.ask({ type: "status" })).toMatchObject({ tasks: 1, queued: 6 })
        const gauge = Metric.gauge("subagent.tasks.queued", { description: "Tasks that wait for their turn" })
        expect((yield* Metric.value(gauge)).value).toBe(6)

        expect((yield* peer.ask({ type: "cancel", session_id: "a2" })).stopped).toBe(true)
        expect(peer.all("done")).toMatchObject([{ session_id: "a2", status: "cancelled" }])
        yield* peer.ask({ type: "cancel", session_id: "first" })
        yield* peer.take({ type: "done", session_id: "a4" })
        const prompts = model.requests.map(({ prompt }) => prompt).filter((prompt) => prompt !== "hang")
        expect([prompts, readdirSync(`${home}/tasks`)]).toEqual([["a1", "b1", "a3", "b2", "a4"], []])
      })
  )
})

it.scopedLive("the metrics count running turns, outcomes, provider errors and refusals", () =>
  Effect.gen(function* () {
    const script: Script = (request) => (request.prompt === "fail" ? Reply.error(401, "no") : obedient(request))
    const { peer, task } = yield* makeDaemon(script)
    const totals = () =>
      ["turns.running", "root_outcomes", "provider_errors", "tasks.refused"].map((name) => {
        const state = Metric.unsafeSnapshot().find(
          ({ metricKey }) => metricKey.name === `subagent.${name}`
        )?.metricState
        if (MetricState.isGaugeState(state)) return Number(state.value)
        return MetricState.isFrequencyState(state) ? [...state.occurrences.values()].reduce((a, b) => a + b, 0) : 0
      })
    const before = totals()
    const change = () => totals().map((total, index) => total - before[index]!)
    peer.send(task("s", delegate("hang")))
    yield* peer.take({ type: "worker_delta" })
    yield* peer.ask(task("s", "busy"))
    yield* outcome(peer, task("other", "fail"))
    expect(change()).toEqual([2, 1, 1, 1])
    yield* peer.ask({ type: "cancel", session_id: "s" })
    expect(change()).toEqual([0, 2, 1, 1])
  })
)

describe("a task_id", () => {
  it.scopedLive("runs once, whether it comes again at once, after its end, or after its session has gone", () =>
    Effect.gen(function* () {
      const { peer, workspace, model, home } = yield* makeDaemon()
      const frame = { type: "task", cwd: workspace, prompt: "private words", task_id: "../t" }
      const [first, second] = yield* Effect.zip(peer.ask(frame), peer.ask(frame), { concurrent: true })
      const { session_id } = first
      expect([first.task_id, second]).toMatchObject(["../t", { type: "accepted", session_id, duplicate: true }])
      const done = yield* peer.take({ type: "done" })
      expect(yield* outcome(peer, { ...frame, session_id })).toEqual({ ...done, id: expect.anything() })
      for (const other of [{ prompt: "other" }, { session_id: "other" }])
        expect((yield* peer.ask({ ...frame, ...other })).error).toBe("TaskIdUsed")

      yield* peer.ask({ type: "delete", session_id })
      expect((yield* peer.ask(frame)).message).toContain("has been deleted")
      const [receipt] = readdirSync(`${home}/tasks/ended`)
      expect(readFileSync(`${home}/tasks/ended/${receipt}`, "utf8")).not.toContain("private")
      expect(model.requests).toHaveLength(1)
      expect((yield* outcome(peer, { ...frame, tenant: "other" })).status).toBe("ok")
    })
  )
})

describe("tenants", () => {
  it.scopedLive("cannot continue one another's sessions", () =>
    Effect.gen(function* () {
      const { peer, task, agent } = yield* makeDaemon()
      yield* outcome(peer, { ...task("a", "hi"), tenant: "a" })
      yield* outcome(peer, task("none", "hi"))
      for (const [session, tenant] of [
        ["a", "b"],
        ["a", undefined],
        ["none", "a"]
      ] as const) {
        expect((yield* peer.ask({ ...task(session, "hi"), tenant })).error).toBe("NotPermitted")
        expect((yield* Effect.flip(agent.run({ sessionId: session, prompt: "hi", tenant })))._tag).toBe("NotPermitted")
      }
      expect((yield* outcome(peer, { ...task("a", "again"), tenant: "a" })).answer).toBe("echo: again")
    })
  )

  it.scopedLive("share no memory", () =>
    Effect.gen(function* () {
      const script: Script = ({ prompt, tools, results, system }) => {
        if (tools.length === 0) return Reply.text("- The build needs a unicorn.")
        if (prompt === "work") return results.length === 0 ? Reply.call("glob", { pattern: "*" }) : Reply.text("ok")
        return Reply.text(`${system.includes("unicorn")}`)
      }
      const { peer, task, agent } = yield* makeDaemon(script, { memory: true })
      yield* outcome(peer, { ...task("s", "work"), tenant: "a" })
      yield* agent.drain
      const knows = (tenant?: string) => outcome(peer, { ...task(`of-${tenant}`, "recall"), tenant })
      const answers = yield* Effect.forEach(["a", "b", undefined], knows)
      expect(answers.map(({ answer }) => answer)).toEqual(["true", "false", "false"])
    })
  )
})

describe("a task's terms", () => {
  it.scopedLive("choose its model and its workers', for that task alone and never over child_model", () =>
    Effect.gen(function* () {
      for (const childModel of [undefined, "small"]) {
        const { peer, task, model } = yield* makeDaemon(obedient, { childModel, modelAliases: { deep: "large" } })
        yield* outcome(peer, { ...task("s", delegate("hi")), model: "deep" })
        yield* outcome(peer, task("s", "hi"))
        expect(model.requests.map(({ model }) => model)).toEqual(["large", childModel ?? "large", "large", "scripted"])
      }
    })
  )

  it.scopedLive("narrow the token budget for that task with its workers, and cannot widen it", () =>
    Effect.gen(function* () {
      const tokens = { input_tokens: 90, output_tokens: 10 }
      const script: Script = ({ prompt, tools, messages }) => {
        if (tools.length === 0) return Reply.text("enough", { tokens })
        return prompt === "job"
          ? Reply.call("glob", { pattern: `${messages.length}` }, { tokens })
          : Reply.call("subagent", { prompt: "job" }, { tokens })
      }
      const { peer, task } = yield* makeDaemon(script, { tokenBudget: 100_000 })
      expect((yield* peer.ask({ ...task("s", "go"), token_budget: 100_001 })).error).toBe("NotPermitted")
      expect((yield* peer.ask({ ...task("s", "go"), token_budget: 0 })).error).toBe("BadFrame")
      for (let turn = 0; turn < 2; turn++) {
        const done = yield* outcome(peer, { ...task("s", "go"), token_budget: 1000 })
        expect(done).toMatchObject({ status: "ok", stop: "budget" })
        expect((done.usage as { requests: number }).requests).toBeOneOf([7, 8, 9, 10])
      }
    })
  )

  it.scopedLive("put the turn in the caller's trace, and its names on every line", () =>
    Effect.gen(function* () {
      const { peer, task, home } = yield* makeDaemon()
      const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
      const frame = { ...task("s", delegate("hi")), task_id: "t", tenant: "a" }
      expect((yield* peer.ask({ ...frame, traceparent: trace })).message).toContain("traceparent")
      yield* outcome(peer, { ...frame, traceparent: `00-${trace}-00f067aa0ba902b7-01` })
      const logged = () =>
        (existsSync(`${home}/logs`) ? readdirSync(`${home}/logs`) : [])
          .flatMap((file) => readFileSync(`${home}/logs/${file}`, "utf8").split("\n").slice(0, -1))
          .filter((line) => line.includes("root=s"))
      yield* eventually(() => logged().some((line) => line.includes("slot closed")))
      const lines = logged()
      for (const line of lines)
        for (const field of [`trace=${trace}`, "task=t", "tenant=a"]) expect(line).toContain(field)
    })
  )
})

describe("an interactive task", () => {
  const asking: Script = (request) => {
    if (request.prompt !== "job" || request.results.length > 0) return obedient(request)
    return request.tools.includes("ask")
      ? Reply.call("ask", { question: "May I?", grant: "network" })
      : Reply.text("nobody to ask")
  }

  it.scopedLive("has its question put to a late follower too, and answered over the private socket", () =>
    Effect.gen(function* () {
      const { peer, task, agent, address } = yield* makeDaemon(asking, { allowGrants: true })
      expect((yield* outcome(peer, task("s", delegate("job")))).answer).toContain("nobody to ask")
      peer.send({ ...task("s", delegate("job")), interactive: true })
      const question = yield* peer.take({ type: "question" })
      expect(question).toMatchObject({
        worker: expect.stringMatching(/^sa-/),
        text: "May I?",
        grant: { network: true }
      })
      const late = yield* logIn(address)
      late.send({ type: "follow", session_id: "s" })
      expect(yield* late.take({ type: "question" })).toEqual(question)

      const answer = {
        type: "answer",
        session_id: "s",
        question_id: question.question_id as string,
        text: "Do",
        allow: true
      } as const
      expect((yield* askOwner(agent.home, answer))?.type).toBe("answer_ok")
      expect((yield* peer.take({ type: "answered" })).outcome).toBe("answered")
      const { answer: result } = JSON.parse((yield* peer.take({ type: "done" })).answer)
      expect(JSON.parse(result)).toEqual({ answer: "Do", granted: true })
      expect((yield* peer.ask(answer)).error).toBe("UnknownQuestion")
    })
  )

  it.scopedLive("cannot be granted more than the daemon's tier, unless the operator allows it", () =>
    Effect.gen(function* () {
      const { peer, task } = yield* makeDaemon(asking)
      const done = yield* outcome(peer, { ...task("s", delegate("job")), interactive: true })
      expect([done.answer, peer.all("question")]).toEqual([expect.stringContaining("NotPermitted"), []])
    })
  )
})
