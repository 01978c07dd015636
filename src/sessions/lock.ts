import { hash } from "node:crypto"
import { readFileSync, readlinkSync, renameSync, symlinkSync, unlinkSync } from "node:fs"
import { hostname } from "node:os"
import { codeOf } from "../delegation/text.ts"
import { unlessGone } from "./disk.ts"

/** When a process started, which tells it from a later one with its pid. Undefined when /proc does not say. */
const startOf = (pid: number): string | undefined => {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)?.split(" ") ?? []
    return fields[0] === "Z" ? "ended" : fields[19]
  } catch {
    return undefined
  }
}

const thisProcess = `${process.pid}-${startOf(process.pid) ?? ""}`

/** This process, as a holder of locks. In a cluster's home, `@` and its node or its machine follow. */
export let me: string = thisProcess

let isNodeGone = (_node: number): boolean => false

const thisMachine = (): string => `m${hash("sha256", hostname()).slice(0, 12)}`

/** For a process that uses a cluster's home, as a node or a visitor. Call it before any lock is taken. */
export const shareLocks = (node: number | undefined, isGone: (node: number) => boolean): void => {
  me = `${thisProcess}@${node ?? thisMachine()}`
  isNodeGone = isGone
}

export const pidOf = (holder: string): number => Number.parseInt(holder, 10)

const hasProcess = (pid: number): boolean => {
  try {
    return pid > 0 && process.kill(pid, 0)
  } catch (error) {
    return codeOf(error) === "EPERM"
  }
}

/** When in doubt a holder is alive, since two owners are worse than none. */
export const isAlive = (holder: string): boolean => {
  const [name, place] = holder.split("@")
  if (place !== undefined && place !== thisMachine()) return holder === me || !isNodeGone(Number(place))
  const pid = pidOf(holder)
  if (!hasProcess(pid)) return false
  const start = startOf(pid)
  return start === undefined || name === `${pid}-${start}`
}

/** A lock is a symbolic link, since making one is atomic and stores its holder in the same step. */
const holderOf = (path: string): string | undefined => unlessGone(() => readlinkSync(path))

export const liveHolder = (path: string): string | undefined => {
  const holder = holderOf(path)
  return holder !== undefined && isAlive(holder) ? holder : undefined
}

/** The pid of the live process that holds the lock, if one does. */
export const lockOwner = (path: string): number | undefined => {
  const holder = liveHolder(path)
  return holder === undefined ? undefined : pidOf(holder)
}

export type Locked = { readonly _tag: "Taken" } | { readonly _tag: "Held"; readonly pid: number }

/** Takes the lock, at once if its holder has died. It never waits. */
export const takeLock = (path: string): Locked => {
  try {
    symlinkSync(me, path)
    return { _tag: "Taken" }
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error
  }
  const holder = holderOf(path)
  if (holder === undefined) return takeLock(path)
  if (isAlive(holder)) return { _tag: "Held", pid: pidOf(holder) }

  // Several processes can find the holder dead. A second lock picks the one that may replace the first.
  const claim = `${path}.claim`
  const claimed = takeLock(claim)
  if (claimed._tag === "Held") return claimed
  if (holderOf(path) === holder) {
    renameSync(claim, path)
    return { _tag: "Taken" }
  }
  unlinkSync(claim)
  return takeLock(path)
}

export const holdsLock = (path: string): boolean => holderOf(path) === me

export const releaseLock = (path: string): void => {
  if (holdsLock(path)) unlinkSync(path)
}
