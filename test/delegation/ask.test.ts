import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import * as TestClock from "effect/TestClock"
import * as fc from "fast-check"
import type { Event, Turn } from "../../src/index.ts"
import { sample } from "../sample.ts"
import { call, delegating, makePuppets } from "./harness.ts"

const setUp = Effect.gen(function* () {
  const puppets = yield* makePuppets
  const { delegation } = yield* delegating(
    { ...puppets, vetGrant: (_, grant) => Effect.succeed(grant) },
    { parallel: 2 }
  )
  const visit = yield* Scope.make()
  yield* Scope.extend(delegation.attend("root", { mayWiden: true }), visit)
  const questions = yield* Queue.unbounded<Extract<Event, { type: "question" }>>()
  yield* delegation.watch("root", (event) => event.type === "question" && Queue.unsafeOffer(questions, event))
  const start = (args: object = {}) =>
    Effect.zipRight(Effect.fork(delegation.subagent("root", { prompt: "job", ...args })), puppets.next)
  /** Asks, and has the person reply. */
  const asked = Effect.fnUntraced(function* (turn: Turn, grant: unknown, reply: { text?: string; allow?: boolean }) {
    const result = yield* Effect.fork(call(turn, "ask", { question: "May I?", grant }))
    const question = yield* questions
    yield* delegation.answer("root", { question_id: question.question_id, ...reply })
    return { question, result: yield* Fiber.join(result) }
  })
  return { delegation, puppets, questions, start, asked, leave: Scope.close(visit, Exit.void) }
})

it.scoped("a grant is for one worker's turn: not for a sibling, a descendant or its next turn", () =>
  Effect.gen(function* () {
    const { delegation, puppets, start, asked } = yield* setUp
    const [asker, sibling] = [yield* start({ name: "w", retained: true }), yield* start()]
    const { question, result } = yield* asked(asker.turn, "network", { text: "yes", allow: true })
    expect(question).toMatchObject({
      worker: expect.stringMatching(/^sa-1-/),
      text: "May I?",
      grant: { network: true }
    })
    expect(result).toEqual({ answer: "yes", granted: true })
    expect([asker.turn.grants(), sibling.turn.grants()]).toEqual([[{ network: true }], []])

    yield* asked(sibling.turn, "read:/data", { allow: true })
    yield* Effect.fork(call(sibling.turn, "subagent", { prompt: "deeper" }))
    expect((yield* puppets.next).turn.grants()).toEqual([])

    yield* Effect.zipRight(asker.answer("done"), delegation.result("root", { id: "w", wait_s: 1 }))
    yield* delegation.send("root", { to: "w", message: "more", trigger: true })
    expect((yield* puppets.next).turn.grants()).toEqual([])
  })
)

it.scoped("words alone grant nothing, and a grant is understood in the forms that models write", () =>
  Effect.gen(function* () {
    const { start, asked } = yield* setUp
    const { turn } = yield* start()
    for (const grant of ["write:/a b", "Write /a b", { write: "/a b" }, { path: "/a b", kind: "write" }]) {
      const { question, result } = yield* asked(turn, grant, { text: "allow" })
      expect([question.grant, result.granted]).toEqual([{ write: "/a b" }, false])
    }
    for (const grant of ["everything", { network: true, write: "/" }]) {
      expect(yield* call(turn, "ask", { question: "?", grant })).toMatchObject({ error: "InvalidArguments" })
    }
    expect(turn.grants()).toEqual([])
  })
)

it.scoped("a question lapses at the wrap-up warning, and cannot be answered late or from another session", () =>
  Effect.gen(function* () {
    const { delegation, start, questions } = yield* setUp
    const { turn } = yield* start({ timeout_s: 10 })
    const result = yield* Effect.fork(call(turn, "ask", { question: "?", grant: "network" }))
    const allow = { question_id: (yield* questions).question_id, allow: true }
    const late: Array<string> = []
    yield* delegation.watch("root", ({ type }) => late.push(type))
    expect((yield* Effect.flip(delegation.answer("other", allow)))._tag).toBe("UnknownQuestion")
    yield* TestClock.adjust("8 seconds")
    expect(yield* Fiber.join(result)).toMatchObject({ lapsed: true, granted: false })
    expect((yield* Effect.flip(delegation.answer("root", allow)))._tag).toBe("UnknownQuestion")
    expect(late).toEqual(["worker", "question", "answered"])
  })
)

it.scoped("when the person leaves, questions lapse and ask is no longer offered", () =>
  Effect.gen(function* () {
    const { start, questions, leave } = yield* setUp
    const result = yield* Effect.fork(call((yield* start()).turn, "ask", { question: "?" }))
    yield* Effect.zipRight(questions, leave)
    expect(yield* Fiber.join(result)).toMatchObject({ lapsed: true })
    expect((yield* start()).turn.tools.map(({ definition }) => definition.name)).not.toContain("ask")
  })
)

it.scoped("whatever a model gives as a grant, the turn gets only what the person was shown", () =>
  Effect.gen(function* () {
    const { delegation, questions, start } = yield* setUp
    const word = fc.oneof(
      fc.constantFrom("network", "read", "WRITE", "path", "/a b", ":", " ", "\0", "\n"),
      fc.string()
    )
    const text = fc.array(word, { maxLength: 3 }).map((words) => words.join(""))
    const grant = fc.oneof(text, fc.dictionary(word, fc.oneof(word, fc.boolean()), { maxKeys: 2 }), fc.jsonValue())
    const shown: Array<unknown> = []
    const allow = Effect.flatMap(questions, ({ question_id, grant }) => {
      if (grant !== undefined) shown.push(grant)
      return delegation.answer("root", { question_id, allow: true })
    })
    yield* Effect.forkScoped(Effect.forever(allow))
    const granted: Array<unknown> = []
    for (const grants of yield* sample(fc.array(grant, { minLength: 20, maxLength: 20 }), { seed: 17, numRuns: 15 })) {
      const { turn, answer } = yield* start()
      for (const grant of grants) {
        const result = yield* call(turn, "ask", { question: "May I?", grant })
        if ("error" in result) expect(result.error).toBe("InvalidArguments")
      }
      granted.push(...turn.grants())
      yield* answer("done")
    }
    expect(granted).toEqual(shown)
    expect(shown).toContainEqual({ network: true })
    expect(JSON.stringify(shown)).not.toContain("\\u0000")
  })
)
