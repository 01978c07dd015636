import { readdirSync, statSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { StorageFailed } from "../delegation/errors.ts"
import { textOf } from "../delegation/inbox.ts"
import { type Branch, historyId, type Journal, journalId, type WorkerBranch } from "../delegation/Journal.ts"
import { findAnywhere } from "../delegation/lookup.ts"
import type { Message } from "../delegation/Message.ts"
import { openJournal } from "../delegation/migrate.ts"
import type { Outcome } from "../delegation/Result.ts"
import type { Mail } from "../delegation/records.ts"
import { interruptedOutcome } from "../delegation/recover.ts"
import { type Step, stepsIn } from "../delegation/Steps.ts"
import type { Usage } from "../delegation/Usage.ts"
import { isActive, type Worker } from "../delegation/Worker.ts"
import { exists, onDisk, unlessGone } from "./disk.ts"
import { pathOf, readersStore } from "./fileStore.ts"
import { type Home, isRootId, lockPath, rootDir, sessionsFolder } from "./Home.ts"
import { lockOwner } from "./lock.ts"
import type { Meta } from "./Meta.ts"
import { readRootMeta } from "./roots.ts"

// Views of a home that take no lock and write nothing, so they are safe beside the processes that own its sessions.

/** The root or a worker, and the journal in which to read more of it. */
export interface View<B extends Branch = Branch> {
  readonly journal: Journal
  readonly branch: B
  readonly unread: ReadonlyArray<Mail>
  readonly workers: ReadonlyArray<WorkerView>
}

export interface WorkerView extends View<WorkerBranch> {
  /** With its usage so far. A turn that no live process is running is `interrupted`. */
  readonly row: Worker
}

export interface SessionView extends View {
  readonly meta: Meta
  /** The pid of the live process that owns it, or the address of that node. */
  readonly owner: number | string | undefined
  readonly usage: Usage
}

export interface Listed {
  readonly id: string
  /** Milliseconds since 1970. */
  readonly activeAt: number
}

const modifiedAt = (path: string): number => {
  try {
    return Math.floor(statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0)
  } catch {
    // Reading the session reports the cause. Here it must not hide the other sessions.
    return 0
  }
}

/** Every prompt, model request and message is appended to one of these. The last two are of format version 1. */
const activityLogs = (dir: string) => [
  historyId(dir, []),
  journalId(dir),
  { dir, name: "ledger" },
  { dir, name: "registry" }
]

export const lastActivity = (home: Home, id: string): number => {
  const dir = rootDir(home, id)
  return Math.max(...activityLogs(dir).map((log) => modifiedAt(pathOf(log)))) || modifiedAt(dir)
}

/** Every root session, most recently active first. It opens none of their files. */
export const listSessions = (home: Home): Effect.Effect<ReadonlyArray<Listed>, StorageFailed> =>
  onDisk(sessionsFolder(home), () =>
    (unlessGone(() => readdirSync(sessionsFolder(home), { withFileTypes: true })) ?? [])
      .filter((entry) => !entry.isFile() && isRootId(entry.name))
      .map(({ name }) => ({ id: name, activeAt: lastActivity(home, name) }))
      .sort((a, b) => b.activeAt - a.activeAt)
  )

export const hasSession = (home: Home, id: string): Effect.Effect<boolean, StorageFailed> =>
  onDisk(sessionsFolder(home), () => isRootId(id) && exists(rootDir(home, id)))

export const ownerOf = (home: Home, id: string): Effect.Effect<SessionView["owner"], StorageFailed> =>
  home.shared?.ownerOf(id) ?? onDisk(rootDir(home, id), () => lockOwner(lockPath(rootDir(home, id))))

const viewOf = <B extends Branch>(journal: Journal, branch: B, isOwned: boolean): View<B> => ({
  journal,
  branch,
  unread: branch.mail,
  workers: Array.from(branch.workers.values(), (worker) => workerView(journal, worker, isOwned))
})

const workerView = (journal: Journal, worker: WorkerBranch, isOwned: boolean): WorkerView => {
  const status = isActive(worker.row) && !isOwned ? "interrupted" : worker.row.status
  return { ...viewOf(journal, worker, isOwned), row: { ...worker.row, status, usage: worker.usage } }
}

/** By id or name, at any depth. */
export const workerIn = ({ journal, owner }: SessionView, address: string): WorkerView | undefined => {
  const worker = findAnywhere(journal.root, address)
  return worker && workerView(journal, worker, owner !== undefined)
}

export const readSession: (home: Home, id: string) => Effect.Effect<SessionView, StorageFailed> = Effect.fnUntraced(
  function* (home, id) {
    const dir = rootDir(home, id)
    const meta = yield* onDisk(dir, () => readRootMeta(dir, id))
    const owner = yield* ownerOf(home, id)
    const journal = yield* openJournal(readersStore(home.shared?.store), meta)
    return { meta, owner, usage: journal.root.usage, ...viewOf(journal, journal.root, owner !== undefined) }
  }
)

/** How a worker's latest turn ended, with its whole answer. */
export const outcomeOf = ({ journal, branch, row }: WorkerView): Effect.Effect<Outcome | undefined, StorageFailed> =>
  row.status === "interrupted" ? interruptedOutcome(journal, branch) : journal.outcome(branch.line, row.turn)

export const notesOf = ({ journal, branch }: WorkerView): Effect.Effect<string | undefined, StorageFailed> =>
  Effect.map(journal.work(branch.line).read, (work) => work.findLast((record) => record.type === "notes")?.notes)

/** Its tool calls, over all its turns. */
export const stepsOf = ({ journal, branch }: View): Effect.Effect<ReadonlyArray<Step>, StorageFailed> =>
  Effect.map(journal.work(branch.line).read, stepsIn)

/** The messages that wait for it, each with its text. */
export const mailOf = ({ journal, branch }: View): Effect.Effect<ReadonlyArray<Mail>, StorageFailed> =>
  Effect.forEach(branch.mail, (mail) => Effect.map(textOf(journal, branch, mail), (text) => ({ ...mail, text })))

/** All that was said in a root session, whatever compaction has dropped since. */
export const historyOf = ({ journal }: SessionView): Effect.Effect<ReadonlyArray<Message>, StorageFailed> =>
  Effect.map(journal.history([]).read, (entries) =>
    entries.flatMap((entry) => (entry.type === "message" ? [entry.message] : []))
  )

/** A turn that has not ended in an answer has none, whatever the model said along the way. */
export const latestTurn = (history: ReadonlyArray<Message>) => {
  const last = history.at(-1)
  return {
    prompt: history.findLast((message) => message.role === "user" && !message.note)?.text,
    answer: last?.role === "assistant" && last.calls.length === 0 ? last.text : undefined
  }
}
