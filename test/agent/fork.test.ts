import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { compact } from "../../src/agent/compaction.ts"
import { remarks } from "../../src/delegation/remarks.ts"
import type { Message } from "../../src/index.ts"

const user = (text: string): Message => ({ role: "user", text })
const said = (text: string): Message => ({ role: "assistant", text, calls: [] })
const shorten = (history: Array<Message>) => compact(history, false, () => Effect.succeed("Summary."))

describe("a fork's compaction", () => {
  it.effect("keeps the line between its parent's prompts and its own job", () =>
    Effect.gen(function* () {
      const rounds = Array.from({ length: 10 }, () => said("x".repeat(1000)))
      const shorter = yield* shorten([user("Release it"), said("Yes"), remarks.forked, user("Read the log"), ...rounds])
      expect(shorter!.slice(0, 3)).toEqual([user("Release it"), remarks.forked, user("Read the log")])
    })
  )

  it.effect("drops its parent's prompts when nothing else can go, and never its own", () =>
    Effect.gen(function* () {
      const own = [remarks.forked, user("job ".repeat(3000)), user("steer")]
      const shorter = yield* shorten([user("x".repeat(9000)), said("Yes"), ...own])
      expect(shorter!.filter((message) => !message.text.includes("Summary.") && message.role === "user")).toEqual(own)
    })
  )
})
