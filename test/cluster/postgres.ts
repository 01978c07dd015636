import { afterAll, beforeAll, describe } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Pool } from "pg"
import { type Postgres, startPostgres } from "../../scripts/postgres.ts"

/** A loopback address of this process's own, on which no other test takes a port while its server is down. */
export const ownHost = `127.${1 + (process.pid >> 16)}.${(process.pid >> 8) & 255}.${process.pid & 255}`

/** `describe` for tests that need PostgreSQL, with a server of their own. */
export const describePostgres = (name: string, tests: (server: () => Postgres) => void) => {
  let server: Postgres
  if (!process.env.SUBAGENT_TEST_POSTGRES)
    return describe.skip(`${name} (skipped: set SUBAGENT_TEST_POSTGRES=1)`, () => tests(() => server))
  // A test starts up to five nodes, and can wait out a lease.
  return describe(name, { timeout: 180_000 }, () => {
    beforeAll(async () => void (server = await startPostgres({ host: ownHost, fsync: false })))
    afterAll(() => server.remove())
    tests(() => server)
  })
}

export const poolFor = (url: string) =>
  Effect.acquireRelease(
    Effect.sync(() => new Pool({ connectionString: url }).on("error", () => {})),
    (pool) => Effect.promise(() => pool.end())
  )
