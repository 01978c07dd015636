import { execFileSync } from "node:child_process"
import { writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { delegating, makeCli } from "./command.ts"

const [test, commit] = ["sh test.sh", "git commit -qam 'Fix the sum'"]

/** It edits whichever file grep names. */
const fixer = delegating({}, ({ results }) => {
  const steps = [
    Reply.call("bash", { command: test }),
    Reply.call("grep", { pattern: "1 - " }),
    Reply.call("edit", { path: results[1]?.text.split(":")[0], old: "1 - ", new: "1 + " }),
    Reply.call("bash", { command: test }),
    Reply.call("bash", { command: commit })
  ]
  return steps[results.length] ?? Reply.text("Done.")
})

const makeRepository = Effect.fnUntraced(function* (layout: string) {
  const { workspace, base, env, subagent } = yield* makeCli(fixer)
  const gitIn = (cwd: string, ...args: Array<string>) => execFileSync("git", args, { cwd, env, encoding: "utf8" })
  writeFileSync(`${workspace}/sum.sh`, "echo $(($1 - $2))\n")
  writeFileSync(`${workspace}/test.sh`, '[ "$(sh sum.sh 2 3)" = 5 ]\n')
  gitIn(workspace, "init", "-q")
  gitIn(workspace, "config", "user.name", "Test")
  gitIn(workspace, "config", "user.email", "test@example.com")
  gitIn(workspace, "add", "-A")
  gitIn(workspace, "commit", "-qm", "Start")
  const cwd = layout === "a linked worktree" ? `${base}/linked` : workspace
  if (cwd !== workspace) gitIn(workspace, "worktree", "add", "-q", cwd)
  return {
    state: () => ({ log: gitIn(cwd, "log", "--format=%s"), changes: gitIn(cwd, "status", "--porcelain") }),
    /** The root's answer is the result that it got from its child. */
    evidence: (...flags: Array<string>) =>
      Effect.map(subagent(["run", "go", ...flags], { cwd }), ({ stdout }) => JSON.parse(stdout).evidence)
  }
})

describeFenced("a child with a failing test to fix", () => {
  for (const layout of ["a repository", "a linked worktree"]) {
    it.scopedLive(`changes nothing in ${layout} when read-only, and otherwise commits the fix`, () =>
      Effect.gen(function* () {
        const { state, evidence } = yield* makeRepository(layout)
        expect(yield* evidence("--sandbox", "read-only")).toMatchObject({
          files_edited: [],
          commands: [{ exit_code: 1 }, { exit_code: 1 }, { exit_code: 128 }],
          refusals: [{ tool: "edit" }, { tool: "bash" }]
        })
        expect(state()).toEqual({ log: "Start\n", changes: "" })

        expect(yield* evidence()).toEqual({
          files_edited: ["sum.sh"],
          commands: [
            { command: test, exit_code: 1 },
            { command: test, exit_code: 0 },
            { command: commit, exit_code: 0 }
          ],
          refusals: []
        })
        expect(state()).toEqual({ log: "Fix the sum\nStart\n", changes: "" })
      })
    )
  }
})
