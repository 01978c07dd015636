import { isIPv6 } from "node:net"
import { hostname } from "node:os"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { Agent, type AgentOptions } from "../agent/Agent.ts"
import { InvalidSettings, loadSettings } from "../config/Settings.ts"
import { accessFor } from "../daemon/access.ts"
import { publishAddress } from "../daemon/address.ts"
import type { Backend } from "../daemon/Backend.ts"
import { makeConnections } from "../daemon/Connections.ts"
import type { Daemon, DaemonOptions } from "../daemon/Daemon.ts"
import type { DaemonError } from "../daemon/errors.ts"
import { FairQueue } from "../daemon/FairQueue.ts"
import { listen, probes } from "../daemon/http.ts"
import { localBackend, turnsOf } from "../daemon/local.ts"
import { sweepSchedule } from "../daemon/retention.ts"
import { within } from "../delegation/within.ts"
import { lastActivity, listSessions } from "../sessions/browse.ts"
import { takeCensus } from "./Census.ts"
import { oneNodeAtATime, poolFor, setUp } from "./database.ts"
import { engineAt, type NodeAddress } from "./engine.ts"
import { makeGateway, nobody } from "./gateway.ts"
import type { NodeParts } from "./Root.ts"
import { makeRoots, type Roots } from "./Roots.ts"
import { nodeHome } from "./shared.ts"
import { TaskTable } from "./TaskTable.ts"

export interface NodeOptions extends DaemonOptions {
  /** `HOST:PORT`, at which the other nodes reach this one. */
  readonly cluster: string
}

/** The address is the node's name too, so it cannot be one that every machine has. */
const addressIn = (text: string): Effect.Effect<NodeAddress, InvalidSettings> => {
  const url = /^[\w.:[\]-]+:\d+$/.test(text) ? URL.parse(`tcp://${text.toLowerCase()}`) : null
  const [host, port] = [url?.hostname.replace(/^\[(.*)\]$/, "$1") ?? "", Number(url?.port ?? 0)]
  if (port > 0 && !/^[0.:]*$/.test(host)) return Effect.succeed({ host, port })
  return new InvalidSettings({
    where: `--cluster ${text}`,
    problem: "it is not one address and a port",
    fix: "Give this machine's own address on a private network, such as 10.0.0.5:7400"
  })
}

/** Each node deletes its own share of the sessions that are past their retention. */
const tidy = Effect.fnUntraced(function* ({ agent, table }: NodeParts, roots: Roots, gateway: Backend) {
  const { retention } = agent.settings
  yield* table.prune(retention && Duration.toSeconds(retention))
  if (retention === undefined) return
  const cutoff = Date.now() - Duration.toMillis(retention)
  for (const { id, activeAt } of yield* listSessions(agent.home)) {
    if (activeAt >= cutoff || !roots.isMine(id) || (yield* table.latestOf(id))?.hasEnded === false) continue
    if (turnsOf(agent, id).length > 0 || lastActivity(agent.home, id) >= cutoff) continue
    yield* Effect.scoped(gateway({ type: "delete", session_id: id }, nobody)).pipe(
      Effect.zipRight(Effect.logInfo("deleted, as it is past its retention")),
      Effect.catchAll(({ message }) => Effect.logWarning(message)),
      Effect.annotateLogs({ root: id })
    )
  }
})

/** Makes this process a node. Closing the scope hangs up on its clients, and hands its sessions to the other nodes. */
export const serveNode: (
  options: NodeOptions,
  agentOptions: AgentOptions
) => Effect.Effect<Daemon, DaemonError, Scope.Scope> = Effect.fnUntraced(function* (options, agentOptions) {
  const at = yield* addressIn(options.cluster)
  const address = `${at.host}:${at.port}`
  const settings = yield* loadSettings(agentOptions)
  const { host, token } = yield* accessFor(options.host ?? "127.0.0.1", settings.tokenFile)
  const [pool, enginePool] = yield* Effect.all([poolFor(settings, 12), poolFor(settings, 3)])
  const recount = yield* oneNodeAtATime(pool, Effect.zipRight(setUp(pool, settings.home), takeCensus(pool, address)))

  const home = nodeHome(pool, address, recount)
  const agent = Context.get(
    yield* Layer.build(Agent.layerWith({ ...agentOptions, checkpoints: true, shared: home })),
    Agent
  )
  const log = (message: string) => agent.observe(Effect.annotateLogs(Effect.logInfo(message), { node: address }))
  let whyNotReady = (): string | undefined => "starting"
  const { server, url } = yield* listen(
    { host, port: options.port ?? 0 },
    probes(() => whyNotReady())
  )
  yield* Effect.addFinalizer(() => log("node stopped"))

  const table = new TaskTable(pool, address)
  const [fork, lettingGo] = [yield* FiberSet.makeRuntime(), yield* FiberSet.make()]
  const forkLetGo = yield* FiberSet.runtime(lettingGo)()
  // A node that leaves without letting go of its tasks counts as one that they killed.
  yield* Effect.addFinalizer(() => Effect.ignore(within(FiberSet.awaitEmpty(lettingGo), "2 seconds", () => undefined)))
  const queue = new FairQueue(settings)
  const local = localBackend(agent, (): number => connections.count(), undefined)
  const node: NodeParts = {
    agent,
    table,
    home,
    queue,
    backend: local,
    suspects: yield* Effect.makeSemaphore(1),
    fork: (work) => fork(Effect.interruptible(work)),
    letGo: (id) => void forkLetGo(Effect.interruptible(Effect.retry(table.letGo(id), Schedule.spaced("1 second"))))
  }
  const roots = yield* oneNodeAtATime(pool, Layer.build(engineAt(at, enginePool))).pipe(
    Effect.flatMap((engine) => Effect.provide(makeRoots(node, pool, address), engine)),
    Effect.withTracerEnabled(false),
    Effect.annotateLogs({ node: address }),
    agent.observe
  )

  let isDraining = false
  const health: Backend = (request, client) =>
    Effect.map(local(request, client), (reply) =>
      reply?.type === "status" ? { ...reply, tasks: queue.running, queued: queue.waiting } : reply
    )
  const gateway = makeGateway({ agent, table, roots, health, isDraining: () => isDraining })
  const connections = yield* makeConnections
  server.on("upgrade", connections.upgrade(gateway, token))
  whyNotReady = () => (isDraining ? "shutting down" : roots.isInCluster() ? undefined : "not in the cluster")
  yield* tidy(node, roots, gateway).pipe(
    Effect.catchAll(({ message }) => Effect.logWarning(message)),
    Effect.repeat(sweepSchedule(Duration.min(settings.retention ?? Duration.infinity, "10 minutes"))),
    agent.observe,
    Effect.interruptible,
    Effect.forkScoped
  )

  yield* log(`node started on ${url}`)
  const reachable = url.replace(/0\.0\.0\.0|\[::\]/, isIPv6(at.host) ? `[${at.host}]` : at.host)
  const machine = /^ws:\/\/(127\.|\[::1\])/.test(reachable) ? hostname() : undefined
  const file = yield* publishAddress(agent.home, { url: reachable, token, pid: process.pid, machine }, address)
  const drain = Effect.gen(function* () {
    isDraining = true
    queue.pause()
    yield* log(`node draining, with ${queue.running} tasks running`)
    while (queue.running > 0) yield* Effect.sleep("50 millis")
    yield* agent.drain
  })
  return { url, file, drain }
})
