// This node's share of the root sessions, and the way to any session's owner.
import * as Entity from "@effect/cluster/Entity"
import type { EntityId } from "@effect/cluster/EntityId"
import { Sharding } from "@effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { together } from "../delegation/together.ts"
import { within } from "../delegation/within.ts"
import { type Pool, query } from "../postgres/Database.ts"
import { type Batch, type Poll, pollSeconds } from "./Call.ts"
import { RootEntity } from "./engine.ts"
import { type NodeParts, Root } from "./Root.ts"
import type { StoredTask } from "./TaskTable.ts"

export interface Roots {
  readonly shardOf: (sessionId: string) => string
  readonly isMine: (sessionId: string) => boolean
  /** One poll of a session's owner. `null` when it brought nothing, whatever the reason: poll again. */
  readonly poll: (sessionId: string, poll: Poll) => Effect.Effect<Batch | null>
  /** Whether this node had shards when it last looked, which was just now. */
  readonly isInCluster: () => boolean
}

const tickMillis = 300

interface Placement {
  readonly digest: string
  readonly hasShards: boolean
}

const placement = `
  SELECT md5(string_agg(shard_id || address, ',' ORDER BY shard_id)) AS digest, bool_or(address = $1) AS "hasShards"
  FROM subagent_locks`

/** Closing the scope seals and stops every session here, and then the engine gives their shards away. */
export const makeRoots: (
  node: NodeParts,
  pool: Pool,
  address: string
) => Effect.Effect<Roots, never, Sharding | Scope.Scope> = Effect.fnUntraced(function* (node, pool, address) {
  const sharding = yield* Sharding
  const roots = new Map<string, Root>()

  const openRoot = Effect.gen(function* () {
    const { entityId: id, shardId } = yield* Entity.CurrentAddress
    yield* roots.get(id)?.closed.await ?? Effect.void
    const root = yield* Effect.acquireRelease(
      Effect.sync(() => new Root(node, id, shardId.toString())),
      (root) => Effect.map(root.close, () => roots.get(id) === root && roots.delete(id))
    )
    roots.set(id, root)
    return RootEntity.of({
      Poll: ({ payload }) => root.poll(payload.poll),
      Wake: ({ payload: { task } }) =>
        Effect.sync(() => {
          root.heardAt = Date.now()
          if (task !== null) root.take(task)
        })
    })
  })
  yield* sharding.registerEntity(RootEntity, openRoot, { concurrency: "unbounded", disableFatalDefects: true })
  // The engine would close them one by one.
  yield* Effect.addFinalizer(() => together(Array.from(roots.values(), (root) => root.close)))

  const clientOf = yield* sharding.makeClient(RootEntity)
  const shardIdOf = (id: string) => sharding.getShardId(id as EntityId, "default")
  const wakes = yield* FiberMap.make<string>()
  const wake = (id: string, task: StoredTask | null) =>
    FiberMap.run(wakes, id, Effect.exit(within(clientOf(id).Wake({ task }), "2 seconds", () => undefined)), {
      onlyIfMissing: true
    })

  /** Opens while shards are moving, since a poll of a frozen node gets no answer and no error. */
  const moving = Effect.unsafeMakeLatch()
  let seen = { digest: "", changedAt: 0, inClusterAt: 0 }

  const tick = Effect.gen(function* () {
    const [row] = yield* query<Placement>(pool, { text: placement, values: [address] })
    const { digest, hasShards } = row as Placement
    const now = Date.now()
    seen = { digest, changedAt: digest === seen.digest ? seen.changedAt : now, inClusterAt: hasShards ? now : 0 }
    if (now - seen.changedAt < 3 * tickMillis) yield* moving.release
    yield* node.home.recount
    for (const task of yield* node.table.mine()) {
      const root = roots.get(task.session_id)
      if (root === undefined) yield* wake(task.session_id, task)
      else root.take(task)
    }
    for (const [id, root] of roots) {
      root.forgetAbandonedCalls()
      if (now - root.heardAt > 5000 && (yield* root.isBusy)) yield* wake(id, null)
    }
  })
  yield* tick.pipe(
    Effect.catchAll(({ message }) => Effect.logWarning(message)),
    Effect.repeat(Schedule.spaced(tickMillis)),
    Effect.interruptible,
    Effect.forkScoped
  )

  return {
    shardOf: (id) => shardIdOf(id).toString(),
    isMine: (id) => sharding.hasShardId(shardIdOf(id)),
    isInCluster: () => Date.now() - seen.inClusterAt < 3000,
    poll: (id, poll) =>
      within(
        Effect.raceFirst(Effect.exit(clientOf(id).Poll({ poll })), Effect.as(moving.await, undefined)),
        `${pollSeconds + 2} seconds`,
        () => undefined
      ).pipe(
        Effect.match({ onFailure: () => null, onSuccess: (exit) => (exit?._tag === "Success" ? exit.value : null) }),
        Effect.withTracerEnabled(false)
      )
  }
})
