import { readdirSync, statSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { StorageFailed } from "../delegation/errors.ts"
import type { Message } from "../delegation/Message.ts"
import type { Outcome } from "../delegation/Result.ts"
import { childPlace, slotNumbers } from "../delegation/Slots.ts"
import type { Usage } from "../delegation/Usage.ts"
import { Ledger, ledgerId } from "../workers/Ledger.ts"
import { readOutcome } from "../workers/outcomes.ts"
import { isActive, type Mail, parentAddress, Registry, registryId, type Worker } from "../workers/Registry.ts"
import { rootTranscriptId } from "../workers/rootHistory.ts"
import { transcriptLog } from "../workers/Transcript.ts"
import { exists, onDisk, unlessGone } from "./disk.ts"
import { pathOf, readOnlyStore } from "./fileStore.ts"
import { type Home, isRootId, lockPath, rootDir, sessionsFolder } from "./Home.ts"
import { lockOwner } from "./lock.ts"
import { type Meta, readMeta } from "./Meta.ts"
import { readRootMeta } from "./roots.ts"

// Views of a home that take no lock and write nothing, so they are safe beside the processes that own its sessions.

export interface WorkerView {
  /** With its usage so far. A turn that no live process is running is `interrupted`. */
  readonly row: Worker
  /** The directory of its parent. */
  readonly dir: string
  readonly unread: ReadonlyArray<Mail>
  /** Its own workers, which last until its slot is reused. */
  readonly workers: ReadonlyArray<WorkerView>
}

export interface SessionView {
  readonly meta: Meta
  /** The pid of the live process that owns it. */
  readonly owner: number | undefined
  readonly usage: Usage
  /** Outcomes of triggered turns, for its next turn. */
  readonly unread: ReadonlyArray<Mail>
  readonly workers: ReadonlyArray<WorkerView>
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

/** Every prompt, model request and message is appended to one of these. */
const activityLogs = [rootTranscriptId, ledgerId, registryId]

export const lastActivity = (home: Home, id: string): number => {
  const dir = rootDir(home, id)
  return Math.max(...activityLogs.map((logIn) => modifiedAt(pathOf(logIn(dir))))) || modifiedAt(dir)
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

export const ownerOf = (home: Home, id: string): Effect.Effect<number | undefined, StorageFailed> =>
  onDisk(rootDir(home, id), () => lockOwner(lockPath(rootDir(home, id))))

/** The slots that hold a session, by the id of its worker. One that is being emptied or filled holds none. */
const tenantsOf = (parent: Meta): Effect.Effect<ReadonlyMap<string | undefined, Meta>> =>
  Effect.map(
    Effect.allSuccesses(
      slotNumbers
        .map((slot) => childPlace(parent, slot).dir)
        .filter((dir) => modifiedAt(pathOf(registryId(dir))) > 0)
        .map((dir) => onDisk(dir, () => readMeta(dir)))
    ),
    (metas) => new Map(metas.map((meta) => [meta.line.at(-1), meta]))
  )

type Family = Pick<SessionView, "workers" | "unread">

const readFamily: (parent: Meta, ledger: Ledger, isRunning: boolean) => Effect.Effect<Family, StorageFailed> =
  Effect.fnUntraced(function* (parent, ledger, isRunning) {
    const registry = yield* Registry.load(readOnlyStore, parent.dir)
    const tenants = registry.workers.size === 0 ? undefined : yield* tenantsOf(parent)
    const workers: Array<WorkerView> = []
    for (const stored of registry.workers.values()) {
      const status = isActive(stored) && !isRunning ? "interrupted" : stored.status
      const row: Worker = { ...stored, status, usage: ledger.usage([...parent.line, stored.id]) }
      const tenant = tenants?.get(row.id)
      const below = tenant === undefined ? [] : (yield* readFamily(tenant, ledger, isActive(row))).workers
      workers.push({ row, dir: parent.dir, unread: registry.pending(row.id), workers: below })
    }
    return { workers, unread: registry.pending(parentAddress) }
  })

export const readSession: (home: Home, id: string) => Effect.Effect<SessionView, StorageFailed> = Effect.fnUntraced(
  function* (home, id) {
    const dir = rootDir(home, id)
    const meta = yield* onDisk(dir, () => readRootMeta(dir, id))
    const owner = yield* ownerOf(home, id)
    const ledger = yield* Ledger.load(readOnlyStore, dir)
    return { meta, owner, usage: ledger.usage([]), ...(yield* readFamily(meta, ledger, owner !== undefined)) }
  }
)

/** How a worker's latest turn ended, with its whole answer. */
export const outcomeOf = ({ dir, row }: WorkerView): Effect.Effect<Outcome | undefined, StorageFailed> =>
  readOutcome(readOnlyStore, dir, row)

/** All that was said in a root session, whatever compaction has dropped since. */
export const historyOf = ({ meta }: SessionView): Effect.Effect<ReadonlyArray<Message>, StorageFailed> =>
  Effect.map(transcriptLog(readOnlyStore, rootTranscriptId(meta.dir)).read, (entries) =>
    entries.flatMap((entry) => (entry.type === "message" ? [entry.message] : []))
  )
