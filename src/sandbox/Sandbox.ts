import { mkdirSync } from "node:fs"
import { homedir } from "node:os"
import { relative } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { fencedArguments, unfencedArguments, withStandIns } from "./bubblewrap.ts"
import { detectEnforcer, type Enforcer, type NoEnforcer } from "./Enforcer.ts"
import { passedEnv } from "./environment.ts"
import { explain, makeExcerpt } from "./explain.ts"
import { type Fence, fenceOf, openFence } from "./Fence.ts"
import { guard } from "./guard.ts"
import { type Loopback, openLoopback } from "./loopback.ts"
import { macEnvironment } from "./macEnvironment.ts"
import { hasNetwork, isFenced, type Policy } from "./Policy.ts"
import { attempt, findProgram, type SandboxFailed, systemFolders } from "./programs.ts"
import { seatbeltArguments } from "./seatbelt.ts"
import { socketMasks, socketShield, socketsGranted } from "./sockets.ts"
import { type Launch, reportNamespace, supervise, type Watcher } from "./supervise.ts"
import { goFlags, pnpmStore } from "./toolchains.ts"
import { ordered } from "./zones.ts"

export interface Command extends Watcher {
  readonly policy: Policy
  readonly script: string
  /** Where it is without the network, it joins this one, and does not get its own. */
  readonly loopback?: Loopback | undefined
  /** The real path to start in, as the command sees it. */
  readonly cwd: string
  /** Hears, once the command has ended, of each thing that the fence stopped or put back, and what to do about it. */
  readonly onRefusal: (reason: string) => Effect.Effect<void>
}

const shell = (script: string): Array<string> => [findProgram("bash") ?? "/bin/sh", "-c", "--", script]

/**
 * Nobody is at a terminal, so git takes its messages as they stand, and does not ask for a password. Nor does it start
 * its upkeep, which would be killed with the command, and leave its lock and half a pack behind.
 */
const unattended = (env: NodeJS.ProcessEnv): NodeJS.ProcessEnv => ({
  ...env,
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  GIT_TERMINAL_PROMPT: "0",
  GIT_CONFIG_PARAMETERS: `'maintenance.auto=false' ${env.GIT_CONFIG_PARAMETERS ?? ""}`.trim()
})

const unfenced = ({ policy, script, cwd }: Command, enforcer: Enforcer | undefined): Launch => {
  const holder =
    enforcer?.name === "bubblewrap"
      ? [enforcer.path, ...reportNamespace, "--chdir", cwd, ...unfencedArguments(openFence(policy))]
      : []
  return {
    argv: [...holder, ...shell(script)],
    cwd: policy.copy?.isBound ? "/" : cwd,
    env: unattended(process.env)
  }
}

const fencedEnv = (policy: Policy): NodeJS.ProcessEnv => {
  const env = unattended(passedEnv(policy))
  // Offline, npm and pnpm would retry for over a minute.
  const offline = hasNetwork(policy) ? {} : { npm_config_offline: "true", pnpm_config_offline: "true" }
  return { ...env, GOFLAGS: goFlags(env, homedir()), ...offline }
}

const inBubblewrap = ({ policy, script, cwd, loopback }: Command, enforcer: Enforcer, fence: Fence): Launch => {
  const { path, hasOverlays, landlock } = enforcer
  const network = hasNetwork(policy)
  const masked = { ...fence, zones: ordered([...fence.zones, ...socketMasks(landlock, policy, fence)]) }
  const mounts = fencedArguments(withStandIns(masked, network, hasOverlays), network || loopback !== undefined)
  const env = fencedEnv(policy)
  const start = [...(network ? [] : (loopback?.enter ?? [])), path, ...reportNamespace, "--chdir", cwd]
  return {
    argv: [...start, ...mounts, ...socketShield(landlock, policy), ...shell(script)],
    // Bubblewrap itself runs unfenced, so it must not find a library by a path relative to the workspace.
    cwd: "/",
    env: {
      ...env,
      pnpm_config_store_dir: pnpmStore(env, homedir(), policy.workspace),
      TMPDIR: policy.workspace === "/tmp" ? policy.scratch : "/tmp"
    }
  }
}

