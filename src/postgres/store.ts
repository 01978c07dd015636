import { hostname } from "node:os"
import * as Effect from "effect/Effect"
import type { StorageFailed } from "../delegation/errors.ts"
import type { LogId, Store } from "../delegation/WorkerStore.ts"
import { Claim, lost } from "./Claim.ts"
import { define, type Pool, query } from "./Database.ts"
import * as Sql from "./statements.ts"

/** Logs in PostgreSQL. The latest claim of a root is its one writer, and a claim ends at its first failure. */
export interface PostgresStore extends Store {
  readonly claim: NonNullable<Store["claim"]>
  readonly flush: NonNullable<Store["flush"]>
  /** Ends this process's claim at once. Its writes fail from here on, also those that are under way. */
  readonly seal: (dir: string) => void
  /** Removes all the logs of a root session, whoever has it. */
  readonly drop: (dir: string) => Effect.Effect<void, StorageFailed>
}

export interface StoreOptions {
  /** What a session's directory is called in the tables. */
  readonly rootOf: (dir: string) => string
  readonly holder: Sql.Holder
  /** For this many milliseconds after the database has confirmed a claim, its writes return before they are committed. */
  readonly trustMillis: number
}

/** For tables that exist. */
export const storeOn = (pool: Pool, { rootOf, holder, trustMillis }: StoreOptions): PostgresStore => {
  const statements = Sql.statementsFor(holder)
  const claims = new Map<string, Claim>()

  const sizesOf = (dir: string): Effect.Effect<Map<string, number>, StorageFailed> =>
    Effect.map(
      query<{ log: string; bytes: number }>(pool, Sql.logSizes(rootOf(dir))),
      (rows) => new Map(rows.map(({ log, bytes }) => [log, bytes]))
    )

  const linesOf = ({ dir, name }: LogId): Effect.Effect<ReadonlyArray<string>, StorageFailed> =>
    Effect.map(query<{ lines: string }>(pool, Sql.readLog(rootOf(dir), name)), (rows) =>
      rows.flatMap(({ lines }) => lines.split("\n"))
    )

  const take = Effect.fnUntraced(function* (dir: string) {
    const root = rootOf(dir)
    const [taken] = yield* query<{ epoch: string; isNew: boolean }>(pool, statements.claim(root))
    if (taken === undefined) return yield* lost(dir)
    const { epoch, isNew } = taken
    const write = (changes: Sql.Changes, seq: number): Effect.Effect<void, StorageFailed> =>
      query(pool, statements.write({ root, epoch, seq }, changes)).pipe(
        Effect.flatMap((rows) =>
          rows.length > 0 ? Effect.succeed(rows) : query(pool, Sql.wasWritten({ root, epoch, seq }))
        ),
        Effect.flatMap((rows) => (rows.length > 0 ? Effect.void : lost(dir)))
      )
    // A statement of its own, so that it sees the last write of the claim before.
    return { root, epoch, write, sizes: isNew ? new Map<string, number>() : yield* sizesOf(dir) }
  })

  const change = (dir: string, edit: (claim: Claim) => void): Effect.Effect<void, StorageFailed> =>
    Effect.suspend(() => {
      const claim = claims.get(dir)
      if (claim === undefined) return lost(dir)
      edit(claim)
      return Math.abs(Date.now() - claim.confirmedAt) < trustMillis ? claim.check : claim.flush
    })

  return {
    claim: Effect.fnUntraced(function* (dir, onLost) {
      const { sizes, write } = yield* take(dir)
      const claim = new Claim(sizes, onLost)
      yield* Effect.forkScoped(Effect.interruptible(claim.sendAll(write)))
      claims.set(dir, claim)
      yield* Effect.addFinalizer(() =>
        Effect.map(Effect.ignore(claim.flush), () => claims.get(dir) === claim && claims.delete(dir))
      )
    }, Effect.uninterruptible),
    flush: (dir) => Effect.suspend(() => claims.get(dir)?.flush ?? Effect.void),
    seal: (dir) => claims.get(dir)?.seal(lost(dir)),
    read: (log) =>
      Effect.suspend(() => {
        const claim = claims.get(log.dir)
        if (claim === undefined) return linesOf(log)
        if (!claim.sizes.has(log.name)) return Effect.as(claim.check, [])
        return Effect.tapError(Effect.zipRight(claim.flush, linesOf(log)), (error) =>
          Effect.sync(() => claim.seal(error))
        )
      }),
    bytes: ({ dir, name }) =>
      Effect.suspend(() => {
        const known = claims.get(dir)?.sizes
        return Effect.map(known ? Effect.succeed(known) : sizesOf(dir), (sizes) => sizes.get(name) ?? 0)
      }),
    append: ({ dir, name }, lines) => change(dir, (claim) => claim.append(name, lines)),
    remove: ({ dir, name }) => change(dir, (claim) => claim.remove(name)),
    drop: Effect.fnUntraced(function* (dir) {
      const taken = yield* take(dir)
      yield* taken.write({ removed: new Set(taken.sizes.keys()), added: new Map() }, 1)
      yield* query(pool, Sql.forgetRoot(taken))
    })
  }
}

/** Makes its two tables if they are missing. Each write is committed when it returns. The pool stays yours to end. */
export const postgresStore = (pool: Pool): Effect.Effect<PostgresStore, StorageFailed> =>
  Effect.map(define(pool, Sql.tables), () =>
    storeOn(pool, {
      rootOf: (dir) => dir,
      holder: { name: `${hostname()}:${process.pid}`, hasLease: "$3::text IS NOT NULL", leaseOf: () => "" },
      trustMillis: 0
    })
  )
