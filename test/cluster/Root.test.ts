import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { type NodeParts, Root } from "../../src/cluster/Root.ts"

it.live("a new owner does not repeat a send that an earlier one answered, though the table has forgotten it", () =>
  Effect.gen(function* () {
    const node = {
      home: { owned: new Map(), flush: () => Effect.void },
      agent: { home: { path: "/home" } },
      table: { isFirstTry: () => Effect.succeed(true) },
      backend: () => Effect.succeed({ type: "sent" }),
      fork: Effect.runFork
    } as unknown as NodeParts
    const root = new Root(node, "s", "shard")
    const errand = { order: { type: "send", session_id: "s", to: "w", message: "Hello" } } as const
    expect(yield* root.poll({ call: "new", after: 0, errand })).toMatchObject({ items: [{ reply: { type: "sent" } }] })
    expect(yield* root.poll({ call: "old", after: 1, errand })).toMatchObject({
      items: [{ failure: { error: "OutcomeUnknown" } }]
    })
  })
)