const inSeatbelt = ({ policy, script, cwd }: Command, enforcer: Enforcer, fence: Fence): Launch => {
  const sockets = [policy.scratch, ...socketsGranted(policy)]
  return {
    argv: [enforcer.path, ...seatbeltArguments(fence, hasNetwork(policy), sockets), ...shell(script)],
    cwd,
    env: { ...fencedEnv(policy), ...macEnvironment(policy) }
  }
}

const make = Effect.fnUntraced(function* (folders: ReadonlyArray<string>) {
  // The first caller's interrupt must not be remembered. `Effect.cached` would replay it into every later caller.
  const enforcer = Effect.uninterruptible(yield* Effect.cachedWithTTL(detectEnforcer(folders), Infinity))

  const runUnfenced = Effect.fnUntraced(function* (command: Command) {
    // Without bubblewrap, the command would meet the shared checkout where its copy should be.
    const found = command.policy.copy?.isBound ? yield* enforcer : Option.getOrUndefined(yield* Effect.option(enforcer))
    const launch = yield* attempt(() => unfenced(command, found))
    return yield* supervise(launch, command.policy.sessionDir, command)
  }, Effect.scoped)

  const runFenced = Effect.fnUntraced(function* (command: Command) {
    const { policy, script, cwd, onOutput, onRefusal } = command
    const found = yield* enforcer
    const fence = yield* fenceOf(policy)
    yield* guard(fence, (path) =>
      onRefusal(
        `${relative(policy.workspace, path)} decides what runs outside the sandbox, so the change to it was undone. ` +
          "Only the user can make it"
      )
    )
    const launch = yield* attempt(() =>
      (found.name === "bubblewrap" ? inBubblewrap : inSeatbelt)(command, found, fence)
    )
    const excerpt = makeExcerpt()
    const hear = (chunk: Buffer): void => {
      excerpt.add(chunk)
      onOutput(chunk)
    }
    return yield* Effect.onExit(
      Effect.scoped(supervise(launch, policy.sessionDir, { ...command, onOutput: hear })),
      (exit) => {
        const hasSucceeded = Exit.isSuccess(exit) && exit.value === 0
        return Effect.forEach(explain({ policy, fence, script, cwd, output: excerpt.text(), hasSucceeded }), onRefusal)
      }
    )
  }, Effect.scoped)

  const run = (command: Command) =>
    Effect.zipRight(
      attempt(() => mkdirSync(command.policy.scratch, { recursive: true, mode: 0o700 })),
      isFenced(command.policy) ? runFenced(command) : runUnfenced(command)
    )

  const loopbackFor = (policy: Policy) =>
    isFenced(policy) && !hasNetwork(policy)
      ? Effect.flatMap(enforcer, ({ name, path }) =>
          name === "bubblewrap" ? openLoopback(path) : Effect.succeed(undefined)
        )
      : Effect.succeed(undefined)

  return { enforcer, run, loopbackFor }
})

export class Sandbox extends Context.Tag("effect-subagent/Sandbox")<
  Sandbox,
  {
    /** Found and tried on first use, once. */
    readonly enforcer: Effect.Effect<Enforcer, NoEnforcer>
    /** Runs a shell script to its exit code. However it ends, its processes are dead by then. */
    readonly run: (command: Command) => Effect.Effect<number, NoEnforcer | SandboxFailed>
    /** What commands need in order to reach each other, if they would otherwise each have a network of their own. */
    readonly loopbackFor: (
      policy: Policy
    ) => Effect.Effect<Loopback | undefined, NoEnforcer | SandboxFailed, Scope.Scope>
  }
>() {
  /** Takes the enforcer from one of `folders`, which no workspace may contain. */
  static readonly layerFrom = (folders: ReadonlyArray<string>): Layer.Layer<Sandbox> =>
    Layer.effect(this, make(folders))

  static readonly layer: Layer.Layer<Sandbox> = this.layerFrom(systemFolders)
}
