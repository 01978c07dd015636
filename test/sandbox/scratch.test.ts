import { existsSync, readFileSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { policyOf, workerFolder } from "../../src/agent/policy.ts"
import { loadSettings } from "../../src/config/Settings.ts"
import { describePolicy } from "../../src/sandbox/Policy.ts"
import { openHome } from "../../src/sessions/Home.ts"
import { makeWorld } from "../tools/world.ts"
import { describeFenced } from "./enforcer.ts"

/** A world in which every worker has the same slot. */
const makeTree = Effect.fnUntraced(function* () {
  const world = yield* makeWorld()
  const settings = yield* loadSettings({ env: { HOME: world.home } })
  const home = yield* openHome(world.stateHome)
  const meta = { id: "root", root: "root", dir: world.sessionDir, workspace: world.workspace, created_at: 0 }
  const policyAt = (...line: Array<string>) =>
    policyOf(settings, home, { ...meta, line, depth: line.length, tier: "read-only" }, "read-only")
  return { ...world, policyAt, folderAt: (...line: Array<string>) => workerFolder(home, "root", line) }
})

it.scoped("siblings get one system prompt, which says how to pass a file, and nothing is made for them", () =>
  Effect.gen(function* () {
    const { policyAt, folderAt } = yield* makeTree()
    assert.strictEqual(describePolicy(policyAt("a")), describePolicy(policyAt("b")))
    for (const policy of [policyAt(), policyAt("a")]) expect(describePolicy(policy)).toMatch(/Pass a file.*\/tmp/)
    assert.isFalse(existsSync(folderAt("a")))
  })
)

describeFenced("a worker's scratch", () => {
  it.scopedLive("is read by its ancestors and descendants, not by siblings, and written by nobody else", () =>
    Effect.gen(function* () {
      const { policyAt, folderAt, bash, call } = yield* makeTree()
      const policies = [policyAt(), policyAt("a"), policyAt("a", "c"), policyAt("b")]
      const reports = policies.map(({ scratch }) => `${scratch}/report.md`)
      for (const [index, policy] of policies.entries()) yield* bash(`echo ${index} > $TMPDIR/report.md`, policy)
      const script = `for f in ${reports.join(" ")}; do cat $f; case $f in $0*) ;; *) echo x >> $f;; esac; done 2>&-`
      const seen = yield* Effect.forEach(policies, (policy) => bash(script.replace("$0", policy.scratch), policy))
      assert.deepStrictEqual(
        seen.map((output) => output.match(/^\d$/gm)?.join("")),
        ["0123", "012", "012", "03"]
      )
      assert.deepStrictEqual(
        reports.map((path) => readFileSync(path, "utf8")),
        ["0\n", "1\n", "2\n", "3\n"]
      )
      assert.strictEqual(yield* call("read", { path: `${folderAt("a", "c")}/scratch/report.md` }), "1\t2")
    })
  )
})
