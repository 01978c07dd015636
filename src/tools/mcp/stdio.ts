import { spawn } from "node:child_process"
import { setTimeout as delay } from "node:timers/promises"
import { ReadBuffer, serializeMessage, type Transport } from "@modelcontextprotocol/client"
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio"
import { signalGroup } from "../../sandbox/interrupt.ts"

export interface Program {
  readonly command: string
  readonly args: ReadonlyArray<string>
  readonly env: Record<string, string>
  readonly cwd: string
}

interface Options {
  /** The most that one message may have. */
  readonly maxBytes: number
  readonly onExcess: () => void
  readonly onStderr: (chunk: Buffer) => void
}

/** How long a server has after the end of its input, and again after SIGTERM. */
const graceMillis = 2000

/** A group of its own does not hear the terminal's Ctrl-C, so a watcher ends it when we die, however we die. */
const watch = (group: number): (() => Promise<unknown>) => {
  const script = `read -r _; kill -s TERM -- -${group}`
  const watcher = spawn("/bin/sh", ["-c", script], { cwd: "/", detached: true, stdio: ["pipe", "ignore", "ignore"] })
  const closed = new Promise((resolve) => watcher.on("close", resolve).on("error", resolve))
  return () => {
    watcher.kill("SIGKILL")
    return closed
  }
}

/**
 * Starts a server in a process group of its own, all of which ends with it. The client's own transport signals one
 * process, which for `npx server` is only the launcher.
 */
export const stdioTransport = ({ command, args, env, cwd }: Program, options: Options): Transport => {
  const child = spawn(command, args, { cwd, env: { ...getDefaultEnvironment(), ...env }, detached: true })
  const started = new Promise<Error | undefined>((resolve) => child.on("spawn", resolve).on("error", resolve))
  const closed = new Promise((resolve) => child.on("close", resolve))
  const dismissWatcher = child.pid === undefined ? undefined : watch(child.pid)
  const buffer = new ReadBuffer({ maxBufferSize: options.maxBytes })
  let stopping: Promise<void> | undefined

  const stop = async (): Promise<void> => {
    child.stdin.end()
    for (const signal of ["SIGTERM", "SIGKILL"] as const) {
      await Promise.race([closed, delay(graceMillis, undefined, { ref: false })])
      if (child.pid !== undefined) signalGroup(child.pid, signal)
    }
    // A process that has left the group could hold them open.
    for (const pipe of child.stdio) pipe?.destroy()
    await Promise.all([closed, dismissWatcher?.()])
  }

  const deliver = (): void => {
    try {
      for (let message = buffer.readMessage(); message !== null; message = buffer.readMessage()) {
        transport.onmessage?.(message)
      }
    } catch {
      // A line of JSON that is no message, such as a log's, has been passed over.
      queueMicrotask(deliver)
    }
  }

  const transport: Transport = {
    start: () => started.then((error) => error && Promise.reject(error)),
    send: async (message) => void child.stdin.write(serializeMessage(message)),
    close: () => (stopping ??= stop())
  }
  child.stdout.on("data", (chunk: Buffer) => {
    try {
      buffer.append(chunk)
    } catch {
      options.onExcess()
    }
    deliver()
  })
  child.stderr.on("data", options.onStderr)
  child.stdin.on("error", (error) => transport.onerror?.(error))
  child.on("exit", () => void transport.close())
  child.on("close", () => transport.onclose?.())
  return transport
}
