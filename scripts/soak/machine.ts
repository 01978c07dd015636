// What Linux says about a process, from outside it.
import { readdirSync, readFileSync, readlinkSync } from "node:fs"
import * as Either from "effect/Either"
import { commandMark } from "./jobs.ts"

/** A process or a descriptor can go while it is being looked at. */
const orNothing = (read: () => string): string => Either.getOrElse(Either.try(read), () => "")

const proc = (path: string): string => orNothing(() => readFileSync(`/proc/${path}`, "utf8"))

const pids = (): ReadonlyArray<string> => readdirSync("/proc").filter((pid) => /^\d+$/.test(pid))

export const commandLineOf = (pid: string): string => proc(`${pid}/cmdline`).replaceAll("\0", " ")

/** The processes that have a path below `folder` in their environment or their mounts, this one included. */
export const usersOf = (folder: string): ReadonlyArray<string> =>
  pids().filter((pid) => ["environ", "mountinfo"].some((file) => proc(`${pid}/${file}`).includes(`${folder}/`)))

/** The pids of this run's fenced commands, and of whatever they started. */
export const commandsAlive = (): ReadonlyArray<string> =>
  pids().filter((pid) => proc(`${pid}/cmdline`).includes(commandMark))

/** Zombies too. */
export const childrenOf = (pid: number): ReadonlyArray<string> =>
  readdirSync(`/proc/${pid}/task`).flatMap((task) => proc(`${pid}/task/${task}/children`).match(/\d+/g) ?? [])

/** What a process has open, apart from established connections to `port`, which it may keep in a pool. */
export const descriptorsOf = (pid: number, port: number): { pooled: number; others: ReadonlyArray<string> } => {
  const pool = new Set(
    proc(`${pid}/net/tcp`)
      .split("\n")
      .map((line) => line.trim().split(/\s+/))
      .filter(([, , remote, state]) => state === "01" && Number.parseInt(remote?.split(":")[1] ?? "", 16) === port)
      .map((fields) => `socket:[${fields[9]}]`)
  )
  const all = readdirSync(`/proc/${pid}/fd`).map((fd) => orNothing(() => readlinkSync(`/proc/${pid}/fd/${fd}`)))
  const others = all.filter((target) => !pool.has(target))
  return { pooled: all.length - others.length, others }
}
