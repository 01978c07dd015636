import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import type { DelegationOptions, Merged, Turn, Workspace } from "../../src/index.ts"
import type { HostScript } from "../../src/testing/index.ts"
import { call, delegating, echo, makePuppets, quiesce } from "./harness.ts"

/** A workspace that only counts its versions, and a log of what was done to it. Each worker edits the file `f`. */
const setUp = Effect.fnUntraced(function* (script: Partial<HostScript> = {}, options: DelegationOptions = {}) {
  const world = { version: 0, conflicts: 0, log: [] as Array<string>, merging: Effect.void }
  const did = (status: Merged["status"], conflicts: Array<string> = []): Merged => {
    world.log.push(status)
    if (status === "applied") world.version++
    return { status, conflicts, files: ["f"] }
  }
  const workspace: Workspace["Type"] = {
    diff: () => Effect.die("unused"),
    undo: () => Effect.die("unused"),
    copies: {
      open: () =>
        Effect.sync(() => {
          let [base, conflicts] = [world.version, [] as Array<string>]
          return {
            workspace: "/copy",
            update: Effect.sync(() => {
              if (base !== world.version) world.log.push("update")
              base = world.version
              return (conflicts = world.conflicts-- > 0 ? ["f"] : [])
            }),
            merge: ({ exact }) =>
              Effect.map(world.merging, () =>
                world.conflicts > 0 || (exact && base !== world.version) ? undefined : did("applied")
              ),
            hold: Effect.sync(() => did(conflicts.length > 0 ? "conflict" : "held", conflicts))
          }
        }),
      apply: () => Effect.sync(() => did("applied")),
      reclaim: () => Effect.sync(() => did("held"))
    }
  }
  const check = script.runCheck ?? (() => Effect.succeed({ exit_code: 0, output: "" }))
  const runCheck: HostScript["runCheck"] = (turn, command) =>
    Effect.suspend(() => (world.log.push("check"), check(turn, command)))
  return { world, ...(yield* delegating({ turn: echo, ...script, runCheck }, options, undefined, workspace)) }
})

const isolated = { prompt: "job", isolation: "worktree" } as const
const checked = { ...isolated, verify: "npm test" }

const failing = (times: number) => () =>
  Effect.sync(() => (times-- > 0 ? { exit_code: 1, output: "1 test failed" } : { exit_code: 0, output: "" }))

