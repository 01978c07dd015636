import { assert, describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as TestClock from "effect/TestClock"
import { memoryStore, type Store } from "../../src/delegation/WorkerStore.ts"
import { StorageFailed } from "../../src/index.ts"
import { call, delegating, echo, makePuppets } from "./harness.ts"

describe("results", () => {
  it.scoped("a 2 MB answer is cut between characters, and its pages join up after the slot is reused", () =>
    Effect.gen(function* () {
      const whole = `a${"😀".repeat(1_000_000)}`
      const { delegation } = yield* delegating({ turn: (turn) => Effect.succeed(turn.prompt === "big" ? whole : "ok") })
      const { id, answer, truncated } = yield* delegation.subagent("root", { prompt: "big" })
      assert.isTrue(truncated && answer.isWellFormed() && answer.length < 20_200)
      expect(answer).toContain(`of 2000001 characters. Read on with subagent_result, id "${id}", offset 19999.]`)
      yield* Effect.replicateEffect(delegation.subagent("root", { prompt: "small" }), 10)

      const pages: Array<string> = []
      for (let offset: number | undefined = 0; offset !== undefined;) {
        const page: { answer?: string | undefined; next_offset?: number; status: string } = yield* delegation.result(
          "root",
          { id, offset }
        )
        pages.push(page.answer!)
        offset = page.next_offset
      }
      assert.isTrue(pages.every((page) => page.isWellFormed()) && pages.join("") === whole)
      expect((yield* Effect.flip(delegation.result("root", { id, offset: 3_000_000 })))._tag).toBe("InvalidArguments")
    })
  )

  it.scoped("an earlier turn's answer can still be read after a follow-up", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({
        turn: (turn) => Effect.succeed(turn.prompt === "x" ? `${"a".repeat(20_000)}end` : "later")
      })
      const { id, answer } = yield* delegation.subagent("root", { prompt: "x", retained: true })
      expect(answer).toContain("turn 1, offset 20000")
      yield* Effect.zipRight(
        delegation.send("root", { to: id, message: "more", trigger: true }),
        delegation.drain("root")
      )
      expect(yield* delegation.result("root", { id, turn: 1, offset: 20_000 })).toMatchObject({ answer: "end" })
      expect(yield* delegation.takeMessages("root")).toHaveLength(1)
    })
  )

  it.scoped("a grandchild is told to wrap up when its parent's time runs short", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({
        turn: (turn) =>
          turn.session.depth === 2 ? puppets.turn(turn) : Effect.as(call(turn, "subagent", { prompt: "leaf" }), "ok")
      })
      yield* Effect.fork(delegation.subagent("root", { prompt: "job", timeout_s: 100 }))
      const { turn } = yield* puppets.next
      yield* Effect.zipRight(turn.nextRound, TestClock.adjust("80 seconds"))
      expect((yield* turn.nextRound).messages.at(-1)?.text).toContain("About 20s remain")
    })
  )

  it.scoped("the list stays small at any count, with live workers first", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: echo })
      const kept = yield* delegation.subagent("root", { prompt: "x", retained: true })
      yield* Effect.replicateEffect(delegation.subagent("root", { prompt: "x", intent: "why ".repeat(500) }), 200)
      const listing = yield* delegation.list("root")
      expect([listing.total, listing.workers.length, listing.workers[0]?.id]).toEqual([201, 20, kept.id])
      expect(JSON.stringify(listing).length).toBeLessThan(4000)
    })
  )

  it.scoped("a bounded wait reports a running worker, and subagent_result waits on", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({ turn: puppets.turn })
      const [subagent, , , result] = yield* delegation.tools("root", { maxWait: 50 })
      const pending = yield* Effect.fork(subagent!.call({ prompt: "long" }))
      const child = yield* puppets.next
      yield* TestClock.adjust("50 seconds")
      const { id, status } = yield* Fiber.join(pending)
      expect([status, puppets.stopped]).toEqual(["running", []])

      const collecting = yield* Effect.fork(result!.call({ id }))
      yield* TestClock.adjust("49 seconds")
      yield* child.answer("at last")
      expect(yield* Fiber.join(collecting)).toMatchObject({ answer: "at last", status: "done" })
    })
  )

  it.scoped("an outcome that the parent has read does not reach it again as mail", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: echo })
      const { id } = yield* delegation.subagent("root", { prompt: "x", retained: true })
      yield* delegation.send("root", { to: id, message: "again", trigger: true })
      expect(yield* delegation.result("root", { id, wait_s: 60 })).toMatchObject({
        answer: expect.stringContaining("again")
      })
      expect(yield* delegation.takeMessages("root")).toEqual([])
    })
  )

  it.scoped("a child is told to wrap up once, with a fifth of its time left", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({ turn: puppets.turn })
      yield* Effect.fork(delegation.subagent("root", { prompt: "job", timeout_s: 100 }))
      const { turn } = yield* puppets.next
      const after = (seconds: number) =>
        Effect.zipRight(
          TestClock.adjust(seconds * 1000),
          Effect.map(turn.nextRound, ({ messages }) => messages.map(({ text }) => text))
        )
      yield* after(0)
      expect(yield* after(79)).toEqual(["job"])
      expect(yield* after(1)).toEqual(["job", expect.stringContaining("About 20s remain")])
      expect(yield* after(1)).toHaveLength(2)
    })
  )
})

