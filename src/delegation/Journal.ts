import * as Effect from "effect/Effect"
import type { StorageFailed } from "./errors.ts"
import { type Log, logOf } from "./Log.ts"
import type { Outcome } from "./Result.ts"
import { Entry, HistoryEntry, type Mail, Work } from "./records.ts"
import { addRequest, noUsage, type Usage } from "./Usage.ts"
import { type Line, ordinalOf, type Worker } from "./Worker.ts"
import type { LogId, Store } from "./WorkerStore.ts"

/** What the journal says of one session: the root, or a worker at any depth. Only the journal changes it. */
export class Branch {
  /** By id, in order of ordinal. */
  readonly workers = new Map<string, WorkerBranch>()
  readonly names = new Map<string, string>()
  lastOrdinal = 0
  /** Oldest first. What stays here for a worker that is not live is undelivered for good. */
  mail: ReadonlyArray<Mail> = []
  /** With its descendants'. */
  usage: Usage = noUsage
  readonly line: Line

  constructor(line: Line) {
    this.line = line
  }

  /** One of its own workers, by id, or by the name of the latest worker to have held it. */
  find(address: string): WorkerBranch | undefined {
    const key = address.trim().toLowerCase()
    return this.workers.get(this.names.get(key) ?? key)
  }

  /** Nearest first. */
  descendants(): ReadonlyArray<WorkerBranch> {
    const all = [...this.workers.values()]
    for (const worker of all) for (const child of worker.workers.values()) all.push(child)
    return all
  }
}

export class WorkerBranch extends Branch {
  readonly parent: Branch
  row: Worker

  constructor(parent: Branch, row: Worker) {
    super([...parent.line, row.id])
    this.parent = parent
    this.row = row
  }
}

const [entryLog, workLog, historyLog] = [logOf(Entry), logOf(Work), logOf(HistoryEntry)]

export const journalId = (dir: string): LogId => ({ dir, name: "journal" })

const workId = (dir: string, line: Line): LogId => ({ dir, name: `${line.join(".")}.work` })

export const historyId = (dir: string, line: Line): LogId => ({ dir, name: [...line, "transcript"].join(".") })

/**
 * All that one tree stores, under its root's directory and never under a slot.
 *
 * Rows, mail and spending are one log. A worker's words are in logs of its own, so that a delete removes them at
 * once and opening the tree reads none of them.
 */
export class Journal {
  readonly root = new Branch([])
  readonly dir: string
  /** Waits until all that has been appended would outlive this process. */
  readonly flush: Effect.Effect<void, StorageFailed>
  lastMail = 0
  /** With checkpoints, the task of the root's latest turn, and what the tree has spent since it began. */
  task: { readonly id: string; isOpen: boolean; usage: Usage } | undefined
  /** In US dollars. Unlike the root's `usage`, it goes on counting after a request of unknown price. */
  spent = 0
  private lastDeleted: WorkerBranch | undefined
  private readonly store: Store
  private readonly entries: Log<Entry>
  /** The names of the logs that have been appended to since `takeUnsynced`. */
  private readonly unsynced = new Set<string>()

  constructor(store: Store, dir: string) {
    this.dir = dir
    this.flush = Effect.suspend(() => store.flush?.(dir) ?? Effect.void)
    this.store = {
      read: (log) => store.read(log),
      bytes: (log) => store.bytes(log),
      remove: (log) => store.remove(log),
      append: (log, lines) => {
        this.unsynced.add(log.name)
        return store.append(log, lines)
      }
    }
    this.entries = entryLog(this.store, journalId(dir))
  }

  /** Folds what is stored. Run it once. */
  load(): Effect.Effect<ReadonlyArray<Entry>, StorageFailed> {
    return Effect.tap(this.entries.read, (entries) => this.apply(entries))
  }

