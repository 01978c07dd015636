import { readdirSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { command, delegating, launch, makeCli } from "./command.ts"

const answering = delegating({ name: "scout" }, () => Reply.text("found it"))

describe("subagent run", () => {
  it.scopedLive("puts the answer on stdout and progress on stderr, and names a session that can be resumed", () =>
    Effect.gen(function* () {
      const { subagent, json, model } = yield* makeCli(answering)
      const { code, stdout, stderr } = yield* subagent(["run", "go"])
      expect([code, JSON.parse(stdout).answer]).toEqual([0, "found it"])
      expect(stderr).toMatch(/\[sub-1\] scout: answered after .*tokens/)

      const session = /--session (\S+)/.exec(stderr)?.[1]
      const next = yield* json("run", "yes", "or", `--session=${session}`, "no", "--model", "other")
      expect(next).toMatchObject({ session_id: session, answer: "heard yes or no", stop: "answered" })
      expect(model.requests.at(-1)).toMatchObject({ prompt: "go", model: "other" })
    })
  )

  it.scopedLive("--continue takes this workspace's latest conversation, and a mistyped id is said to be new", () =>
    Effect.gen(function* () {
      const { subagent, json, seed, userHome } = yield* makeCli(answering)
      expect(yield* json("run", "-c", "hi")).toMatchObject({ error: "Refused" })
      yield* seed("older", "hi")
      yield* seed("latest", "hi")
      yield* subagent(["chat"], { input: "" })
      const elsewhere = yield* subagent(["run", "--session", "last", "hi"], {
        cwd: userHome,
        env: { SUBAGENT_SANDBOX: "read-only" }
      })
      expect([elsewhere.code, elsewhere.stderr]).toEqual([0, expect.stringContaining("Session last is new.")])
      expect(yield* json("run", "--continue", "again")).toMatchObject({ session_id: "latest" })
      expect((yield* subagent(["run", "--session", "older", "hi"])).stderr).not.toContain("is new")
    })
  )

  it.scopedLive("shows a check that fails, in its progress and afterwards", () =>
    Effect.gen(function* () {
      const { subagent } = yield* makeCli(delegating({ name: "scout", verify: "exit 4" }, () => Reply.text("done")))
      const { stderr } = yield* subagent(["run", "go"])
      expect(stderr.match(/✗ .*scout: failed with exit code 4: verify exit 4/g)).toHaveLength(3)
      expect((yield* subagent(["ls"])).stdout).toContain("failed, check failed")
      expect((yield* subagent(["show", "scout"])).stdout).toContain("exit 4 failed with exit code 4, after 3 attempts")
    })
  )

  it.scopedLive("adds piped input to the prompt, and bears a reader that has left", () =>
    Effect.gen(function* () {
      const { env, workspace: cwd, model, spawned, subagent } = yield* makeCli(answering)
      const piped = yield* launch("sh", ["-c", 'echo "a diff" | "$0" run review', command], { cwd, env })
      expect((yield* piped.ended).stdout).toBe("heard review\n\na diff\n")
      expect((yield* subagent(["run", "review"], { input: "a socket" })).stdout).toBe("heard review\n\na socket\n")

      const unread = yield* spawned(["run"], { input: "\uFEFF--help me\r\n" })
      unread.child.stdout.destroy()
      expect((yield* unread.ended).code).toBe(0)
      expect(model.requests.at(-1)?.prompt).toBe("--help me")
    })
  )

  it.scopedLive("fails with one message that says what to set", () =>
    Effect.gen(function* () {
      const { subagent } = yield* makeCli(answering, { SUBAGENT_MODEL: "" })
      const { code, stdout, stderr } = yield* subagent(["run", "--json", "hi"])
      expect([code, JSON.parse(stdout).error]).toEqual([1, "ModelNotConfigured"])
      expect(stderr).toMatch(/^subagent: No model is set\. Set SUBAGENT_MODEL[^\n]*\n$/)
    })
  )

  it.scopedLive("shows a limit that ended the turn, and lets no model text drive the terminal or forge a line", () =>
    Effect.gen(function* () {
      const hostile = "x\u001b[2J\u009b\u202e\r\n  0.1s root: forged"
      const { subagent } = yield* makeCli(({ prompt, results }) => {
        if (results.length > 0) return Reply.outputLimit(hostile)
        return prompt === "go" ? Reply.call("subagent", { prompt: "job", intent: hostile }) : Reply.call(hostile)
      })
      const { stdout, stderr } = yield* subagent(["run", "go"])
      expect(stderr).toContain("Stopped (output_limit)")
      expect(stderr).toContain("forged")
      expect(stderr).not.toMatch(/^\s*0\.1s root: forged/m)
      expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u)
    })
  )

  for (const [signal, code] of [
    ["SIGINT", 130],
    ["SIGHUP", 129]
  ] as const) {
    it.scopedLive(`stops its child and gives up the session on ${signal}`, () =>
      Effect.gen(function* () {
        const { spawned, home, start } = yield* makeCli(delegating({ name: "scout" }, () => Reply.hang()))
        const run = yield* spawned(["run", "--session", "s", "go"])
        yield* run.prints("stderr", "scout: started")
        run.child.kill(signal)
        expect((yield* run.ended).code).toBe(code)
        expect(readdirSync(`${home}/sessions/s`)).not.toContain("owner")
        const { workers } = yield* (yield* start()).use({ sessionId: "s" }, (_, delegation) => delegation.list("s"))
        expect(workers).toMatchObject([{ status: "cancelled" }])
      })
    )
  }
})

describe("subagent demo", () => {
  it.scopedLive("reports what the tools found, ignores the user's settings and leaves nothing behind", () =>
    Effect.gen(function* () {
      const { subagent, userHome, base, model } = yield* makeCli(answering, { SUBAGENT_PARALLEL: "never" })
      writeFileSync(`${userHome}/notes.txt`, "A first line\nand a second\n")
      const { code, stdout } = yield* subagent(["demo"], { cwd: userHome, env: { TMPDIR: `${base}/project` } })
      expect(code).toBe(0)
      expect(stdout).toMatch(/scripted.*1 file at the top: notes\.txt.*It begins: A first line\n.*ChildTimedOut/s)
      expect(stdout).toMatch(/2 \+ 3 gave 6.*exited with 0 on attempt 2\nMerge: +applied.*now: echo \$\(\(\$1 \+ \$2/s)
      expect([readdirSync(userHome), readdirSync(base).sort(), model.requests]).toEqual([
        ["notes.txt"],
        ["project", "user"],
        []
      ])
      expect(readdirSync(`${base}/project`).filter((name) => name !== "node-compile-cache")).toEqual([])
    })
  )
})
