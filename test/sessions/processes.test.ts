import * as fs from "node:fs"
import { assert, describe, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { Reply, type ScriptedRequest } from "../../src/testing/index.ts"
import { makeStage } from "../agent/stage.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { call, contents, housed, obedient } from "./home.ts"
import { useOwners } from "./owners.ts"

const startOwner = useOwners()

const timesIn = (request: ScriptedRequest | undefined, text: string) =>
  request?.messages.filter((message) => message.text.includes(text)).length

describe("ownership", () => {
  it.scopedLive("is refused with a live owner's pid, and goes at once to one of those who race for a dead one's", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(obedient)
      const [first, ...rivals] = yield* Effect.replicateEffect(startOwner(stage), 4, { concurrency: "unbounded" })
      const ids = Array.from({ length: 30 }, (_, n) => `s${n}`)
      for (const id of ids) yield* first!.ask({ do: "own", id })
      for (const order of ["own", "remove"] as const) {
        const refusal = yield* rivals[0]!.ask({ do: order, id: "s0" })
        assert.include(refusal.message, `owned by process ${first!.pid}.`)
      }

      yield* first!.kill
      // Sessions that do not exist yet are raced for as well.
      for (const id of ids.flatMap((id) => [id, `new-${id}`])) {
        const answers = yield* Effect.forEach(rivals, ({ ask }) => ask({ do: "own", id }), { concurrency: "unbounded" })
        assert.sameMembers(
          answers.map(({ error }) => error),
          [undefined, "SessionLocked", "SessionLocked"]
        )
        assert.sameMembers(fs.readdirSync(`${stage.home}/sessions/${id}`), ["meta.json", "owner"])
      }
      assert.lengthOf(housed(stage.home), 60)
    })
  )
})

describe("a process that is killed in the middle of a child's turn", () => {
  it.scopedLive("leaves the worker interrupted, its parent told once, and each queued message to arrive once", () =>
    Effect.gen(function* () {
      const working = yield* Deferred.make<void>()
      const stage = yield* makeStage((request) =>
        request.latest === "long job"
          ? Effect.as(Deferred.succeed(working, undefined), Reply.hang())
          : obedient(request)
      )
      const doomed = yield* startOwner(stage)
      const prompt = call("subagent", { prompt: "long job", retained: true, name: "w" })
      yield* Effect.fork(doomed.ask({ do: "run", id: "a", prompt }))
      yield* working
      for (const message of ["first steer", "second steer"]) {
        assert.isUndefined((yield* doomed.ask({ do: "send", id: "a", to: "w", message })).error)
      }
      yield* doomed.kill

      const agent = yield* stage.start()
      const turn = (prompt: string) => Effect.zipLeft(agent.run({ sessionId: "a", prompt }), agent.close("a"))
      const { workers } = JSON.parse((yield* turn(call("subagent_list", {}))).answer)
      assert.include(workers[0], { name: "w", status: "interrupted", retained: true, pending: 2 })
      for (const message of ["go on", "once more"])
        yield* turn(call("subagent_send", { to: "w", message, trigger: true }))

      const { requests, rejections } = stage.model
      const worker = requests.findLast((request) => request.prompt === "long job")
      assert.deepStrictEqual(
        worker?.messages.filter(({ text }) => text.startsWith("[Message")).map(({ text }) => text.split("\n")[1]),
        ["first steer", "second steer", "go on", "once more"]
      )
      const root = requests.findLast((request) => request.prompt === prompt)
      assert.strictEqual(root?.messages.filter((m) => m.role === "user" && /ChildInterrupted/.test(m.text)).length, 1)
      assert.strictEqual(timesIn(root, "This call was interrupted"), 1)
      assert.isEmpty(rejections)
    })
  )
})

