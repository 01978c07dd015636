import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { delegateOnce, makeStage, nextEvent } from "./stage.ts"

it.scopedLive("verify catches a scripted model that claims a fix it did not make", () =>
  Effect.gen(function* () {
    const { start, workspace } = yield* makeStage(
      delegateOnce({ verify: "cat fixed" }, ({ latest, results }) =>
        latest.includes("No such file") && results.length === 0
          ? Reply.call("write", { path: "fixed", content: "x" })
          : Reply.text("All tests pass.")
      )
    )
    const { answer } = yield* (yield* start()).run({ prompt: "root", cwd: workspace })
    expect(JSON.parse(answer)).toMatchObject({
      verify: { command: "cat fixed", exit_code: 0, attempts: 2 },
      evidence: { files_edited: ["fixed"], commands: [{ exit_code: 1 }, { exit_code: 0 }] }
    })
  })
)

it.scopedLive("a fork's first request extends its parent's last, on its parent's model", () =>
  Effect.gen(function* () {
    const { start, workspace, model } = yield* makeStage(({ latest, results, body }) => {
      if (latest.includes("the job")) return Reply.text("forked")
      if (results.length === 0) return Reply.call("write", { path: "a", content: "a secret word" })
      return body.includes("the job")
        ? Reply.text(results[1]!.text)
        : Reply.call("subagent", { prompt: "the job", context: "fork" })
    })
    const { answer } = yield* (yield* start({ childModel: "small" })).run({ prompt: "root", cwd: workspace })
    expect([JSON.parse(answer).answer, model.rejections]).toEqual(["forked", []])
    const [parent, child] = model.requests.slice(1, 3).map(({ body }) => JSON.parse(body))
    expect([child.model, child.tools]).toEqual([parent.model, parent.tools])
    expect(child.messages.slice(2, parent.messages.length)).toEqual(parent.messages.slice(2))
  })
)

it.scopedLive("model picks among the operator's aliases, and is offered only when there are any", () =>
  Effect.gen(function* () {
    const { start, workspace, model } = yield* makeStage(delegateOnce({ model: "Fast" }, () => Reply.text("done")))
    const run = (modelAliases: Record<string, string>) =>
      Effect.flatMap(start({ modelAliases }), (agent) => agent.run({ prompt: "root", cwd: workspace }))
    expect((yield* run({})).answer).toContain("there is no choice of model")
    expect(model.requests[0]!.body).not.toContain('"model":{')
    expect((yield* run({ slow: "large" })).answer).toContain("use one of slow")
    yield* run({ fast: "small" })
    expect(model.requests.at(-1)!.body).toContain("One of: fast")
    expect(JSON.parse(model.requests.findLast(({ prompt }) => prompt === "job")!.body).model).toBe("small")
  })
)

it.scopedLive("a turn can leave a background worker running, for a cancel to stop or the next turn to hear of", () =>
  Effect.gen(function* () {
    const mayAnswer = yield* Effect.makeLatch()
    const { start, workspace, model } = yield* makeStage(({ prompt, latest, messages }) => {
      if (prompt === "job") return Effect.as(mayAnswer.await, Reply.text("found it"))
      return latest === "start" && messages.at(-1)?.role === "user"
        ? Reply.call("subagent", { prompt: "job", background: true, isolation: "none" })
        : Reply.text("ok")
    })
    const agent = yield* start()
    const turn = (prompt: string) => agent.run({ sessionId: "s", prompt, cwd: workspace, leavesBackground: true })
    yield* turn("start")
    expect([yield* agent.cancel("s"), yield* agent.cancel("s")]).toEqual([true, false])
    yield* turn("start")
    yield* Effect.zipRight(
      yield* nextEvent(agent, "s", (event) => event.type === "worker" && event.row.status === "done").pipe(
        Effect.tap(mayAnswer.open)
      ),
      turn("next")
    )
    expect(model.requests.at(-1)!.body).toMatch(/ChildCancelled.*found it/)
  })
)

describeFenced("a grant", () => {
  const granting = Effect.fnUntraced(function* (mayWiden: boolean, grant: (base: string) => string, command: string) {
    const bash = Reply.call("bash", { command })
    const stage = yield* makeStage(
      delegateOnce(
        {},
        ({ results }) =>
          [bash, Reply.call("ask", { question: "?", grant: grant(stage.userHome) }), bash][results.length] ??
          Reply.text(results[1]!.text)
      ),
      { SUBAGENT_SANDBOX: "read-only" }
    )
    mkdirSync(`${stage.userHome}/data`)
    mkdirSync(`${stage.workspace}/out`)
    writeFileSync(`${stage.userHome}/data/a`, "a")
    symlinkSync(`${stage.userHome}/data`, `${stage.workspace}/link`)
    const agent = yield* stage.start()
    const shown: Array<unknown> = []
    yield* agent.attend("s", { mayWiden })
    yield* agent.listen("s", (event) => {
      if (event.type !== "question") return
      shown.push(event.grant)
      Effect.runFork(agent.answer("s", { question_id: event.question_id, allow: true }))
    })
    const result = JSON.parse((yield* agent.run({ sessionId: "s", prompt: "root", cwd: stage.workspace })).answer)
    return {
      ...stage,
      shown,
      result,
      codes: result.evidence.commands.map(({ exit_code }: { exit_code: number }) => exit_code)
    }
  })

  it.scopedLive("opens the place that a link really leads to, and the person is shown that place", () =>
    Effect.gen(function* () {
      const { shown, codes, userHome } = yield* granting(true, () => "read:link", "cat link/a")
      expect([shown, codes]).toEqual([[{ read: `${userHome}/data` }], [1, 0]])
    })
  )

  it.scopedLive("lets a read-only worker write that one path, and the change is recorded", () =>
    Effect.gen(function* () {
      const { codes, result, workspace } = yield* granting(true, () => "write:out", "echo x > other; echo x > out/a")
      expect([codes, result.evidence.files_edited]).toEqual([[1, 0], ["out/a"]])
      expect([readFileSync(`${workspace}/out/a`, "utf8"), existsSync(`${workspace}/other`)]).toEqual(["x\n", false])
    })
  )

  it.scopedLive.each(["network", "write:out", "read:link"])("of %s is not even asked for past the ceiling", (grant) =>
    Effect.gen(function* () {
      const { shown, result } = yield* granting(false, () => grant, "true")
      expect([shown, result.answer]).toEqual([[], expect.stringContaining("more than the operator lets")])
    })
  )
})
