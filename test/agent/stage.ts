import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { vi } from "vitest"
import { Agent, type AgentEvent, type AgentOptions } from "../../src/node.ts"
import { Reply, type Script, ScriptedModel } from "../../src/testing/index.ts"

export const temporaryFolder = Effect.acquireRelease(
  Effect.sync(() => realpathSync(mkdtempSync(join(tmpdir(), "subagent-test-")))),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
)

/** A scripted model, an empty workspace, and the environment that points the bundled host or the command at them. */
export const makeStage = Effect.fnUntraced(function* (script: Script, extraEnv: Record<string, string> = {}) {
  const base = yield* temporaryFolder
  const [home, workspace, userHome] = [join(base, "state"), join(base, "project"), join(base, "user")]
  mkdirSync(workspace)
  mkdirSync(userHome)
  const model = yield* ScriptedModel.serve(script)
  const env = {
    PATH: process.env.PATH ?? "",
    HOME: userHome,
    SUBAGENT_HOME: home,
    SUBAGENT_BASE_URL: model.url,
    SUBAGENT_MODEL: "scripted",
    SUBAGENT_MEMORY: "off",
    ...extraEnv
  }
  /** An agent that lasts as long as the scope. One after another are restarts. */
  const start = (options: AgentOptions = {}) =>
    Effect.map(Layer.build(Agent.layerWith({ env, ...options })), Context.get(Agent))
  return { base, home, workspace, userHome, model, env, start }
})

/** A root, prompted with `root`, that delegates once and answers with the tool's result. `child` scripts the rest. */
export const delegateOnce =
  (args: object, child: Script): Script =>
  (request) => {
    if (request.prompt !== "root") return child(request)
    const [result] = request.results
    return result === undefined ? Reply.call("subagent", { prompt: "job", ...args }) : Reply.text(result.text)
  }

/** Starts listening now. The effect that it returns waits for the first event that matches. */
export const nextEvent = Effect.fnUntraced(function* (
  agent: Agent["Type"],
  sessionId: string,
  matches: (event: AgentEvent) => boolean
) {
  const latch = yield* Effect.makeLatch()
  yield* agent.listen(sessionId, (event) => matches(event) && latch.unsafeOpen())
  return latch.await
})

/** Waits for something that only another process can bring about. It ignores `TestClock`. */
export const eventually = (isSo: () => boolean) =>
  Effect.promise(() => vi.waitUntil(isSo, { timeout: 30_000, interval: 10 }))

/** Makes the calls that its prompt lists, one a round, and answers with their results. */
export const obedient: Script = ({ prompt, results }) => {
  const next = (JSON.parse(prompt) as Array<[string, object]>)[results.length]
  return next === undefined ? Reply.text(JSON.stringify(results.map(({ text }) => text))) : Reply.call(...next)
}
