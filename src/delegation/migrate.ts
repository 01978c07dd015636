// Format version 1 kept a `registry` for each parent, in its slot, one `ledger`, and a log for each outcome.
import * as Schema from "@effect/schema/Schema"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { StorageFailed } from "./errors.ts"
import { Journal, journalId } from "./Journal.ts"
import { logOf } from "./Log.ts"
import { Outcome } from "./Result.ts"
import { type Entry, HistoryEntry, Mail } from "./records.ts"
import { childPlace, type Place, slotNumbers } from "./Slots.ts"
import { Tokens } from "./Usage.ts"
import { Line, ordinalOf, Worker, WorkerId, workerId } from "./Worker.ts"
import type { LogId, Store } from "./WorkerStore.ts"

const registryLog = logOf(
  Schema.Union(
    Schema.Struct({ type: Schema.Literal("worker"), ...Worker.fields }),
    Schema.Struct({ type: Schema.Literal("mail"), to: Schema.String, ...Mail.fields }),
    Schema.Struct({ type: Schema.Literal("delivered"), to: Schema.String, mail: Schema.Array(Schema.Number) }),
    Schema.Struct({ type: Schema.Literal("deleted"), id: WorkerId })
  )
)
const ledgerLog = logOf(Schema.Struct({ line: Line, ...Tokens.fields }))
const historyLog = logOf(HistoryEntry)
const outcomeLog = logOf(Outcome)

interface Migration {
  readonly store: Store
  readonly rootId: string
  readonly journal: Journal
  /** Undefined once they are in the journal, and only the old logs are left to remove. */
  readonly entries: Array<Entry> | undefined
  /** A parent's registry comes after all the logs that it leads to. */
  readonly oldLogs: Array<LogId>
}

const carryWorker = Effect.fnUntraced(function* (migration: Migration, dir: string, line: Line, row: Worker) {
  const { store, journal, entries, oldLogs } = migration
  const work = journal.work(line)
  for (const turn of Arr.range(1, Math.min(row.turn, 100_000))) {
    const id = { dir, name: `${row.id}.outcome-${turn}` }
    oldLogs.push(id)
    const outcome = entries && (yield* outcomeLog(store, id).read).at(-1)
    if (outcome) yield* work.append([{ type: "outcome", turn, outcome }])
  }
  if (entries && row.notes !== undefined) yield* work.append([{ type: "notes", notes: row.notes }])
  if (line.length === 1) return
  // The histories of the root's own workers are already where they belong.
  const id = { dir, name: `${row.id}.transcript` }
  oldLogs.push(id)
  const history = entries ? yield* historyLog(store, id).read : []
  if (history.length > 0) yield* journal.history(line).append(history)
})

const carryFamily: (migration: Migration, parent: Place, line: Line) => Effect.Effect<void, StorageFailed> =
  Effect.fnUntraced(function* (migration, parent, line) {
    const { store, rootId, journal, entries, oldLogs } = migration
    const registry = registryLog(store, { dir: parent.dir, name: "registry" })
    const rows = new Map<string, Worker>()
    const tenants = new Map<string | undefined, string>()
    const lineOf = (address: string): Line => (address === "parent" ? line : [...line, address])
    for (const old of yield* registry.read) {
      if (old.type === "worker") {
        const { type: _, ...row } = old
        // A store that kept the logs of a slot's earlier tenants has their workers here too.
        if (line.length > 0 && row.id !== workerId(rootId, line, ordinalOf(row.id))) continue
        rows.set(row.id, row)
        if (row.status === "running") tenants.set(row.session_id, row.id)
        entries?.push({ type: "worker", line, row: { ...row, notes: undefined } })
      } else if (old.type === "mail") {
        const { n, from, turn, text } = old
        const isInWork = turn !== undefined && rows.has(from)
        entries?.push({
          type: "mail",
          line: lineOf(old.to),
          mail: { n, from, turn, text: isInWork ? undefined : text }
        })
      } else if (old.type === "delivered") entries?.push({ type: "delivered", line: lineOf(old.to), mail: old.mail })
      else {
        rows.delete(old.id)
        entries?.push({ type: "deleted", line: lineOf(old.id) })
      }
    }
    for (const row of rows.values()) {
      // A killed migration may have got this far.
      if (entries) yield* journal.work(lineOf(row.id)).remove
      if (entries && line.length > 0) yield* journal.history(lineOf(row.id)).remove
      yield* carryWorker(migration, parent.dir, lineOf(row.id), row)
    }
    for (const slot of slotNumbers.map((slot) => childPlace(parent, slot))) {
      const tenant = tenants.get(slot.id)
      if (tenant !== undefined && rows.has(tenant)) yield* carryFamily(migration, slot, lineOf(tenant))
    }
    oldLogs.push(registry.id)
  })

/**
 * Loads a root's journal, first making it from the logs of format version 1 if there are any. Those are removed only
 * once the journal has its `migrated` entry, so a kill at any point leaves one or the other whole.
 */
export const openJournal: (store: Store, root: Place) => Effect.Effect<Journal, StorageFailed> = Effect.fnUntraced(
  function* (store, root) {
    const ledger = ledgerLog(store, { dir: root.dir, name: "ledger" })
    const isOld = (yield* store.bytes({ dir: root.dir, name: "registry" })) + (yield* ledger.bytes) > 0
    const stored = new Journal(store, root.dir)
    const isCarried = (yield* stored.load()).some(({ type }) => type === "migrated")
    if (!isOld) return stored

    const journal = isCarried ? stored : new Journal(store, root.dir)
    const migration: Migration = { store, rootId: root.id, journal, entries: isCarried ? undefined : [], oldLogs: [] }
    yield* carryFamily(migration, root, [])
    if (migration.entries !== undefined) {
      const usage = (yield* ledger.read).map((charge): Entry => ({ type: "usage", ...charge }))
      yield* store.remove(journalId(root.dir))
      yield* journal.commit([...migration.entries, ...usage, { type: "migrated" }])
      yield* store.sync?.(journal.takeUnsynced()) ?? Effect.void
    }
    yield* Effect.forEach([ledger.id, ...migration.oldLogs], (log) => store.remove(log), { discard: true })
    return journal
  }
)
