import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { Agent } from "../../agent/Agent.ts"
import type { Tier } from "../../delegation/Tier.ts"
import { detectEnforcer } from "../../sandbox/Enforcer.ts"
import { systemFolders } from "../../sandbox/programs.ts"
import { ScriptedModel } from "../../testing/ScriptedModel.ts"
import { summary } from "../closing.ts"
import { showProgress } from "../Display.ts"
import { print, remark } from "../output.ts"
import { block } from "../text.ts"
import { rootPrompt, script } from "./script.ts"
import { fixPrompt, makeProject, totalIn } from "./transaction.ts"

const introduction = `This demo uses a scripted model on loopback, with no key and no network.
The adapter, the loop, the workers and the tools are real. They only read this folder.
`

const temporaryFolder = Effect.acquireRelease(
  Effect.try({ try: () => mkdtempSync(join(tmpdir(), "subagent-demo-")), catch: (error) => error }),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
)

const show = Effect.fnUntraced(function* (prompt: string, cwd: string, sandbox: Tier) {
  yield* print(`> ${prompt}\n`)
  const result = yield* Effect.scoped(
    Effect.flatMap(showProgress(true), (onEvent) => Agent.run({ prompt, cwd, sandbox, onEvent }))
  )
  yield* print(`\n${block(result.answer)}\n`)
  yield* remark(summary(result))
})

/** Where commands cannot be fenced, the only one that runs is the demo's own check. */
const showTransaction = Effect.fnUntraced(function* (project: string) {
  const canFence = yield* Effect.isSuccess(detectEnforcer(systemFolders))
  yield* Effect.sync(() => makeProject(project))
  yield* print(`\nNow in a temporary project, whose total.sh is: ${totalIn(project)}\n`)
  yield* show(fixPrompt, project, canFence ? "workspace-write" : "danger-full-access")
  yield* print(`Its total.sh is now: ${totalIn(project)}\n`)
})

export const demo = (): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const { url } = yield* ScriptedModel.serve(script)
    // With a home and an environment of its own, it meets none of the user's config, roles, proxies or state.
    const folder = yield* temporaryFolder
    const layer = Agent.layerWith({ env: { HOME: folder }, baseUrl: url, model: "scripted", memory: false })
    yield* print(introduction)
    yield* Effect.zipRight(show(rootPrompt, ".", "read-only"), showTransaction(join(folder, "project"))).pipe(
      Effect.provide(layer)
    )
    yield* print('For a real model, set SUBAGENT_MODEL and its key, then: subagent run "your task"')
  }).pipe(Effect.scoped)
