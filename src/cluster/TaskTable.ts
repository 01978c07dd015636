// Accepted tasks, in the database. Every statement is safe to repeat, and only a shard's holder starts or ends its tasks.
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import type { Settings } from "../config/Settings.ts"
import { tenantsInQueue } from "../daemon/FairQueue.ts"
import type { Done, Task } from "../daemon/frames.ts"
import type { Ticket } from "../daemon/TaskStore.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import { type Pool, query } from "../postgres/Database.ts"
import { withoutWaiting } from "../postgres/statements.ts"
import { hasShard, liveNodes } from "./database.ts"

export interface StoredTask extends Ticket {
  readonly id: string
  readonly isCancelled: boolean
}

export interface FoundTask extends StoredTask {
  readonly hasEnded: boolean
  /** Gone once its session has been deleted. */
  readonly done: Done | undefined
}

/** The open tasks of the whole cluster, as a new one found them. */
export interface Load {
  readonly isAdded: boolean
  readonly isFull: boolean
  readonly isQueued: boolean
  readonly running: number
  readonly waiting: number
}

export interface BegunTask {
  readonly task: Task
  readonly isCancelled: boolean
  readonly wasStarted: boolean
  /** How many processes took it up and never let go of it. */
  readonly deaths: number
}

type Row = Omit<FoundTask, keyof Ticket | "done"> & { readonly ticket: string; readonly done: string | null }
type Query<A> = Effect.Effect<A, StorageFailed>

const columns = `id, ticket, done, is_cancelled AS "isCancelled", ended_at IS NOT NULL AS "hasEnded"`

// JSON is kept as text, since `jsonb` refuses a NUL.
const foundIn = ({ ticket, done, ...row }: Row): FoundTask => ({
  ...(JSON.parse(ticket) as Ticket),
  ...row,
  done: done === null ? undefined : (JSON.parse(done) as Done)
})

const add = `
  WITH open AS (
    SELECT count(*) AS tasks, count(*) FILTER (WHERE starts = 0) AS waiting,
      count(*) FILTER (WHERE starts = 0 AND tenant = $5) AS own, (SELECT count(*) FROM (${liveNodes}) AS nodes) * $8 AS places
    FROM subagent_tasks WHERE ended_at IS NULL
  ), load AS (
    SELECT (tasks - waiting)::int AS running, waiting::int, tasks >= places AS "isQueued",
      tasks - places >= $9 AND (own >= $9 OR waiting >= $9 * ${tenantsInQueue}) AS "isFull"
    FROM open
  ), added AS (
    INSERT INTO subagent_tasks (id, key, session_id, shard, tenant, ticket, task)
    SELECT $1, $2, $3, $4, $5, $6, $7 FROM load WHERE NOT "isFull"
    ON CONFLICT DO NOTHING RETURNING id
  )
  SELECT *, EXISTS (SELECT FROM added) AS "isAdded" FROM load`

const begin = `
  UPDATE subagent_tasks SET starts = starts + 1, starters = CASE
    WHEN cardinality(array_remove(starters, $4)) < $5 THEN array_append(array_remove(starters, $4), $4) ELSE starters END
  WHERE id = $1 AND ended_at IS NULL AND ${hasShard}
  RETURNING task, is_cancelled AS "isCancelled", starts > 1 AS "wasStarted", cardinality(array_remove(starters, $4)) AS deaths,
    ${withoutWaiting}`

export class TaskTable {
  private readonly pool: Pool
  private readonly address: string
  /** Tells this process from an earlier one at its address. */
  private readonly processId = randomUUID()

  constructor(pool: Pool, address: string) {
    this.pool = pool
    this.address = address
  }

  /** Adds nothing if the queue is full, the key is known, or the session has an open task. */
  add(id: string, ticket: Ticket, task: Task, shard: string, { maxTasks, maxQueued }: Settings): Query<Load> {
    const texts = [ticket.tenant ?? null, ticket, task].map((value) => JSON.stringify(value))
    const values = [id, ticket.key, ticket.session_id, shard, ...texts, maxTasks, maxQueued]
    return Effect.map(query<Load>(this.pool, { name: "subagent_add", text: add, values }), ([load]) => load as Load)
  }