describe("verify", () => {
  it.scoped("sends a failure back with its output, and merges only what has passed", () =>
    Effect.gen(function* () {
      const { delegation, world, host } = yield* setUp({ runCheck: failing(2) })
      expect(yield* delegation.subagent("root", checked)).toMatchObject({
        merge: { status: "applied" },
        verify: { command: "npm test", exit_code: 0, attempts: 3 }
      })
      expect(world.log).toEqual(["check", "check", "check", "applied"])
      expect(host.turns[1]!.prompt).toContain("1 test failed")
    })
  )

  it.scoped("fails after two repairs, and the change is held until someone applies it", () =>
    Effect.gen(function* () {
      const { delegation, world } = yield* setUp({ runCheck: failing(3) })
      const error = yield* Effect.flip(delegation.subagent("root", { ...checked, name: "w" }))
      expect(error).toMatchObject({ _tag: "VerifyFailed", attempts: 3, child: { merge: { status: "held" } } })
      expect(error.message).toMatch(/None of its edits were applied.*1 test failed/s)
      expect((yield* delegation.list("root")).workers).toMatchObject([{ status: "failed", merge: "held" }])

      const changes = (yield* delegation.tools("root")).find(
        ({ definition }) => definition.name === "subagent_changes"
      )!
      expect(yield* changes.call({ id: "w", action: "apply" })).toMatchObject({ status: "applied", files: ["f"] })
      expect(yield* changes.call({ id: "w", action: "apply" })).toMatchObject({ error: "NotPermitted" })
      expect(yield* delegation.result("root", { id: "w" })).toMatchObject({
        merge: { status: "applied" },
        message: expect.not.stringContaining("They are held")
      })
      expect(world.log).toEqual(["check", "check", "check", "held", "applied"])
    })
  )

  it.scoped("does not cost the parent the child's report when it fails, or runs past the timeout", () =>
    Effect.gen(function* () {
      const runCheck = (_: unknown, command: string) => (command === "slow" ? Effect.never : failing(1)())
      const { delegation } = yield* setUp({ runCheck, turn: () => Effect.succeed("the report") })
      const child = { answer: "the report", merge: { status: "held" } }
      expect(yield* Effect.flip(delegation.subagent("root", checked))).toMatchObject({ _tag: "VerifyFailed", child })
      const slow = yield* Effect.fork(Effect.flip(delegation.subagent("root", { ...isolated, verify: "slow" })))
      yield* TestClock.adjust("600 seconds")
      expect(yield* Fiber.join(slow)).toMatchObject({ _tag: "ChildTimedOut", child })
    })
  )

  it.scoped("does not merge while a turn that a person began during the check still works in the copy", () =>
    Effect.gen(function* () {
      const [checking, checked] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
      const runCheck = () => Effect.as(Effect.zipRight(checking.open, checked.await), { exit_code: 0, output: "" })
      const puppets = yield* makePuppets
      const turn = (turn: Turn) => {
        if (turn.prompt === "job")
          return Effect.as(call(turn, "subagent", { prompt: "part", name: "w", retained: true }), "done")
        return turn.session.depth === 2 && turn.prompt !== "part" ? puppets.turn(turn) : echo(turn)
      }
      const { delegation, world } = yield* setUp({ turn, runCheck })
      const job = yield* Effect.fork(delegation.subagent("root", { ...isolated, verify: "test" }))
      yield* checking.await
      yield* delegation.steer("root", { to: "w", message: "one more thing", trigger: true })
      const followUp = yield* puppets.next
      yield* Effect.zipRight(checked.open, quiesce)
      expect(world.log).toEqual(["check"])
      yield* followUp.answer("the other thing")
      expect((yield* Fiber.join(job)).answer).toContain("the other thing")
      expect(world.log).toEqual(["check", "check", "applied"])
    })
  )

  it.scoped("lets no person begin a turn in a copy that is being merged", () =>
    Effect.gen(function* () {
      const [merging, merged] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
      const turn = (turn: Turn) =>
        turn.prompt === "job"
          ? Effect.as(call(turn, "subagent", { prompt: "part", name: "w", retained: true }), "done")
          : echo(turn)
      const { delegation, world } = yield* setUp({ turn })
      world.merging = Effect.zipRight(merging.open, merged.await)
      const job = yield* Effect.fork(delegation.subagent("root", checked))
      yield* merging.await
      const sent = yield* Effect.either(delegation.steer("root", { to: "w", message: "more", trigger: true }))
      yield* merged.open
      expect(sent).toMatchObject({ left: { _tag: "NotPermitted" } })
      expect((yield* Fiber.join(job)).merge?.status).toBe("applied")
    })
  )

  it.scoped("checks again when the workspace has moved during the check", () =>
    Effect.gen(function* () {
      let moves = 1
      const runCheck = () => Effect.sync(() => ((world.version += moves-- > 0 ? 1 : 0), { exit_code: 0, output: "" }))
      const { delegation, world } = yield* setUp({ runCheck })
      expect((yield* delegation.subagent("root", checked)).verify?.attempts).toBe(2)
      expect(world.log).toEqual(["check", "update", "check", "applied"])

      moves = Infinity
      expect((yield* delegation.subagent("root", checked)).merge?.status).toBe("held")
    })
  )

  it.scoped("costs nine siblings two checks each at most, and starves none", () =>
    Effect.gen(function* () {
      const runCheck = () => Effect.as(Effect.sleep("1 second"), { exit_code: 0, output: "" })
      const { delegation } = yield* setUp({ runCheck }, { parallel: 9 })
      const calls = Array.from({ length: 9 }, () => delegation.subagent("root", { prompt: "job", verify: "test" }))
      const all = yield* Effect.fork(Effect.all(calls, { concurrency: "unbounded" }))
      yield* TestClock.adjust("9 seconds")
      const results = yield* Fiber.join(all)
      expect(results.map(({ merge }) => merge?.status)).toEqual(Array(9).fill("applied"))
      expect(results.map(({ verify }) => verify!.attempts).sort((a, b) => a - b)).toEqual([1, ...Array(8).fill(2)])
    })
  )

  it.scoped("works without isolation, and only for a caller that may run commands", () =>
    Effect.gen(function* () {
      const roles = () => Effect.succeed([{ name: "lead", description: "", prompt: "", tools: ["subagent"] }])
      const turn = (turn: Turn) =>
        turn.role ? Effect.map(call(turn, "subagent", { prompt: "x", verify: "rm -r ." }), JSON.stringify) : echo(turn)
      const { delegation, world, host } = yield* setUp({ roles, turn, runCheck: failing(1) })
      const result = yield* delegation.subagent("root", { prompt: "job", verify: "test" })
      expect([result.merge, result.verify?.attempts]).toEqual([undefined, 2])
      expect((yield* delegation.subagent("root", { prompt: "job", agent: "lead" })).answer).toContain("Invalid verify")
      expect(host.turns.at(-1)!.tools[0]!.definition.parameters.properties).not.toHaveProperty("verify")
      expect(world.log).toEqual(["check", "check"])
    })
  )
})

