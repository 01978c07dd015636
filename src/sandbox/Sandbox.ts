import { mkdirSync } from "node:fs"
import { relative } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { unfencedArguments } from "./bubblewrap.ts"
import { argumentsFor, detectEnforcer, type Enforcer, type NoEnforcer, npmCache } from "./Enforcer.ts"
import { type Fence, fenceOf } from "./Fence.ts"
import { guard } from "./guard.ts"
import { hasNetwork, isFenced, type Policy } from "./Policy.ts"
import { attempt, findProgram, type SandboxFailed, systemFolders } from "./programs.ts"
import { publicEnv } from "./secrets.ts"
import { type Launch, reportNamespace, supervise } from "./supervise.ts"

export interface Command {
  readonly policy: Policy
  readonly script: string
  /** Output and errors, in the order written. */
  readonly onOutput: (chunk: Buffer) => void
  /** The real path to start in, as the command sees it. The default is the workspace. */
  readonly cwd?: string | undefined
  /** Hears, once the command has ended, of each thing that the fence stopped or put back, and what to do about it. */
  readonly onRefusal: (reason: string) => Effect.Effect<void>
}

const shell = (script: string): Array<string> => [findProgram("bash") ?? "/bin/sh", "-c", "--", script]

/** Nobody is at a terminal, so git takes its messages as they stand, and does not ask for a password. */
const unattended = { GIT_EDITOR: "true", GIT_SEQUENCE_EDITOR: "true", GIT_TERMINAL_PROMPT: "0" }

const unfenced = ({ policy, script, cwd = policy.workspace }: Command, enforcer: Enforcer | undefined): Launch => {
  const holder = enforcer?.name === "bubblewrap" ? [enforcer.path, ...reportNamespace, ...unfencedArguments] : []
  return { argv: [...holder, ...shell(script)], cwd, env: { ...process.env, ...unattended } }
}

const fenced = ({ policy, script, cwd = policy.workspace }: Command, enforcer: Enforcer, fence: Fence): Launch => {
  const network = hasNetwork(policy)
  const isBubblewrap = enforcer.name === "bubblewrap"
  const tmp = isBubblewrap && policy.workspace !== "/tmp" ? "/tmp" : policy.scratch
  const own = isBubblewrap ? [...reportNamespace, "--chdir", cwd] : []
  // Offline, npm would retry for over a minute. Online, it needs a cache that it can write to.
  const cache = enforcer.caches.includes(npmCache()) ? {} : { npm_config_cache: `${tmp}/.npm` }
  return {
    argv: [enforcer.path, ...own, ...argumentsFor(enforcer, fence, network), ...shell(script)],
    // The enforcer itself runs unfenced, so it must not find a library by a path relative to the workspace.
    cwd: isBubblewrap ? "/" : cwd,
    env: { ...publicEnv(policy), ...unattended, TMPDIR: tmp, ...(network ? cache : { npm_config_offline: "true" }) }
  }
}

const make = Effect.fnUntraced(function* (folders: ReadonlyArray<string>) {
  // The first caller's interrupt must not be remembered. `Effect.cached` would replay it into every later caller.
  const enforcer = Effect.uninterruptible(yield* Effect.cachedWithTTL(detectEnforcer(folders), Infinity))

  const prepare = Effect.fnUntraced(function* (command: Command) {
    if (!isFenced(command.policy)) return unfenced(command, Option.getOrUndefined(yield* Effect.option(enforcer)))
    const found = yield* enforcer
    const fence = yield* fenceOf(command.policy)
    yield* guard(fence, (path) =>
      command.onRefusal(
        `${relative(command.policy.workspace, path)} decides what runs outside the sandbox, so the change to it was undone`
      )
    )
    return yield* attempt(() => fenced(command, found, fence))
  })

  const run = Effect.fnUntraced(function* (command: Command) {
    const { sessionDir, scratch } = command.policy
    yield* attempt(() => mkdirSync(scratch, { recursive: true, mode: 0o700 }))
    return yield* supervise(yield* prepare(command), sessionDir, command.onOutput)
  }, Effect.scoped)

  return { enforcer, run }
})

export class Sandbox extends Context.Tag("effect-subagent/Sandbox")<
  Sandbox,
  {
    /** Found and tried on first use, once. */
    readonly enforcer: Effect.Effect<Enforcer, NoEnforcer>
    /** Runs a shell script in the workspace, to its exit code. However it ends, its processes are dead by then. */
    readonly run: (command: Command) => Effect.Effect<number, NoEnforcer | SandboxFailed>
  }
>() {
  /** Takes the enforcer from one of `folders`, which no workspace may contain. */
  static readonly layerFrom = (folders: ReadonlyArray<string>): Layer.Layer<Sandbox> =>
    Layer.effect(this, make(folders))

  static readonly layer: Layer.Layer<Sandbox> = this.layerFrom(systemFolders)
}
