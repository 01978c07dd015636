import { execFile } from "node:child_process"
import { getEventListeners, once } from "node:events"
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setImmediate as tick } from "node:timers/promises"
import { promisify } from "node:util"
import { afterEach, beforeEach, expect, it, vi } from "@effect/vitest"
import { buildSync } from "esbuild"
import { workerId } from "../../src/delegation/Worker.ts"
import { createSubagent, type Subagent, type SubagentOptions, type Turn } from "../../src/promise.ts"

let base: string
let home: string
let made: Array<Subagent>

beforeEach(() => {
  base = mkdtempSync(join(tmpdir(), "subagent-promise-"))
  home = join(base, "state")
  made = []
  vi.stubEnv("XDG_CONFIG_HOME", base)
})

afterEach(async () => {
  await Promise.all(made.map((subagent) => subagent.dispose()))
  vi.useRealTimers()
  vi.unstubAllEnvs()
  rmSync(base, { recursive: true })
})

const start = (runTurn: SubagentOptions["runTurn"], options: Partial<SubagentOptions> = {}) => {
  const subagent = createSubagent({ home, runTurn, ...options })
  made.push(subagent)
  return subagent
}

const event = <A = void>() => {
  let fire!: (value: A) => void
  const promise = new Promise<A>((resolve) => (fire = resolve))
  return Object.assign(promise, { fire })
}

const echo = ({ prompt }: Turn) => `did ${prompt}`
const job = { prompt: "job" }
const call = (subagent: Subagent, name: string, args: unknown, signal?: AbortSignal) =>
  subagent
    .tools("p")
    .find((tool) => tool.name === name)!
    .call(args, { signal })

/** A turn that runs until it is aborted. */
const hanging = () => {
  const started = event<Turn>()
  const runTurn = async (turn: Turn) => {
    started.fire(turn)
    await once(turn.signal, "abort")
    return "too late"
  }
  return { started, runTurn }
}

it("returns the answer with the usage and evidence that the turn reported", async () => {
  const subagent = start(async ({ reportUsage, witness }) => {
    await reportUsage({ input_tokens: 7, output_tokens: undefined })
    void reportUsage({ input_tokens: Number.NaN, output_tokens: 2 })
    await witness({ kind: "edit", path: "a.ts" })
    return { answer: "half", stop: "output_limit" }
  })
  const { signal } = new AbortController()
  expect(await subagent.run("p", job, { signal })).toMatchObject({
    session_id: "sub-p-1",
    answer: "half",
    stop: "output_limit",
    usage: { requests: 2, input_tokens: 7, output_tokens: 2 },
    evidence: { files_edited: ["a.ts"] }
  })
  expect(getEventListeners(signal, "abort")).toEqual([])
})

it("lists five tools without touching the disk", () => {
  const tools = start(echo).tools("p")
  expect(tools.map(({ name }) => name)).toEqual(
    ["", "_send", "_list", "_result", "_delete"].map((end) => `subagent${end}`)
  )
  expect(tools[0]?.parameters).toHaveProperty("properties.output_schema")
  expect(existsSync(home)).toBe(false)
})

it.each<[string, Partial<SubagentOptions>, string, string]>([
  ["a rejection", { runTurn: () => Promise.reject(new Error("quota")) }, "ChildFailed", "quota"],
  ["a throw", { runTurn: () => JSON.parse("{") }, "ChildFailed", "JSON"],
  ["no return value", { runTurn: (() => {}) as never }, "ChildFailed", "must return the answer"],
  ["a blank answer", { runTurn: () => " " }, "NoAnswer", "no answer"],
  [
    "a bad record",
    { runTurn: ({ record }) => record({ role: "assistant" } as never).then(() => "ok") },
    "ChildFailed",
    "Not a Message"
  ],
  ["a bad limit", { parallel: 10 }, "InvalidSettings", "parallel"],
  ["a bad tier", { tier: (() => undefined) as never }, "InvalidArguments", "tier"],
  ["a spent budget", { maxRequests: 1 }, "BudgetExhausted", "1 model requests"]
])("resolves %s as JSON", async (_, options, error, words) => {
  expect(await start(echo, options).run("p", job)).toMatchObject({ error, message: expect.stringContaining(words) })
})

