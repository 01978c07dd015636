import {
  existsSync,
  lutimesSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  utimesSync,
  writeFileSync
} from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import { serve } from "../../src/daemon/Daemon.ts"
import { Agent } from "../../src/node.ts"
import { Reply } from "../../src/testing/index.ts"
import { eventually, makeStage } from "../agent/stage.ts"
import { makeCli } from "../cli/command.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { addressIn, connect, logIn, makeDaemon, obedient } from "./peer.ts"

/** The built daemon, one task at a time. The prompt `wait` answers once the gate is open. */
const makeService = Effect.gen(function* () {
  const gate = yield* Effect.makeLatch()
  const cli = yield* makeCli(
    (request) => (request.latest === "wait" ? Reply.text(["half ", gate.await, "whole"]) : obedient(request)),
    { SUBAGENT_MAX_TASKS: "1" }
  )
  const up = Effect.fnUntraced(function* (...flags: Array<string>) {
    const daemon = yield* cli.spawned(["serve", ...flags])
    yield* daemon.prints("stdout", "Listening")
    const { url, token } = addressIn(cli.home)
    const { port } = new URL(url)
    const get = (path: string) => Effect.promise(async () => (await fetch(`http://127.0.0.1:${port}${path}`)).status)
    return { ...daemon, url, token, port, get, peer: yield* logIn({ url: `ws://127.0.0.1:${port}`, token }) }
  })
  const task = (task_id: string, prompt = task_id) => ({ type: "task", task_id, cwd: cli.workspace, prompt })
  return { ...cli, gate, up, task, prompts: () => cli.model.requests.map(({ prompt }) => prompt) }
})

describe("the service", () => {
  it.scopedLive(
    "in a deploy, lets the running task finish, refuses new ones, and leaves the queue to the next daemon",
    () =>
      Effect.gen(function* () {
        const { up, task, gate, prompts } = yield* makeService
        const old = yield* up("--drain", "60", "--log", "stderr")
        expect(yield* Effect.forEach(["/healthz", "/readyz?x", "/", "/other"], old.get)).toEqual([200, 200, 426, 404])
        yield* old.peer.ask(task("wait"))
        const { session_id } = yield* old.peer.ask({ ...task("queued"), task_id: undefined })
        yield* old.peer.take({ type: "delta" })

        old.child.kill("SIGTERM")
        yield* old.prints("stderr", "daemon draining, with 1 tasks running and 1 queued")
        old.child.kill("SIGTERM")
        expect(yield* Effect.forEach(["/healthz", "/readyz"], old.get)).toEqual([200, 503])
        expect((yield* old.peer.ask(task("late"))).error).toBe("ShuttingDown")
        expect((yield* old.peer.ask(task("wait"))).duplicate).toBe(true)
        yield* gate.open
        expect(yield* old.peer.closed).toBe(1001)
        expect(old.peer.all("done")).toMatchObject([{ status: "ok", answer: "half whole" }])
        yield* old.ended

        const { peer } = yield* up()
        peer.send({ type: "follow", session_id })
        expect((yield* peer.take({ type: "done" })).answer).toBe("echo: queued")
        peer.send(task("wait"))
        expect((yield* peer.take({ type: "done" })).answer).toBe("half whole")
        expect(prompts()).toEqual(["wait", "queued"])
      })
  )

  it.scopedLive.each([
    ["0.1", "SIGTERM"],
    ["600", "SIGINT"]
  ] as const)("with --drain %s cancels what outlasts %s", ([seconds, signal]) =>
    Effect.gen(function* () {
      const { up, task } = yield* makeService
      const { peer, child, ended } = yield* up("--drain", seconds)
      peer.send(task("hang"))
      yield* peer.take({ type: "delta" })
      child.kill(signal)
      expect(yield* peer.take({ type: "done" })).toMatchObject({ status: "cancelled", task_id: "hang" })
      yield* ended
    })
  )

  it.scopedLive(
    "after a kill, reports the task that ran, and runs those that waited once, in order and within its limits",
    () =>
      Effect.gen(function* () {
        const { up, task, prompts, home } = yield* makeService
        const old = yield* up()
        const tasks: Array<object> = ["hang", "c", "damaged", "a", "b"].map((name) => task(name))
        tasks.push({ ...task("wide"), sandbox: "workspace-write" })
        for (const frame of tasks) yield* old.peer.ask(frame)
        yield* old.peer.take({ type: "delta" })
        old.child.kill("SIGKILL")
        yield* old.ended
        const files = readdirSync(`${home}/tasks`).map((file) => `${home}/tasks/${file}`)
        writeFileSync(files.find((file) => readFileSync(file, "utf8").includes("damaged"))!, "{")

        const { peer } = yield* up("--sandbox", "read-only")
        const outcomes = yield* Effect.forEach(tasks, (frame) =>
          Effect.flatMap(peer.ask(frame), (reply) =>
            reply.error ? Effect.succeed(reply) : peer.take({ type: "done", id: reply.id })
          )
        )
        expect(outcomes.map(({ error, answer }) => error ?? answer)).toEqual([
          "TaskInterrupted",
          "echo: c",
          "StorageFailed",
          "echo: a",
          "echo: b",
          "NotPermitted"
        ])
        expect([prompts(), readdirSync(`${home}/tasks`)]).toEqual([["hang", "c", "a", "b"], ["ended"]])
      })
  )

  it.scopedLive("lets a terminal cancel a queued task, and not delete its session, though nobody owns that yet", () =>
    Effect.gen(function* () {
      const { up, task, seed, subagent } = yield* makeService
      yield* seed("stored")
      const { peer } = yield* up()
      yield* peer.ask(task("hang"))
      for (const session_id of ["stored", "new"]) yield* peer.ask({ ...task(session_id), session_id })
      expect((yield* subagent(["rm", "stored"])).stderr).toContain("subagent cancel stored")
      for (const session_id of ["stored", "new"]) {
        expect((yield* subagent(["cancel", session_id])).stdout).toBe(`Stopped ${session_id}.\n`)
        expect((yield* peer.take({ type: "done", session_id })).status).toBe("cancelled")
      }
    })
  )

  it.scopedLive("runs no stored task of a session that was deleted while it was down", () =>
    Effect.gen(function* () {
      const { up, task, seed, subagent, home } = yield* makeService
      yield* seed("stored")
      const old = yield* up()
      yield* old.peer.ask(task("hang"))
      const queued = { ...task("queued"), session_id: "stored" }
      yield* old.peer.ask(queued)
      old.child.kill("SIGKILL")
      yield* old.ended
      yield* subagent(["rm", "--older-than", "0s"])
      expect(existsSync(`${home}/sessions/stored`)).toBe(true)
      expect((yield* subagent(["rm", "stored"])).stdout).toBe("Deleted stored.\n")
      const { peer } = yield* up()
      expect((yield* peer.ask(queued)).error).toBe("TaskIdUsed")
    })
  )

  it.scopedLive("accepts no task that it cannot store", () =>
    Effect.gen(function* () {
      const { peer, task, home, model } = yield* makeDaemon()
      writeFileSync(`${home}/tasks`, "")
      expect([(yield* peer.ask(task("s", "hi"))).error, model.requests]).toEqual(["StorageFailed", []])
      rmSync(`${home}/tasks`)
      expect((yield* peer.ask(task("s", "hi"))).type).toBe("accepted")
    })
  )
})

