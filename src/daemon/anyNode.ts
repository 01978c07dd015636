// Any node of a cluster takes requests for any of its sessions.
import { once } from "node:events"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { WebSocket } from "ws"
import { StorageFailed } from "../delegation/errors.ts"
import type { Home, Shared } from "../sessions/Home.ts"
import { type Address, nodeAddress } from "./address.ts"
import type { Reply } from "./frames.ts"

const logIn = async (socket: WebSocket, { token }: Address): Promise<boolean> => {
  const signal = AbortSignal.timeout(3000)
  await once(socket, "open", { signal })
  socket.send(JSON.stringify({ type: "auth", token }))
  const [data] = (await once(socket, "message", { signal })) as [Buffer]
  return (JSON.parse(data.toString()) as Reply).type === "auth_ok"
}

/** The first live node that lets us in. */
export const dialAnyNode: (
  home: Home,
  shared: Shared
) => Effect.Effect<{ readonly holder: string; readonly socket: WebSocket }, StorageFailed, Scope.Scope> =
  Effect.fnUntraced(function* (home, shared) {
    const { WebSocket } = yield* Effect.promise(() => import("ws"))
    for (const node of yield* shared.nodes) {
      const address = yield* nodeAddress(home, node)
      if (address === undefined) continue
      const socket = yield* Effect.acquireRelease(
        Effect.sync(() => new WebSocket(address.url, { maxPayload: 0 }).on("error", () => {})),
        (socket) => Effect.sync(() => socket.terminate())
      )
      if (yield* Effect.promise(() => logIn(socket, address).catch(() => false)))
        return { holder: String(address.pid), socket }
    }
    const reason = "no node of its cluster answers. Start one, or run this where a node's --host can be reached."
    return yield* new StorageFailed({ path: home.path, reason })
  })
