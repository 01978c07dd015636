import { readdirSync, readFileSync } from "node:fs"
import { constants } from "node:os"
import { setTimeout as delay } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { orUndefined } from "./paths.ts"
import { capture, findProgram } from "./programs.ts"

/** How long an interrupted command may take to clean up. Real time, as processes know no other clock. */
const graceMillis = 2000

/** Leaves a watcher in the process group. Descriptor 3 closes when we die, however we die, and it kills the group. */
export const watched = '(trap "" HUP INT TERM; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 4>&- & exec "$@" 3<&-'

interface Process {
  readonly pid: number
  readonly name: string
  readonly parent: number
  readonly group: number
  readonly ignoresInterrupt: boolean
}

/** Empty once the process has gone. */
const procFile = (pid: number, name: string): string =>
  orUndefined(() => readFileSync(`/proc/${pid}/${name}`, "latin1")) ?? ""

/** A Linux process that has not ended. */
export const livingProcess = (pid: number): Process | undefined => {
  const [, name, rest] = /\((.*)\) [^ZX] ([^)]*)$/s.exec(procFile(pid, "stat")) ?? []
  if (name === undefined || rest === undefined) return undefined
  const [parent = 0, group = 0, ...others] = rest.split(" ").map(Number)
  const ignored = others[27] ?? 0
  return { pid, name, parent, group, ignoresInterrupt: (ignored & (1 << (constants.signals.SIGINT - 1))) !== 0 }
}

/**
 * The shell, and whatever will hear the signal: git dies at once, while its hook still has files to put back.
 * Jobs started with `&` ignore the signal, so there is nothing to wait for in them. The watcher is known by its
 * script, as it may not have begun to ignore the signal yet.
 */
const worthWaitingFor = (group: number): ReadonlyArray<Process> => {
  const members = readdirSync("/proc")
    .flatMap((name) => (/^\d/.test(name) ? (livingProcess(Number(name)) ?? []) : []))
    .filter((member) => member.group === group && !procFile(member.pid, "cmdline").includes(watched))
  const init = members.find(({ name, parent }) => name === "bwrap" && parent === group)
  const shell = members.find(({ pid, parent }) => (init ? parent === init.pid : pid === group))
  return members.filter((member) => member.name !== "bwrap" && (member === shell || !member.ignoresInterrupt))
}

const hasMoreThanWatcher = (group: number, ifUnknown: boolean): Effect.Effect<boolean> =>
  capture(findProgram("pgrep") ?? "/usr/bin/pgrep", ["-g", String(group)]).pipe(
    Effect.match({ onFailure: () => ifUnknown, onSuccess: ({ stdout }) => stdout.trim().includes("\n") })
  )

/** Whether a shell that has exited left anything running. The `first` process of a namespace adopts all of that. */
export const hasOrphans = (group: number, first: number | undefined): Effect.Effect<boolean> =>
  first === undefined
    ? hasMoreThanWatcher(group, false)
    : Effect.sync(() => procFile(first, `task/${first}/children`).split(" ").map(Number).some(livingProcess))

/** Gives a test of whether the group is still at work. Without `/proc`, it is until only its watcher is left. */
const watchGroup = (group: number): Effect.Effect<boolean> => {
  if (process.platform !== "linux") return hasMoreThanWatcher(group, true)
  const awaited = worthWaitingFor(group)
  return Effect.sync(() => awaited.some(({ pid }) => livingProcess(pid)))
}

/** Signals a process group, which may be gone already. */
export const signalGroup = (group: number, signal: NodeJS.Signals): void =>
  void orUndefined(() => process.kill(-group, signal))

/** Does to a process group what Ctrl-C would, and returns once it has cleaned up or its time is over. */
export const interruptGroup: (group: number) => Effect.Effect<void> = Effect.fnUntraced(function* (group) {
  const isAtWork = watchGroup(group)
  const deadline = performance.now() + graceMillis
  signalGroup(group, "SIGINT")
  while (performance.now() < deadline && (yield* isAtWork)) yield* Effect.promise(() => delay(5))
})
