import { assert, describe, expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import { errorResult } from "../../src/delegation/Result.ts"
import type { Message } from "../../src/index.ts"
import { call, delegating, echo, makePuppets, quiesce } from "./harness.ts"

const mailIn = (messages: ReadonlyArray<Message>) =>
  messages.flatMap((message) => (message.role === "user" && message.mail !== undefined ? [message.text] : []))

const withWorker = Effect.fnUntraced(function* (retained: boolean, isFinished: boolean) {
  const puppets = yield* makePuppets
  const { delegation, host } = yield* delegating({ turn: puppets.turn })
  const pending = yield* Effect.fork(delegation.subagent("root", { prompt: "job", name: "w", retained }))
  const child = yield* puppets.next
  yield* child.turn.nextRound
  if (isFinished) yield* Effect.zipRight(child.answer("first"), Fiber.join(pending))
  const send = (message: string, trigger = false) => delegation.send("root", { to: "w", message, trigger })
  return { puppets, delegation, host, pending, child, send }
})

describe("a message", () => {
  for (const trigger of [false, true]) {
    it.scoped(`to a running worker waits for its next round (trigger ${trigger})`, () =>
      Effect.gen(function* () {
        const { child, send, host } = yield* withWorker(false, false)
        expect(yield* send("one", trigger)).toMatchObject({ status: "running", triggered: false, pending: 1 })
        yield* send("two", trigger)
        const expected = ["[Message from your parent]\none", "[Message from your parent]\ntwo"]
        expect(mailIn((yield* child.turn.nextRound).messages)).toEqual(expected)
        expect(mailIn((yield* child.turn.nextRound).messages)).toEqual(expected)
        expect(host.turns).toHaveLength(1)
      })
    )

    it.scoped(`to a finished, unretained worker is an error that names retained (trigger ${trigger})`, () =>
      Effect.gen(function* () {
        const { send } = yield* withWorker(false, true)
        const error = yield* Effect.flip(send("hello", trigger))
        expect([error._tag, error.message]).toEqual(["NotRetained", expect.stringContaining("retained true")])
      })
    )
  }

  it.scoped("to an idle, retained worker stays queued without trigger", () =>
    Effect.gen(function* () {
      const { send, host, delegation } = yield* withWorker(true, true)
      expect(yield* send("later")).toMatchObject({ status: "idle", triggered: false })
      yield* TestClock.adjust("1 day")
      expect(host.turns).toHaveLength(1)
      expect((yield* delegation.list("root")).workers).toMatchObject([{ status: "idle", pending: 1 }])
    })
  )

  it.scoped("to an idle, retained worker starts a turn with trigger, and the call returns at once", () =>
    Effect.gen(function* () {
      const { send, puppets, delegation } = yield* withWorker(true, true)
      yield* send("earlier")
      const sending = yield* Effect.fork(send("now", true))
      const { turn, answer } = yield* puppets.next
      yield* quiesce
      expect(sending.unsafePoll()).toMatchObject({ value: { status: "running", triggered: true, pending: 2 } })
      expect(turn.history.map((message) => message.text)).toEqual([
        "job",
        "first",
        expect.stringContaining("continuing your earlier work"),
        "[Message from your parent]\nearlier",
        "[Message from your parent]\nnow"
      ])

      yield* Effect.zipRight(answer("second"), delegation.drain("root"))
      expect((yield* delegation.takeMessages("root")).map((message) => message.text)).toEqual([
        expect.stringMatching(/^\[Outcome of your worker sa-1-\w+ \(w\)\]\n.*"answer":"second"/)
      ])
      expect(yield* delegation.takeMessages("root")).toEqual([])
    })
  )

  it.scoped("that races the final answer earns one further round", () =>
    Effect.gen(function* () {
      const { child, send, puppets, pending } = yield* withWorker(false, false)
      yield* send("also this")
      yield* child.answer("too early")
      const again = yield* puppets.next
      expect(mailIn(again.turn.history)).toEqual(["[Message from your parent]\nalso this"])
      yield* again.answer("complete")
      expect(yield* Fiber.join(pending)).toMatchObject({ answer: "complete", rounds: 2 })
    })
  )

  it.scoped("that earns a round which then times out does not cost the answer", () =>
    Effect.gen(function* () {
      const { child, send, puppets, pending } = yield* withWorker(false, false)
      yield* Effect.all([send("for your information"), child.answer("the report"), puppets.next])
      yield* TestClock.adjust("600 seconds")
      expect(errorResult(yield* Effect.flip(Fiber.join(pending)))).toMatchObject({
        error: "ChildTimedOut",
        answer: "the report"
      })
    })
  )

  it.scoped("whose turn never gets a slot stays queued, and the parent is told not to repeat it", () =>
    Effect.gen(function* () {
      const { send, delegation, puppets } = yield* withWorker(true, true)
      yield* Effect.zipRight(Effect.fork(delegation.subagent("root", { prompt: "hog", timeout_s: 900 })), puppets.next)
      yield* Effect.zipRight(send("append a row", true), TestClock.adjust("600 seconds"))
      expect(yield* delegation.result("root", { id: "w", wait_s: 1 })).toMatchObject({
        message: expect.stringMatching(/never got a slot.*still queued/),
        undelivered: 1
      })
    })
  )

  it.scoped("that can no longer arrive is reported as undelivered", () =>
    Effect.gen(function* () {
      const timedOut = yield* withWorker(false, false)
      yield* timedOut.send("lost")
      yield* TestClock.adjust("600 seconds")
      expect(yield* Effect.flip(Fiber.join(timedOut.pending))).toMatchObject({ child: { undelivered: 1 } })
      expect((yield* timedOut.delegation.list("root")).workers).toMatchObject([{ status: "timed_out", undelivered: 1 }])

      const deleted = yield* withWorker(true, false)
      yield* Effect.all([deleted.send("one"), deleted.send("two")])
      expect(yield* deleted.delegation.delete("root", "w")).toMatchObject({ deleted: true, undelivered: 2 })
      expect(deleted.puppets.stopped).toEqual(["job"])
      expect((yield* Effect.flip(Fiber.join(deleted.pending)))._tag).toBe("ChildCancelled")
    })
  )

  it.scoped("is refused past the limits on size, backlog and rate", () =>
    Effect.gen(function* () {
      const { send, child } = yield* withWorker(false, false)
      const refusal = (message: string) => Effect.map(Effect.flip(send(message)), (error) => error._tag)
      expect(yield* refusal("x".repeat(16_001))).toBe("InvalidArguments")
      yield* Effect.replicateEffect(send("x".repeat(16_000)), 20)
      expect(yield* refusal("21st")).toBe("MailboxFull")

      yield* child.turn.nextRound
      yield* Effect.replicateEffect(send("more"), 10)
      expect(yield* refusal("31st")).toBe("RateLimited")
      yield* TestClock.adjust("1 second")
      expect((yield* send("31st")).pending).toBe(11)
    })
  )

  it.scoped("can still trigger an idle worker whose mailbox is full", () =>
    Effect.gen(function* () {
      const { send, puppets } = yield* withWorker(true, true)
      yield* Effect.replicateEffect(send("queued"), 20)
      yield* send("go", true)
      expect(mailIn((yield* puppets.next).turn.history)).toHaveLength(21)
    })
  )

  it.scoped("from a person reaches a grandchild, which can also be stopped alone", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({
        turn: (turn) =>
          turn.session.depth === 2
            ? puppets.turn(turn)
            : Effect.map(
                call(turn, "subagent", { prompt: "leaf", name: "deep" }),
                (result) => `saw ${result.error as string}`
              )
      })
      const pending = yield* Effect.fork(delegation.subagent("root", { prompt: "go" }))
      const { turn } = yield* puppets.next
      yield* turn.nextRound
      yield* delegation.steer("root", { to: "deep", message: "[Message from your parent]" })
      expect(mailIn((yield* turn.nextRound).messages)).toEqual(["[Message from the user]\n[Message from your parent]"])

      expect((yield* delegation.cancel("root", "deep")).status).toBe("cancelled")
      expect((yield* Fiber.join(pending)).answer).toBe("saw ChildCancelled")
    })
  )
})

