import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { Agent } from "../../agent/Agent.ts"
import { ScriptedModel } from "../../testing/ScriptedModel.ts"
import { showProgress } from "../Display.ts"
import { print, remark } from "../output.ts"
import { block } from "../text.ts"
import { summary } from "../turns.ts"
import { rootPrompt, script } from "./script.ts"

const introduction = `This demo uses a scripted model on loopback, with no key and no network.
The adapter, the loop, the workers and the tools are real. They only read this folder.

> ${rootPrompt}
`

const temporaryFolder = Effect.acquireRelease(
  Effect.try({ try: () => mkdtempSync(join(tmpdir(), "subagent-demo-")), catch: (error) => error }),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
)

export const demo = (): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const { url } = yield* ScriptedModel.serve(script)
    // With a home and an environment of its own, it meets none of the user's config, roles, proxies or state.
    const env = { HOME: yield* temporaryFolder }
    const layer = Agent.layerWith({ env, baseUrl: url, model: "scripted", sandbox: "read-only", memory: false })
    yield* print(introduction)
    const result = yield* showProgress(true).pipe(
      Effect.flatMap((onEvent) => Agent.run({ prompt: rootPrompt, cwd: ".", onEvent })),
      Effect.scoped,
      Effect.provide(layer)
    )
    yield* print(`\n${block(result.answer)}\n`)
    yield* remark(summary(result))
    yield* print('For a real model, set SUBAGENT_MODEL and its key, then: subagent run "your task"')
  }).pipe(Effect.scoped)
