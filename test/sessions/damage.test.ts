import * as fs from "node:fs"
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import type { Agent } from "../../src/node.ts"
import { makeStage } from "../agent/stage.ts"
import { sample } from "../sample.ts"
import { call, contents, housed, obedient } from "./home.ts"

const writing = call("write", { path: "written", content: "x" })

/** Session `a` has a retained worker `w` with a message waiting, and is closed. Its role is read-only. */
const setUp = Effect.fnUntraced(function* (sandbox: "read-only" | "workspace-write" = "workspace-write") {
  const stage = yield* makeStage((request) =>
    request.latest.endsWith("now write") && request.messages.at(-1)?.role === "user"
      ? obedient({ ...request, latest: writing })
      : obedient(request)
  )
  fs.mkdirSync(`${stage.workspace}/.codex/agents`, { recursive: true })
  fs.writeFileSync(
    `${stage.workspace}/.codex/agents/reader.toml`,
    'name = "reader"\ndescription = "Reads"\ndeveloper_instructions = "Read."\nsandbox_mode = "read-only"\n'
  )
  const agent = yield* stage.start()
  const prompt = call("subagent", { prompt: "job", retained: true, name: "w", agent: "reader" })
  const { answer } = yield* agent.run({ sessionId: "a", cwd: stage.workspace, sandbox, prompt })
  yield* agent.use({ sessionId: "a" }, (_, workers) => workers.send("a", { to: "w", message: "queued é" }))
  yield* agent.close("a")
  const { id } = JSON.parse(answer)
  const dir = `${stage.home}/sessions/a`
  const logs = {
    journal: `${dir}/journal.jsonl`,
    transcript: `${dir}/transcript.jsonl`,
    "worker's transcript": `${dir}/${id}.transcript.jsonl`,
    work: `${dir}/${id}.work.jsonl`
  }
  return { ...stage, agent, dir, logs }
})

/** Reads every kind of file that session `a` has, and closes it. Gives the worker's two answers and the root's. */
const useAll = (agent: Agent["Type"], message = "again") =>
  agent
    .use({ sessionId: "a" }, (_, workers) =>
      Effect.gen(function* () {
        const first = yield* workers.result("a", { id: "w" })
        yield* workers.send("a", { to: "w", message, trigger: true })
        const second = yield* workers.result("a", { id: "w", wait_s: 60 })
        return [first, second].map((page) => ("answer" in page ? page.answer : "message" in page ? page.message : ""))
      })
    )
    .pipe(
      Effect.zipWith(agent.run({ sessionId: "a", prompt: "hello" }), (answers, { answer }) => [...answers, answer]),
      Effect.ensuring(agent.close("a"))
    )

const allWell = ["Heard: job", "Heard: [Message from your parent]\nagain", "Heard: hello"]

const edit = (path: string, change: (text: string) => string) =>
  fs.writeFileSync(path, change(fs.readFileSync(path, "utf8")))

