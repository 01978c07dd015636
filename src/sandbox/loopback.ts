import { spawn } from "node:child_process"
import { once } from "node:events"
import { closeSync, openSync, readlinkSync } from "node:fs"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { findProgram, SandboxFailed, sandboxFailed } from "./programs.ts"

/** A network that has nothing but its own loopback, for several commands to share. */
export interface Loopback {
  /** A command line that goes before bubblewrap's, and moves it there. */
  readonly enter: ReadonlyArray<string>
}

const namespaceOf = (pid: number | "self", kind: string): string => `/proc/${pid}/ns/${kind}`

/** Has bubblewrap make the namespaces, and takes hold of them. Unless we are root, a user namespace owns the network. */
const hold = async (bubblewrap: string): Promise<ReadonlyArray<{ readonly kind: string; readonly fd: number }>> => {
  const args = ["--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c", "echo $$; read -r _"]
  const maker = spawn(bubblewrap, args, { cwd: "/", env: {}, stdio: ["pipe", "pipe", "ignore"] })
  const closed = once(maker, "close")
  try {
    const pid = Number(await Promise.race([once(maker.stdout, "data"), closed.then(() => NaN)]))
    const own = ["user", "net"].filter(
      (kind) => pid > 0 && readlinkSync(namespaceOf(pid, kind)) !== readlinkSync(namespaceOf("self", kind))
    )
    if (!own.includes("net")) throw new Error("bubblewrap could not make a network for background commands")
    return own.map((kind) => ({ kind, fd: openSync(namespaceOf(pid, kind), "r") }))
  } finally {
    maker.stdin.destroy()
    await closed
  }
}

/**
 * It is held by our own descriptors until the scope closes. A holder's process id could pass to another program, and
 * lead a command into that one's network.
 */
export const openLoopback: (bubblewrap: string) => Effect.Effect<Loopback, SandboxFailed, Scope.Scope> =
  Effect.fnUntraced(function* (bubblewrap) {
    const nsenter = findProgram("nsenter")
    if (nsenter === undefined) {
      return yield* new SandboxFailed({ reason: "without the network, background needs nsenter, from util-linux" })
    }
    const held = yield* Effect.acquireRelease(
      Effect.tryPromise({ try: () => hold(bubblewrap), catch: sandboxFailed }),
      Effect.forEach(({ fd }) => Effect.sync(() => closeSync(fd)))
    )
    const namespaces = held.map(({ kind, fd }) => `--${kind}=/proc/${process.pid}/fd/${fd}`)
    return { enter: [nsenter, "--preserve-credentials", ...namespaces] }
  })
