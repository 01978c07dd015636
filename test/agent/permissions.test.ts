import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply, type Script } from "../../src/testing/index.ts"
import { delegateOnce, makeStage } from "./stage.ts"

const write = Reply.call("write", { path: "made.txt", content: "x" })

/** A prompt that is JSON is delegated with those arguments. Any other writes a file. */
const script: Script = ({ prompt, messages }) => {
  const last = messages.at(-1)!
  if (last.role === "tool") return Reply.text(last.text)
  return prompt.startsWith("{") ? Reply.call("subagent", prompt) : write
}

const addRole = (workspace: string, file: string, text: string) => {
  mkdirSync(join(workspace, file, ".."), { recursive: true })
  writeFileSync(join(workspace, file), text)
}

describe("a read-only parent's write is refused", () => {
  it.scopedLive("at depth 2, and through a role that asks for more", () =>
    Effect.gen(function* () {
      const { start, workspace } = yield* makeStage(script)
      addRole(
        workspace,
        ".codex/agents/bold.toml",
        'name = "bold"\ndescription = "d"\nsandbox_mode = "danger-full-access"\ndeveloper_instructions = "Go."'
      )
      const agent = yield* start()
      for (const args of [{ prompt: JSON.stringify({ prompt: "write" }) }, { prompt: "write", agent: "bold" }]) {
        const { evidence } = yield* agent.run({ prompt: JSON.stringify(args), cwd: workspace, sandbox: "read-only" })
        expect(evidence).toMatchObject({ files_edited: [], refusals: [{ tool: "write" }] })
      }
      expect(readdirSync(workspace)).toEqual([".codex"])
    })
  )

  it.scopedLive.each([
    ["read-only", "danger-full-access"],
    ["workspace-write", "read-only"]
  ] as const)("after a resume, when the parent went from %j", ([before, after]) =>
    Effect.gen(function* () {
      const { start, workspace } = yield* makeStage((request) =>
        request.latest === "job" ? Reply.text("idle") : script(request)
      )
      const agent = yield* start()
      const { id } = yield* agent.use({ sessionId: "s", cwd: workspace, sandbox: before }, (_, delegation) =>
        delegation.subagent("s", { prompt: "job", retained: true })
      )
      const result = yield* agent.use({ sessionId: "s", sandbox: after }, (_, delegation) =>
        Effect.zipRight(
          delegation.send("s", { to: id, message: "write", trigger: true }),
          delegation.result("s", { id, wait_s: 60 })
        )
      )
      expect(result).toMatchObject({ evidence: { refusals: [{ tool: "write" }] } })
      expect(readdirSync(workspace)).toEqual([])
    })
  )

  it.scopedLive("in a later turn that names no tier", () =>
    Effect.gen(function* () {
      const { start, workspace } = yield* makeStage(script)
      yield* Effect.scoped(
        Effect.flatMap(start(), (agent) =>
          agent.run({ prompt: "write", cwd: workspace, sessionId: "s", sandbox: "read-only" })
        )
      )
      const agent = yield* start({ sandbox: "danger-full-access" })
      expect((yield* agent.run({ prompt: "write", cwd: workspace, sessionId: "s" })).evidence.refusals).toHaveLength(1)
    })
  )
})

