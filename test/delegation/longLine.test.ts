import { expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { delegating, echo, makePuppets, quiesce } from "./harness.ts"

it.scoped.each([true, false])("a long line keeps its order as callers leave it, timeoutCoversWait %s", (covers) =>
  Effect.gen(function* () {
    const first = yield* makePuppets
    const { delegation, host } = yield* delegating(
      { turn: (turn) => (turn.prompt === "0" ? first.turn(turn) : echo(turn)) },
      { timeoutCoversWait: covers }
    )
    const all = Arr.range(0, 40)
    const leavers = [...Arr.range(1, 12), 20, 39]
    for (const n of all) yield* delegation.subagent("root", { prompt: `${n}`, name: `w${n}`, background: true })
    yield* quiesce
    for (const n of leavers) yield* delegation.cancel("root", `w${n}`)
    yield* (yield* first.next).answer("done")
    yield* delegation.drain()
    expect(host.turns.map(({ prompt }) => Number(prompt))).toEqual(Arr.difference(all, leavers))
  })
)