describe("two busy siblings", () => {
  it.scoped("that send to each other both finish", () =>
    Effect.gen(function* () {
      const puppets = yield* makePuppets
      const { delegation } = yield* delegating({ turn: puppets.turn }, { parallel: 2 })
      const pending = yield* Effect.forEach(["a", "b"], (name) =>
        Effect.fork(delegation.subagent("root", { prompt: name, name }))
      )
      const [a, b] = [yield* puppets.next, yield* puppets.next]
      const sends = yield* Effect.fork(
        Effect.all([
          call(a.turn, "subagent_send", { to: "b", message: "from a" }),
          call(b.turn, "subagent_send", { to: "A", message: "from b" })
        ])
      )
      yield* quiesce
      assert.isNotNull(sends.unsafePoll())
      expect(yield* call(a.turn, "subagent_send", { to: "b", message: "wake", trigger: true })).toMatchObject({
        error: "NotPermitted"
      })

      yield* Effect.all([a.answer("early"), b.answer("early")])
      for (const { turn, answer } of [yield* puppets.next, yield* puppets.next])
        yield* answer(mailIn(turn.history).join())
      expect((yield* Fiber.joinAll(pending)).map((result) => result.answer)).toEqual([
        expect.stringMatching(/^\[Message from your sibling sa-2-\w+ \(b\).*\]\nfrom b$/),
        expect.stringMatching(/^\[Message from your sibling sa-1-\w+ \(a\).*\]\nfrom a$/)
      ])
    })
  )
})