describe("storage", () => {
  const watched = (isFull: () => boolean = () => false) => {
    const inner = memoryStore()
    const names = new Set<string>()
    const store: Store = {
      ...inner,
      append: (log, lines) =>
        Effect.suspend(() =>
          isFull()
            ? new StorageFailed({ path: log.name, reason: "the disk is full" })
            : (names.add(log.name), inner.append(log, lines))
        ),
      remove: (log) => (names.delete(log.name), inner.remove(log))
    }
    return { store, names }
  }

  it.scoped("only a retained worker has a transcript, and a delete removes it at once", () =>
    Effect.gen(function* () {
      const { store, names } = watched()
      const { delegation } = yield* delegating({ turn: echo }, {}, store)
      const plain = yield* delegation.subagent("root", { prompt: "x" })
      const { id } = yield* delegation.subagent("root", { prompt: "x", retained: true })
      expect([...names].filter((name) => name.endsWith("transcript"))).toEqual([`${id}.transcript`])
      yield* delegation.delete("root", id)
      expect([...names].sort()).toEqual(["journal", `${plain.id}.work`])
    })
  )

  it.scoped("follow-ups are refused once a transcript reaches 16 MiB", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({
        turn: (turn) => Effect.as(turn.record({ role: "assistant", text: "é".repeat(4.1 * 2 ** 20), calls: [] }), "ok")
      })
      const { id } = yield* delegation.subagent("root", { prompt: "x", retained: true })
      const followUp = Effect.zipLeft(
        delegation.send("root", { to: id, message: "more", trigger: true }),
        delegation.drain("root")
      )
      yield* followUp
      expect((yield* Effect.flip(followUp)).message).toContain("16 MiB")
      expect(yield* delegation.result("root", { id })).toMatchObject({ answer: "ok" })
    })
  )

  it.scoped("a store that fails mid-turn gives a clear error and strands no worker", () =>
    Effect.gen(function* () {
      let isFull = false
      const { delegation } = yield* delegating(
        { turn: (turn) => Effect.sync(() => String((isFull = turn.prompt === "fill"))) },
        {},
        watched(() => isFull).store
      )
      expect((yield* Effect.flip(delegation.subagent("root", { prompt: "fill" }))).message).toContain(
        "the disk is full"
      )
      expect((yield* Effect.flip(delegation.subagent("root", { prompt: "x" })))._tag).toBe("StorageFailed")
      isFull = false
      yield* delegation.subagent("root", { prompt: "x" })
      expect((yield* delegation.list("root")).workers.map((worker) => worker.status)).toEqual(["done", "failed"])
    }).pipe(Logger.withMinimumLogLevel(LogLevel.None))
  )
})