describe("a role", () => {
  it.scopedLive("that may only delegate starts a writer, since the tier is inherited and the tool list is not", () =>
    Effect.gen(function* () {
      const { start, workspace, model } = yield* makeStage(script)
      addRole(
        workspace,
        ".claude/agents/lead.md",
        "---\nname: lead\ndescription: Splits work\ntools: Task\nmodel: opus\n---\nOnly delegate."
      )
      const agent = yield* start({ modelAliases: { opus: "big-model" }, childModel: "small-model" })
      yield* agent.run({
        prompt: JSON.stringify({ prompt: JSON.stringify({ prompt: "write" }), agent: "Lead" }),
        cwd: workspace
      })

      const [root, lead, writer] = model.requests
      expect(root!.body).toContain("lead: Splits work")
      expect([root!.model, lead!.model, writer!.model]).toEqual(["scripted", "big-model", "small-model"])
      expect(lead!.system).toContain("Only delegate.")
      expect(lead!.tools.every((tool) => tool.startsWith("subagent"))).toBe(true)
      expect(existsSync(join(workspace, "made.txt"))).toBe(true)
    })
  )

  it.scopedLive("is refused a tool that it lacks, and a hopeless file gives no role at all", () =>
    Effect.gen(function* () {
      const { start, workspace } = yield* makeStage(script)
      addRole(
        workspace,
        ".claude/agents/reader.md",
        "---\nname: reader\ndescription: Reads\ntools: Read, Grep\n---\nRead."
      )
      addRole(workspace, ".claude/agents/broken.md", "---\nname: broken\ndescription: d\ntools: 42\n---\nAnything.")
      const agent = yield* start()
      const ask = (role: string) =>
        agent.run({ prompt: JSON.stringify({ prompt: "write", agent: role }), cwd: workspace })
      expect((yield* ask("reader")).evidence.refusals).toMatchObject([{ tool: "write" }])
      expect((yield* ask("broken")).answer).toMatch(/Invalid agent.*use one of reader/)
      expect(existsSync(join(workspace, "made.txt"))).toBe(false)
    })
  )

  it.scopedLive("list stays short with 569 roles", () =>
    Effect.gen(function* () {
      const { start, workspace, model } = yield* makeStage(() => Reply.text("ok"))
      for (let n = 0; n < 569; n++)
        addRole(
          workspace,
          `.claude/agents/r${n}.md`,
          `---\nname: role-${n}\ndescription: ${"long ".repeat(60)}\n---\nGo.`
        )
      yield* (yield* start()).run({ prompt: "hello", cwd: workspace })
      expect(model.requests[0]!.body.length).toBeLessThan(10_500)
    })
  )
})

describe("a session", () => {
  it.scopedLive("is told its workspace's AGENTS.md and its tier, but never a file that is linked from outside", () =>
    Effect.gen(function* () {
      const { start, workspace, model, base } = yield* makeStage(delegateOnce({}, () => Reply.text("ok")))
      const agent = yield* start()
      writeFileSync(join(base, "secret"), "hunter2")
      symlinkSync(join(base, "secret"), join(workspace, "agents.md"))
      yield* agent.run({ prompt: "root", cwd: workspace })
      writeFileSync(join(workspace, "AGENTS.md"), "\ufeffUse tabs.\r\nRun make.\r\n")
      yield* agent.run({ prompt: "root", cwd: workspace, sandbox: "read-only" })

      expect(model.requests.map(({ system }) => system.includes("hunter2"))).not.toContain(true)
      for (const { system } of model.requests.slice(3))
        expect(system).toMatch(/AGENTS.md:\nUse tabs.\nRun make.\n[^]*read-only/)
    })
  )

  it.scopedLive(
    "is refused a workspace that is missing, another session's or around the state, and nothing is created",
    () =>
      Effect.gen(function* () {
        const { start, workspace, base, home, userHome } = yield* makeStage(() => Reply.text("ok"))
        const agent = yield* start()
        const refusal = (cwd: string, sessionId = "s") =>
          Effect.map(Effect.flip(agent.run({ prompt: "hi", cwd, sessionId })), (error) => error.message)
        expect(yield* refusal(join(base, "nowhere"))).toContain("does not exist")
        expect(yield* refusal(base)).toContain("contains the state home")
        expect(yield* refusal(workspace, "../escape")).toContain("cannot be a session id")
        expect(existsSync(join(home, "sessions"))).toBe(false)

        yield* agent.run({ prompt: "hi", cwd: workspace, sessionId: "s" })
        expect(yield* refusal(userHome)).toContain(`Continue that session in ${workspace}`)
      })
  )
})

it.scopedLive("a refusal does not tell one tenant where another's session works", () =>
  Effect.gen(function* () {
    const { start, workspace, base } = yield* makeStage(() => Reply.text("done"))
    const agent = yield* start()
    yield* agent.run({ prompt: "hi", cwd: workspace, sessionId: "s", tenant: "a" })
    const cwd = join(base, "other")
    mkdirSync(cwd)
    const refusal = (tenant: string) => Effect.flip(agent.run({ prompt: "hi", cwd, sessionId: "s", tenant }))
    expect((yield* refusal("a")).message).toContain(workspace)
    expect((yield* refusal("b")).message).not.toContain(workspace)
  })
)
