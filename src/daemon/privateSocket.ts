// The socket on which a process takes frames for the sessions that it owns. It is in the state home, which every fence
// hides, and in a folder that only the user can enter, so it needs no token.
import { once } from "node:events"
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs"
import { createServer } from "node:http"
import { connect, type Socket } from "node:net"
import { basename } from "node:path"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import { Agent } from "../agent/Agent.ts"
import { privateFolder, storageFailed } from "../sessions/disk.ts"
import type { Home } from "../sessions/Home.ts"
import { isAlive, me } from "../sessions/lock.ts"
import type { Upgrade } from "./Connections.ts"

/** Bytes in a socket's address on macOS. Linux has four more, and Node cuts a longer one short in silence. */
const addressLimit = 103

const folderOf = (home: Home): string => `${home.path}/owners`

/** Named as its process is in a lock, with the time of its start, so no later process can be taken for a dead one. */
const pathOf = (home: Home, holder: string): string => `${folderOf(home)}/${holder}.sock`

/** Gives `use` an address for a holder's socket. In a home with a long path it leads through a short-lived link. */
const withAddress = async <A>(home: Home, holder: string, use: (address: string) => Promise<A>): Promise<A> => {
  const path = pathOf(home, holder)
  if (Buffer.byteLength(path) <= addressLimit) return use(path)
  const way = mkdtempSync("/tmp/subagent-")
  try {
    symlinkSync(folderOf(home), `${way}/to`)
    return await use(`${way}/to/${basename(path)}`)
  } finally {
    rmSync(way, { recursive: true })
  }
}

export const connectTo = (home: Home, holder: string): Promise<Socket> =>
  withAddress(home, holder, async (address) => {
    const socket = connect(address)
    await once(socket, "connect")
    return socket
  })

/** Listens until the scope closes, and clears away what dead processes left. Work goes on without it if it cannot. */
export const listenPrivately = (home: Home, upgrade: Upgrade): Effect.Effect<void, never, Scope.Scope> => {
  const listen = Effect.tryPromise({
    try: async () => {
      mkdirSync(folderOf(home), { ...privateFolder, recursive: true })
      for (const name of readdirSync(folderOf(home)))
        if (!isAlive(basename(name, ".sock"))) rmSync(`${folderOf(home)}/${name}`, { force: true })
      const server = createServer((_, response) => response.writeHead(426).end()).on("upgrade", upgrade)
      await withAddress(home, me, (address) => once(server.listen(address), "listening"))
      return server.on("error", (error) => process.emitWarning(error))
    },
    catch: (error) => storageFailed(pathOf(home, me), error)
  })
  return Effect.acquireRelease(listen, (server) =>
    Effect.sync(() => {
      server.close().closeAllConnections()
      rmSync(pathOf(home, me), { force: true })
    })
  ).pipe(Effect.catchAll(({ message }) => Effect.logWarning(`other terminals cannot reach this process. ${message}`)))
}

/**
 * Lets other processes steer this one's sessions until the scope closes. All that reads frames is loaded when the first
 * client comes, so a turn starts no later for it.
 */
export const beReachable: Effect.Effect<void, never, Agent | Scope.Scope> = Effect.gen(function* () {
  const agent = yield* Agent
  const scope = yield* Scope.fork(yield* Effect.scope, ExecutionStrategy.sequential)
  const fork = yield* FiberSet.makeRuntime()
  const load = Effect.gen(function* () {
    const [{ makeConnections }, { localBackend }] = yield* Effect.promise(() =>
      Promise.all([import("./Connections.ts"), import("./local.ts")])
    )
    const connections = yield* Scope.extend(makeConnections, scope)
    return connections.upgrade(localBackend(agent, connections.count, undefined), undefined)
  })
  const loaded = yield* Effect.cached(load)
  const upgrade: Upgrade = (request, stream, head) => {
    // Until `ws` has the stream, a client that leaves would be an uncaught error.
    stream.on("error", () => {})
    fork(Effect.map(loaded, (upgrade) => upgrade(request, stream, head)))
  }
  yield* agent.observe(listenPrivately(agent.home, upgrade))
})
