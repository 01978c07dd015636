import { execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { Fact } from "../../src/delegation/Evidence.ts"
import type { Policy } from "../../src/sandbox/Policy.ts"
import { Sandbox } from "../../src/sandbox/Sandbox.ts"
import { makeFetch } from "../../src/tools/fetch.ts"
import { workTools } from "../../src/tools/index.ts"
import { makeJobs } from "../../src/tools/Jobs.ts"
import { makeSeen } from "../../src/tools/Seen.ts"

const setEnv = (entries: ReadonlyArray<readonly [string, string | undefined]>) => {
  for (const [name, value] of entries) {
    if (value === undefined) delete process.env[name]
    else process.env[name] = value
  }
}

/** Sets or unsets variables of this process until the scope closes. */
export const withEnv = (values: Record<string, string | undefined>) =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const before = Object.keys(values).map((name) => [name, process.env[name]] as const)
      setEnv(Object.entries(values))
      return before
    }),
    (before) => Effect.sync(() => setEnv(before))
  )

/**
 * A home, a state home and a workspace side by side in a temporary folder, and the tools of one session.
 * The default parent is not /tmp, which the fence hides anyway.
 */
export const makeWorld = Effect.fnUntraced(function* (parent = "/var/tmp", layer = Sandbox.layer) {
  const base = yield* Effect.acquireRelease(
    Effect.sync(() => realpathSync(mkdtempSync(join(parent, "subagent-test-")))),
    (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
  )
  const [home, workspace, stateHome] = [join(base, "home"), join(base, "project"), join(base, "state")]
  const sessionDir = join(stateHome, "sessions/root")
  const configFile = join(home, ".config/subagent/config.toml")
  const policy: Policy = {
    tier: "workspace-write",
    network: false,
    secretEnv: [],
    workspace,
    stateHome,
    sessionDir,
    scratch: join(sessionDir, "scratch"),
    scratchesAbove: [],
    scratchesBelow: join(sessionDir, "workers"),
    caches: join(sessionDir, "caches"),
    readPaths: [],
    writePaths: [],
    grants: [],
    passEnv: [],
    configFile
  }
  const at = (path: string) => resolve(workspace, path)
  const put = (path: string, content: string | Buffer) => {
    mkdirSync(dirname(at(path)), { recursive: true })
    writeFileSync(at(path), content)
    return at(path)
  }
  for (const folder of [workspace, sessionDir]) mkdirSync(folder, { recursive: true })
  put(join(home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
  yield* withEnv({ HOME: home, XDG_CONFIG_HOME: join(home, ".config") })

  const sandbox = yield* Effect.provide(Sandbox, layer)
  const facts: Array<Fact> = []
  const witness = (fact: Fact) => Effect.sync(() => void facts.push(fact))
  const seen = makeSeen()
  const jobs = yield* makeJobs(sandbox)
  const call = (name: string, args: unknown, changes: Partial<Policy> = {}) =>
    [...workTools, makeFetch({})]
      .find(({ definition }) => definition.name === name)!
      .run(args, { policy: { ...policy, ...changes }, sandbox, seen, jobs, witness, track: (work) => work })
  const git = (folder: string, ...args: Array<string>) =>
    execFileSync("git", ["-c", "maintenance.auto=false", ...args], {
      cwd: at(folder),
      encoding: "utf8",
      stdio: "pipe"
    }).trim()

  return {
    base,
    home,
    workspace,
    stateHome,
    sessionDir,
    configFile,
    policy,
    facts,
    at,
    put,
    call,
    git,
    scratch: policy.scratch,
    bash: (command: string, changes?: Partial<Policy>) => call("bash", { command }, changes),
    /** The tag and message of a call that must fail. */
    failure: (name: string, args: unknown, changes?: Partial<Policy>) =>
      Effect.map(Effect.flip(call(name, args, changes)), (error) => `${error._tag}: ${error.message}`),
    /** Makes a repository with one commit. */
    repository: (folder = ".") => {
      put(join(folder, "a.txt"), "one\n")
      git(folder, "init", "-q")
      git(folder, "add", ".")
      git(folder, "commit", "-qm", "first")
    }
  }
})

export type World = Effect.Effect.Success<ReturnType<typeof makeWorld>>

/** A command line that calls one tool in a process of its own. */
export const hostCommand = (policy: Policy, name: string, ...calls: Array<unknown>) => [
  process.execPath,
  join(import.meta.dirname, "../sandbox/host.ts"),
  JSON.stringify(policy),
  name,
  ...calls.map((args) => JSON.stringify(args))
]

/** Waits for something that gives no event. */
export const until = (condition: () => boolean) => Effect.repeat(Effect.sleep("5 millis"), { until: condition })