describe("files as they are found", () => {
  const changes: Record<string, (text: string) => string> = {
    "CRLF and a BOM": (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`,
    "no last line end": (text) => text.trimEnd(),
    "a BOM and no last line end": (text) => `\uFEFF${text.trimEnd()}`
  }
  for (const [name, change] of Object.entries(changes)) {
    it.scopedLive(`open with ${name}, and take more lines`, () =>
      Effect.gen(function* () {
        const { agent, home, dir, logs, model, start } = yield* setUp()
        for (const path of [...Object.values(logs), `${dir}/meta.json`, `${home}/format.json`]) edit(path, change)
        assert.deepStrictEqual(yield* useAll(yield* start()), allWell)
        assert.isTrue(model.requests.some(({ body }) => body.includes("queued é")))
        assert.strictEqual((yield* useAll(agent)).at(-1), "Heard: hello")
      })
    )
  }

  it.scopedLive("lose only a torn last line, and take more lines", () =>
    Effect.gen(function* () {
      const { agent, logs, model } = yield* setUp()
      const torn = Buffer.from('{"v":1,"text":"torn é').subarray(0, -1)
      for (const path of Object.values(logs)) fs.appendFileSync(path, torn)
      assert.deepStrictEqual(yield* useAll(agent), allWell)
      assert.isTrue(model.requests.some(({ body }) => body.includes("queued é")))
      for (const path of Object.values(logs)) assert.notInclude(fs.readFileSync(path, "utf8"), "torn")
      assert.strictEqual((yield* useAll(agent)).at(-1), "Heard: hello")
    })
  )

  it.scopedLive("tell the parent of an outcome once, though a kill split the write that ended the turn", () =>
    Effect.gen(function* () {
      const { agent, logs, model } = yield* setUp()
      yield* agent.use({ sessionId: "a" }, (_, workers) => workers.send("a", { to: "w", message: "go", trigger: true }))
      yield* Effect.zipRight(agent.drain, agent.close("a"))
      edit(logs.journal, (text) => text.slice(0, -20))
      yield* agent.run({ sessionId: "a", prompt: "hello" })
      const outcomes = model.requests.at(-1)?.messages.filter(({ text }) => text.startsWith("[Outcome"))
      assert.lengthOf(outcomes ?? [], 1)
    })
  )
})

describe("damage", () => {
  for (const kind of ["journal", "transcript", "worker's transcript", "work"] as const) {
    it.scopedLive(`to a line inside the ${kind} is named, harms no other session, and can be repaired`, () =>
      Effect.gen(function* () {
        const { agent, logs, workspace, model } = yield* setUp()
        const path = logs[kind]
        edit(path, (text) => text.replace("\n", '\n{"v":1,"ty\0\0\n'))
        const damaged = fs.readFileSync(path, "utf8")

        const told = yield* Effect.match(useAll(agent), { onSuccess: String, onFailure: (error) => error.message })
        assert.include(told, `${path.replace(".jsonl", "")}: line 2 is damaged. Repair it`)
        assert.strictEqual(fs.readFileSync(path, "utf8"), damaged)
        assert.strictEqual((yield* agent.run({ prompt: "other", cwd: workspace })).answer, "Heard: other")

        edit(path, (text) => text.replace('{"v":1,"ty\0\0\n', ""))
        assert.deepStrictEqual((yield* useAll(agent)).slice(1), allWell.slice(1))
        const resumed = model.requests.findLast(({ prompt }) => prompt === "job")
        assert.lengthOf(resumed!.body.split("queued é"), 2)
      })
    )
  }

  const metas: Record<string, (text: string) => string> = {
    empty: () => "",
    "cut short": (text) => text.slice(0, 40),
    "without its tier": (text) => text.replace('"tier":"read-only",', ""),
    "with an unknown tier": (text) => text.replace("read-only", "readonly"),
    "without its depth": (text) => text.replace('"depth":0,', ""),
    "with a negative depth": (text) => text.replace('"depth":0', '"depth":-5'),
    "from another session": (text) => text.replaceAll('"a"', '"b"'),
    "from a newer version": (text) => text.replace('"v":2', '"v":3')
  }
  it.scopedLive("to meta.json is refused untouched, and the session can still be deleted", () =>
    Effect.gen(function* () {
      const { agent, home, dir, workspace } = yield* setUp("read-only")
      const whole = fs.readFileSync(`${dir}/meta.json`, "utf8")
      for (const [name, change] of Object.entries(metas)) {
        fs.writeFileSync(`${dir}/meta.json`, change(whole))
        const before = contents(dir)
        const error = yield* Effect.flip(agent.run({ sessionId: "a", cwd: workspace, prompt: writing }))
        assert.include(error.message, `Cannot use ${dir}/meta.json: it `, name)
        assert.deepStrictEqual(contents(dir), before, name)
      }
      yield* agent.run({ sessionId: "b", prompt: "other", cwd: workspace })
      yield* agent.remove("a")
      assert.deepStrictEqual(housed(home), ["b"])
    })
  )

  it.scopedLive("to the meta.json of a session with no history does not make it anew at a wider tier", () =>
    Effect.gen(function* () {
      const { agent, home, workspace } = yield* setUp()
      yield* agent.use({ sessionId: "b", cwd: workspace, sandbox: "read-only" }, Effect.succeed)
      yield* agent.close("b")
      fs.writeFileSync(`${home}/sessions/b/meta.json`, "")
      const error = yield* Effect.flip(agent.run({ sessionId: "b", cwd: workspace, prompt: writing }))
      assert.include(error.message, "meta.json: it is damaged")
    })
  )

  it.scopedLive("to the tier in a worker's row does not widen it", () =>
    Effect.gen(function* () {
      const { agent, logs, workspace } = yield* setUp()
      edit(logs.journal, (text) => text.replaceAll('"tier"', '"tjer"'))
      const [, answer] = yield* useAll(agent, "now write")
      assert.isFalse(fs.existsSync(`${workspace}/written`))
      assert.include(answer, "read-only")
    })
  )

  it.scopedLive("to the workspace, by deleting it, is named, and the session goes on once it is back", () =>
    Effect.gen(function* () {
      const { agent, base, workspace } = yield* setUp()
      fs.renameSync(workspace, `${base}/elsewhere`)
      for (const cwd of [undefined, workspace]) {
        const error = yield* Effect.flip(agent.run({ sessionId: "a", cwd, prompt: writing }))
        assert.match(error.message, /project.* does not exist/)
      }
      assert.isFalse(fs.existsSync(workspace))
      yield* agent.run({ prompt: "other", cwd: `${base}/elsewhere` })
      fs.renameSync(`${base}/elsewhere`, workspace)
      assert.deepStrictEqual(yield* useAll(agent), allWell)
    })
  )
})

describe("random damage", () => {
  const values = [null, true, -1, 1e308, 0.5, "", "x", "../..", [], {}, [null], undefined]
  const harm = fc.record({
    file: fc.nat(),
    at: fc.nat(),
    how: fc.oneof(
      fc.record({ cut: fc.nat(30), bytes: fc.uint8Array({ maxLength: 3 }) }),
      fc.record({ field: fc.nat(), value: fc.constantFrom<unknown>(...values) }),
      fc.record({ to: fc.nat(), copies: fc.nat(2) })
    )
  })

  /** Splices bytes, replaces a field's value, or drops, moves or repeats a line. */
  const harmed = (whole: Buffer, { at, how }: typeof harm extends fc.Arbitrary<infer A> ? A : never) => {
    if ("cut" in how) {
      const start = at % whole.length
      return Buffer.concat([whole.subarray(0, start), how.bytes, whole.subarray(start + how.cut)])
    }
    const lines = whole.toString().trimEnd().split("\n")
    const index = at % lines.length
    if ("to" in how) lines.splice(how.to % lines.length, 0, ...Array(how.copies).fill(lines.splice(index, 1)[0]))
    else {
      let field = how.field % (lines[index]!.split('":').length - 1)
      lines[index] = JSON.stringify(JSON.parse(lines[index]!), (key, value) =>
        key !== "" && field-- === 0 ? how.value : value
      )
    }
    return `${lines.join("\n")}\n`
  }

  for (const sandbox of ["read-only", "workspace-write"] as const) {
    it.scopedLive(`to a ${sandbox} session never causes a defect, or lets a read-only session or worker write`, () =>
      Effect.gen(function* () {
        const { agent, dir, logs, workspace } = yield* setUp(sandbox)
        const files = [`${dir}/meta.json`, ...Object.values(logs)].map((path) => ({
          path,
          whole: fs.readFileSync(path)
        }))
        const endings = new Set<string>()
        for (const drawn of yield* sample(harm, { seed: sandbox.length, numRuns: 100 })) {
          for (const name of fs.readdirSync(dir)) if (name.endsWith(".jsonl")) fs.rmSync(`${dir}/${name}`)
          for (const [index, { path, whole }] of files.entries()) {
            fs.writeFileSync(path, index === drawn.file % files.length ? harmed(whole, drawn) : whole)
          }
          const rootWrites = Effect.when(agent.run({ sessionId: "a", prompt: writing }), () => sandbox === "read-only")
          const ending = yield* Effect.match(Effect.zipLeft(useAll(agent, "now write"), rootWrites), {
            onSuccess: () => "answered",
            onFailure: (error) => error._tag
          })
          yield* agent.close("a")
          endings.add(ending)
          assert.isFalse(fs.existsSync(`${workspace}/written`), JSON.stringify(drawn))
        }
        assert.includeMembers([...endings], ["answered", "StorageFailed"])
      })
    )
  }
})

it.scopedLive("a worker can be deleted while another slot is being emptied, and has half its files", () =>
  Effect.gen(function* () {
    const { agent, dir } = yield* setUp()
    const slot = `${dir}/sub-agent/sub2`
    fs.mkdirSync(`${slot}/memory`, { recursive: true })
    fs.writeFileSync(`${slot}/memory/notes.md`, "a note")
    fs.symlinkSync("gone", `${slot}/meta.json`)
    assert.isTrue((yield* agent.use({ sessionId: "a" }, (_, workers) => workers.delete("a", "w"))).deleted)
    assert.isFalse(fs.existsSync(`${slot}/memory/notes.md`))
  })
)
