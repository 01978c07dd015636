import { once } from "node:events"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import * as fc from "fast-check"
import { WebSocket } from "ws"
import { Reply } from "../../src/testing/index.ts"
import { sample } from "../sample.ts"
import { connect, logIn, makeDaemon } from "./peer.ts"

describe("a connection", () => {
  it.scopedLive("that does not begin with the token is told so and closed, and nothing that it sent runs", () =>
    Effect.gen(function* () {
      const { peer, task, address, model } = yield* makeDaemon()
      for (const first of [task("s", "hi"), { type: "auth", token: "wrong" }, { type: "auth" }, []]) {
        const stranger = yield* connect(address.url)
        stranger.send(first)
        stranger.send({ type: "auth", token: address.token })
        stranger.send(task("s", "hi"))
        expect(yield* stranger.closed).toBe(1008)
        expect(stranger.frames).toMatchObject([{ type: "error", error: "Unauthorized" }])
      }
      expect((yield* peer.ask({ type: "auth", token: address.token })).error).toBe("BadFrame")
      expect((yield* peer.ask({ type: "status" })).tasks).toBe(0)
      expect(model.requests).toEqual([])
    })
  )

  it.scoped("that stays silent is closed at the deadline, and one that logged in is not", () =>
    Effect.gen(function* () {
      const { peer, address } = yield* makeDaemon()
      const silent = yield* connect(address.url)
      yield* TestClock.adjust("9 seconds")
      expect((yield* peer.ask({ type: "status" })).connections).toBe(2)
      yield* TestClock.adjust("1 second")
      expect(yield* silent.closed).toBe(1008)
      expect(silent.frames[0]!.message).toContain("10s")
      expect((yield* peer.ask({ type: "status" })).type).toBe("status")
    })
  )

  it.scopedLive.each(["https://example.com", "null"])("from the origin %s is refused", (origin) =>
    Effect.gen(function* () {
      const { address } = yield* makeDaemon()
      const [error] = yield* Effect.promise(() => once(new WebSocket(address.url, { origin }), "error"))
      expect(error.message).toContain("403")
    })
  )

  it.scoped("may send little before auth and a long prompt right behind it, but no oversized frame", () =>
    Effect.gen(function* () {
      const { peer, task, address } = yield* makeDaemon(({ prompt }) => Reply.text(`${prompt.length}`))
      const stranger = yield* connect(address.url)
      stranger.socket.send("x".repeat(5000), { fin: false })
      expect(yield* stranger.closed).toBe(1006)

      const eager = yield* connect(address.url)
      eager.send({ type: "auth", token: address.token })
      eager.send(task("s", "é".repeat(1_000_000)))
      expect((yield* eager.take({ type: "done" })).answer).toBe("1000000")
      eager.socket.send("x".repeat(8 * 2 ** 20 + 1))
      expect(yield* eager.closed).toBe(1009)
      expect((yield* peer.ask({ type: "status" })).type).toBe("status")
    })
  )

  it.scopedLive("gets exactly one direct reply to each frame, whatever it holds", () =>
    Effect.gen(function* () {
      const { peer, task, workspace } = yield* makeDaemon()
      const often = <A>(...values: Array<A>) =>
        fc.oneof({ arbitrary: fc.constantFrom(...values), weight: 6 }, fc.jsonValue({ maxDepth: 2 }))
      const [session_id, worker] = [
        often(..."abcdefghij".split(""), "sub-a-1", "..", "a\0"),
        often("scout", "sa-1-00000000")
      ]
      const shaped = Object.entries({
        task: { session_id, cwd: often(workspace, "/\0"), prompt: often("hi", "hang") },
        cancel: { session_id },
        follow: { session_id },
        status: { session_id },
        delete: { session_id },
        send: { session_id, to: worker, message: often("hi", ""), trigger: often(true) },
        watch: { session_id },
        undo: { session_id, worker, turn: often(0, 1, -1, 1.5) },
        apply: { session_id, worker },
        answer: { session_id, question_id: often("q-1", ""), text: often("yes"), allow: often(true) },
        constructor: { worker }
      }).map(([type, fields]) => fc.record({ type: often(type), ...fields }).map((frame) => JSON.stringify(frame)))
      const anything = fc.oneof(...shaped, fc.json(), fc.string({ unit: "grapheme" }), fc.uint8Array())
      const deep = `{"type":"status","session_id":${"[".repeat(100_000)}${"]".repeat(100_000)}}`
      const frames = [...(yield* sample(anything, { seed: 4, numRuns: 600 })), deep]
      for (const frame of frames) peer.socket.send(frame)

      const direct = /^(error|accepted|following|cancelled|deleted|sent|status|watching|undone|applied|answer_ok)$/
      const replies = () => peer.frames.filter(({ type }) => direct.test(type))
      while (replies().length < frames.length) yield* Effect.promise(() => once(peer.socket, "message"))
      peer.send(task("after", "hi"))
      expect((yield* peer.take({ type: "done", session_id: "after" })).answer).toBe("echo: hi")
      expect(replies().length).toBe(frames.length + 1)
      expect(peer.all("accepted").length).toBeGreaterThan(5)
      expect(peer.frames.filter(({ error }) => error === "Defect")).toEqual([])
    })
  )

  it.scopedLive("that stops reading stalls nobody, misses events, is told so, and still gets its whole done", () =>
    Effect.gen(function* () {
      const gate = yield* Effect.makeLatch()
      const narration = Array.from({ length: 8 }, () => "x".repeat(2 ** 19))
      const { peer, task, address } = yield* makeDaemon(({ results }) =>
        results.length < 5
          ? Reply.call("subagent_list", {}, { narration: [gate.await, ...narration] })
          : Reply.text(narration)
      )
      const slow = yield* logIn(address)
      yield* slow.ask(task("s", "talk"))
      slow.socket.pause()
      yield* peer.ask({ type: "follow", session_id: "s" })
      yield* gate.open
      expect((yield* peer.take({ type: "done" })).answer.length).toBe(2 ** 22)

      slow.socket.resume()
      expect((yield* slow.take({ type: "done" })).answer.length).toBe(2 ** 22)
      expect(slow.all("dropped")[0]!.events).toBeGreaterThan(0)
    })
  )
})
