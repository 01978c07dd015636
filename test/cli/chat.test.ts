import { readFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { delegating, makeCli } from "./command.ts"

describe("subagent chat", () => {
  it.scopedLive("works through piped lines in order, commands included", () =>
    Effect.gen(function* () {
      const script = delegating({ name: "scout", retained: true }, ({ latest }) => Reply.text(`re ${latest.slice(-4)}`))
      const { subagent, model } = yield* makeCli(script)
      const input = "go\r\n\r\n/send scout more\r\n/etc/hosts is odd\r\n/quit\r\nnever"
      const { code, stdout, stderr } = yield* subagent(["chat"], { input })
      expect(code).toBe(0)
      expect(stderr).toContain("│ re more")
      expect(stdout).toMatch(/"answer":"re job".*\nheard \/etc\/hosts is odd\n$/)
      expect(model.requests.at(-1)?.messages.at(-2)?.text).toMatch(/^\[Outcome of your worker.*re more/s)
    })
  )

  it.scopedLive("names a change that the turn left held, once, and /apply merges it", () =>
    Effect.gen(function* () {
      const script = delegating({ name: "scout", isolation: "worktree" }, ({ results }) =>
        results.length === 0 ? Reply.call("write", { path: "half", content: "done" }) : Reply.error(400)
      )
      const { subagent, workspace } = yield* makeCli(script)
      const { stderr } = yield* subagent(["chat"], { input: "go\nthanks\n/apply\n" })
      expect(stderr.match(/The change of scout is not merged: \/diff sa-1-\w+, then \/apply/g)).toHaveLength(1)
      expect(stderr).toContain("in 1 file. To reverse it: /undo sa-1-")
      expect(readFileSync(`${workspace}/half`, "utf8")).toBe("done")

      const { stdout } = yield* subagent(["show", "scout"])
      expect(stdout).toMatch(/its change is merged.*The child failed/s)
      expect(stdout).not.toMatch(/held|subagent apply/)
    })
  )

  it.scopedLive("steers and stops one child while its parent's turn goes on", () =>
    Effect.gen(function* () {
      const { spawned } = yield* makeCli(delegating({ name: "scout" }, () => Reply.hang()))
      const chat = yield* spawned(["chat"])
      chat.child.stdin.write("go\n")
      yield* chat.prints("stderr", "scout: started")
      chat.child.stdin.write("/send scout hurry\n")
      yield* chat.prints("stderr", "Queued.")
      chat.child.stdin.end("/cancel scout\n")
      const { code, stdout } = yield* chat.ended
      expect([code, JSON.parse(stdout).error]).toEqual([0, "ChildCancelled"])
    })
  )
})
