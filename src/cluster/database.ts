// The cluster's database, and the mark that ties it to one state home. None of this loads the engine.
import { randomUUID } from "node:crypto"
import { readdirSync } from "node:fs"
import * as Effect from "effect/Effect"
import { Pool } from "pg"
import { InvalidSettings, type Settings } from "../config/Settings.ts"
import { liveAddress } from "../daemon/address.ts"
import { StorageFailed } from "../delegation/errors.ts"
import { databaseFailed, define, queryOnce } from "../postgres/Database.ts"
import { tables } from "../postgres/statements.ts"
import { listSessions, ownerOf } from "../sessions/browse.ts"
import { onDisk, readText, replaceFile, unlessGone } from "../sessions/disk.ts"
import { clusterMark, type Home, openHome } from "../sessions/Home.ts"

/** How long a node keeps its shards without renewing them. A failover takes about this long. */
export const leaseSeconds = 9

/** `subagent_runners` and `subagent_locks` are the engine's tables. */
export const liveNodes = `SELECT address FROM subagent_runners WHERE last_heartbeat > now() - interval '${leaseSeconds}s'`

/** True while the node `$2` has the shard `$3`. */
export const hasShard = "EXISTS (SELECT FROM subagent_locks WHERE address = $2 AND shard_id = $3)"

export const poolFor = ({ env }: Settings, connections: number): Effect.Effect<Pool, InvalidSettings> => {
  const url = env.SUBAGENT_DATABASE_URL?.trim() ?? ""
  if (!/^postgres(ql)?:\/\//.test(url)) {
    return new InvalidSettings({
      where: "SUBAGENT_DATABASE_URL",
      problem: url === "" ? "a cluster needs it, and it is not set" : "it is not a PostgreSQL URL",
      fix: "Set it to postgres://USER:PASSWORD@HOST/DATABASE"
    })
  }
  const limits = { max: connections, connectionTimeoutMillis: 5000, query_timeout: 5000, allowExitOnIdle: true }
  // An idle connection that breaks is dropped, and the next query makes another.
  return Effect.sync(() =>
    new Pool({ ...limits, connectionString: url, application_name: "subagent" }).on("error", () => {})
  )
}

const ownTables = `
  CREATE TABLE IF NOT EXISTS subagent_cluster (id text NOT NULL);
  CREATE TABLE IF NOT EXISTS subagent_nodes (address text PRIMARY KEY, number serial, started_at timestamptz DEFAULT now());
  CREATE TABLE IF NOT EXISTS subagent_requests (id uuid PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());
  CREATE TABLE IF NOT EXISTS subagent_tasks (
    id uuid PRIMARY KEY,
    key text NOT NULL UNIQUE,
    session_id text NOT NULL,
    shard text NOT NULL,
    tenant text NOT NULL,
    ticket text NOT NULL,
    task text,
    done text,
    starts integer NOT NULL DEFAULT 0,
    starters text[] NOT NULL DEFAULT '{}',
    is_cancelled boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz
  );
  CREATE UNIQUE INDEX IF NOT EXISTS subagent_tasks_open ON subagent_tasks (session_id) WHERE ended_at IS NULL;
  CREATE INDEX IF NOT EXISTS subagent_tasks_session ON subagent_tasks (session_id, created_at)`

const storedId = (pool: Pool): Effect.Effect<string | undefined, StorageFailed> =>
  Effect.map(queryOnce<{ id: string }>(pool, { text: "SELECT id FROM subagent_cluster" }), ([row]) => row?.id)

const markOf = (home: string): Effect.Effect<string | undefined, StorageFailed> =>
  onDisk(home, () => readText(clusterMark(home))?.trim())

/** With the wrong database every session would look empty, and with the wrong home it would have no files. */
export const checkPairing = (pool: Pool, home: string): Effect.Effect<void, StorageFailed> =>
  Effect.flatMap(Effect.all([storedId(pool), markOf(home)]), ([id, mark]) => {
    if (id === mark) return Effect.void
    const reason =
      mark === undefined
        ? "the database belongs to a cluster with another home. Set SUBAGENT_HOME to the folder that its nodes share."
        : "it belongs to a cluster with another database. Correct SUBAGENT_DATABASE_URL, or use a new home."
    return new StorageFailed({ path: home, reason })
  })

/** What a single machine still has under way there would be lost. */
const requireIdle = Effect.fnUntraced(function* (home: Home) {
  const refuse = (reason: string): StorageFailed => new StorageFailed({ path: home.path, reason })
  const owners = yield* Effect.forEach(yield* listSessions(home), ({ id }) => ownerOf(home, id))
  const pid = (yield* liveAddress(home))?.pid ?? owners.find((owner) => owner !== undefined)
  if (pid !== undefined) return yield* refuse(`process ${pid} is using it. Stop that before the first node starts.`)
  const files = yield* onDisk(home.path, () => unlessGone(() => readdirSync(`${home.path}/tasks`)) ?? [])
  if (files.some((file) => file.endsWith(".queued")))
    return yield* refuse("a daemon left tasks queued there. Let `subagent serve` finish them first.")
})

/** Runs `work` in one starting node at a time. The lock goes with its connection, however the node ends. */
export const oneNodeAtATime = <A, E, R>(pool: Pool, work: Effect.Effect<A, E, R>) =>
  Effect.acquireUseRelease(
    Effect.tryPromise({ try: () => pool.connect(), catch: databaseFailed }),
    (client) => {
      const lock = queryOnce<{ isMine: boolean }>(
        client.on("error", () => {}),
        { text: `SELECT pg_try_advisory_lock(hashtext('effect-subagent node')) AS "isMine"` }
      )
      const taken = Effect.tap(lock, ([row]) => (row?.isMine ? Effect.void : Effect.sleep("100 millis")))
      return Effect.zipRight(Effect.repeat(taken, { until: ([row]) => row?.isMine === true }), work)
    },
    (client) => Effect.sync(() => client.release(true))
  )

/** Makes the tables. The first node also marks the home, so that no single machine opens it again. */
export const setUp: (pool: Pool, location: string) => Effect.Effect<void, StorageFailed> = Effect.fnUntraced(
  function* (pool, location) {
    const missing = yield* queryOnce(pool, { text: "SELECT WHERE to_regclass('subagent_tasks') IS NULL" })
    // Even with IF NOT EXISTS, making an index would hold up the nodes that are at work.
    if (missing.length > 0) yield* define(pool, `${tables}; ${ownTables}`)
    if ((yield* storedId(pool)) === undefined && (yield* markOf(location)) === undefined) {
      const [home, id] = [yield* openHome(location), randomUUID()]
      yield* requireIdle(home)
      yield* onDisk(home.path, () => {
        home.prepare()
        home.markCurrent()
        replaceFile(clusterMark(home.path), `${id}\n`)
      })
      yield* queryOnce(pool, { text: "INSERT INTO subagent_cluster VALUES ($1)", values: [id] })
    }
    yield* checkPairing(pool, location)
  }
)
