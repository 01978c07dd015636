import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { StorageFailed } from "../delegation/errors.ts"
import { codeOf, messageOf } from "../delegation/text.ts"

/** With a `name`, each connection prepares it once. */
export interface Statement {
  readonly name?: string
  readonly text: string
  readonly values?: Array<unknown>
}

/** A `Pool` of the `pg` package. Give it a `query_timeout`, or a connection that has gone silent is waited on for ever. */
export interface Pool {
  query(statement: Statement): Promise<{ readonly rows: ReadonlyArray<unknown> }>
}

/** The SQLSTATEs of a server that is starting, stopping, busy or a standby. A failure of the network has none. */
const passing = /^(08|40|53300|57|25006)/

const mayPass = (error: unknown): boolean => {
  const code = codeOf(error) ?? ""
  return !/^\d[\dA-Z]{4}$/.test(code) || passing.test(code)
}

const patience = Schedule.spaced("200 millis").pipe(Schedule.upTo("10 seconds"))

export const databaseFailed = (error: unknown): StorageFailed =>
  new StorageFailed({ path: "the database", reason: messageOf(error) || (codeOf(error) ?? "it did not answer") })

const send = <Row>(pool: Pool, statement: Statement): Effect.Effect<ReadonlyArray<Row>, unknown> =>
  Effect.tryPromise({
    try: () => pool.query(statement).then(({ rows }) => rows as ReadonlyArray<Row>),
    catch: (error) => error
  })

export const queryOnce = <Row>(pool: Pool, statement: Statement): Effect.Effect<ReadonlyArray<Row>, StorageFailed> =>
  Effect.mapError(send<Row>(pool, statement), databaseFailed)

/** Tries for ten seconds while the server is away. A lost reply hides a commit, so the statement must be safe to repeat. */
export const query = <Row>(pool: Pool, statement: Statement): Effect.Effect<ReadonlyArray<Row>, StorageFailed> =>
  send<Row>(pool, statement).pipe(Effect.retry({ while: mayPass, schedule: patience }), Effect.mapError(databaseFailed))

/** Another encoding would refuse a session's writes for good, from its first character that the encoding lacks. */
const requireUtf8 = `DO $$ BEGIN
  IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
    RAISE 'its encoding is %. Use a database that was created with ENCODING UTF8.', current_setting('server_encoding');
  END IF;
END $$`

/** Runs definitions in one transaction and one process at a time, since `IF NOT EXISTS` alone can race. */
export const define = (pool: Pool, definitions: string): Effect.Effect<void, StorageFailed> =>
  Effect.asVoid(
    queryOnce(pool, {
      text: `SELECT pg_advisory_xact_lock(hashtext('effect-subagent')); ${requireUtf8}; ${definitions}`
    })
  )
