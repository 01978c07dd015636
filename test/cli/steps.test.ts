import { existsSync, readFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { eventually } from "../agent/stage.ts"
import { call, contents, obedient } from "../sessions/home.ts"
import { delegating, makeCli } from "./command.ts"

it.scopedLive("show knows a failed worker at depth 3 and its steps, after every slot has been reused", () =>
  Effect.gen(function* () {
    const { start, workspace, home, json, subagent } = yield* makeCli((request) => {
      if (request.prompt !== "deep") return obedient(request)
      const steps = [
        Reply.call("write", { path: "a.txt", content: "x" }),
        Reply.call("bash", { command: "rev <<< tuptuo; exit 3" })
      ]
      return steps[request.results.length] ?? Reply.error(401, "no")
    })
    const nested = [{ prompt: "deep", name: "deep" }, {}, {}].reduce(
      (prompt, args) => call("subagent", { prompt, ...args }),
      ""
    )
    yield* Effect.scoped(
      Effect.gen(function* () {
        const agent = yield* start()
        for (const prompt of [nested, ...Array(9).fill(call("subagent", { prompt: "other" }))]) {
          yield* agent.run({ sessionId: "s", prompt, cwd: workspace })
        }
      })
    )
    expect(yield* json("show", "deep", "--steps")).toMatchObject({
      status: "failed",
      steps: [
        { tool: "write", outcome: "ok", elapsed_s: expect.any(Number), evidence: { files_edited: ["a.txt"] } },
        { tool: "bash", evidence: { commands: [{ exit_code: 3 }] } }
      ]
    })
    expect((yield* subagent(["show", "deep", "--steps"])).stdout).toMatch(
      /turn 1 +ok .*write {"path":"a.txt".*\n +edited a.txt/
    )
    expect((yield* json("show", "s", "--steps")).steps).toHaveLength(10)
    const logs = Object.entries(contents(`${home}/sessions/s`)).filter(([name]) => name.endsWith(".work.jsonl"))
    expect(logs.map(([, text]) => text).join()).not.toMatch(/output\\n/)
  })
)

it.scopedLive("a worker whose process was killed keeps its evidence, and shows the step that it was in", () =>
  Effect.gen(function* () {
    const steps = [
      Reply.call("write", { path: "a.txt", content: "x" }),
      Reply.call("bash", { command: "touch began; sleep 600" })
    ]
    const { spawned, workspace, home, json, subagent, seed } = yield* makeCli(
      delegating({ name: "w" }, ({ results }) => steps[results.length]!)
    )
    const { child, ended } = yield* spawned(["run", "go", "--session", "s"], { input: "" })
    yield* eventually(() => existsSync(`${workspace}/began`))
    child.kill("SIGKILL")
    yield* ended

    const outcome = { error: "ChildInterrupted", evidence: { files_edited: ["a.txt"] } }
    expect(yield* json("show", "w")).toMatchObject({ status: "interrupted", outcome })
    expect((yield* subagent(["show", "w", "--steps"])).stdout).toMatch(/interrupted +- +bash/)
    yield* seed("s", "again")
    expect(readFileSync(`${home}/sessions/s/transcript.jsonl`, "utf8")).toMatch(/ChildInterrupted.*a\.txt/)
  })
)
