import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { closeSync, constants, openSync, rmSync } from "node:fs"
import { Socket } from "node:net"
import { constants as system } from "node:os"
import { join } from "node:path"
import { setTimeout as delay } from "node:timers/promises"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { hasOrphans, interruptGroup, livingProcess, signalGroup, watched } from "./interrupt.ts"
import { attempt, capture, findProgram, SandboxFailed, sandboxFailed } from "./programs.ts"

export interface Launch {
  readonly argv: ReadonlyArray<string>
  readonly cwd: string
  readonly env: NodeJS.ProcessEnv
}

export interface Watcher {
  /** Output and errors, in the order written. */
  readonly onOutput: (chunk: Buffer) => void
  /** Runs between the shell's exit and the killing of what it left running, with a test of whether there is any. */
  readonly afterExit: (areLeft: Effect.Effect<boolean>) => Effect.Effect<void>
}

/** Arguments with which bubblewrap tells us the first process of its namespace. */
export const reportNamespace: ReadonlyArray<string> = ["--info-fd", "4"]

/** How long to wait for the end of the output. Only a process that left its group, with no namespace, can hold it up. */
const drainMillis = 500

/**
 * A real pipe, whose writing end this gives. Node's own "pipes" are sockets, on which `> /dev/stderr` fails,
 * and two of them would lose the order of a command's output and errors. Closing the scope drains it.
 */
const outputPipe = Effect.fnUntraced(function* (folder: string, onOutput: (chunk: Buffer) => void) {
  const path = join(folder, `output-${randomUUID()}`)
  const made = yield* capture(findProgram("mkfifo") ?? "/usr/bin/mkfifo", ["-m", "600", path])
  if (made.end !== 0) return yield* new SandboxFailed({ reason: made.stderr.trim() })
  const { writer, reader, drained } = yield* attempt(() => {
    const reader = new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writable: false })
    const drained = new Promise((resolve) => reader.on("data", onOutput).on("error", resolve).on("close", resolve))
    try {
      return { writer: openSync(path, constants.O_WRONLY), reader, drained }
    } catch (error) {
      reader.destroy()
      throw error
    }
  }).pipe(Effect.ensuring(Effect.ignore(attempt(() => rmSync(path)))))
  yield* Effect.addFinalizer(() =>
    Effect.promise(async () => {
      closeSync(writer)
      // The immediate lets a busy event loop read what is already in the pipe.
      const timer = setTimeout(() => setImmediate(() => reader.destroy()), drainMillis)
      await drained
      clearTimeout(timer)
    })
  )
  return writer
}, Effect.uninterruptible)

const start = ({ argv, cwd, env }: Launch, output: number) => {
  const child = spawn("/bin/sh", ["-c", watched, "sh", ...argv], {
    cwd,
    env,
    detached: true,
    stdio: ["ignore", output, output, "pipe", argv.includes("--info-fd") ? "pipe" : "ignore"]
  })
  let report = ""
  child.stdio?.[4]?.on("data", (chunk: Buffer) => {
    report += chunk.toString()
  })
  const closed = new Promise((resolve) => child.on("close", resolve))
  const exited = new Promise<Effect.Effect<number, SandboxFailed>>((resolve) => {
    child.on("error", (error) => resolve(sandboxFailed(error)))
    child.on("exit", (code, signal) => resolve(Effect.succeed(code ?? 128 + system.signals[signal ?? "SIGKILL"])))
  })
  const first = (): number | undefined => Number(/"child-pid": (\d+)/.exec(report)?.[1]) || undefined
  const stop = async () => {
    const { pid } = child
    if (pid === undefined) return
    signalGroup(pid, "SIGKILL")
    await closed
    // The kernel lets the first process of a namespace end only after all the others have.
    for (const init = first(); init !== undefined && livingProcess(init);) await delay(1)
  }
  return { pid: child.pid, exited, first, stop }
}

/**
 * Runs a program to its exit code. An interrupt reaches it as Ctrl-C would. Closing the scope kills whatever it
 * started and waits for that to die, and for the last of the output. `folder` is a private place for a moment's use.
 */
export const supervise: (
  launch: Launch,
  folder: string,
  watcher: Watcher
) => Effect.Effect<number, SandboxFailed, Scope.Scope> = Effect.fnUntraced(function* (launch, folder, watcher) {
  const output = yield* outputPipe(folder, watcher.onOutput)
  const { pid, exited, first } = yield* Effect.acquireRelease(
    attempt(() => start(launch, output)),
    ({ stop }) => Effect.promise(stop)
  )
  return yield* Effect.flatten(Effect.promise(() => exited)).pipe(
    Effect.tap(() => (pid === undefined ? Effect.void : watcher.afterExit(hasOrphans(pid, first())))),
    Effect.onInterrupt(() => (pid === undefined ? Effect.void : interruptGroup(pid)))
  )
})
