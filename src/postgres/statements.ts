// The store's tables and SQL. A claim gives a root a new epoch, and each write of that claim has the next `seq`.
import type { Statement } from "./Database.ts"

export const tables = `
  CREATE SEQUENCE IF NOT EXISTS subagent_epochs;
  CREATE TABLE IF NOT EXISTS subagent_roots (
    root text PRIMARY KEY,
    epoch bigint NOT NULL,
    seq bigint NOT NULL DEFAULT 0,
    holder text NOT NULL
  );
  CREATE TABLE IF NOT EXISTS subagent_logs (
    root text,
    log text,
    epoch bigint,
    seq bigint,
    lines text NOT NULL,
    PRIMARY KEY (root, log, epoch, seq)
  )`

/** Who claims, and under what lease. */
export interface Holder {
  readonly name: string
  /** SQL that is true while the holder, `$2`, has the lease `$3`. No claim or write succeeds without it. */
  readonly hasLease: string
  readonly leaseOf: (root: string) => string
}

export interface Write {
  readonly root: string
  readonly epoch: string
  readonly seq: number
}

/** The logs to empty, and then the text to add to each log. */
export interface Changes {
  readonly removed: ReadonlySet<string>
  readonly added: ReadonlyMap<string, ReadonlyArray<string>>
}

/** In a statement, it lets the commit return before it is on disk. Any later commit that waits takes it there too. */
export const withoutWaiting = "set_config('synchronous_commit', 'off', true)"

export const readLog = (root: string, log: string): Statement => ({
  name: "subagent_read",
  text: "SELECT lines FROM subagent_logs WHERE root = $1 AND log = $2 ORDER BY epoch, seq",
  values: [root, log]
})

export const logSizes = (root: string): Statement => ({
  name: "subagent_sizes",
  text: "SELECT log, sum(octet_length(lines) + 1)::float8 AS bytes FROM subagent_logs WHERE root = $1 GROUP BY log",
  values: [root]
})

/** A row if the write has been made, and no later claim has come. */
export const wasWritten = ({ root, epoch, seq }: Write): Statement => ({
  text: "SELECT FROM subagent_roots WHERE root = $1 AND epoch = $2 AND seq = $3",
  values: [root, epoch, seq]
})

export const forgetRoot = ({ root, epoch }: Omit<Write, "seq">): Statement => ({
  text: "DELETE FROM subagent_roots WHERE root = $1 AND epoch = $2",
  values: [root, epoch]
})

export const statementsFor = ({ name: holder, hasLease, leaseOf }: Holder) => ({
  /** Should a crash lose it, its first write finds that it has no claim. */
  claim: (root: string): Statement => ({
    name: "subagent_claim",
    text: `
      INSERT INTO subagent_roots (root, holder, epoch)
      SELECT $1::text, $2::text, nextval('subagent_epochs') WHERE ${hasLease}
      ON CONFLICT (root) DO UPDATE SET holder = $2, epoch = nextval('subagent_epochs'), seq = 0
      RETURNING epoch::text, xmax = 0 AS "isNew", ${withoutWaiting}`,
    values: [root, holder, leaseOf(root)]
  }),

  /**
   * Gives a row if it wrote. Its update locks the root's row, so a claim comes wholly before or after it, and `seq`
   * turns away a repeat, however late that arrives.
   */
  write: ({ root, epoch, seq }: Write, { removed, added }: Changes): Statement => ({
    name: "subagent_write",
    text: `
      WITH owned AS (
        UPDATE subagent_roots SET seq = $5
        WHERE root = $1 AND holder = $2 AND epoch = $4 AND seq = $5 - 1::bigint AND ${hasLease}
        RETURNING root, epoch, seq
      ), removed AS (
        DELETE FROM subagent_logs WHERE root = (SELECT root FROM owned) AND log = ANY ($6)
      ), added AS (
        INSERT INTO subagent_logs SELECT root, log, epoch, seq, lines FROM owned, unnest($7::text[], $8::text[]) AS new (log, lines)
      )
      SELECT FROM owned`,
    values: [
      root,
      holder,
      leaseOf(root),
      epoch,
      seq,
      [...removed],
      [...added.keys()],
      Array.from(added.values(), (texts) => texts.join("\n"))
    ]
  })
})
