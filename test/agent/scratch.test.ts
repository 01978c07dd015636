import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply, type ScriptedRequest } from "../../src/testing/index.ts"
import { makeStage } from "./stage.ts"

const scratchIn = (text = ""): string => /Your scratch folder is (\S+)\. /.exec(text)?.[1] ?? "untold"
const scratchOf = ({ messages }: ScriptedRequest): string => scratchIn(messages[0]?.text)

it.scopedLive("ten workers each cite a report of their own, which the parent and the person can read", () =>
  Effect.gen(function* () {
    const jobs = Array.from({ length: 10 }, (_, n) => `job-${n}`)
    const { start, workspace, model } = yield* makeStage((request) => {
      const { prompt, results } = request
      if (prompt !== "root") {
        const path = `${scratchOf(request)}/report.md`
        return results.length === 0 ? Reply.call("write", { path, content: `${prompt}\n` }) : Reply.text(path)
      }
      if (results.length === 0) return Reply.calls(jobs.map((prompt) => ({ name: "subagent", args: { prompt } })))
      const paths = results.slice(0, 10).map(({ text }) => JSON.parse(text).answer)
      return results.length === 10
        ? Reply.call("bash", { command: `cat ${paths.join(" ")}` })
        : Reply.text(paths.join())
    })
    const { answer } = yield* (yield* start()).run({ prompt: "root", cwd: workspace, sandbox: "read-only" })
    expect(answer.split(",").map((path) => readFileSync(path, "utf8").trim())).toEqual(jobs)
    expect(model.requests.at(-1)?.results.at(-1)?.text).toContain(jobs.join("\n"))
    expect(new Set(model.requests.filter(({ prompt }) => prompt !== "root").map(({ system }) => system)).size).toBe(1)
  })
)

it.scopedLive("a parent passes a file to its worker", () =>
  Effect.gen(function* () {
    const { start, workspace } = yield* makeStage(({ prompt, results, system }) => {
      const last = results.at(-1)?.text
      if (prompt !== "root") return last ? Reply.text(last) : Reply.call("bash", { command: `cat ${prompt}` })
      const path = `${scratchIn(system)}/input.txt`
      if (results.length === 0) return Reply.call("write", { path, content: "the input" })
      return results.length === 1 ? Reply.call("subagent", { prompt: path }) : Reply.text(last ?? "")
    })
    expect((yield* (yield* start()).run({ prompt: "root", cwd: workspace })).answer).toContain("the input")
  })
)

it.scopedLive("a worker has the same scratch after a restart, until it is deleted with its descendants'", () =>
  Effect.gen(function* () {
    const { start, workspace, home, model } = yield* makeStage((request) => {
      const { prompt, latest, messages } = request
      const path = `${scratchOf(request)}/kept.txt`
      const last = messages.at(-1)
      if (last?.role === "tool") return Reply.text(last.text)
      if (prompt === "branch") return Reply.call("subagent", { prompt: "leaf" })
      return latest.endsWith("again")
        ? Reply.call("read", { path })
        : Reply.call("write", { path, content: "from before" })
    })
    const target = { sessionId: "s", cwd: workspace }
    const first = yield* start()
    yield* first.use(target, (_, delegation) =>
      Effect.zipRight(
        delegation.subagent("s", { prompt: "job", name: "keeper", retained: true }),
        delegation.subagent("s", { prompt: "branch", name: "branch" })
      )
    )
    yield* first.closeAll
    const [keeper = "", leaf = ""] = ["job", "leaf"].map((job) =>
      scratchOf(model.requests.find(({ prompt }) => prompt === job)!)
    )

    yield* (yield* start()).use(target, (_, delegation) =>
      Effect.gen(function* () {
        const { id } = yield* delegation.send("s", { to: "keeper", message: "again", trigger: true })
        expect(JSON.stringify(yield* delegation.result("s", { id, wait_s: 30 }))).toContain("from before")
        expect(
          new Set(model.requests.filter(({ prompt }) => prompt === "job").map(({ messages }) => messages[0]?.text)).size
        ).toBe(1)
        expect(readFileSync(join(home, `sessions/s/${id}.transcript.jsonl`), "utf8")).not.toContain("Your scratch")

        expect([keeper, leaf].map(existsSync)).toEqual([true, true])
        yield* delegation.delete("s", "branch")
        expect([keeper, leaf].map(existsSync)).toEqual([true, false])
        yield* delegation.delete("s", "keeper")
        expect(existsSync(keeper)).toBe(false)
      })
    )
  })
)
