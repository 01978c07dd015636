import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import fc from "fast-check"
import type { Message } from "../../src/delegation/Message.ts"
import { Encoder } from "../../src/model/chat/Encoder.ts"
import { tools, user } from "./harness.ts"

it("writes the same body whatever it wrote before, as a history grows, shrinks, branches or is asked again", () => {
  const change = fc.record({
    dropped: fc.nat(2),
    added: fc.array(fc.string({ unit: "binary" }), { maxLength: 3 }),
    system: fc.constantFrom("", "Be brief.", "Be brief.", "Sé breve."),
    tools: fc.constantFrom(tools, [])
  })
  fc.assert(
    fc.property(fc.array(change, { maxLength: 12 }), (changes) => {
      const encoder = new Encoder("m", "m", undefined)
      const messages: Array<Message> = []
      const written = changes.map(({ dropped, added, system, tools }) => {
        messages.splice(Math.max(0, messages.length - dropped), dropped, ...added.map(user))
        const request = { model: "m", system, messages, tools, onUsage: () => Effect.void }
        const expected = new Encoder("m", "m", undefined).body(request).toString()
        assert.lengthOf(JSON.parse(expected).messages, messages.length + (system ? 1 : 0))
        return { body: encoder.body(request), expected }
      })
      // Checked last, since a body may still be on its way when the next is written.
      for (const { body, expected } of written) assert.strictEqual(body.toString(), expected)
    }),
    { seed: 20_270_102, numRuns: 300 }
  )
})
