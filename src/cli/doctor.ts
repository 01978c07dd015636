import { accessSync, constants } from "node:fs"
import { dirname } from "node:path"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { workspaceAt } from "../agent/enter.ts"
import { findInstructions } from "../agent/instructions.ts"
import { loadRoles } from "../agent/roles/loadRoles.ts"
import { loadSettings, type Settings } from "../config/Settings.ts"
import { liveAddress } from "../daemon/address.ts"
import { checkModel, Model } from "../model/Model.ts"
import { detectEnforcer } from "../sandbox/Enforcer.ts"
import { checkWorkspace } from "../sandbox/Policy.ts"
import { capture, findProgram, systemFolders } from "../sandbox/programs.ts"
import { listSessions } from "../sessions/browse.ts"
import { exists, onDisk } from "../sessions/disk.ts"
import { makeMcpServers } from "../tools/mcp/McpServers.ts"
import { findGit } from "../workspace/git.ts"
import { agentOptions, type TurnFlags } from "./flags.ts"
import { columns } from "./layout.ts"
import { homeFor } from "./locate.ts"
import { report } from "./output.ts"
import { Refused } from "./Refused.ts"
import { counted } from "./text.ts"

interface Input extends TurnFlags {
  readonly online: boolean
  readonly json: boolean
}

/** The detail of a problem ends with its fix. */
interface Check {
  readonly check: string
  readonly ok: boolean
  readonly detail: string
  readonly notes?: ReadonlyArray<string>
}

const check = (name: string, test: Effect.Effect<string, { readonly message: string }>): Effect.Effect<Check> =>
  Effect.match(test, {
    onSuccess: (detail) => ({ check: name, ok: true, detail }),
    onFailure: ({ message }) => ({ check: name, ok: false, detail: message })
  })

const modelDetail = Effect.fnUntraced(function* (settings: Settings, model: string | undefined, online: boolean) {
  const { endpoint } = yield* checkModel(settings, model)
  if (!online) return `${model} at ${endpoint}, not contacted (--online does)`
  yield* Effect.flatMap(Model, ({ generate }) =>
    generate({
      model: model ?? "",
      system: "Reply with one word.",
      messages: [{ role: "user", text: "Ready?" }],
      tools: [],
      onUsage: () => Effect.void
    })
  ).pipe(Effect.provide(Model.layer({ ...settings, maxAttempts: 1 })))
  return `${model} at ${endpoint} answered`
})

const sandboxDetail = ({ sandbox, network }: Settings) =>
  sandbox === "danger-full-access"
    ? Effect.succeed("danger-full-access: nothing is fenced")
    : Effect.map(detectEnforcer(systemFolders), ({ path }) => {
        return `${sandbox}, enforced by ${path}, ${network && sandbox !== "read-only" ? "with" : "no"} network`
      })

const snapshotsDetail = ({ snapshots }: Settings) =>
  snapshots
    ? Effect.map(findGit, (git) => `on, with ${git}`)
    : Effect.succeed("off: changes can be neither seen nor undone")

const serverDetail = (settings: Settings, name: string, online: boolean) =>
  online
    ? Effect.scoped(Effect.flatMap(makeMcpServers(settings), ({ list }) => list(name))).pipe(
        Effect.mapBoth({
          onSuccess: (tools) => `${name} has ${counted(tools.length, "tool")}`,
          onFailure: ({ problem, stderr }) => ({
            message: `${name}: ${problem}${stderr ? ` (${stderr})` : ""}. Correct it in ${settings.configFile}.`
          })
        })
      )
    : Effect.succeed(`${name}, not contacted (--online does)`)

const nearestExisting = (path: string): string => (exists(path) ? path : nearestExisting(dirname(path)))

const homeDetail = Effect.fnUntraced(function* (settings: Settings) {
  const home = yield* homeFor(settings)
  yield* onDisk(home.path, () => accessSync(nearestExisting(home.path), constants.W_OK | constants.X_OK))
  const sessions = yield* listSessions(home)
  const daemon = yield* liveAddress(home)
  const nodes = home.shared && counted((yield* home.shared.nodes).length, "live node")
  return `${home.path}, ${counted(sessions.length, "session")}, ${nodes ?? (daemon ? `daemon at ${daemon.url}` : "no daemon")}`
})

const sizeOf = (kib: number): string =>
  kib < 1024 ? `${kib} KiB` : kib < 2 ** 20 ? `${(kib / 1024).toFixed(1)} MiB` : `${(kib / 2 ** 20).toFixed(1)} GiB`

