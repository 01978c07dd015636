import { constants } from "node:os"
import { dirname } from "node:path"
import type { ScriptedModel } from "../../src/testing/index.ts"
import { auditHome, isEmpty } from "./audit.ts"
import { type Daemon, type Place, startDaemon } from "./Daemon.ts"
import { makeEditor } from "./Editor.ts"
import type { Counted, Findings } from "./Findings.ts"
import { Dice, plainJob, promptOf } from "./jobs.ts"
import { childrenOf, commandLineOf, commandsAlive, descriptorsOf, usersOf } from "./machine.ts"
import { makeParent, type Parent } from "./Parent.ts"
import { addMcpServer, makeProject, mcpServer, type Project } from "./project.ts"
import { eventually } from "./waiting.ts"

export interface Trial {
  readonly place: Place
  readonly model: ScriptedModel
  readonly seed: number
  readonly findings: Findings
}

export type Figures = ReadonlyArray<readonly [name: string, value: string]>

const parentCount = 64
const delegationsPerChange = 250
const endedBySigterm = 128 + constants.signals.SIGTERM
/** What the engine's own caches and feedback may add once the first stage has warmed it up. */
const heapAllowance = 4 * 2 ** 20
/** The daemon starts a few on first use. */
const fiberAllowance = 2

export const makeParents = ({ place, seed, findings }: Trial, count: number): ReadonlyArray<Parent> =>
  Array.from({ length: count }, (_, n) => makeParent(place, new Dice(seed, n + 1), findings))

export const makeProjects = ({ place }: Trial): ReadonlyArray<Project> => {
  addMcpServer(place)
  return [makeProject(place, "folder"), makeProject(place, "repository")]
}

export const makeEditors = (
  { place, seed, findings }: Trial,
  projects: ReadonlyArray<Project>
): ReadonlyArray<Parent> =>
  projects.map((project, n) => makeEditor(place, project, new Dice(seed, parentCount + n + 1), findings))

/** Checks that nothing which a daemon started or mounted has outlived it. */
export const auditMachine = async ({ place, findings }: Trial): Promise<void> => {
  const left = (): ReadonlyArray<string> => [...commandsAlive(), ...usersOf(dirname(place.home))]
  const isClear = await eventually(() => left().length === 0)
  if (!isClear) findings.check(false, `these outlived the daemon: ${left().map(commandLineOf).join("; ")}`)
}

export const changeFigures = (findings: Findings): Figures => {
  const totals = (...names: ReadonlyArray<Counted>): string => names.map((name) => findings.total(name)).join(", ")
  return [
    ["Plain jobs in a copy", totals("isolated")],
    ["Changes; merged, held, in conflict", totals("changes", "applied", "held", "conflict")],
    ["Conflicts, failed checks sent back", totals("conflicts met", "checks failed")],
    ["Commits kept on a branch", totals("commits")],
    ["Undos and redos, applies", totals("undos", "applies")],
    ["Questions, MCP calls, background commands", totals("questions", "mcp calls", "servers")]
  ]
}

export const connect = async ({ place }: Trial, parents: ReadonlyArray<Parent>): Promise<Daemon> => {
  const daemon = await startDaemon(place)
  daemon.listen((frame) => {
    for (const parent of parents) parent.hear(daemon, frame)
  })
  return daemon
}

/** Ends every session, checks that nothing is still running and that the home is in order, and empties it. */
export const windDown = async (trial: Trial, daemon: Daemon, parents: ReadonlyArray<Parent>): Promise<void> => {
  const { place, model, findings } = trial
  await Promise.all(parents.map((parent) => parent.finish(daemon)))
  const leftovers = async (): Promise<string> => {
    const { tasks, running_turns } = await daemon.ask({ type: "status" })
    const others = new Set([...childrenOf(daemon.pid), ...usersOf(dirname(place.home))])
    others.delete(String(daemon.pid))
    // One MCP server stays for as long as the daemon does, with the watcher that would end its group.
    const server = [...others].find((pid) => commandLineOf(pid).includes(mcpServer))
    for (const pid of others) if (pid === server || commandLineOf(pid).endsWith(`-- -${server} `)) others.delete(pid)
    const counts = {
      tasks,
      running_turns,
      requests: model.open(),
      commands: commandsAlive().length,
      "processes or mounts": others.size
    }
    return Object.entries(counts)
      .flatMap(([what, count]) => (count === 0 ? [] : `${count} ${what}`))
      .join(", ")
  }
  if (!(await eventually(async () => (await leftovers()) === "")))
    findings.check(false, `left running: ${await leftovers()}`)
  auditHome(place.home, findings)
  await Promise.all(parents.map((parent) => parent.clear(daemon)))
  findings.check(isEmpty(place.home), "the home is not empty, though every session was deleted")
}