describe("the ledger", () => {
  const spend = { input_tokens: 100, output_tokens: 10 }

  it.scoped("keeps a resumed worker on its own line, also after a restart", () =>
    Effect.gen(function* () {
      const store = memoryStore()
      const start = delegating({ turn: (turn) => Effect.as(turn.reportUsage(spend), "ok") }, {}, store)
      const { id } = yield* Effect.scoped(
        Effect.flatMap(start, ({ delegation }) => delegation.subagent("root", { prompt: "x", retained: true }))
      )
      const { delegation } = yield* start
      yield* delegation.subagent("root", { prompt: "another" })
      yield* delegation.send("root", { to: id, message: "more", trigger: true })
      expect(yield* delegation.result("root", { id, wait_s: 60 })).toMatchObject({
        usage: { requests: 2, input_tokens: 200, output_tokens: 20 }
      })
    })
  )

  it.scoped("rolls usage and evidence up to every ancestor", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({
        turn: (turn) =>
          Effect.gen(function* () {
            yield* turn.reportUsage(spend)
            yield* turn.witness({ kind: "edit", path: `depth${turn.session.depth}` })
            if (turn.session.depth < 3) yield* call(turn, "subagent", { prompt: "go" })
            return "ok"
          })
      })
      expect(yield* delegation.subagent("root", { prompt: "go" })).toMatchObject({
        usage: { requests: 3, input_tokens: 300 },
        evidence: { files_edited: ["depth1", "depth2", "depth3"] }
      })
    })
  )

  it.scoped("holds back enough of a token budget for everyone to wrap up, then refuses more", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating(
        {
          turn: (turn) =>
            Effect.gen(function* () {
              while (true) {
                const { last } = yield* turn.nextRound
                yield* turn.reportUsage(spend)
                if (last) return "wrapped up"
                if (turn.session.depth < 2) yield* call(turn, "subagent", { prompt: "go" })
              }
            })
        },
        { tokenBudget: 2000 }
      )
      const { answer, stop, usage } = yield* delegation.turn("root", "go")
      expect([answer, stop]).toEqual(["wrapped up", "budget"])
      expect(usage.input_tokens + usage.output_tokens).toSatisfy((total: number) => total > 1500 && total <= 2000)
      expect((yield* Effect.flip(Effect.forever(delegation.turn("root", "again")))).message).toContain("2000 tokens")
    })
  )

  it.scoped("lets a root reflect with the share that its turn had held back", () =>
    Effect.gen(function* () {
      const reflected: Array<string> = []
      const { delegation } = yield* delegating(
        { turn: echo, reflect: ({ session }) => Effect.sync(() => void reflected.push(session.id)) },
        { maxRequests: 3 }
      )
      yield* delegation.turn("root", "go")
      yield* delegation.drain("root")
      expect(reflected).toEqual(["root"])
    })
  )

  it.scoped("counts a host's nonsense as nothing, and stays readable", () =>
    Effect.gen(function* () {
      const nonsense = { input_tokens: Number.NaN, output_tokens: -1 }
      const { delegation } = yield* delegating({ turn: (turn) => Effect.as(turn.reportUsage(nonsense), "ok") })
      const { id } = yield* delegation.subagent("root", { prompt: "x" })
      expect(yield* delegation.result("root", { id })).toMatchObject({
        usage: { requests: 1, input_tokens: 0, output_tokens: 0 }
      })
    })
  )

  it.scoped("stops a host that ignores the last round", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: (turn) => Effect.forever(turn.nextRound) })
      expect((yield* Effect.flip(delegation.subagent("root", { prompt: "go" }))).message).toContain("100 rounds")
    })
  )
})