/** `du` counts a file with several links once, and snapshots link most of theirs. */
const diskDetail = Effect.fnUntraced(function* ({ home, retention }: Settings) {
  const kept = retention ? `a daemon deletes sessions idle for ${Duration.format(retention)}` : "retention is not set"
  if (!exists(home)) return `nothing yet; ${kept}`
  const { stdout } = yield* capture(findProgram("du") ?? "du", ["-k", "-d", "1", "."], { cwd: home, seconds: 60 })
  const [total, ...parts] = Array.from(stdout.matchAll(/^(\d+)\t\.\/?(.*)$/gm), ([, kib, name]) => ({
    name,
    kib: Number(kib)
  }))
    .reverse()
    .sort((a, b) => b.kib - a.kib)
  if (total?.name !== "") return `too large to measure in a minute; ${kept}`
  const largest = parts.slice(0, 3).map(({ name, kib }) => `, ${name} ${sizeOf(kib)}`)
  return `${sizeOf(total.kib)} in all${largest.join("")}; ${kept}`
})

const roleChecks = Effect.fnUntraced(function* (settings: Settings, workspace: string) {
  const { roles, problems } = yield* loadRoles({ ...settings, workspace })
  const loaded = roles.map(({ name, path, notes, model }): Check => {
    const unusable = model === undefined ? undefined : Either.getOrUndefined(Either.flip(checkModel(settings, model)))
    return {
      check: "role",
      ok: !unusable,
      detail: `${name} (${path})${unusable ? `: ${unusable.message}` : ""}`,
      notes
    }
  })
  const skipped = problems.map(({ path, reason }): Check => {
    return { check: "role", ok: false, detail: `${path} is not loaded: ${reason}. Correct it, or move it away.` }
  })
  const none = { check: "roles", ok: true, detail: "none in .claude/agents, .opencode/agents or .codex/agents" }
  return loaded.length + skipped.length === 0 ? [none] : [...loaded, ...skipped]
})

const instructionChecks = (settings: Settings, workspace: string): ReadonlyArray<Check> =>
  findInstructions({ ...settings, workspace }).map(({ path, problem }) => ({
    check: "instructions",
    ok: problem === undefined,
    detail: problem === undefined ? path : `${path} ${problem}. Correct it, or move it away.`
  }))

const examine = Effect.fnUntraced(function* (settings: Settings, { online, workspace: cwd = "." }: Input) {
  const { configFile, configFound, childModel, sandbox } = settings
  const workspace = workspaceAt(cwd)
  const allowed = Effect.tap(workspace, (path) =>
    checkWorkspace({ tier: sandbox, workspace: path, stateHome: settings.home })
  )
  const checks = yield* Effect.all([
    check("config", Effect.succeed(configFound ? configFile : `no ${configFile}, which is optional`)),
    check("model", modelDetail(settings, settings.model, online)),
    ...(childModel === undefined ? [] : [check("child model", modelDetail(settings, childModel, online))]),
    check("sandbox", sandboxDetail(settings)),
    check("snapshots", snapshotsDetail(settings)),
    ...Object.keys(settings.mcpServers).map((name) => check("mcp server", serverDetail(settings, name, online))),
    check("home", homeDetail(settings)),
    check("disk", diskDetail(settings)),
    check("workspace", allowed)
  ])
  const files = Effect.flatMap(workspace, (path) =>
    Effect.map(roleChecks(settings, path), (roles) => [...instructionChecks(settings, path), ...roles])
  )
  return [...checks, ...(yield* Effect.orElseSucceed(files, () => []))]
})

export const doctor: (input: Input) => Effect.Effect<void, Refused> = Effect.fnUntraced(function* (input) {
  const checks: ReadonlyArray<Check> = yield* Effect.matchEffect(loadSettings(agentOptions(input)), {
    onFailure: (error) => Effect.all([check("config", error)]),
    onSuccess: (settings) => examine(settings, input)
  })
  const rows = checks.flatMap(({ check, ok, detail, notes = [] }) => [
    [ok ? "ok" : "PROBLEM", check, detail],
    ...notes.map((note) => ["", "", `  ${note}`])
  ])
  yield* report(input.json, checks, columns(rows))
  const problems = checks.filter(({ ok }) => !ok).length
  if (problems > 0) return yield* new Refused({ message: `${counted(problems, "problem")} to fix.` })
})
