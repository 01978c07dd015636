import { spawn, spawnSync } from "node:child_process"
import { randomInt } from "node:crypto"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { assert, describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import * as TestServices from "effect/TestServices"
import { Reply } from "../../src/testing/index.ts"
import { delegateOnce, eventually, makeStage, obedient } from "../agent/stage.ts"
import { enforcer } from "../sandbox/enforcer.ts"
import { hostCommand, makeWorld, until } from "./world.ts"

const marked = () => {
  const sleep = `sleep 600.${randomInt(1e9)}`
  return { sleep, isAlive: () => spawnSync("ps", ["-eo", "args", "-ww"], { encoding: "utf8" }).stdout.includes(sleep) }
}

/** It listens on a port that the system picks, and writes that to the file `port`. */
const server = `exec perl -MIO::Socket::INET -e '$| = 1; $s = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 5); print "up\\n";
  open F, ">port"; print F $s->sockport; close F; while ($c = $s->accept) { print "served\\n"; print $c "hello\\n"; close $c }'`
const client = "until [ -s port ]; do sleep 0.01; done; cat < /dev/tcp/127.0.0.1/$(cat port)"

describe.runIf(enforcer?.name === "bubblewrap")("a background command", () => {
  it.scopedLive("serves later commands, which stay off the machine's network, until it is stopped", () =>
    Effect.gen(function* () {
      const { call, bash, failure, facts } = yield* makeWorld()
      const alone = yield* bash("readlink /proc/self/ns/net; tail -n+3 /proc/net/dev | cut -d: -f1")
      const started = yield* call("bash", { command: server, run_in_background: true })
      expect(started).toContain("kill %1")
      const reply = yield* bash(client)
      expect(reply).toMatch(/^hello\n\[Job 1 printed:\]\n(up\n)?served\n\[exit code 0\]$/)
      const shared = yield* bash("readlink /proc/self/ns/net; tail -n+3 /proc/net/dev | cut -d: -f1")
      expect(shared.split("\n").slice(1)).toEqual(alone.split("\n").slice(1))
      expect(yield* bash("readlink /proc/self/ns/net", { network: true })).not.toContain(shared.split("\n")[0])
      expect(yield* bash("kill %1")).toBe("[Job 1 was stopped.]")
      expect(facts).toContainEqual({ kind: "command", command: server, exit_code: null })
      expect(yield* bash(client)).toContain("Connection refused")
      expect(yield* failure("bash", { command: "kill %1" })).toContain("no job 1 is running")
    })
  )

  it.scopedLive("stays up when its shell puts it behind &, and tells how a job ended", () =>
    Effect.gen(function* () {
      const { call, bash } = yield* makeWorld()
      yield* call("bash", { command: `(${server}) >/dev/null &`, background: true })
      expect(yield* bash(client)).toBe("hello\n[exit code 0]")
      let told = yield* call("bash", { command: "echo no; exit 3", background: true })
      while (!told.includes("Job 2 ended")) told += yield* bash(":")
      expect(told).toMatch(/\[Job 2 printed:\]\nno\n.*\[Job 2 ended with exit code 3\.\]/s)
      // The first look tells of it, or on a busy machine a later result does.
      told = yield* Effect.catchAll(
        call("bash", { command: "sleep 600", background: true, timeout_s: 0.001 }),
        (error) => Effect.succeed(error.message)
      )
      while (!/killed/i.test(told)) told += yield* bash(":")
      expect(told).toContain("0.001")
    })
  )

  it.scoped("tells what a job printed that reached its timeout_s during the first look", () =>
    Effect.gen(function* () {
      const { failure, at } = yield* makeWorld()
      const job = { command: "echo early; touch ready; exec sleep 600", background: true, timeout_s: 0.5 }
      const started = yield* Effect.fork(failure("bash", job))
      yield* TestServices.provideLive(until(() => existsSync(at("ready"))))
      yield* TestClock.adjust("500 millis")
      expect(yield* Fiber.join(started)).toContain("early\n[Killed after 0.5s")
    })
  )

  it.scopedLive("dies with a host that is sent SIGKILL", () =>
    Effect.gen(function* () {
      const { policy, at } = yield* makeWorld()
      const { sleep, isAlive } = marked()
      const job = { command: `setsid ${sleep} & touch ready`, background: true }
      const [node, ...args] = hostCommand(policy, "bash", job, { command: "touch later; sleep 600" })
      const host = spawn(node!, args, { stdio: "ignore" })
      yield* Effect.ensuring(
        until(() => existsSync(at("ready")) && existsSync(at("later"))),
        Effect.sync(() => host.kill("SIGKILL"))
      )
      yield* until(() => !isAlive())
      assert.isFalse(isAlive())
    })
  )

  it.scopedLive("is stopped before its worker's copy is merged, and its last write is part of the change", () =>
    Effect.gen(function* () {
      const { sleep, isAlive } = marked()
      const calls = [
        ["bash", { command: `trap 'echo last > end.txt; exit' INT; touch ready; ${sleep} & wait`, background: true }],
        ["bash", { command: "until [ -e ready ]; do sleep 0.01; done" }]
      ]
      const { start, workspace } = yield* makeStage(
        delegateOnce({ prompt: JSON.stringify(calls), isolation: "worktree" }, obedient)
      )
      const { answer } = yield* (yield* start()).run({ prompt: "root", cwd: workspace })
      assert.isFalse(isAlive())
      expect(JSON.parse(answer).evidence.files_edited).toContain("end.txt")
      expect(readFileSync(join(workspace, "end.txt"), "utf8")).toBe("last\n")
    })
  )

  it.scopedLive("of a parent does not hold up a worker's merge, or take its change", () =>
    Effect.gen(function* () {
      const { sleep, isAlive } = marked()
      const job = JSON.stringify([["bash", { command: "echo new > made.txt" }]])
      const calls = [
        ["bash", { command: sleep, background: true }],
        ["subagent", { prompt: job, isolation: "worktree", name: "w" }],
        ["subagent_changes", { id: "w", action: "undo" }]
      ]
      const { start, workspace } = yield* makeStage(obedient)
      const { answer } = yield* (yield* start()).run({ prompt: JSON.stringify(calls), cwd: workspace })
      const [, merged, undone] = JSON.parse(answer)
      expect(JSON.parse(merged).merge.status).toBe("applied")
      expect(undone).toContain("made.txt")
      assert.deepStrictEqual([existsSync(join(workspace, "made.txt")), isAlive()], [false, false])
    })
  )

  it.scopedLive("is dead when a cancelled turn returns", () =>
    Effect.gen(function* () {
      const { sleep, isAlive } = marked()
      const { start, workspace } = yield* makeStage(({ results }) =>
        Reply.call(
          "bash",
          results.length ? { command: "touch later; sleep 600" } : { command: sleep, background: true }
        )
      )
      const turn = yield* Effect.fork((yield* start()).run({ prompt: "go", cwd: workspace }))
      yield* eventually(() => existsSync(join(workspace, "later")) && isAlive())
      yield* Fiber.interrupt(turn)
      assert.isFalse(isAlive())
    })
  )
})
