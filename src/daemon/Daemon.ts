import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Agent } from "../agent/Agent.ts"
import { accessFor } from "./access.ts"
import { claimHome, publishAddress } from "./address.ts"
import { makeConnections } from "./Connections.ts"
import type { DaemonError } from "./errors.ts"
import { listen, probes } from "./http.ts"
import { localBackend } from "./local.ts"
import { listenPrivately } from "./privateSocket.ts"
import { enforceRetention } from "./retention.ts"
import { TaskStore } from "./TaskStore.ts"
import { makeTasks } from "./Tasks.ts"

export interface DaemonOptions {
  /** The default is 127.0.0.1. Any address but loopback needs the `tokenFile` setting. */
  readonly host?: string | undefined
  readonly port?: number | undefined
}

export interface Daemon {
  readonly url: string
  /** The path of `daemon.json`, which holds the token. */
  readonly file: string
  /** Refuses new work from now on, and waits for all that runs. Other requests are still served. */
  readonly drain: Effect.Effect<void>
}

/** Serves the agent. Closing the scope stops every turn, and sends each running task's `done` before hanging up. */
export const serve: (options: DaemonOptions) => Effect.Effect<Daemon, DaemonError, Agent | Scope.Scope> =
  Effect.fnUntraced(function* (options) {
    const agent = yield* Agent
    const { home, settings, observe } = agent
    const log = (message: () => string): Effect.Effect<void> =>
      Effect.suspend(() => observe(Effect.annotateLogs(Effect.logInfo(message()), { pid: process.pid })))

    const { host, token } = yield* accessFor(options.host ?? "127.0.0.1", settings.tokenFile)
    yield* observe(claimHome(home))
    // The port comes first, so that a daemon which cannot have it starts no stored task.
    let whyNotReady = (): string | undefined => "starting"
    const { server, url } = yield* listen(
      { host, port: options.port ?? 0 },
      probes(() => whyNotReady())
    )
    const connections = yield* makeConnections
    yield* Effect.addFinalizer(() => log(() => "daemon stopped"))

    const store = new TaskStore(home)
    const tasks = yield* makeTasks(agent, store)
    const load = (): string => `with ${tasks.queue.running} tasks running and ${tasks.queue.waiting} queued`
    yield* Effect.addFinalizer(() => log(() => `daemon stopping, ${load()}`))
    whyNotReady = () => (tasks.isDraining() ? "shutting down" : tasks.queue.isFull ? "the queue is full" : undefined)

    const backend = localBackend(agent, connections.count, tasks)
    server.on("upgrade", connections.upgrade(backend, token))
    yield* observe(listenPrivately(home, connections.upgrade(backend, undefined)))
    if (settings.retention !== undefined)
      yield* Effect.forkScoped(Effect.interruptible(enforceRetention(agent, tasks, store, settings.retention)))

    yield* log(() => `daemon started on ${url}`)
    const file = yield* publishAddress(home, { url, token, pid: process.pid })
    const drain = Effect.zipRight(
      log(() => `daemon draining, ${load()}`),
      tasks.drain
    )
    return { url, file, drain }
  })
