// What the database and the workspace hold after a cluster's soak, against what its clients were told.
import type { Pool } from "pg"
import { readText } from "../../../src/sessions/disk.ts"
import type { Findings } from "../Findings.ts"
import { commandsSeen, type Plan, workersIn } from "./plans.ts"

export interface Promises {
  /** By session. */
  readonly tasks: Map<string, Plan>
  /** By session, each message's text and whether it was acknowledged. */
  readonly messages: Map<string, Map<string, boolean>>
}

/** Has the database itself note the order of all writes, also of those that are deleted later. */
export const recordWrites = (pool: Pool): Promise<unknown> =>
  pool.query(`
    CREATE TABLE soak_writes (n bigserial, root text, epoch bigint);
    CREATE FUNCTION soak_note() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN INSERT INTO soak_writes (root, epoch) VALUES (NEW.root, NEW.epoch); RETURN NEW; END';
    CREATE TRIGGER soak_note AFTER INSERT ON subagent_logs FOR EACH ROW EXECUTE FUNCTION soak_note()`)

interface Entry {
  readonly type: string
  readonly row?: { readonly id: string; readonly status: string }
  readonly mail?: { readonly text?: string }
  readonly message?: { readonly role: string; readonly text: string }
}

const auditSession = async (pool: Pool, findings: Findings, id: string, plan: Plan, promises: Promises) => {
  const text = "SELECT log, lines FROM subagent_logs WHERE root = $1 ORDER BY epoch, seq"
  const { rows } = await pool.query<{ log: string; lines: string }>(text, [id])
  const entries = rows.flatMap(({ lines }) => lines.split("\n").map((line): Entry => JSON.parse(line)))
  const workers = new Map(entries.flatMap(({ row }) => (row ? [[row.id, row.status] as const] : [])))
  findings.check(workers.size === workersIn(plan), `${id} made ${workers.size} workers, not ${workersIn(plan)}`)
  findings.check(!/running|waiting/.test([...workers.values()].join()), `${id} has a worker that never ended`)
  const prompts = entries.filter(({ message }) => message?.text === JSON.stringify(plan)).length
  findings.check(prompts === 1, `${id} stored its prompt ${prompts} times`)
  const histories = new Set(rows.map(({ log }) => log).filter((log) => log.endsWith(".transcript")))
  findings.check(histories.size === (promises.messages.has(id) ? 1 : 0), `${id} kept ${[...histories].join(", ")}`)
  for (const [message, isAcknowledged] of promises.messages.get(id) ?? []) {
    const copies = entries.filter(({ mail }) => mail?.text === message).length
    findings.check(copies === 1 || (copies === 0 && !isAcknowledged), `${id} has ${copies} of "${message}"`)
  }
}

/** Gives how many sessions were written under more than one claim. */
export const audit = async (pool: Pool, workspace: string, findings: Findings, promises: Promises): Promise<number> => {
  for (const [id, plan] of promises.tasks) await auditSession(pool, findings, id, plan, promises)

  const ran = (readText(`${workspace}/ledger`) ?? "").split("\n").filter((line) => line !== "")
  const once = new Set<string>()
  for (const line of ran) {
    findings.check(!once.has(line), `command ${line} ran twice`)
    once.add(line)
  }
  for (const [line, end] of commandsSeen)
    findings.check(end === "interrupted" || once.has(line), `command ${line} never ran`)

  const overlaps = await pool.query<{ root: string }>(`
    SELECT DISTINCT root FROM (SELECT root, epoch < lag(epoch) OVER (PARTITION BY root ORDER BY n) AS is_stale FROM soak_writes) AS writes
    WHERE is_stale`)
  for (const { root } of overlaps.rows) findings.check(false, `${root} had two writers`)
  const open = await pool.query<{ session_id: string }>("SELECT session_id FROM subagent_tasks WHERE ended_at IS NULL")
  for (const { session_id } of open.rows) findings.check(false, `the task of ${session_id} never ended`)
  return (await pool.query("SELECT FROM soak_writes GROUP BY root HAVING min(epoch) < max(epoch)")).rows.length
}