it("tries the home again after it could not be used", async () => {
  writeFileSync(home, "")
  const subagent = start(echo)
  expect(await subagent.run("p", job)).toMatchObject({ error: "StorageFailed" })
  rmSync(home)
  expect(await subagent.run("p", job)).toMatchObject({ answer: "did job" })
})

it("holds the slot until an aborted turn has settled, and keeps what it reports on the way out", async () => {
  const { started, runTurn } = hanging()
  const [sawAbort, mayEnd] = [event(), event()]
  const order: Array<string> = []
  const subagent = start(async (turn) => {
    if (turn.prompt === "next") return String(order.push("next"))
    await runTurn(turn)
    sawAbort.fire()
    await mayEnd
    await turn.witness({ kind: "edit", path: "late.ts" })
    return String(order.push("settled"))
  })
  const controller = new AbortController()
  const first = subagent.run("p", job, controller).finally(() => order.push("resolved"))
  await started
  const next = subagent.run("p", { prompt: "next" })
  controller.abort()
  await sawAbort
  for (let n = 0; n < 20; n++) await tick()
  expect(order).toEqual([])
  mayEnd.fire()
  expect(await first).toMatchObject({
    error: "ChildCancelled",
    id: expect.stringMatching(/^sa-1-/),
    evidence: { files_edited: ["late.ts"] }
  })
  await next
  expect(order[0]).toBe("settled")
})

it("starts nothing for a signal that is already aborted", async () => {
  const runTurn = vi.fn(echo)
  expect(await call(start(runTurn), "subagent", job, AbortSignal.abort())).toMatchObject({ error: "ChildCancelled" })
  expect(runTurn).not.toHaveBeenCalled()
})

it("aborts a turn at its timeout", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] })
  const { started, runTurn } = hanging()
  const outcome = start(runTurn).run("p", job)
  const turn = await started
  await tick()
  await vi.advanceTimersByTimeAsync(600_000)
  expect(await outcome).toMatchObject({ error: "ChildTimedOut" })
  await expect(turn.nextRound()).rejects.toThrow("This turn has ended")
})

it.each(["its tools", "its session id"])("stops a grandchild that a child started through %s", async (way) => {
  const { started, runTurn } = hanging()
  const subagent: Subagent = start(
    async (turn) => {
      if (turn.session.depth === 2) return runTurn(turn)
      return JSON.stringify(await (way === "its tools" ? turn.tools[0]!.call(job) : subagent.run(turn.session.id, job)))
    },
    { tier: (id) => (id === "p" ? "read-only" : "danger-full-access") }
  )
  const controller = new AbortController()
  const outcome = subagent.run("p", job, controller)
  const grandchild = await started
  expect(grandchild.session).toMatchObject({ id: "sub-sub-p-1-1", tier: "read-only" })
  controller.abort()
  expect(await outcome).toMatchObject({ error: "ChildCancelled" })
  expect(grandchild.signal.aborted).toBe(true)
})

it("lets a turn that has ended write nothing and start nothing", async () => {
  const turns: Array<Turn> = []
  const subagent = start((turn) => String(turns.push(turn)))
  const { id } = await subagent.run("p", { ...job, retained: true })
  await subagent.run("p", job)
  await turns[0]!.record({ role: "assistant", text: "stray", calls: [] })
  expect(await turns[1]!.tools[0]!.call(job)).toMatchObject({ error: "NotPermitted" })
  expect(await subagent.run("sub-p-2", job)).toMatchObject({ error: "InvalidSessionId" })
  await call(subagent, "subagent_send", { to: id, message: "more", trigger: true })
  await subagent.drain()
  expect(turns).toHaveLength(3)
  expect(JSON.stringify(turns[2]!.history)).not.toContain("stray")
})

it("resumes a retained worker after a restart, and hands its outcome to the parent once", async () => {
  const runTurn = async ({ nextRound, record }: Turn) => {
    const { messages } = await nextRound()
    await record({ role: "assistant", text: "recorded", calls: [] })
    return messages.map(({ text }) => text).join("|")
  }
  const before = start(runTurn)
  await call(before, "subagent", '{"prompt": "first", "retained": "true", "name": "ada"}')
  const after = start(runTurn)
  expect(await call(after, "subagent_list", {})).toMatchObject({ error: "SessionLocked" })
  await before.dispose()

  expect(await call(after, "subagent_send", { to: "ada", message: "second", trigger: true })).toMatchObject({
    triggered: true
  })
  await after.drain("p")
  expect(await after.takeMessages("p")).toEqual([expect.stringMatching(/first\|recorded\|.*second/)])
  expect(await after.takeMessages("p")).toEqual([])
  expect(await call(after, "subagent_delete", { id: "ada" })).toMatchObject({ deleted: true })
})

