import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { memoryStore, type Store } from "../../src/delegation/WorkerStore.ts"
import type { Turn } from "../../src/index.ts"
import { call, delegating } from "./harness.ts"

const log = { dir: "/sessions/root", name: "transcript" }

/** The prompt says what the turn does. */
const act = Effect.fnUntraced(function* (turn: Turn) {
  if (turn.prompt.endsWith("compact")) yield* turn.compact([{ role: "user", text: "summary" }])
  if (turn.prompt.endsWith("leave a call open")) {
    yield* turn.record({ role: "assistant", text: "", calls: [{ id: "c", name: "read", arguments: "{}" }] })
  }
  if (turn.prompt.endsWith("get mail")) {
    yield* call(turn, "subagent", { prompt: "job", retained: true, name: "w" })
    yield* call(turn, "subagent_send", { to: "w", message: "more", trigger: true })
  }
  return turn.prompt.endsWith("fail") ? yield* Effect.fail({ message: "no" }) : "ok"
})

const rootSession = Effect.gen(function* () {
  const inner = memoryStore()
  const counts = { reads: 0 }
  const store: Store = {
    ...inner,
    read: (id) => Effect.tap(inner.read(id), () => (counts.reads += id.name === log.name ? 1 : 0))
  }
  const { host, delegation } = yield* delegating({ turn: act }, {}, store)
  /** The history that the turn began with. */
  const turn = (prompt: string) =>
    Effect.suspend(() => {
      const first = host.turns.length
      return Effect.map(Effect.exit(delegation.turn("root", prompt)), () => host.turns[first]!.history)
    })
  return { counts, store, turn, close: delegation.close("root") }
})

describe("a root session's history", () => {
  it.scoped("is read at each turn, until compaction makes the log outgrow it", () =>
    Effect.gen(function* () {
      const { counts, turn, close } = yield* rootSession
      yield* Effect.forEach(["a", "b", "compact"], turn)
      expect(counts.reads).toBe(3)
      yield* Effect.forEach(["c", "d", "e"], turn)
      expect(counts.reads).toBe(3)
      yield* Effect.zipRight(close, Effect.forEach(["f", "g"], turn))
      expect(counts.reads).toBe(4)
    })
  )

  it.scoped("is the same from memory as from the log", () =>
    Effect.gen(function* () {
      const [kept, reread] = [yield* rootSession, yield* rootSession]
      for (const prompt of ["compact", "a", "leave a call open", "get mail", "b", "fail", "c", "compact", "d"]) {
        expect(yield* kept.turn(prompt)).toEqual(yield* Effect.zipLeft(reread.turn(prompt), reread.close))
      }
      expect([kept.counts.reads, reread.counts.reads]).toEqual([2, 9])
    })
  )

  it.scoped("follows an edit of the log between turns", () =>
    Effect.gen(function* () {
      const { store, turn } = yield* rootSession
      yield* Effect.zipRight(turn("compact"), store.remove(log))
      expect(yield* turn("again")).toEqual([{ role: "user", text: "again" }])
    })
  )
})