describe("an address", () => {
  it.scopedLive("off loopback needs a token file, which is read as people save it", () =>
    Effect.gen(function* () {
      const { up, subagent, base, home } = yield* makeService
      const file = `${base}/token`
      expect(yield* subagent(["serve", "--host", "0.0.0.0"])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("--token-file")
      })
      writeFileSync(file, "\n")
      expect((yield* subagent(["serve", "--token-file", file])).stderr).toContain("the token alone")

      writeFileSync(file, "\ufeffsecret-of-the-test\r\n")
      const { url, token, port, child, ended } = yield* up("--host", "0.0.0.0", "--token-file", file, "--log", "stderr")
      expect([url, token]).toEqual([`ws://0.0.0.0:${port}`, "secret-of-the-test"])
      const stranger = yield* connect(`ws://127.0.0.1:${port}`)
      stranger.send({ type: "auth", token: "" })
      expect(yield* stranger.closed).toBe(1008)
      child.kill("SIGTERM")
      const { stdout, stderr } = yield* ended
      expect(stderr).toContain('msg="daemon stopped"')
      expect([(stdout + stderr).includes(token), existsSync(`${home}/logs`)]).toEqual([false, false])
    })
  )
})

describeFenced("the token file", () => {
  it.scopedLive("can be neither read nor replaced by a task, even in its workspace", () =>
    Effect.gen(function* () {
      const { start, workspace } = yield* makeStage(obedient)
      const tokenFile = `${workspace}/token`
      writeFileSync(tokenFile, "secret-of-the-test")
      const agent = yield* start({ tokenFile })
      const { answer } = yield* agent.run({ cwd: workspace, prompt: "bash cat token; rm token; echo mine > token; ls" })
      expect(answer).not.toContain("secret-of-the-test")
      expect(readFileSync(tokenFile, "utf8")).toBe("secret-of-the-test")
    })
  )
})

describe("retention", () => {
  it.scoped("deletes sessions and task ids once they are old, but nothing that runs or that another process has", () =>
    Effect.gen(function* () {
      yield* TestClock.setTime(Date.now())
      const { peer, task, home, start, workspace } = yield* makeDaemon(obedient, { retention: "5s" })
      for (const frame of [{ ...task("old", "hi"), task_id: "t" }, task("fresh", "hi")]) {
        peer.send(frame)
        yield* peer.take({ type: "done" })
      }
      peer.send(task("running", "hang"))
      yield* peer.take({ type: "delta", session_id: "running" })
      yield* (yield* start()).run({ sessionId: "held", cwd: workspace, prompt: "hi" })
      for (const dir of ["sessions/old", "sessions/running", "sessions/held", "tasks/ended"])
        for (const file of readdirSync(`${home}/${dir}`)) lutimesSync(`${home}/${dir}/${file}`, 1000, 1000)

      yield* TestClock.adjust("5 seconds")
      yield* eventually(() => readdirSync(`${home}/tasks/ended`).length === 0)
      expect(readdirSync(`${home}/sessions`).sort()).toEqual(["fresh", "held", "running"])
    })
  )

  it.scopedLive("is off unless set, takes no bare number or zero, and doctor says what the home takes", () =>
    Effect.gen(function* () {
      const { start, seed, home, subagent } = yield* makeCli(obedient)
      yield* seed("old")
      for (const file of readdirSync(`${home}/sessions/old`)) utimesSync(`${home}/sessions/old/${file}`, 1000, 1000)
      yield* Effect.provideService(serve({}), Agent, yield* start())
      for (const retention of ["30", "0d", "1M"])
        expect((yield* Effect.flip(start({ retention }))).message).toContain("such as 30d")
      mkdirSync(`${home}/sessions/old/scratch`, { recursive: true })
      writeFileSync(`${home}/sessions/old/scratch/large`, "x".repeat(3 * 2 ** 20))
      expect((yield* subagent(["doctor"])).stdout).toMatch(
        /disk +3\.\d MiB in all, sessions 3\.\d MiB.*retention is not set/
      )
    })
  )
})
