import { describe, expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import { makeChanges } from "../../src/agent/changes.ts"
import { bundledHost } from "../../src/agent/host.ts"
import { loadSettings } from "../../src/config/Settings.ts"
import type { Host } from "../../src/delegation/SessionHost.ts"
import { Model } from "../../src/model/Model.ts"
import { promiseHost } from "../../src/promise/host.ts"
import { Sandbox } from "../../src/sandbox/Sandbox.ts"
import { openHome } from "../../src/sessions/Home.ts"
import { makeSessions } from "../../src/sessions/Sessions.ts"
import { hostConformance, Reply, ScriptedHost, type StandInModel } from "../../src/testing/index.ts"
import { makeStage, temporaryFolder } from "../agent/stage.ts"

const onDisk = Effect.fnUntraced(function* (location: string, workspace: string) {
  const home = yield* openHome(location)
  const sessions = makeSessions(home)
  const roots = yield* sessions.serve(promiseHost(sessions, { runTurn: () => "" }), {})
  yield* roots.use("root", { workspace, tier: "workspace-write" }, Effect.succeed)
  return { home, sessions }
})

const scripted = (model: StandInModel) => ScriptedHost.make({ turn: ({ prompt }) => model(prompt) })

const ours = {
  "the scripted host": hostConformance((model) => Effect.sync(() => ({ ...scripted(model), parentId: "root" }))),

  "the bundled host": hostConformance(
    Effect.fnUntraced(function* (model) {
      const stage = yield* makeStage(({ latest }) =>
        Effect.match(model(latest), { onSuccess: Reply.text, onFailure: ({ message }) => Reply.error(401, message) })
      )
      const settings = yield* loadSettings({ env: stage.env })
      const services = yield* Layer.build(Layer.merge(Model.layer(settings), Sandbox.layer))
      const { home, sessions } = yield* onDisk(stage.home, stage.workspace)
      const host = bundledHost({
        home,
        sessions,
        settings,
        changes: makeChanges(settings, home, sessions, Context.get(services, Sandbox)),
        briefings: new Map(),
        toolsFor: () => [],
        model: Context.get(services, Model),
        sandbox: Context.get(services, Sandbox)
      })
      return { host, parentId: "root", remoteModel: true }
    })
  ),

  "the promise host": hostConformance(
    Effect.fnUntraced(function* (model) {
      const folder = yield* temporaryFolder
      const { sessions } = yield* onDisk(`${folder}/state`, folder)
      const host = promiseHost(sessions, {
        runTurn: ({ prompt, signal }) => Effect.runPromise(model(prompt), { signal })
      })
      return { host, parentId: "root" }
    })
  )
}

describe.each(Object.entries(ours))("%s conforms", (_, checks) => {
  for (const { name, run } of checks) it.effect(name, () => run)
})

type Fault = (sound: ScriptedHost, model: StandInModel) => Partial<Host>

const afterOneFailure: Fault = ({ host }) => {
  let isStuck = false
  return {
    runTurn: (turn) =>
      isStuck
        ? Effect.fail({ message: "busy" })
        : Effect.onExit(host.runTurn(turn), (exit) => Effect.sync(() => (isStuck = Exit.isFailure(exit))))
  }
}

/** The rule, what the broken host is told, and the fault. */
const faults: Array<[string, string, Fault]> = [
  ["get gives undefined", "never created", ({ sessions }) => ({ get: () => Effect.succeed(sessions.get("root")) })],
  [
    "create keeps",
    "tier is",
    ({ host }) => ({ create: (child) => host.create({ ...child, tier: "workspace-write" }) })
  ],
  ["create keeps", "depth is", ({ host }) => ({ create: (child) => host.create({ ...child, depth: 1 }) })],
  ["an existing entry", "twice", ({ host }) => ({ create: (child) => Effect.ignore(host.create(child)) })],
  [
    "an existing directory",
    "taken over",
    ({ host }) => ({ create: (child) => Effect.zipRight(host.delete(child), host.create(child)) })
  ],
  [
    "idempotent",
    "unknown",
    ({ host, sessions }) => ({
      delete: (child) =>
        Effect.suspend(() => (sessions.has(child.id) ? host.delete(child) : Effect.fail({ message: "unknown" })))
    })
  ],
  [
    "the entry and the directory",
    "still exists",
    ({ sessions }) => ({ delete: ({ id }) => Effect.sync(() => sessions.delete(id)) })
  ],
  [
    "all descendants",
    "get still finds sub-sub-",
    ({ sessions, directories }) => ({
      delete: ({ id, dir }) => Effect.sync(() => [sessions.delete(id), directories.delete(dir)])
    })
  ],
  [
    "spares",
    "is gone",
    ({ host }) => ({ delete: ({ id, dir }) => host.delete({ id, dir: dir.replace(/\/sub\d$/, "") }) })
  ],
  [
    "has vanished",
    "get still finds",
    ({ host, directories }) => ({
      delete: (child) => Effect.when(host.delete(child), () => directories.has(child.dir))
    })
  ],
  [
    "has no entry",
    "still exists",
    ({ host, sessions }) => ({
      delete: (child) => Effect.when(host.delete(child), () => sessions.has(child.id))
    })
  ],
  [
    "the model's answer",
    "Let me see",
    (_, model) => ({
      runTurn: ({ prompt }) => Effect.map(model(prompt), (text) => ({ answer: `Let me see. ${text}` }))
    })
  ],
  [
    "a failed turn",
    "did not fail",
    ({ host }) => ({ runTurn: (turn) => Effect.orElseSucceed(host.runTurn(turn), () => ({ answer: "Oops" })) })
  ],
  ["a failed turn", "busy", afterOneFailure],
  ["has stopped", "still working", ({ host }) => ({ runTurn: (turn) => Effect.disconnect(host.runTurn(turn)) })],
  ["has stopped", "still waiting", ({ host }) => ({ runTurn: (turn) => Effect.uninterruptible(host.runTurn(turn)) })],
  ["interrupted turn leaves", "busy", afterOneFailure],
  [
    "at once",
    "still waiting",
    ({ host }) => {
      const lock = Effect.unsafeMakeSemaphore(1)
      return { runTurn: (turn) => lock.withPermits(1)(host.runTurn(turn)) }
    }
  ],
  ["reused", "exists", () => ({ delete: () => Effect.void })]
]

describe("a broken host fails", () => {
  for (const [rule, problem, fault] of faults) {
    const checks = hostConformance(
      (model) =>
        Effect.sync(() => {
          const sound = scripted(model)
          return { host: { ...sound.host, ...fault(sound, model) }, directories: sound.directories, parentId: "root" }
        }),
      // Only a host that hangs for good gets a short wait, so a busy machine cannot change the verdict.
      problem === "still waiting" ? { patience: "50 millis" } : {}
    )
    const { name, run } = checks.find((check) => check.name.includes(rule))!
    it.effect(`${name}: ${problem}`, () =>
      Effect.map(Effect.flip(run), (error) => expect(error.message).toContain(problem))
    )
  }
})
