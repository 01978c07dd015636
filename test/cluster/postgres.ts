import { afterAll, beforeAll, describe } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Pool } from "pg"
import { type Postgres, startPostgres } from "../../scripts/postgres.ts"

/** `describe` for tests that need PostgreSQL, with a server of their own. */
export const describePostgres = (name: string, tests: (server: () => Postgres) => void) => {
  let server: Postgres
  if (!process.env.SUBAGENT_TEST_POSTGRES)
    return describe.skip(`${name} (skipped: set SUBAGENT_TEST_POSTGRES=1)`, () => tests(() => server))
  return describe(name, () => {
    beforeAll(async () => void (server = await startPostgres({ fsync: false })))
    afterAll(() => server.remove())
    tests(() => server)
  })
}

export const poolFor = (url: string) =>
  Effect.acquireRelease(
    Effect.sync(() => new Pool({ connectionString: url }).on("error", () => {})),
    (pool) => Effect.promise(() => pool.end())
  )
