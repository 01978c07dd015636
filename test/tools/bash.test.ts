import { spawn, spawnSync } from "node:child_process"
import { randomInt } from "node:crypto"
import { chmodSync, existsSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import * as TestServices from "effect/TestServices"
import { describeFenced, enforcer } from "../sandbox/enforcer.ts"
import { hostCommand, makeWorld, until } from "./world.ts"

/** A script that leaves stubborn processes, each with a mark in its command line, and then makes the file `ready`. */
const stubborn = () => {
  const sleep = `sleep 600.${randomInt(1e9)}`
  return {
    sleep,
    script: `trap '' TERM HUP; ${sleep} & setsid ${sleep} & (nohup ${sleep} >/dev/null 2>&1 &); touch ready`,
    areAlive: () => spawnSync("ps", ["-eo", "args", "-ww"], { encoding: "utf8" }).stdout.includes(sleep)
  }
}

describeFenced("bash", () => {
  it.scopedLive("gives output and errors in order, and witnesses the exit code", () =>
    Effect.gen(function* () {
      const { bash, facts, workspace } = yield* makeWorld()
      const command = "pwd; echo b >&2; echo c > /dev/stderr; cat; printf d; exit 3"
      assert.strictEqual(yield* bash(command), `${workspace}\nb\nc\nd\n[exit code 3]`)
      assert.deepStrictEqual(facts, [{ kind: "command", command, exit_code: 3 }])
      assert.strictEqual(yield* bash("kill -9 $$"), "[exit code 137]")
      expect(yield* bash("--version")).toContain("exit code 127")
    })
  )

  it.scopedLive("runs in the folder that it was given, or not at all", () =>
    Effect.gen(function* () {
      const { call, failure, put, facts, stateHome } = yield* makeWorld()
      const [top, inner] = [put("build/a", ""), put("my pkg/build/a", "")]
      const command = "rm -r build"
      expect(yield* failure("bash", { command, cwd: "absent" })).toContain("no such file or folder")
      expect(yield* failure("bash", { command, cwd: top })).toContain("not a folder")
      expect(yield* failure("bash", { command, cwd: "my pkg", workdir: "." })).toContain("same as cwd")
      expect(yield* failure("bash", { command, env: { A: "1" }, dry_run: true })).toContain("Invalid env, dry_run")
      assert.isEmpty(facts)
      yield* call("bash", { command, cwd: "my pkg", description: "Clean", run_in_background: false })
      assert.deepStrictEqual([existsSync(top), existsSync(inner)], [true, false])
      assert.deepStrictEqual(facts, [{ kind: "command", command: "cd 'my pkg' && rm -r build", exit_code: 0 }])
      expect(yield* failure("bash", { command: "ls", cwd: stateHome })).toMatch(/^AccessRefused/)
    })
  )

  it.scopedLive("takes a command as a list of words, and expands none of them", () =>
    Effect.gen(function* () {
      const { call } = yield* makeWorld()
      const cmd = ["printf", "%s|", "it's $HOME", "*", "", "a;b"]
      assert.strictEqual(yield* call("bash", { cmd, timeout_ms: 9000 }), "it's $HOME|*||a;b|\n[exit code 0]")
    })
  )

  it.scopedLive("never leaves git waiting in an editor", () =>
    Effect.gen(function* () {
      const { bash } = yield* makeWorld()
      expect(yield* bash("git -c core.editor=vi var GIT_EDITOR")).toBe("true\n[exit code 0]")
    })
  )

  it.scopedLive("starts none of git's upkeep, which would be killed half done", () =>
    Effect.gen(function* () {
      const { bash, repository, git, put, at } = yield* makeWorld()
      repository()
      for (const message of ["second", "third"]) {
        git(".", "commit", "--allow-empty", "-m", message)
        git(".", "repack")
      }
      git(".", "config", "gc.autoPackLimit", "1")
      chmodSync(put(".git/hooks/pre-auto-gc", "#!/bin/sh\ntouch started; false"), 0o755)
      for (const tier of ["workspace-write", "danger-full-access"] as const)
        assert.strictEqual(yield* bash("git commit -q --allow-empty -m next", { tier }), "[exit code 0]")
      assert.isFalse(existsSync(at("started")))
    })
  )

  it.scopedLive("stops a job only at a signal that is meant to", () =>
    Effect.gen(function* () {
      const { call, bash, failure } = yield* makeWorld()
      yield* call("bash", { command: "sleep 600", background: true })
      for (const signal of ["0", "HUP", "STOP"])
        expect(yield* failure("bash", { command: `kill -${signal} %1` })).toContain("can only be stopped")
      expect(yield* bash("kill -SIGTERM %1")).toContain("Job 1 was stopped")
    })
  )

  it.scopedLive("gives a refusal a line of its own", () =>
    Effect.gen(function* () {
      const { bash } = yield* makeWorld()
      expect(yield* bash("touch .envrc; printf half")).toMatch(/^half\n\[\.envrc decides/)
    })
  )

  it.scopedLive("keeps the start and end of 100 MB of output, as valid text", () =>
    Effect.gen(function* () {
      const { bash } = yield* makeWorld()
      const output = yield* bash(
        "echo start; yes 😀😀😀$(printf %0999d 0) | head -c 100000002; printf '\\xff'; echo end"
      )
      expect(output).toMatch(/^start\n.*\n\[… \d+ characters left out …\]\n.*\uFFFDend\n\[exit code 0\]$/s)
      assert.isBelow(output.length, 31_000)
      assert.isTrue((yield* bash("printf x; printf '😀%.0s' {1..40000}; printf y")).isWellFormed())
    })
  )

  for (const tier of ["workspace-write", "danger-full-access"] as const) {
    const onLinux = it.scopedLive.runIf(enforcer?.name === "bubblewrap")

    onLinux(`returns when the shell exits, and leaves nothing running, under ${tier}`, () =>
      Effect.gen(function* () {
        const { bash } = yield* makeWorld()
        const { script, areAlive } = stubborn()
        expect(yield* bash(script, { tier })).toMatch(/^\[What .* was killed.*background: true\.\]\n\[exit code 0\]$/)
        assert.isFalse(areAlive())
      })
    )

    onLinux(`has killed everything when an interrupt returns, under ${tier}`, () =>
      Effect.gen(function* () {
        const { bash, at, facts } = yield* makeWorld()
        const { script, areAlive } = stubborn()
        const command = `${script}; wait`
        const fiber = yield* Effect.fork(bash(command, { tier }))
        yield* until(() => existsSync(at("ready")))
        assert.isTrue(areAlive())
        yield* Fiber.interrupt(fiber)
        assert.isFalse(areAlive())
        assert.deepStrictEqual(facts, [{ kind: "command", command, exit_code: null }])
      })
    )
  }

  it.scopedLive("leaves nothing running when interrupted while it starts", () =>
    Effect.gen(function* () {
      const { bash } = yield* makeWorld()
      const { sleep, areAlive } = stubborn()
      for (let millis = 0; millis < 24; millis += 2) {
        yield* Effect.flatMap(Effect.fork(bash(sleep)), (fiber) => Effect.delay(Fiber.interrupt(fiber), millis))
      }
      assert.isFalse(areAlive())
    })
  )

  it.scoped("stops at timeout_s, with the output so far", () =>
    Effect.gen(function* () {
      const { failure, at, facts } = yield* makeWorld()
      const command = "echo begun; touch ready; sleep 600"
      const fiber = yield* Effect.fork(failure("bash", { command, timeout_s: "5" }))
      yield* TestServices.provideLive(until(() => existsSync(at("ready"))))
      yield* TestClock.adjust("5 seconds")
      expect(yield* Fiber.join(fiber)).toMatch(/^CommandTimedOut: begun\n\[Killed after 5s/)
      assert.deepStrictEqual(facts, [{ kind: "command", command, exit_code: null }])
    })
  )

  it.scopedLive.runIf(enforcer?.name === "bubblewrap")("dies with a host that is sent SIGKILL", () =>
    Effect.gen(function* () {
      const { policy, at } = yield* makeWorld()
      const { script, areAlive } = stubborn()
      const [node, ...args] = hostCommand(policy, "bash", { command: `${script}; wait` })
      const host = spawn(node!, args, { stdio: "ignore" })
      yield* Effect.ensuring(
        until(() => existsSync(at("ready"))),
        Effect.sync(() => host.kill("SIGKILL"))
      )
      yield* until(() => !areAlive())
      assert.isFalse(areAlive())
    })
  )
})