  /** Stores the entries in one append, and only then acts on them. */
  commit(entries: ReadonlyArray<Entry>): Effect.Effect<void, StorageFailed> {
    return Effect.map(this.entries.append(entries), () => this.apply(entries))
  }

  /** The root is never deleted alone, so its work is among the entries. */
  work(line: Line): Log<Work, Entry> {
    return line.length === 0 ? this.entries : workLog(this.store, workId(this.dir, line))
  }

  history(line: Line): Log<HistoryEntry> {
    return historyLog(this.store, historyId(this.dir, line))
  }

  /** With its whole answer. */
  outcome(line: Line, turn: number): Effect.Effect<Outcome | undefined, StorageFailed> {
    return Effect.map(this.work(line).read, (work) =>
      work.flatMap((record) => (record.type === "outcome" && record.turn === turn ? [record.outcome] : [])).at(-1)
    )
  }

  /** Leaves a tombstone for a worker, and removes its words and its descendants'. */
  erase(worker: WorkerBranch): Effect.Effect<void, StorageFailed> {
    return Effect.zipRight(this.commit([{ type: "deleted", line: worker.line }]), this.finishErasing())
  }

  /** Removes the words of the worker that was deleted last, which a kill can have left behind. Idempotent. */
  finishErasing(): Effect.Effect<void, StorageFailed> {
    return Effect.suspend(() => {
      const workers = this.lastDeleted === undefined ? [] : [this.lastDeleted, ...this.lastDeleted.descendants()]
      this.lastDeleted = undefined
      const logs = workers.flatMap(({ line }) => [this.work(line), this.history(line)])
      return Effect.forEach(logs, (log) => log.remove, { discard: true })
    })
  }

  takeUnsynced(): ReadonlyArray<LogId> {
    const logs = Array.from(this.unsynced, (name) => ({ dir: this.dir, name }))
    this.unsynced.clear()
    return logs
  }

  at(line: Line): Branch | undefined {
    return line.reduce<Branch | undefined>((branch, id) => branch?.workers.get(id), this.root)
  }

  /** Acts on entries without storing them. One about a worker that is gone does nothing, but for its cost. */
  apply(entries: ReadonlyArray<Entry>): void {
    for (const entry of entries) {
      if (entry.type === "usage") {
        if (this.task !== undefined) this.task.usage = addRequest(this.task.usage, entry)
        this.spent += entry.cost_usd ?? 0
        let branch: Branch | undefined = this.root
        for (let depth = 0; branch !== undefined; branch = branch.workers.get(entry.line[depth++] ?? "")) {
          branch.usage = addRequest(branch.usage, entry)
        }
        continue
      }
      if (entry.type === "task") {
        if (entry.id !== undefined && entry.id !== this.task?.id)
          this.task = { id: entry.id, isOpen: true, usage: noUsage }
        else if (this.task !== undefined) this.task.isOpen = entry.id !== undefined
      }
      const branch = "line" in entry ? this.at(entry.line) : undefined
      if (branch === undefined) continue
      switch (entry.type) {
        case "worker": {
          const { row } = entry
          const known = branch.workers.get(row.id)
          if (known !== undefined) known.row = row
          else {
            branch.workers.set(row.id, new WorkerBranch(branch, row))
            branch.lastOrdinal = Math.max(branch.lastOrdinal, ordinalOf(row.id))
            if (row.name !== undefined) branch.names.set(row.name.toLowerCase(), row.id)
          }
          break
        }
        case "mail":
          this.lastMail = Math.max(this.lastMail, entry.mail.n)
          branch.mail = [...branch.mail, entry.mail]
          break
        case "delivered": {
          const delivered = new Set(entry.mail)
          branch.mail = branch.mail.filter(({ n }) => !delivered.has(n))
          break
        }
        case "deleted":
          if (!(branch instanceof WorkerBranch)) break
          branch.parent.workers.delete(branch.row.id)
          this.lastDeleted = branch
          break
        default:
      }
    }
  }
}
