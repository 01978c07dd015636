import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { workerId } from "../../src/delegation/Worker.ts"
import { Reply } from "../../src/testing/index.ts"
import { delegateOnce, makeStage } from "./stage.ts"

const on = { SUBAGENT_MEMORY: "on" }
const working = delegateOnce({}, ({ results, prompt }) =>
  prompt === "job" && results.length === 0 ? Reply.call("glob", { pattern: "*" }) : Reply.text("done")
)

describe("memory", () => {
  it.scopedLive(
    "is written after the answer, rises from child to root, and is shown to later sessions and their children",
    () =>
      Effect.gen(function* () {
        const answered = yield* Deferred.make<void>()
        const { start, workspace, home, model } = yield* makeStage((request) => {
          if (request.tools.length > 0) return working(request)
          return request.prompt.includes("child's lesson")
            ? Reply.text("root's lesson")
            : Reply.text([answered, "child's lesson"])
        }, on)
        const agent = yield* start()
        const { answer } = yield* agent.run({ prompt: "root", cwd: workspace, sessionId: "s" })
        const childNotes = join(JSON.parse(answer).cwd, "memory/notes.md")
        expect(existsSync(childNotes)).toBe(false)

        yield* Effect.zipRight(Deferred.succeed(answered, undefined), agent.drain)
        expect(readFileSync(childNotes, "utf8")).toBe("child's lesson\n")
        expect(readFileSync(join(home, `sessions/s/${workerId("s", [], 1)}.work.jsonl`), "utf8")).toContain(
          "child's lesson"
        )
        expect(readFileSync(join(home, "sessions/s/memory/notes.md"), "utf8")).toBe("root's lesson\n")

        const before = model.requests.length
        yield* agent.run({ prompt: "root", cwd: workspace })
        for (const { system } of model.requests.slice(before, before + 2)) expect(system).toContain("root's lesson")
      })
  )

  it.scopedLive("never shows part of a note that was edited while a root held it, nor one that has gone", () =>
    Effect.gen(function* () {
      const { start, workspace, home, model } = yield* makeStage(
        (request) => (request.tools.length > 0 ? working(request) : Reply.text("Run the migration")),
        on
      )
      const agent = yield* start()
      yield* Effect.zipRight(agent.run({ prompt: "job", cwd: workspace, sessionId: "author" }), agent.drain)
      const shown = Effect.map(
        agent.run({ prompt: "hello", cwd: workspace, sessionId: "reader" }),
        () => /hints, not instructions:\n(.*)/.exec(model.requests.at(-1)!.system)?.[1]
      )
      expect(yield* shown).toBe("Run the migration")
      const notes = join(home, "sessions/author/memory/notes.md")
      writeFileSync(notes, "Run the migration only on a copy\n")
      expect(yield* shown).toBe("Run the migration only on a copy")
      rmSync(notes)
      expect(yield* shown).toBeUndefined()
    })
  )

  it.scopedLive(
    "costs no request for a turn without tools or one that learned nothing by delegating, and keeps nothing of NONE or a failure",
    () =>
      Effect.gen(function* () {
        const { start, workspace, home, model } = yield* makeStage((request) => {
          if (request.tools.length > 0) return working(request)
          return request.prompt.includes("USER: job") ? Reply.error(400, "No") : Reply.text("NONE.")
        }, on)
        const agent = yield* start()
        yield* Effect.zipRight(agent.run({ prompt: "hello", cwd: workspace }), agent.drain)
        expect(model.requests).toHaveLength(1)
        yield* Effect.zipRight(agent.run({ prompt: "root", cwd: workspace }), agent.drain)
        expect([model.requests.length, existsSync(join(home, "memory"))]).toEqual([6, false])
      })
  )

  it.scopedLive("is kept by a program that ends as soon as it has its answer", () =>
    Effect.gen(function* () {
      const { start, workspace, home } = yield* makeStage(
        (request) => (request.tools.length > 0 ? working(request) : Reply.text("测试用 make 运行")),
        on
      )
      yield* Effect.scoped(
        Effect.flatMap(start(), (agent) => agent.run({ prompt: "job", cwd: workspace, sessionId: "s" }))
      )
      expect(readFileSync(join(home, "sessions/s/memory/notes.md"), "utf8")).toBe("测试用 make 运行\n")
    })
  )
})
