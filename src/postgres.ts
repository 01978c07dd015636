export type { Pool } from "./postgres/Database.ts"
export { type PostgresStore, postgresStore } from "./postgres/store.ts"
