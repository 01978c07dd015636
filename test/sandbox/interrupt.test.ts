import { execFileSync } from "node:child_process"
import { chmodSync, existsSync, readFileSync } from "node:fs"
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestServices from "effect/TestServices"
import type { Policy } from "../../src/sandbox/Policy.ts"
import { makeWorld, until, type World } from "../tools/world.ts"
import { describeFenced } from "./enforcer.ts"
import { describeWith } from "./programs.ts"

/** Interrupts a command once it has made the file `ready`. */
const interrupt = Effect.fnUntraced(function* ({ bash, at }: World, command: string, changes?: Partial<Policy>) {
  const fiber = yield* Effect.fork(bash(command, changes))
  yield* TestServices.provideLive(until(() => existsSync(at("ready"))))
  yield* Fiber.interrupt(fiber)
})

const waiting = "touch ready; while :; do sleep 0.05; done"

describeFenced("an interrupted command", () => {
  for (const tier of ["workspace-write", "danger-full-access"] as const) {
    it.scoped(`cleans up, even in a process that outlasts git, under ${tier}`, () =>
      Effect.gen(function* () {
        const world = yield* makeWorld()
        world.repository()
        world.put("a.txt", "edited\n")
        const hook = `#!/bin/sh\ntrap 'sleep 0.1; touch cleaned; exit 1' INT\n${waiting}`
        chmodSync(world.put(".git/hooks/pre-commit", hook), 0o755)
        yield* interrupt(world, "git commit -am second >/dev/null 2>&1", { tier })
        assert.isTrue(existsSync(world.at("cleaned")))
        assert.isFalse(existsSync(world.at(".git/index.lock")))
      })
    )
  }

  it.scoped("is not waited for once only its background jobs are left", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      yield* interrupt(world, "sh -c 'touch ready; sleep 1.5; touch late' & wait")
      assert.isFalse(existsSync(world.at("late")))
    })
  )

  it.scopedLive("does not run on when it is stopped as it starts", () =>
    Effect.gen(function* () {
      const { failure, at } = yield* makeWorld()
      for (let millis = 0; millis < 60; millis++) {
        yield* failure("bash", { command: "sleep 1.8; touch late", timeout_s: (1 + (millis % 12)) / 1000 })
      }
      assert.isFalse(existsSync(at("late")))
    })
  )

  it.scoped("may finish a step that ignores the signal, and is then killed", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      yield* interrupt(world, "trap '' INT; touch ready; sleep 0.2; touch finished; sleep 600")
      assert.isTrue(existsSync(world.at("finished")))
    })
  )
})

describeWith(["pre-commit"], "an interrupted commit", () => {
  it.scoped("gets back the unstaged edit that pre-commit had put away", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      const hook = { id: "slow", name: "slow", language: "system", entry: `sh -c '${waiting}'` }
      world.put(".pre-commit-config.yaml", JSON.stringify({ repos: [{ repo: "local", hooks: [hook] }] }))
      world.repository()
      execFileSync("pre-commit", ["install"], { cwd: world.workspace })
      world.git(".", "add", world.put("b.txt", "staged\n"))
      world.put("a.txt", "unstaged\n")
      yield* interrupt(world, "git commit -m second")
      assert.strictEqual(readFileSync(world.at("a.txt"), "utf8"), "unstaged\n")
    })
  )
})
