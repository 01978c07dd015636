import { hostname } from "node:os"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import { StorageFailed } from "../delegation/errors.ts"
import { Turnstile } from "../delegation/Turnstile.ts"
import type { LogId, Store } from "../delegation/WorkerStore.ts"
import { define, type Pool, query, type Statement } from "./Database.ts"
import * as Sql from "./statements.ts"

/** Logs in PostgreSQL. The latest claim of a root is its one writer, and a claim ends at its first failure. */
export interface PostgresStore extends Store {
  readonly claim: NonNullable<Store["claim"]>
  /** Ends this process's claim at once. Its operations fail from here on, also those that are under way. */
  readonly seal: (dir: string) => void
  /** Removes all the logs of a root session, whoever has it. */
  readonly drop: (dir: string) => Effect.Effect<void, StorageFailed>
}

export interface StoreOptions {
  /** What a session's directory is called in the tables. */
  readonly rootOf: (dir: string) => string
  readonly holder: Sql.Holder
}

interface Claim extends Omit<Sql.Write, "seq"> {
  readonly dir: string
  seq: number
  /** Of every log that has lines. It saves a round trip for each that has none. */
  readonly sizes: Map<string, number>
  readonly sealed: Deferred.Deferred<never, StorageFailed>
  onLost: (() => void) | undefined
}

const lost = (dir: string): StorageFailed =>
  new StorageFailed({ path: dir, reason: "this process does not own the session, or another has taken it over." })

const seal = (claim: Claim, error: StorageFailed): void => {
  const { onLost } = claim
  claim.onLost = undefined
  Deferred.unsafeDone(claim.sealed, Effect.fail(error))
  onLost?.()
}

/** A write that fails may yet have been committed, so only a new claim can know what is stored. */
const under = <A>(claim: Claim, work: () => Effect.Effect<A, StorageFailed>): Effect.Effect<A, StorageFailed> =>
  Effect.suspend(() => {
    const sealed = Deferred.await(claim.sealed)
    if (claim.onLost === undefined) return sealed
    return Effect.raceFirst(Effect.interruptible(work()), Effect.interruptible(sealed)).pipe(
      Effect.tapError((error) => Effect.sync(() => seal(claim, error)))
    )
  })

/** For tables that exist. */
export const storeOn = (pool: Pool, { rootOf, holder }: StoreOptions): PostgresStore => {
  const statements = Sql.statementsFor(holder)
  const claims = new Map<string, Claim>()
  const writes = new Turnstile<Claim>()

  const sizesOf = (root: string): Effect.Effect<Map<string, number>, StorageFailed> =>
    Effect.map(
      query<{ log: string; bytes: number }>(pool, Sql.logSizes(root)),
      (rows) => new Map(rows.map(({ log, bytes }) => [log, bytes]))
    )

  const linesOf = ({ dir, name }: LogId): Effect.Effect<ReadonlyArray<string>, StorageFailed> =>
    Effect.map(query<{ lines: string }>(pool, Sql.readLog(rootOf(dir), name)), (rows) =>
      rows.flatMap(({ lines }) => lines.split("\n"))
    )

  const take = Effect.fnUntraced(function* (dir: string, onLost: () => void) {
    const root = rootOf(dir)
    const [taken] = yield* query<{ epoch: string; isNew: boolean }>(pool, statements.claim(root))
    if (taken === undefined) return yield* lost(dir)
    // A statement of its own, so that it sees the last write of the claim before.
    const sizes = taken.isNew ? new Map<string, number>() : yield* sizesOf(root)
    const sealed = Deferred.unsafeMake<never, StorageFailed>(FiberId.none)
    const claim: Claim = { dir, root, epoch: taken.epoch, seq: 0, sizes, sealed, onLost }
    return claim
  })

  const write = (claim: Claim, statement: (write: Sql.Write) => Statement): Effect.Effect<unknown, StorageFailed> => {
    const next = { root: claim.root, epoch: claim.epoch, seq: ++claim.seq }
    return query(pool, statement(next)).pipe(
      Effect.flatMap((rows) => (rows.length > 0 ? Effect.succeed(rows) : query(pool, Sql.wasWritten(next)))),
      Effect.flatMap((rows) => (rows.length > 0 ? Effect.void : lost(claim.dir)))
    )
  }

  /** One at a time and in order, so that what survives is always a beginning of what was written. */
  const change = (dir: string, step: (claim: Claim) => Effect.Effect<void, StorageFailed>) =>
    Effect.suspend(() => {
      const claim = claims.get(dir)
      return claim === undefined ? lost(dir) : writes.pass(claim, () => under(claim, () => step(claim)))
    })

  return {
    claim: (dir, onLost) =>
      Effect.acquireRelease(
        Effect.tap(take(dir, onLost), (claim) => void claims.set(dir, claim)),
        (claim) => Effect.sync(() => claims.get(dir) === claim && claims.delete(dir))
      ).pipe(Effect.asVoid),
    seal: (dir) => {
      const claim = claims.get(dir)
      if (claim !== undefined) seal(claim, lost(dir))
    },
    read: (log) =>
      Effect.suspend(() => {
        const claim = claims.get(log.dir)
        if (claim === undefined) return linesOf(log)
        return under(claim, () => (claim.sizes.has(log.name) ? linesOf(log) : Effect.succeed([])))
      }),
    bytes: ({ dir, name }) =>
      Effect.suspend(() => {
        const known = claims.get(dir)?.sizes
        return Effect.map(known ? Effect.succeed(known) : sizesOf(rootOf(dir)), (sizes) => sizes.get(name) ?? 0)
      }),
    append: ({ dir, name }, lines) =>
      change(dir, (claim) => {
        if (lines.length === 0) return Effect.void
        const text = lines.join("\n")
        return Effect.map(
          write(claim, (next) => statements.append(next, name, text)),
          () => void claim.sizes.set(name, (claim.sizes.get(name) ?? 0) + Buffer.byteLength(text))
        )
      }),
    remove: ({ dir, name }) =>
      change(dir, (claim) =>
        claim.sizes.delete(name) ? Effect.asVoid(write(claim, (next) => statements.remove(next, name))) : Effect.void
      ),
    drop: Effect.fnUntraced(function* (dir) {
      const claim = yield* take(dir, () => {})
      yield* write(claim, statements.removeAll)
      yield* query(pool, Sql.forgetRoot(claim))
    })
  }
}

/** Makes its two tables if they are missing. The pool stays yours to end. */
export const postgresStore = (pool: Pool): Effect.Effect<PostgresStore, StorageFailed> =>
  Effect.map(define(pool, Sql.tables), () =>
    storeOn(pool, {
      rootOf: (dir) => dir,
      holder: { name: `${hostname()}:${process.pid}`, hasLease: "$3::text IS NOT NULL", leaseOf: () => "" }
    })
  )
