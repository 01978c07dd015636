// Starts a contestant in a process of its own, and gives it orders.
import { type ChildProcess, fork } from "node:child_process"
import { once } from "node:events"
import { closeSync, existsSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, statSync } from "node:fs"
import { dirname, join } from "node:path"
import { rgPath } from "@vscode/ripgrep"
import type { Contestant } from "../contestants.ts"
import { manySteps, type Need, now, type Setup } from "../host/Driver.ts"
import type { Orders } from "../host/main.ts"
import type { Model } from "./model.ts"
import { cpuMs, killTree } from "./proc.ts"
import { until } from "./util.ts"

/** What one row of a workload runs on. */
export interface Stage {
  readonly contestant: Contestant
  readonly model: Model
  readonly scratch: string
  /** Where to write a CPU profile. */
  readonly profile: string | undefined
  /** That of this run. */
  readonly scale: number
  /** Scales a sample size for this contestant and this run. */
  readonly size: (count: number) => number
}

export interface Host {
  readonly stage: Stage
  /** Holds its home, its state and `project`, its workspace. */
  readonly folder: string
  /** The process that does the work. */
  readonly pid: number
  /** When the product's process was started, and when it could take work. */
  readonly startAt: number
  readonly readyAt: number
  readonly order: <K extends keyof Orders>(
    name: K,
    ...args: Parameters<Orders[K]>
  ) => Promise<Awaited<ReturnType<Orders[K]>>>
  readonly cpuMs: () => Promise<number>
  /** Marks the end of the warm-up. A profile runs from here to `stop`. */
  readonly beginMeasuring: () => Promise<void>
  readonly stop: () => Promise<void>
}

export interface HostOptions {
  readonly need?: Need | undefined
  readonly folder?: string | undefined
}

const patienceMs = 240_000
const running = new Set<Host["stop"]>()

export const stopHosts = (): Promise<unknown> => Promise.all([...running].map((stop) => stop()))

/** For what else a row starts. It ends with the workload, as hosts do. */
export const stopLater = (stop: () => Promise<unknown>): void => {
  const entry = async (): Promise<void> => {
    running.delete(entry)
    await stop()
  }
  running.add(entry)
}

export const newFolder = ({ scratch }: Stage): string => {
  const folder = mkdtempSync(join(scratch, "host-"))
  for (const name of ["home", "project"]) mkdirSync(join(folder, name))
  return folder
}

/** Built from nothing, so that no key, proxy or setting of the caller's gets in. Some peers need `rg`. */
const environment = ({ contestant, model, profile, scratch }: Stage, folder: string, need?: Need) => ({
  PATH: `${dirname(process.execPath)}:${dirname(rgPath)}:/usr/bin:/bin`,
  HOME: join(folder, "home"),
  SHELL: "/bin/bash",
  DO_NOT_TRACK: "1",
  OPENAI_API_KEY: "none",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  LANGSMITH_TRACING: "false",
  npm_config_offline: "true",
  SUBAGENT_HOME: join(folder, "state"),
  SUBAGENT_BASE_URL: model.baseURL,
  SUBAGENT_MODEL: "scripted",
  ...(need === "long turns" && { SUBAGENT_MAX_ROUNDS: `${manySteps}`, SUBAGENT_MAX_REQUESTS: `${manySteps}` }),
  ...(profile && { BENCH_PROFILE: profile, NODE_OPTIONS: `--import "${join(scratch, "profiler.mjs")}"` }),
  ...contestant.env?.(model.baseURL)
})

/** Gives the reply with an id, and fails when the process ends or takes too long. */
const repliesOf = (child: ChildProcess, log: string): (<A>(id: number) => Promise<A>) => {
  const gone = new AbortController()
  child.on("exit", () => gone.abort(`exited: ${readFileSync(log, "utf8").slice(-600)}`))
  child.on("message", ({ id, value }: { id: number; value: unknown }) => child.emit(`reply ${id}`, value))
  return <A>(id: number) =>
    once(child, `reply ${id}`, { signal: AbortSignal.any([gone.signal, AbortSignal.timeout(patienceMs)]) }).then(
      ([value]) => value as A,
      () => Promise.reject(new Error(String(gone.signal.reason ?? `no reply in ${patienceMs / 1000} s`)))
    )
}

export const boot = async (stage: Stage, { need, folder = newFolder(stage) }: HostOptions = {}): Promise<Host> => {
  const { contestant, model, profile, scratch } = stage
  const installed = join(scratch, contestant.name)
  const setup: Setup = { baseURL: model.baseURL, installed, need }
  const log = join(folder, "host.log")
  const output = openSync(log, "w")
  const forkAt = now()
  const child = fork(join(scratch, "host.mjs"), [join(installed, "driver.mjs"), JSON.stringify(setup)], {
    cwd: join(folder, "project"),
    env: environment(stage, folder, need),
    execArgv: ["--expose-gc"],
    stdio: ["ignore", output, output, "ipc"]
  })
  closeSync(output)
  const exited = once(child, "exit")
  const reply = repliesOf(child, log)
  let serial = 0
  let writeProfile: (() => Promise<unknown>) | undefined

  const order: Host["order"] = (name, ...args) => {
    child.send({ id: ++serial, name, args }, () => {})
    return reply(serial)
  }
  const stop = async (): Promise<void> => {
    running.delete(stop)
    if (child.pid === undefined || !child.connected) return
    await writeProfile?.()
    killTree(child.pid)
    await exited
  }
  running.add(stop)

  await reply(0)
  const started = await order("started")
  const pid = started.pid ?? child.pid ?? NaN
  const signal = (test: () => boolean) => process.kill(pid, "SIGUSR2") && until(30_000, test)
  return {
    stage,
    folder,
    pid,
    startAt: contestant.kind === "library" ? forkAt : started.startAt,
    readyAt: started.readyAt,
    order,
    cpuMs: async () => (contestant.kind === "library" ? order("cpuMs") : cpuMs(pid)),
    async beginMeasuring() {
      if (profile === undefined) return
      rmSync(profile, { force: true })
      await signal(() => existsSync(profile))
      writeProfile = () => signal(() => statSync(profile).size > 0)
    },
    stop
  }
}
