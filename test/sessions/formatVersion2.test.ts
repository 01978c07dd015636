import { execFileSync } from "node:child_process"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { makeCli } from "../cli/command.ts"

// The fixture is a workspace and its home, made with a scripted model and packed with a worker running. Never edit it.
it.scopedLive("a home in format version 2 opens whole", () =>
  Effect.gen(function* () {
    const { base, home, workspace, model, json, subagent, seed } = yield* makeCli(() => Reply.text("Continued."))
    execFileSync("tar", [
      "--no-same-owner",
      "-xzf",
      join(import.meta.dirname, "../fixtures/home-v2.tar.gz"),
      "-C",
      base
    ])
    const meta = join(home, "sessions/survey/meta.json")
    writeFileSync(meta, readFileSync(meta, "utf8").replace("/fixture/project", workspace))

    expect((yield* json("show", "survey")).workers).toMatchObject([
      { name: "reader", status: "idle", intent: "learn the notes", pending: 1 },
      { name: "lead", status: "done", workers: [{ name: "deep", status: "done" }] },
      { name: "merged", merge: "applied" },
      { name: "held", merge: "held", error: "VerifyFailed" },
      { name: "slow", status: "interrupted", retained: true }
    ])
    expect(yield* json("show", "reader", "--steps")).toMatchObject({
      outcome: { answer: "The notes say héllo 👋." },
      notes: "- The notes are in notes.txt.",
      steps: [{ tool: "read", outcome: "ok" }]
    })

    for (const args of [
      ["apply", "held"],
      ["undo", "merged"],
      ["send", "reader", "A new question.", "--trigger"]
    ]) {
      expect(yield* subagent(args, { input: "" })).toMatchObject({ code: 0 })
    }
    expect([readFileSync(`${workspace}/held.txt`, "utf8"), existsSync(`${workspace}/merged.txt`)]).toEqual([
      "held\n",
      false
    ])
    expect(model.requests.at(-1)!.body).toMatch(/héllo 👋.*A queued question\..*A new question\./)

    yield* seed("survey", "Go on.")
    expect(model.requests.at(-1)!.body).toMatch(/Done: Survey the project\..*ChildInterrupted/)
    expect(model.rejections).toEqual([])
  })
)
