import { existsSync, mkdirSync, readFileSync } from "node:fs"
import { pathToFileURL } from "node:url"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { eventually, makeStage, obedient } from "../agent/stage.ts"
import { connect } from "./client.ts"

const doing = (...calls: Array<[string, object]>) => ({ prompt: JSON.stringify(calls) })
const writing = (path: string) => doing(["write", { path, content: "x" }])

describe.each([
  ["2025-11-25", {}],
  ["2026-07-28", { versionNegotiation: { mode: "auto" } }]
])("a client on revision %s", (revision, era) => {
  it.scopedLive("gets each call worked in its current root, and still reaches the workers of another", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(obedient)
      const worktree = `${stage.base}/work tree é`
      mkdirSync(worktree)
      let roots: Array<string> = []
      const start = (...flags: Array<string>) =>
        connect(
          stage,
          flags,
          { ...era, capabilities: { roots: {} } },
          { "roots/list": () => ({ roots: roots.map((path) => ({ uri: pathToFileURL(path).href })) }) }
        )
      yield* Effect.gen(function* () {
        const { client, call } = yield* start("--session", "s")
        expect(client.getNegotiatedProtocolVersion()).toBe(revision)
        const first = yield* call("subagent", writing("a"))
        roots = [worktree, stage.workspace]
        const second = yield* call("subagent", { ...writing("b"), name: "second" })
        expect([first.workspace, second.workspace]).toEqual([stage.workspace, worktree])
        expect([`${worktree}/b`, `${stage.workspace}/b`].map(existsSync)).toEqual([true, false])
        expect(yield* call("subagent_result", { id: first.id })).toMatchObject({ workspace: stage.workspace })
        expect(yield* call("subagent_list")).toMatchObject({
          workers: [{ id: second.id }],
          elsewhere: [{ workspace: stage.workspace, workers: [{ id: first.id }] }]
        })
        for (const root of [stage.userHome, `${stage.base}/gone`]) {
          roots = [root]
          expect(yield* call("subagent", writing("c"))).toMatchObject({ error: "WorkspaceRefused" })
        }
      }).pipe(Effect.scoped)

      roots = [worktree]
      const again = yield* start("--session", "s")
      expect(yield* again.call("subagent_result", { id: "second" })).toMatchObject({ workspace: worktree })
      const fixed = yield* start("--workspace", stage.workspace)
      expect(yield* fixed.call("subagent", writing("d"))).toMatchObject({ workspace: stage.workspace })
    })
  )

  it.scopedLive("is asked a worker's questions, and grants only by saying yes", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(obedient, { SUBAGENT_SANDBOX: "read-only" })
      const path = `${stage.workspace}/granted`
      const replies = [
        { action: "accept", content: { text: "Blue" } },
        { action: "decline", content: { allow: true } },
        { action: "accept", content: { allow: false } },
        { action: "accept", content: { allow: true } }
      ]
      const messages: Array<string> = []
      const { call } = yield* connect(
        stage,
        [],
        { ...era, capabilities: { elicitation: {} } },
        { "elicitation/create": ({ params }) => replies[messages.push(params.message) - 1] }
      )
      const grant: [string, object] = ["ask", { question: "May I?", grant: `write:${path}` }]
      const { id, answer } = yield* call(
        "subagent",
        doing(["ask", { question: "Colour?\u001b[2J" }], grant, grant, grant, ["write", { path, content: "x" }])
      )
      expect(
        JSON.parse(answer)
          .slice(0, 4)
          .map((text) => JSON.parse(text))
      ).toMatchObject([{ answer: "Blue" }, { granted: false }, { granted: false }, { granted: true }])
      expect(readFileSync(path, "utf8")).toBe("x")
      expect(messages.slice(0, 2)).toEqual([
        `Worker ${id} asks:\nColour? [2J`,
        `Worker ${id} asks to write ${path}, for this turn:\nMay I?`
      ])
    })
  )

  it.scopedLive("stops a long job by cancelling its wait, and leaves one in the background running", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(() => Reply.hang(), { SUBAGENT_PARALLEL: "2" })
      const { call } = yield* connect(stage, ["--wait", "2"], era)
      const job = { prompt: "job", isolation: "none" }
      const background = yield* call("subagent", { ...job, background: true })
      yield* eventually(() => stage.model.requests.length === 1)
      const blocking = yield* call("subagent", job)
      yield* eventually(() => stage.model.requests.length === 2)
      expect(background.message).toMatch(/Call subagent_result .* for it\.$/)
      expect(blocking.message).toMatch(/Call subagent_result .*two minutes/)
      const cancelWait = (id: string) =>
        Effect.flatMap(Effect.makeLatch(), (waiting) =>
          Effect.raceFirst(
            call("subagent_result", { id }, () => waiting.unsafeOpen()),
            waiting.await
          )
        )
      yield* cancelWait(background.id)
      // A cancel can come after its wait has run out, and then stops nothing.
      const last = yield* Effect.repeat(cancelWait(blocking.id), { until: (page) => page?.status === "cancelled" })
      expect(last.error).toBe("ChildCancelled")
      yield* stage.model.requests[1]!.closed
      expect(yield* call("subagent_result", { id: background.id, wait_s: 0 })).toMatchObject({ status: "running" })
      expect(stage.model.requests[0]!.tools).not.toContain("ask")
    })
  )
})

it.scopedLive("a root that the client cannot name is an error, and never the server's own folder", () =>
  Effect.gen(function* () {
    const stage = yield* makeStage(obedient)
    const failing = { "roots/list": () => Promise.reject(new Error("busy")) }
    const { call } = yield* connect(stage, [], { capabilities: { roots: {} } }, failing)
    expect((yield* call("subagent", writing("a"))).message).toMatch(/busy.*--workspace/)
    expect(stage.model.requests).toEqual([])
  })
)

it.scopedLive.each([
  ["read-only", { readOnlyHint: true, destructiveHint: false, openWorldHint: false }],
  ["workspace-write", { readOnlyHint: false, destructiveHint: true, openWorldHint: false }],
  ["danger-full-access", { readOnlyHint: false, destructiveHint: true, openWorldHint: true }]
] as const)("the tools say what a child may do under %s, and promise no message", ([tier, annotations]) =>
  Effect.gen(function* () {
    const tools = yield* (yield* connect(yield* makeStage(obedient), ["--sandbox", tier])).tools
    expect(tools[0]).toMatchObject({ annotations, description: expect.stringContaining(`sandbox is ${tier}`) })
    expect(tools[0]!.inputSchema.properties.background.description).toContain("subagent_result")
    expect(JSON.stringify(tools)).not.toMatch(/your workspace and permissions|as a message/)
    expect(tools.filter((tool) => tool.annotations?.readOnlyHint === undefined)).toEqual([])
  })
)