  withKey(key: string): Query<FoundTask | undefined> {
    return this.one(`SELECT ${columns} FROM subagent_tasks WHERE key = $1`, key)
  }

  latestOf(sessionId: string): Query<FoundTask | undefined> {
    const text = `SELECT ${columns} FROM subagent_tasks WHERE session_id = $1 ORDER BY ended_at DESC NULLS FIRST LIMIT 1`
    return this.one(text, sessionId)
  }

  /** The cancel is stored with the task, so whichever node has it next finds it. */
  cancel(sessionId: string): Query<FoundTask | undefined> {
    const text = `UPDATE subagent_tasks SET is_cancelled = true WHERE session_id = $1 AND ended_at IS NULL RETURNING ${columns}`
    return this.one(text, sessionId)
  }

  /** The open tasks of this node's shards, those that were under way first. A new one is left to whoever accepted it. */
  mine(): Query<ReadonlyArray<StoredTask>> {
    const text = `
      SELECT ${columns} FROM subagent_tasks
      WHERE ended_at IS NULL AND shard IN (SELECT shard_id FROM subagent_locks WHERE address = $1)
        AND (starts > 0 OR created_at < now() - interval '1s')
      ORDER BY starts = 0, created_at`
    return Effect.map(query<Row>(this.pool, { text, values: [this.address] }), (rows) => rows.map(foundIn))
  }

  /**
   * Nothing if the task has ended or the shard has moved. With fewer than `deathLimit` deaths, this process is
   * counted among the dead until it calls `end` or `letGo`.
   */
  begin(id: string, shard: string, deathLimit: number): Query<BegunTask | undefined> {
    const values = [id, this.address, shard, this.processId, deathLimit]
    return Effect.map(
      query<Omit<BegunTask, "task"> & { task: string }>(this.pool, { name: "subagent_begin", text: begin, values }),
      ([row]) => row && { ...row, task: JSON.parse(row.task) as Task }
    )
  }

  /** False if it had ended or the shard has moved. The prompt is not kept. */
  end(id: string, shard: string, done: Done): Query<boolean> {
    const text = `
      UPDATE subagent_tasks SET done = $4, task = NULL, ended_at = now()
      WHERE id = $1 AND ended_at IS NULL AND ${hasShard} RETURNING id`
    const values = [id, this.address, shard, JSON.stringify(done)]
    return Effect.map(query(this.pool, { name: "subagent_end", text, values }), (rows) => rows.length > 0)
  }

  letGo(id: string): Query<unknown> {
    const text = "UPDATE subagent_tasks SET starters = array_remove(starters, $2) WHERE id = $1"
    return query(this.pool, { text, values: [id, this.processId] })
  }

  /** Whether no node has begun this request before. In doubt, one has. */
  isFirstTry(requestId: string): Query<boolean> {
    const text = "INSERT INTO subagent_requests VALUES ($1) ON CONFLICT DO NOTHING RETURNING id"
    return Effect.map(query(this.pool, { text, values: [requestId] }), (rows) => rows.length > 0)
  }

  /** A task with a `task_id` is remembered for `retention` seconds, or for ever. The rest are kept an hour, for `follow`. */
  prune(retention: number | undefined): Query<unknown> {
    const text = `
      WITH requests AS (DELETE FROM subagent_requests WHERE at < now() - interval '1h')
      DELETE FROM subagent_tasks WHERE id IN (
        SELECT id FROM subagent_tasks
        WHERE ended_at < now() - make_interval(secs => $1) OR (ended_at < now() - interval '1h' AND ticket LIKE '%"digest":""}')
        LIMIT 10000 FOR UPDATE SKIP LOCKED
      ) RETURNING id`
    return Effect.repeat(query(this.pool, { text, values: [retention] }), { until: (rows) => rows.length < 10_000 })
  }

  private one(text: string, value: string): Query<FoundTask | undefined> {
    return Effect.map(query<Row>(this.pool, { text, values: [value] }), ([row]) => row && foundIn(row))
  }
}
