// A throwaway PostgreSQL server from Debian's package, for the tests, the soak and the benchmarks.
import { execFile } from "node:child_process"
import { once } from "node:events"
import { appendFileSync, chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs"
import { type AddressInfo, createServer } from "node:net"
import { promisify } from "node:util"

const run = promisify(execFile)

export interface Postgres {
  /** Makes an empty database, and returns its URL. */
  readonly newDatabase: () => Promise<string>
  /** Stops without a checkpoint, as a crash would. */
  readonly crash: () => Promise<void>
  readonly start: () => Promise<void>
  readonly remove: () => Promise<void>
}

export const freePort = async (): Promise<number> => {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address() as AddressInfo
  await once(server.close(), "close")
  return port
}

export const hasPostgres = (): boolean => existsSync("/usr/lib/postgresql")

const findPrograms = (): string => {
  const versions = hasPostgres() ? readdirSync("/usr/lib/postgresql") : []
  if (versions.length === 0) throw new Error("This needs PostgreSQL: apt-get install postgresql")
  return `/usr/lib/postgresql/${Math.max(...versions.map(Number))}/bin`
}

/** The server refuses to run as root. */
const nobody = 65_534

/** It has the default settings, so with `fsync` each commit waits for the disk. It trusts its own subnet. */
export const startPostgres = async ({ host = "127.0.0.1", fsync = true } = {}): Promise<Postgres> => {
  const [programs, port, dir] = [findPrograms(), await freePort(), mkdtempSync("/var/tmp/subagent-postgres-")]
  const user = process.getuid?.() === 0 ? { uid: nobody, gid: nobody } : undefined
  if (user !== undefined) chownSync(dir, nobody, nobody)
  const pg = async (program: string, ...args: ReadonlyArray<string>): Promise<void> => {
    await run(`${programs}/${program}`, args, { ...user, cwd: dir, env: { PGDATA: `${dir}/data` } })
  }
  await pg(
    "initdb",
    ...(fsync ? [] : ["--no-sync"]),
    "--auth=trust",
    "--username=postgres",
    "--encoding=UTF8",
    "--locale=C"
  )
  const settings = `listen_addresses = '${host}'\nport = ${port}\nfsync = ${fsync}\nunix_socket_directories = ''\n`
  appendFileSync(`${dir}/data/postgresql.conf`, settings)
  appendFileSync(`${dir}/data/pg_hba.conf`, "host all all samenet trust\n")
  const start = (): Promise<void> => pg("pg_ctl", "start", "--wait", `--log=${dir}/log`)
  const crash = (): Promise<void> => pg("pg_ctl", "stop", "--mode=immediate")
  await start()
  let databases = 0
  return {
    newDatabase: async () => {
      const name = `subagent${++databases}`
      await pg("createdb", `--host=${host}`, `--port=${port}`, "--username=postgres", name)
      return `postgres://postgres@${host}:${port}/${name}`
    },
    crash,
    start,
    remove: async () => {
      if (existsSync(`${dir}/data/postmaster.pid`)) await crash()
      rmSync(dir, { recursive: true, force: true })
    }
  }
}
