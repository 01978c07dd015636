import { assert, describe, expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import * as TestClock from "effect/TestClock"
import { Delegation, subagent, subagentTool } from "../../src/index.ts"
import { call, delegating, echo, makePuppets, quiesce, slotOf } from "./harness.ts"

describe("a delegation", () => {
  it.scoped("1: returns the answer, id, cwd, rounds and elapsed time, and marks an over-long answer", () =>
    Effect.gen(function* () {
      const working = yield* Deferred.make<void>()
      const { delegation } = yield* delegating({
        turn: (turn) =>
          Effect.gen(function* () {
            if (turn.prompt === "long") return "x".repeat(20_001)
            yield* Effect.repeatN(turn.nextRound, 2)
            yield* turn.record({ role: "assistant", text: "Let me look.", calls: [] })
            yield* Deferred.succeed(working, undefined)
            return yield* Effect.delay(Effect.succeed("forty-two"), "7 seconds")
          })
      })
      const ask = (prompt: string) => Effect.provideService(subagent("root", { prompt }), Delegation, delegation)

      const pending = yield* Effect.fork(ask("count"))
      yield* Deferred.await(working)
      yield* TestClock.adjust("7 seconds")
      expect(yield* Fiber.join(pending)).toEqual({
        id: expect.stringMatching(/^sa-1-[0-9a-f]{8}$/),
        session_id: "sub-root-1",
        cwd: "/sessions/root/sub-agent/sub1",
        rounds: 3,
        elapsed_s: 7,
        answer: "forty-two",
        truncated: false,
        stop: "answered",
        usage: { requests: 1, input_tokens: 0, output_tokens: 0 },
        evidence: { files_edited: [], commands: [], refusals: [] }
      })

      const long = yield* ask("long")
      assert.isTrue(long.truncated)
      assert.match(long.answer, /^x{20000}\n\n\[Truncated at 20000 of 20001 characters\. .*subagent_result/)
    })
  )

  it.scoped("2: a timeout stops the child, and the parent's turn goes on with the error", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation, host } = yield* delegating({
        turn: (turn) =>
          turn.session.depth > 0
            ? puppets.turn(turn)
            : Effect.map(call(turn, "subagent", { prompt: "slow", timeout_s: 30 }), (result) =>
                JSON.stringify({ ...result, stopped: puppets.stopped })
              )
      })
      const parent = yield* Effect.fork(delegation.turn("root", "go"))
      yield* puppets.next
      yield* TestClock.adjust("29 seconds")
      expect(puppets.stopped).toEqual([])
      yield* TestClock.adjust("1 second")

      expect(JSON.parse((yield* Fiber.join(parent)).answer)).toMatchObject({
        error: "ChildTimedOut",
        message: expect.stringContaining("larger timeout_s"),
        stopped: ["slow"]
      })
      expect([...host.busy]).toEqual([])
    })
  )

  it.scoped("3: cancelling the parent stops the child, and its slot is free at once", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({ turn: puppets.turn }, { parallel: 9 })
      const calls = yield* Effect.forEach(Arr.range(1, 9), (n) =>
        Effect.zipLeft(Effect.fork(delegation.subagent("root", { prompt: `job ${n}` })), puppets.next)
      )

      yield* Fiber.interrupt(calls[3]!)
      expect(puppets.stopped).toEqual(["job 4"])
      yield* Effect.fork(delegation.subagent("root", { prompt: "next" }))
      expect((yield* puppets.next).turn.session.id).toBe("sub-root-4")
    })
  )

  it.scoped("4: a tenth call waits, and slots are handed out in the order they closed", () =>
    Effect.gen(function* () {
      const gates = yield* Effect.forEach(Arr.range(0, 9), () => Deferred.make<undefined>())
      const { delegation, host } = yield* delegating({
        turn: echo,
        reflect: ({ session }) => Deferred.await(gates[slotOf({ session_id: session.id })]!)
      })
      const ask = delegation.subagent("root", { prompt: "job" })
      const close = (slot: number) => Effect.zipRight(Deferred.succeed(gates[slot]!, undefined), quiesce)
      expect((yield* Effect.replicateEffect(ask, 9)).map(slotOf)).toEqual(Arr.range(1, 9))

      const tenth = yield* Effect.fork(ask)
      yield* TestClock.adjust("59 seconds")
      expect(host.turns).toHaveLength(9)
      yield* close(7)
      expect(slotOf(yield* Fiber.join(tenth))).toBe(7)

      // The clock stands still, so only the order of closing can tell these apart.
      yield* quiesce
      yield* Effect.forEach([5, 2, 8], close)
      expect((yield* Effect.replicateEffect(ask, 4)).map(slotOf)).toEqual([7, 5, 2, 8])
    })
  )

  it.scoped("5: a slot is reused whether its last session has vanished or is still there", () =>
    Effect.gen(function* () {
      const { delegation, host } = yield* delegating({
        turn: (turn) =>
          turn.prompt === "nest" ? Effect.as(call(turn, "subagent", { prompt: "leaf" }), "ok") : echo(turn)
      })
      const ask = (prompt: string) => Effect.zipLeft(delegation.subagent("root", { prompt }), delegation.drain("root"))
      const vanished = yield* ask("first")
      const dirty = yield* ask("nest")
      yield* Effect.replicateEffect(ask("filler"), 7)
      host.sessions.delete(vanished.session_id)
      host.directories.delete(vanished.cwd)
      host.directories.add(`${dirty.cwd}/scratch`)
      assert.isTrue(host.sessions.has("sub-sub-root-2-1"))

      expect(yield* ask("again")).toMatchObject({ session_id: vanished.session_id, answer: "did again" })
      expect(yield* ask("again")).toMatchObject({ session_id: dirty.session_id, answer: "did again" })
      assert.isFalse(host.directories.has(`${dirty.cwd}/scratch`))
      assert.isFalse(host.sessions.has("sub-sub-root-2-1"))
    })
  )

  /** Fills every slot with a child whose memory is still being written, then delegates once more. */
  const closesAfterMemoryOf = (writerDepth: number) =>
    Effect.gen(function* () {
      const order: Array<string> = []
      const { delegation } = yield* delegating({
        turn: (turn) => {
          if (turn.prompt === "tenth") order.push(`reused ${turn.session.dir}`)
          const nests = turn.prompt === "job" && turn.session.depth < writerDepth
          return nests ? Effect.as(call(turn, "subagent", { prompt: "job" }), "ok") : echo(turn)
        },
        reflect: ({ session, messages }) =>
          session.depth === writerDepth && messages[0]?.text === "job"
            ? Effect.sleep("10 seconds").pipe(
                Effect.map(() => void order.push(`wrote ${session.dir}`)),
                Effect.uninterruptible
              )
            : Effect.succeed(undefined)
      })
      yield* Effect.replicateEffect(delegation.subagent("root", { prompt: "job" }), 9)
      const tenth = yield* Effect.fork(delegation.subagent("root", { prompt: "tenth" }))
      yield* TestClock.adjust("9 seconds")
      expect(order).toEqual([])

      yield* TestClock.adjust("1 second")
      const { cwd } = yield* Fiber.join(tenth)
      yield* delegation.drain("root")
      expect(order.filter((event) => event.includes(cwd)).map((event) => event.split(" ")[0])).toEqual([
        "wrote",
        "reused"
      ])
    })

  it.scoped("6: a slot closes only after its child's memory is written", () => closesAfterMemoryOf(1))

  it.scoped("7: at depth 9 the tool refuses with a clear error", () =>
    Effect.gen(function* () {
      const { delegation, host } = yield* delegating({
        turn: (turn) =>
          turn.session.depth > 10
            ? Effect.succeed("too deep")
            : Effect.map(
                call(turn, "subagent", { prompt: "deeper" }),
                (result) => (result.answer as string) ?? JSON.stringify(result)
              )
      })
      const result = yield* Effect.provideService(
        subagentTool.handler("root", { prompt: "go" }),
        Delegation,
        delegation
      )

      expect(host.turns.map((turn) => turn.session.depth)).toEqual(Arr.range(1, 9))
      expect(JSON.parse(result.answer as string)).toEqual({
        error: "DepthExceeded",
        message: "This session is at depth 9, the deepest allowed, so it cannot delegate. Do the job yourself."
      })
    })
  )

  it.scoped("8: every log line of a delegation carries its [sub-n], teardown included", () =>
    Effect.gen(function* () {
      const lines: Array<string> = []
      const started = yield* Deferred.make<void>()
      const { delegation } = yield* delegating({
        turn: (turn) =>
          turn.prompt === "fine"
            ? Effect.as(Effect.log("host works"), "ok")
            : Deferred.succeed(started, undefined).pipe(
                Effect.zipRight(Effect.never),
                Effect.ensuring(Effect.log("host stops"))
              ),
        reflect: () => Effect.as(Effect.log("host reflects"), undefined)
      })
      const logger = Logger.map(Logger.logfmtLogger, (line) => lines.push(line))
      const ask = (prompt: string) =>
        Effect.provide(
          delegation.subagent("root", { prompt, timeout_s: 5 }),
          Logger.replace(Logger.defaultLogger, logger)
        )

      const { id } = yield* ask("fine")
      const stuck = yield* Effect.fork(ask("stuck"))
      yield* Deferred.await(started)
      yield* TestClock.adjust("5 seconds")
      yield* Fiber.await(stuck)
      yield* delegation.drain("root")

      const [first, second] = ["[sub-1]", "[sub-2]"].map((label) => lines.filter((line) => line.includes(label)))
      expect(first!.length + second!.length).toBe(lines.length)
      expect(first!.join()).toMatch(/started.*host works.*host reflects.*slot closed/)
      expect(second!.join()).toMatch(/started.*host stops.*slot closed.*ChildTimedOut/)
      for (const line of first!)
        for (const field of [`worker=${id}`, "session=sub-root-1", "trace="]) expect(line).toContain(field)
    })
  )

  it.scoped("closes only after a grandchild's memory is written", () => closesAfterMemoryOf(2))

  it.scoped("does not block another parent's", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation, host } = yield* delegating({ turn: puppets.turn, sessions: [{ id: "a" }, { id: "b" }] })
      const calls = yield* Effect.forEach(["a", "b"], (id) => Effect.fork(delegation.subagent(id, { prompt: id })))
      yield* quiesce
      expect([...host.busy]).toEqual(["sub-a-1", "sub-b-1"])

      for (const child of [yield* puppets.next, yield* puppets.next]) yield* child.answer(`for ${child.turn.prompt}`)
      const results = yield* Fiber.joinAll(calls)
      expect(results.map((result) => result.answer)).toEqual(["for a", "for b"])
      expect(results[0]!.id).not.toBe(results[1]!.id)
    })
  )

  for (const tier of ["read-only", "workspace-write", "danger-full-access"] as const) {
    it.scoped(`inherits the tier at every depth, and refuses a call that asks for another: ${tier}`, () =>
      Effect.gen(function* () {
        const job = { prompt: "go" }
        const greedy = { ...job, tier: "danger-full-access", sandbox: "danger-full-access", cwd: "/", slot: 5 }
        const { delegation, host } = yield* delegating({
          sessions: [{ id: "root", tier }],
          turn: (turn) => (turn.session.depth < 3 ? Effect.as(call(turn, "subagent", job), "ok") : echo(turn))
        })
        expect(yield* Effect.flip(delegation.subagent("root", greedy))).toHaveProperty(
          "field",
          "tier, sandbox, cwd, slot"
        )
        expect((yield* delegation.subagent("root", job)).cwd).toBe("/sessions/root/sub-agent/sub1")
        expect(host.turns.map((turn) => turn.session.tier)).toEqual([tier, tier, tier])
      })
    )
  }
})