describe("a merge", () => {
  it.scoped("sends a conflict back once, and then applies nothing", () =>
    Effect.gen(function* () {
      const { delegation, world, host } = yield* setUp()
      world.conflicts = 1
      expect((yield* delegation.subagent("root", isolated)).merge).toEqual({ status: "applied", conflicts: [] })
      expect(host.turns[1]!.prompt).toContain("conflict with yours:\nf")
      world.conflicts = 2
      expect((yield* delegation.subagent("root", isolated)).merge).toEqual({ status: "conflict", conflicts: ["f"] })
      expect([world.log, host.turns.length]).toEqual([["applied", "conflict"], 4])
    })
  )

  const endings: Record<string, HostScript["turn"]> = {
    "a timeout": () => Effect.never,
    "a failure": () => Effect.fail({ message: "no" }),
    "a limit": (turn) => Effect.as(Effect.zipRight(turn.nextRound, turn.nextRound), "half"),
    "a stuck model": () => Effect.succeed({ answer: "half", stop: "stuck" })
  }
  for (const [name, turn] of Object.entries(endings)) {
    it.scoped(`is held after ${name}`, () =>
      Effect.gen(function* () {
        const { delegation, world } = yield* setUp({ turn }, { maxRounds: 2 })
        yield* Effect.fork(Effect.exit(delegation.subagent("root", { ...isolated, name: "w", timeout_s: 5 })))
        yield* TestClock.adjust("5 seconds")
        expect(yield* delegation.result("root", { id: "w" })).toMatchObject({ merge: { status: "held" } })
        expect(world.log).toEqual(["held"])
      })
    )
  }

  it.scoped("is what makes a worker's edits its parent's", () =>
    Effect.gen(function* () {
      const turn = (turn: Turn) =>
        turn.session.depth === 0
          ? Effect.as(call(turn, "subagent", { ...isolated, prompt: turn.prompt }), "done")
          : Effect.zipRight(
              turn.witness({ kind: "edit", path: "f" }),
              turn.prompt === "fail" ? Effect.fail({ message: "no" }) : echo(turn)
            )
      const { delegation, host } = yield* setUp({ turn })
      expect((yield* delegation.turn("root", "fail")).evidence.files_edited).toEqual([])
      expect((yield* delegation.turn("root", "pass")).evidence.files_edited).toEqual(["f"])
      expect(host.turns[1]).toMatchObject({ session: { workspace: "/copy" }, trail: [{ turn: 1 }] })
    })
  )
})

describe("isolation", () => {
  const roles = () =>
    Effect.succeed([
      { name: "reader", description: "", prompt: "", tier: "read-only" as const },
      { name: "apart", description: "", prompt: "", isolation: "worktree" as const }
    ])
  it.scoped.each([
    [1, {}, false],
    [1, { agent: "apart" }, true],
    [1, { agent: "apart", isolation: "none" }, false],
    [1, { background: true }, true],
    [2, {}, true],
    [2, { isolation: "None" }, false],
    [2, { agent: "reader" }, false]
  ] as const)("with parallel and arguments %j", ([parallel, args, isIsolated]) =>
    Effect.gen(function* () {
      const { delegation, world } = yield* setUp({ roles }, { parallel })
      yield* (yield* delegation.tools("root"))[0]!.call({ prompt: "job", ...args })
      yield* delegation.drain()
      expect(world.log).toEqual(isIsolated ? ["applied"] : [])
    })
  )

  it.scoped("is refused, not skipped, by a host that has no copies", () =>
    Effect.gen(function* () {
      const { delegation, host } = yield* delegating({ turn: echo, roles })
      for (const args of [isolated, { prompt: "job", agent: "apart" }]) {
        expect(yield* Effect.flip(delegation.subagent("root", args))).toMatchObject({ field: "isolation" })
      }
      expect(host.turns).toEqual([])
    })
  )
})

describe("a background worker", () => {
  it.scoped("returns at once, keeps to parallel, and its parent's turn waits for its outcome", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation, host } = yield* delegating(puppets)
      const turn = yield* Effect.fork(delegation.turn("root", "go"))
      const root = yield* puppets.next
      for (const prompt of ["a", "b"]) {
        const started = yield* call(root.turn, "subagent", { prompt, run_in_background: "true" })
        expect(started).toEqual({ id: expect.stringMatching(/^sa-/), status: "running" })
      }
      yield* root.answer("waiting")
      yield* quiesce
      expect(host.turns).toHaveLength(2)
      yield* (yield* puppets.next).answer("first")
      yield* (yield* puppets.next).answer("second")
      const again = yield* puppets.next
      expect(again.turn.prompt).toMatch(/Outcome of your worker.*"first".*Outcome of your worker.*"second"/s)
      yield* again.answer("both")
      expect((yield* Fiber.join(turn)).answer).toBe("both")
    })
  )

  it.scoped("stops at its timeout, and with its parent", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating(puppets, { parallel: 2 })
      const turn = yield* Effect.fork(delegation.turn("root", "go"))
      const root = yield* puppets.next
      yield* call(root.turn, "subagent", { prompt: "short", background: true, timeout_s: 1 })
      yield* call(root.turn, "subagent", { prompt: "long", background: true })
      yield* Effect.zipRight(root.answer("waiting"), TestClock.adjust("1 second"))
      expect(puppets.stopped).toEqual(["short"])
      yield* Fiber.interrupt(turn)
      expect(puppets.stopped).toEqual(["short", "long"])
    })
  )
})
