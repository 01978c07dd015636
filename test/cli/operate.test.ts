import { mkdirSync, readdirSync, utimesSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { serve } from "../../src/daemon/Daemon.ts"
import { Agent } from "../../src/node.ts"
import { Reply } from "../../src/testing/index.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { delegating, makeCli } from "./command.ts"

const long = "word ".repeat(5000)
const retained = delegating({ name: "scout", retained: true, intent: "look around" }, ({ latest }) =>
  Reply.text(latest === "job" ? long : `re ${latest.slice(-4)}`)
)

describe("operating on stored sessions", () => {
  it.scopedLive("ls shows a dead owner's nested workers as interrupted, beside a damaged session", () =>
    Effect.gen(function* () {
      const { spawned, subagent, seed, home } = yield* makeCli(({ prompt }) => {
        if (prompt === "hi") return Reply.text("hello")
        return prompt === "deep" ? Reply.hang() : Reply.call("subagent", prompt === "go" ? outer : inner)
      })
      const [outer, inner] = [
        { prompt: "job", name: "outer", intent: "look around" },
        { prompt: "deep", name: "inner" }
      ]
      yield* seed("broken", "hi")
      writeFileSync(`${home}/sessions/broken/meta.json`, "{")
      const run = yield* spawned(["run", "--session", "s", "go"])
      yield* run.prints("stderr", "inner: started")

      run.child.kill("SIGKILL")
      yield* run.ended
      expect((yield* subagent(["ls"])).stdout.split("\n")).toEqual([
        expect.stringMatching(/^s {2}closed/),
        expect.stringMatching(/^└ sa-1-\w+ outer +interrupted .* tokens +look around$/),
        expect.stringMatching(/^ {2}└ sa-1-\w+ inner +interrupted/),
        expect.stringMatching(/^broken {2}damaged .*meta\.json/),
        ""
      ])
    })
  )

  it.scopedLive("send queues or triggers, show has the whole answer and the mail, and logs keeps to one worker", () =>
    Effect.gen(function* () {
      const { subagent, json, seed } = yield* makeCli(retained)
      yield* seed("one")
      yield* seed("two")
      expect((yield* subagent(["show", "scout"])).stderr).toMatch(/Several sessions .*--session/)

      const { id } = yield* json("send", "scout", "wait", "--session", "one")
      expect(yield* json("show", id)).toMatchObject({
        root: "one",
        pending: 1,
        messages: [{ from: "user", text: "wait" }],
        outcome: { answer: long }
      })
      expect((yield* subagent(["send", id, "--trigger", "more"])).stdout).toBe("re more\n")

      const lines = (yield* subagent(["logs", "scout", "--session", "one"])).stdout.trim().split("\n")
      expect(lines.filter((line) => line.includes("slot closed"))).toHaveLength(2)
      expect(lines.filter((line) => !line.includes(id))).toEqual([])
    })
  )

  it.scopedLive("rm --older-than goes by last activity, and passes over a session in use", () =>
    Effect.gen(function* () {
      const { subagent, seed, start, home } = yield* makeCli(retained)
      for (const id of ["old", "revived", "held"]) {
        yield* seed(id, "hi")
        for (const name of [".", ...readdirSync(`${home}/sessions/${id}`)]) {
          utimesSync(`${home}/sessions/${id}/${name}`, 1000, 1000)
        }
      }
      yield* seed("revived", "hi again")
      yield* (yield* start()).use({ sessionId: "held" }, () => Effect.void)
      const { code, stdout } = yield* subagent(["rm", "--older-than=1d"])
      expect([code, readdirSync(`${home}/sessions`).sort()]).toEqual([0, ["held", "revived"]])
      expect(stdout).toContain(`Kept held: Session held is owned by process ${process.pid}`)
    })
  )

  it.scopedLive("a session that the daemon owns is reached through the daemon", () =>
    Effect.gen(function* () {
      const started = yield* Effect.makeLatch()
      const script = delegating({ name: "scout" }, () => Effect.as(started.open, Reply.hang()))
      const { subagent, json, start, workspace, home } = yield* makeCli(script)
      const agent = yield* start()
      yield* Effect.provideService(serve({}), Agent, agent)
      const turn = yield* Effect.fork(agent.run({ sessionId: "s", cwd: workspace, prompt: "go" }))
      yield* started.await

      expect((yield* subagent(["rm", "s"])).stderr).toContain("subagent cancel s")
      expect(yield* json("send", "scout", "hurry")).toMatchObject({ status: "running", pending: 1 })
      expect(yield* json("cancel", "scout")).toMatchObject({ stopped: true })
      expect(JSON.parse((yield* turn).answer).error).toBe("ChildCancelled")
      expect(yield* json("rm", "scout", "s")).toMatchObject([{ deleted: true, undelivered: 1 }, { deleted: true }])
      expect(readdirSync(`${home}/sessions`)).toEqual([])
    })
  )

  it.scopedLive("doctor reports what a role lost and each problem, and asks the model nothing", () =>
    Effect.gen(function* () {
      const { subagent, workspace, model } = yield* makeCli(retained)
      mkdirSync(`${workspace}/.claude/agents`, { recursive: true })
      const role = "---\nname: critic\ndescription: Reviews\ntools: Read, Telepathy\n---\nReview it."
      writeFileSync(`${workspace}/.claude/agents/critic.md`, role)
      writeFileSync(`${workspace}/.claude/agents/hopeless.md`, "---\ntools: [")
      const { code, stdout } = yield* subagent(["doctor"])
      expect([code, model.requests]).toEqual([1, []])
      expect(stdout).toMatch(/^ok +role +critic .*\n.*Telepathy/m)
      expect(stdout).toMatch(/^PROBLEM +role .*hopeless\.md/m)
    })
  )
})

describeFenced("flags", () => {
  it.scopedLive("--network=false overrides a configured network", () =>
    Effect.gen(function* () {
      const { subagent } = yield* makeCli(retained, { SUBAGENT_NETWORK: "on" })
      expect((yield* subagent(["doctor"])).stdout).toContain("with network")
      expect((yield* subagent(["doctor", "--network=false"])).stdout).toContain("no network")
    })
  )
})