it("checks output_schema, with one correction", async () => {
  const answers = ['{"n": "one"}', '{"n": 1}']
  const output_schema = { type: "object", properties: { n: { type: "number" } } }
  expect(await start(() => answers.shift()!).run("p", { ...job, output_schema })).toMatchObject({ output: { n: 1 } })
})

it("keeps every parent apart, whatever its id", async () => {
  const subagent = start(echo)
  const ids = [
    crypto.randomUUID(),
    "slack:C1:17.3",
    "slack/C1/17.3",
    "../../up",
    "會話",
    "\ud800",
    "\ud801",
    "x".repeat(5000)
  ]
  for (const id of ids) expect(await subagent.run(id, job)).toMatchObject({ id: expect.stringMatching(/^sa-1-/) })
  const stored = readdirSync(join(home, "sessions"))
  expect(stored).toHaveLength(ids.length)
  expect(stored).toContain(ids[0])
  const lookalike = stored.find((name) => name.startsWith("id-slack"))!
  expect(await subagent.run(lookalike, job)).toMatchObject({ id: expect.stringMatching(/^sa-1-/) })
  for (const id of ["", undefined, 7])
    expect(await subagent.run(id as never, job)).toMatchObject({ error: "InvalidArguments" })

  for (const id of [...ids, lookalike, "never used"]) await subagent.remove(id)
  expect(readdirSync(join(home, "sessions"))).toEqual([])
})

it("answers before the reflection, and drain waits for it", async () => {
  const mayEnd = event()
  const subagent = start(echo, { reflect: ({ messages }) => mayEnd.then(() => `noted ${messages.length}`) })
  expect(await subagent.run("p", job)).toMatchObject({ answer: "did job" })
  const drained = subagent.drain()
  void tick().then(() => mayEnd.fire())
  await drained
  expect(readFileSync(join(home, `sessions/p/${workerId("p", [], 1)}.work.jsonl`), "utf8")).toContain("noted 2")
})

it.each(["close", "dispose"] as const)("%s stops a running child and gives up the parent", async (method) => {
  const { started, runTurn } = hanging()
  const subagent = start(runTurn)
  const outcome = subagent.run("p", job)
  const turn = await started
  await subagent[method]("p")
  expect(turn.signal.aborted).toBe(true)
  expect(await outcome).toMatchObject({ error: "ChildCancelled" })
  expect(await start(echo).run("p", job)).toMatchObject({ id: expect.stringMatching(/^sa-2-/) })
  expect(await subagent.run("p", job)).toMatchObject({ error: method === "close" ? "SessionLocked" : "NotPermitted" })
})

it("gives labelled lines to log, in place of the files", async () => {
  const lines: Array<string> = []
  const subagent = start(echo, { log: (line) => lines.push(line) })
  await subagent.run("p", job)
  await subagent.dispose()
  expect(lines.at(-1)).toMatch(/label=\[sub-1\] msg="slot closed"/)
  expect(existsSync(join(home, "logs"))).toBe(false)
})

it("prints nothing and lets the process end, without dispose", async () => {
  const program = `import { createSubagent } from "effect-subagent/promise"
    const { answer } = await createSubagent({ runTurn: async ({ prompt }) => prompt }).run("p", { prompt: "hello" })
    console.log(answer)`
  const env = { HOME: base, SUBAGENT_HOME: home }
  const printed = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program], { env })
  expect(printed).toEqual({ stdout: "hello\n", stderr: "" })
  expect(readdirSync(join(home, "logs"))).toHaveLength(1)
})

it("loads no model, sandbox or server code", () => {
  const { metafile } = buildSync({
    entryPoints: ["src/promise.ts"],
    bundle: true,
    packages: "external",
    format: "esm",
    platform: "node",
    write: false,
    metafile: true
  })
  const files = Object.keys(metafile.inputs)
  expect(files).toContain("src/delegation/Delegation.ts")
  expect(files.filter((file) => /^src\/(model|sandbox|tools|daemon|mcp|cli|testing)\//.test(file))).toEqual([])
})
