// A cluster's home, as a node has it and as a command that only looks at it does.
import { readdirSync, rmSync, utimesSync } from "node:fs"
import { basename, parse } from "node:path"
import * as Effect from "effect/Effect"
import type { InvalidSettings, Settings } from "../config/Settings.ts"
import { StorageFailed } from "../delegation/errors.ts"
import { journalId } from "../delegation/Journal.ts"
import { openJournal } from "../delegation/migrate.ts"
import type { Store } from "../delegation/WorkerStore.ts"
import { type Pool, query } from "../postgres/Database.ts"
import { type PostgresStore, storeOn } from "../postgres/store.ts"
import { onDisk } from "../sessions/disk.ts"
import { fileStore } from "../sessions/fileStore.ts"
import type { Shared } from "../sessions/Home.ts"
import { storeOf } from "../workspace/Snapshots.ts"
import { takeCensus } from "./Census.ts"
import { checkPairing, hasShard, liveNodes, poolFor } from "./database.ts"

/** A root session whose entity is on this node. No other can be claimed here. */
export interface OwnedRoot {
  readonly shard: string
  /** What ran in the session has been stopped, and what it reported since is not to be trusted. */
  readonly onLost: () => void
}

const owner = `
  SELECT holder AS node FROM subagent_roots WHERE root = $1 AND holder IN (${liveNodes})
  UNION ALL SELECT '(pending)' FROM subagent_tasks WHERE session_id = $1 AND ended_at IS NULL`

const blankNotes = String.raw`
  UPDATE subagent_logs SET lines = regexp_replace(lines, '^(\{"v":\d+,"type":"notes","notes":).*$', '\1""}', 'gn')
  WHERE root = $1 AND log LIKE '%.work' AND lines LIKE '%"type":"notes"%'`

const sharedOn = (pool: Pool, store: Store, drop: Shared["drop"]): Shared => ({
  store,
  drop,
  ownerOf: (id) => Effect.map(query<{ node: string }>(pool, { text: owner, values: [id] }), ([row]) => row?.node),
  nodes: Effect.map(query<{ address: string }>(pool, { text: `${liveNodes} ORDER BY last_heartbeat DESC` }), (rows) =>
    rows.map(({ address }) => address)
  ),
  eraseNotes: (id) => Effect.asVoid(query(pool, { text: blankNotes, values: [id] }))
})

/** A node that has been frozen for longer than this waits for its next write, and so finds out before it acts. */
const trustMillis = 1000

const storeFor = (pool: Pool, name: string, leaseOf: (id: string) => string): PostgresStore =>
  storeOn(pool, { rootOf: (dir) => basename(dir), holder: { name, hasLease: hasShard, leaseOf }, trustMillis })

/** Reads, and can claim nothing. */
export const visit: (settings: Settings) => Effect.Effect<Shared, InvalidSettings | StorageFailed> = Effect.fnUntraced(
  function* (settings) {
    const pool = yield* poolFor(settings, 2)
    yield* checkPairing(pool, settings.home)
    const recount = yield* takeCensus(pool)
    const refuse = (path: string): StorageFailed =>
      new StorageFailed({ path, reason: "only a node may change a cluster's session. Name it, or set `retention`." })
    const shared = sharedOn(pool, { ...storeFor(pool, "", () => ""), claim: refuse }, refuse)
    // Whatever takes a session's locks has read the session first.
    return { ...shared, ownerOf: (id) => Effect.zipRight(recount, shared.ownerOf(id)) }
  }
)

const logsIn = (dir: string): Effect.Effect<ReadonlyArray<string>, StorageFailed> =>
  onDisk(dir, () => readdirSync(dir).filter((file) => file.endsWith(".jsonl")))

/** Moves in the logs that a single machine wrote. No file goes until all are stored, so a kill loses nothing. */
const importLogs = Effect.fnUntraced(function* (store: PostgresStore, dir: string) {
  if ((yield* logsIn(dir)).length === 0) return
  yield* openJournal(fileStore, { id: basename(dir), dir })
  const files = yield* logsIn(dir)
  for (const log of files.map((file) => ({ dir, name: parse(file).name }))) {
    const lines = (yield* fileStore.read(log)).filter((line) => line.trim() !== "")
    yield* Effect.zipRight(store.remove(log), store.append(log, lines))
  }
  yield* store.flush(dir)
  for (const file of files) yield* onDisk(dir, () => rmSync(`${dir}/${file}`))
})

/** With no logs in it, the time of a session's folder says when it was last active. */
const touch = (dir: string): Effect.Effect<void> =>
  Effect.ignore(onDisk(dir, () => utimesSync(dir, new Date(), new Date())))

export interface NodeHome extends Shared {
  readonly owned: Map<string, OwnedRoot>
  readonly recount: Effect.Effect<void, StorageFailed>
  readonly flush: PostgresStore["flush"]
  readonly seal: PostgresStore["seal"]
}

export const nodeHome = (pool: Pool, address: string, recount: NodeHome["recount"]): NodeHome => {
  const owned = new Map<string, OwnedRoot>()
  const inner = storeFor(pool, address, (id) => owned.get(id)?.shard ?? "")
  const lose = (dir: string): void => owned.get(basename(dir))?.onLost()
  const orLose = <R>(dir: string, work: Effect.Effect<void, StorageFailed, R>) =>
    Effect.tapError(work, () => Effect.sync(() => lose(dir)))

  const store: Store = {
    ...inner,
    claim: Effect.fnUntraced(function* (dir, onLost) {
      yield* orLose(
        dir,
        inner.claim(dir, () => {
          lose(dir)
          onLost()
        })
      )
      if ((yield* inner.bytes(journalId(dir))) > 0) {
        // The last owner's copies are taken over only once it is known to have gone.
        yield* Effect.tapError(recount, () => Effect.sync(() => inner.seal(dir)))
        // Nothing else would ever free the lock of a `diff` that was killed on another machine.
        yield* onDisk(dir, () => rmSync(`${storeOf(dir)}/lock`, { force: true }))
      }
      yield* importLogs(inner, dir)
    }),
    append: (log, lines) =>
      ["journal", "transcript"].includes(log.name)
        ? Effect.zipRight(inner.append(log, lines), touch(log.dir))
        : inner.append(log, lines)
  }
  const forgetAnswers = (dir: string) =>
    query(pool, { text: "UPDATE subagent_tasks SET done = NULL WHERE session_id = $1", values: [basename(dir)] })
  const drop: Shared["drop"] = (dir) => Effect.zipLeft(orLose(dir, inner.drop(dir)), forgetAnswers(dir))
  return { ...sharedOn(pool, store, drop), owned, recount, flush: inner.flush, seal: inner.seal }
}