describeFenced("a disk that refuses", () => {
  const itMounts = it.scopedLive.runIf(process.platform === "linux")
  /** Without capabilities, permissions bind root as they bind anyone. */
  const mounting = (...mounts: Array<string>) =>
    ["bwrap", "--die-with-parent", "--cap-drop", "ALL", "--dev-bind", "/", "/"].concat(mounts)

  itMounts("because it is full loses nothing, and the session goes on once there is space", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(obedient)
      const disk = `${stage.base}/disk`
      const env = { ...stage.env, SUBAGENT_HOME: `${disk}/state` }
      const owner = yield* startOwner({ ...stage, env }, mounting("--size", "1048576", "--tmpfs", disk))
      const inside = fs.readFileSync(`/proc/${owner.pid}/task/${owner.pid}/children`, "utf8").trim()
      const [filler, home] = ["filler", "state"].map((name) => `/proc/${inside}/root${disk}/${name}`) as [
        string,
        string
      ]
      const run = (id: string, prompt: string) => owner.ask({ do: "run", id, prompt })
      yield* run("a", call("subagent", { prompt: "job", retained: true, name: "w" }))
      yield* run("b", "kept")

      const acknowledged: Array<string> = []
      const refusals: Array<string> = []
      // Each page that is left free moves the failure to a later write.
      for (let pages = 0; pages < 14; pages++) {
        assert.throws(() => fs.writeFileSync(filler, Buffer.alloc(2 ** 20)), /ENOSPC/)
        fs.truncateSync(filler, fs.statSync(filler).size - pages * 4096)
        const message = `<${pages}>`.padEnd(3000, ".")
        const created = yield* owner.ask({ do: "own", id: `new${pages}` })
        const sent = yield* owner.ask({ do: "send", id: "a", to: "w", message })
        const ran = yield* run("a", call("subagent", { prompt: "x".repeat(1000) }))
        if (sent.error === undefined) acknowledged.push(message)
        refusals.push(...[created, sent, ran].flatMap(({ message }) => message ?? []))
        if (pages === 2) assert.isUndefined((yield* owner.ask({ do: "remove", id: "new2" })).error)
      }
      assert.isAbove(refusals.length, 3)
      for (const refusal of refusals) assert.include(refusal, "the disk is full. Free some space")
      assert.isNotEmpty(acknowledged)

      fs.rmSync(filler)
      assert.include((yield* run("a", "hello")).value, { answer: "Heard: hello" })
      // The copy is what a restart would find.
      yield* Effect.sync(() =>
        fs.cpSync(home, stage.home, { recursive: true, filter: (path) => !path.endsWith("/owner") })
      )
      const agent = yield* stage.start()
      yield* agent.run({ sessionId: "a", prompt: call("subagent_send", { to: "w", message: "go", trigger: true }) })
      const { requests, rejections } = stage.model
      const worker = requests.findLast(({ prompt }) => prompt === "job")
      assert.deepStrictEqual(
        worker?.messages.flatMap(({ text }) => /<\d+>\.+/.exec(text)?.[0] ?? []),
        acknowledged
      )
      yield* agent.run({ sessionId: "b", prompt: "hello" })
      assert.strictEqual(requests.at(-1)?.prompt, "kept")
      assert.isEmpty(rejections)
    })
  )

  itMounts("because the home is read-only says what to set, before any request", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(obedient)
      const turn = { sessionId: "a", prompt: "kept", cwd: stage.workspace }
      yield* Effect.scoped(Effect.flatMap(stage.start(), (agent) => agent.run(turn)))
      const owner = yield* startOwner(stage, mounting("--ro-bind", stage.home, stage.home))
      for (const id of ["a", "new"]) {
        const { message } = yield* owner.ask({ do: "run", id, prompt: "hello" })
        assert.match(message ?? "", /it cannot be written.*SUBAGENT_HOME/)
      }
      assert.lengthOf(stage.model.requests, 1)
    })
  )

  itMounts("to remove locked folders in a scratch does not keep a slot from being reused or deleted", () =>
    Effect.gen(function* () {
      const stage = yield* makeStage(obedient)
      const owner = yield* startOwner(stage, mounting())
      const outside = `${stage.base}/outside`
      fs.mkdirSync(outside, { mode: 0o500 })
      const scratch = `${stage.home}/sessions/a/sub-agent/sub1/scratch`
      const soil = () => {
        fs.mkdirSync(`${scratch}/module/inner`, { recursive: true })
        fs.symlinkSync(outside, `${scratch}/module/link`)
        for (const folder of ["module/inner", "module", ""]) fs.chmodSync(`${scratch}/${folder}`, 0o100)
      }
      yield* owner.ask({ do: "own", id: "a" })
      soil()
      const { value } = yield* owner.ask({ do: "run", id: "a", prompt: call("subagent", { prompt: "job" }) })
      assert.include(JSON.parse(String(value?.answer)), { session_id: "sub-a-1", answer: "Heard: job" })
      soil()
      assert.deepStrictEqual(yield* owner.ask({ do: "remove", id: "a" }), {})
      assert.isEmpty({ ...contents(`${stage.home}/sessions`), ...contents(`${stage.home}/trash`) })
      assert.strictEqual(fs.statSync(outside).mode & 0o777, 0o500)
    })
  )
})