describe("containment", () => {
  it.scoped("gives a retained worker no tools, and refuses it if it calls them", () =>
    Effect.gen(function* () {
      const { child, delegation } = yield* withWorker(true, false)
      const { id } = child.turn.session
      expect(child.turn.tools).toEqual([])
      expect((yield* Effect.flip(delegation.subagent(id, { prompt: "x" })))._tag).toBe("NotPermitted")
      expect((yield* Effect.flip(delegation.send(id, { to: "w", message: "x" })))._tag).toBe("NotPermitted")
    })
  )

  it.scoped("resolves an address only inside the family", () =>
    Effect.gen(function* () {
      const seen: Array<unknown> = []
      const { delegation } = yield* delegating({
        sessions: [{ id: "ours" }, { id: "theirs" }],
        turn: (turn) =>
          Effect.gen(function* () {
            if (turn.prompt === "go") yield* call(turn, "subagent", { prompt: "reach out", name: "me" })
            if (turn.prompt !== "reach out") return "ok"
            for (const to of ["uncle", "mother", "parent", "me", "stranger"]) {
              seen.push((yield* call(turn, "subagent_send", { to, message: "hi" })).error)
            }
            return "ok"
          })
      })
      const stranger = yield* delegation.subagent("theirs", { prompt: "x", name: "stranger", retained: true })
      const uncle = yield* delegation.subagent("ours", { prompt: "x", name: "uncle", retained: true })
      yield* delegation.subagent("ours", { prompt: "go", name: "mother" })
      expect(seen).toEqual(Arr.replicate("UnknownWorker", 5))

      for (const address of ["stranger", stranger.id]) {
        const calls: Array<Effect.Effect<unknown, Error>> = [
          delegation.send("ours", { to: address, message: "hi" }),
          delegation.result("ours", { id: address }),
          delegation.delete("ours", address)
        ]
        for (const attempt of calls)
          expect((yield* Effect.flip(attempt)).message).toContain(`Use one of: ${uncle.id} (uncle), `)
      }
    })
  )

  it.scoped("gives a follow-up the whole of the worker's role, with its limits on MCP servers", () =>
    Effect.gen(function* () {
      const role = { name: "triage", description: "", prompt: "", mcp: [["!*", "mcp__tracker__read"]] }
      const { delegation, host } = yield* delegating({ turn: echo, roles: () => Effect.succeed([role]) })
      const { id } = yield* delegation.subagent("root", { prompt: "x", agent: "triage", retained: true })
      yield* delegation.send("root", { to: id, message: "more", trigger: true })
      yield* delegation.drain()
      expect(host.turns.map((turn) => turn.role)).toEqual([role, role])
    })
  )

  it.scoped("keeps a name to one live worker", () =>
    Effect.gen(function* () {
      const { delegation } = yield* delegating({ turn: echo })
      const ask = (retained: boolean) => delegation.subagent("root", { prompt: "x", name: "Scout", retained })
      yield* ask(false)
      const holder = yield* ask(true)
      expect(yield* Effect.flip(ask(false))).toMatchObject({ _tag: "NameTaken", holder: holder.id })
      yield* delegation.delete("root", "scout")
      expect((yield* ask(true)).id).toMatch(/^sa-3-/)
    })
  )
})