const mebibytes = (bytes: number): string => (bytes / 2 ** 20).toFixed(1)

/** Its fibers and pipes stay, so they belong in the first measurement. */
const startMcpServer = async ({ place, seed }: Trial, daemon: Daemon): Promise<void> => {
  const call = { name: "mcp", args: { server: "echo", tool: "get_echo", arguments: { text: "first" } } }
  const prompt = promptOf({ ...plainJob(new Dice(seed, 0)), rounds: [[call]] })
  const { session_id } = await daemon.ask({ type: "task", cwd: place.workspace, prompt })
  await daemon.ask({ type: "delete", session_id })
}

/** One daemon does all the delegations. Between stages it is at rest with no session, and is measured. */
export const soakLoad = async (trial: Trial, delegations: number): Promise<Figures> => {
  const { place, findings } = trial
  const stages = Math.max(2, Math.min(Math.round(delegations / 20_000), 10))
  const [parents, editors] = [makeParents(trial, parentCount), makeEditors(trial, makeProjects(trial))]
  const daemon = await connect(trial, [...parents, ...editors])
  const port = Number(new URL(place.modelUrl).port)
  const measure = async () => ({ ...(await daemon.census()), ...descriptorsOf(daemon.pid, port) })
  try {
    await startMcpServer(trial, daemon)
    const fresh = await measure()
    const samples: Array<typeof fresh> = []
    for (let stage = 1; stage <= stages && findings.isClean; stage++) {
      const goal = findings.total("delegations") + delegations / stages
      const changes = findings.total("changes") + delegations / stages / delegationsPerChange
      const until = (what: Counted, total: number) => async (parent: Parent) => {
        while (findings.isClean && findings.total(what) < total) await parent.work(daemon, 1)
      }
      await Promise.all([...parents.map(until("delegations", goal)), ...editors.map(until("changes", changes))])
      await windDown(trial, daemon, [...parents, ...editors])
      samples.push(await measure())
    }

    const [warm = fresh, last = warm] = [samples[0], samples.at(-1)]
    findings.check(last.fibers <= fresh.fibers + fiberAllowance, `${last.fibers - fresh.fibers} fibers leaked`)
    findings.check(last.others.length <= warm.others.length, `descriptors leaked: ${last.others.join(" ")}`)
    findings.check(last.heap - warm.heap < heapAllowance, `the heap grew by ${mebibytes(last.heap - warm.heap)} MiB`)
    findings.check((await daemon.stop("SIGTERM")) === endedBySigterm, "the daemon did not end cleanly on SIGTERM")
    await auditMachine(trial)

    const series = (show: (sample: typeof fresh) => string | number): string => [fresh, ...samples].map(show).join(", ")
    const total = findings.total.bind(findings)
    return [
      ["Delegations (nested)", `${total("delegations")} (${total("nested")})`],
      ["Timed out, cancelled, failed", `${total("timed_out")}, ${total("cancelled")}, ${total("failed")}`],
      ["Messages, follow-up turns", `${total("messages")}, ${total("follow-ups")}`],
      ["Provider faults, fenced commands", `${total("faults")}, ${total("commands")}`],
      ["Sessions deleted, checked for nine slots", `${total("deletes")}, ${total("slot checks")}`],
      ...changeFigures(findings),
      ["Heap at the start and after each stage, MiB", series(({ heap }) => mebibytes(heap))],
      ["Fibers", series(({ fibers }) => fibers)],
      ["Descriptors", series(({ others }) => others.length)],
      ["Idle pooled connections", series(({ pooled }) => pooled)]
    ]
  } finally {
    await daemon.stop("SIGKILL")
  }
}
