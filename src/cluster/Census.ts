import * as Effect from "effect/Effect"
import type { StorageFailed } from "../delegation/errors.ts"
import { type Pool, query } from "../postgres/Database.ts"
import { shareLocks } from "../sessions/lock.ts"
import { leaseSeconds, liveNodes } from "./database.ts"

const enrol = `
  INSERT INTO subagent_nodes (address) VALUES ($1)
  ON CONFLICT (address) DO UPDATE SET number = DEFAULT, started_at = DEFAULT RETURNING number`

const count = `
  SELECT coalesce(max(number), 0) AS latest,
    coalesce(array_agg(number) FILTER (WHERE address IN (${liveNodes}) OR started_at > now() - interval '${leaseSeconds}s'), '{}') AS live
  FROM subagent_nodes`

interface Count {
  readonly latest: number
  readonly live: ReadonlyArray<number>
}

/**
 * Has the locks on the volume, of snapshots, copies and merges, follow the nodes' leases. A pid says nothing of a node
 * that is frozen or on another machine. Each start of a node gets the next number, which its locks carry.
 *
 * Without an `address`, this process is a visitor. The result counts the nodes, and until it has, none is gone.
 */
export const takeCensus: (
  pool: Pool,
  address?: string
) => Effect.Effect<Effect.Effect<void, StorageFailed>, StorageFailed> = Effect.fnUntraced(function* (pool, address) {
  const [self] = address ? yield* query<{ number: number }>(pool, { text: enrol, values: [address] }) : []
  let known: Count & { readonly at: number } = { latest: 0, live: [], at: 0 }
  const recount = Effect.suspend(() => {
    const at = Date.now()
    return Effect.map(query<Count>(pool, { text: count }), ([row]) => {
      if (row !== undefined && at >= known.at) known = { ...row, at }
    })
  })
  // A node can come back, so an old count proves nothing.
  shareLocks(self?.number, (node) => Date.now() - known.at < 3000 && node <= known.latest && !known.live.includes(node))
  return recount
})
