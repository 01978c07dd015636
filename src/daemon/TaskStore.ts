// Accepted tasks on disk. A task is `<key>.queued`, is renamed `<key>.started` before it runs, and is removed when it
// ends. One with a `task_id` leaves a receipt in `ended/`. Its `done` is kept in its session, and so goes when that does.
import { hash, randomUUID } from "node:crypto"
import { mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs"
import { dirname, parse } from "node:path"
import * as Schema from "@effect/schema/Schema"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { StorageFailed } from "../delegation/errors.ts"
import { recordParser, recordText } from "../delegation/Log.ts"
import { exists, onDisk, privateFolder, readText, replaceFile, unlessGone } from "../sessions/disk.ts"
import { syncPaths } from "../sessions/fileStore.ts"
import { type Home, rootDir } from "../sessions/Home.ts"
import { metaPath } from "../sessions/Meta.ts"
import { type Done, Task } from "./frames.ts"

/** What is held of a task while it waits. Its prompt stays on disk. */
export interface Ticket extends Pick<Task, "session_id" | "task_id" | "tenant"> {
  readonly key: string
  /** Tells the same task sent again from another under its `task_id`. */
  readonly digest: string
}

/** Of a task that has ended. It has no `done` once its session is deleted. */
export interface Receipt extends Pick<Ticket, "session_id" | "digest"> {
  readonly done?: Done | undefined
}

export interface Found {
  readonly order: number
  readonly ticket: Ticket
  readonly hasStarted: boolean
}

const StoredDone = Schema.declare((value): value is Done => (value as Partial<Done> | null)?.type === "done")
const parseOpen = recordParser(Schema.Struct({ order: Schema.Number, task: Task }))
const parseDone = recordParser(Schema.Struct({ done: StoredDone }))
const parseReceipt = recordParser(
  Schema.Struct({ session_id: Schema.String, digest: Schema.String, done: Schema.optional(StoredDone) })
)

const read = <A>(path: string, parser: (text: string) => Either.Either<A, string>): A =>
  Either.getOrThrowWith(parser(readText(path) ?? ""), (problem) => new StorageFailed({ path, reason: `it ${problem}` }))

const write = (path: string, record: object): void => {
  if (!exists(dirname(path))) mkdirSync(dirname(path), { ...privateFolder, recursive: true })
  replaceFile(path, `${recordText(record)}\n`)
}

const digestOf = (...parts: ReadonlyArray<string | undefined>): string => hash("sha256", JSON.stringify(parts))

/** Each tenant has task ids of its own. */
export const ticketOf = ({ session_id, task_id, tenant, cwd, prompt }: Task): Ticket => ({
  session_id,
  task_id,
  tenant,
  key: task_id === undefined ? randomUUID() : digestOf(tenant, task_id),
  digest: task_id === undefined ? "" : digestOf(cwd, prompt)
})

/** It is the home's one daemon's. Another process may only look at `unended`, and `end` a task that no daemon has. */
export class TaskStore {
  private readonly home: Home
  private readonly folder: string
  /** Receipts that the disk would not take, so that this daemon at least does not run their tasks again. */
  private readonly unsaved = new Map<string, Receipt>()
  private order = 0

  constructor(home: Home) {
    this.home = home
    this.folder = `${home.path}/tasks`
  }

  /** It survives a kill once this has returned. Throws when it cannot be written. */
  add(ticket: Ticket, task: Task): void {
    write(this.pathOf(ticket, "queued"), { order: ++this.order, task })
  }

  /** Makes it survive a power cut too. That takes milliseconds, so it is only for a task with a `task_id`. */
  secure(ticket: Ticket): Effect.Effect<void, StorageFailed> {
    return this.sync(ticket, [this.pathOf(ticket, "queued"), this.folder, this.home.path])
  }

  /** From here on no daemon will start it again. */
  start(ticket: Ticket): Effect.Effect<Task, StorageFailed> {
    const started = this.pathOf(ticket, "started")
    return onDisk(started, () => {
      renameSync(this.pathOf(ticket, "queued"), started)
      return read(started, parseOpen).task
    }).pipe(Effect.zipLeft(this.sync(ticket, [this.folder])))
  }

  /** A failure is logged, since the client is owed its `done` whatever becomes of the copy. */
  end(ticket: Ticket, done: Done): Effect.Effect<void> {
    const { key, session_id, digest } = ticket
    const [queued, started] = [this.pathOf(ticket, "queued"), this.pathOf(ticket, "started")]
    const [receipt, inSession] = [this.receiptPath(key), this.donePath(session_id, key)]
    const keep = (): void => {
      this.unsaved.set(key, { session_id, digest, done })
      const hasSession = exists(metaPath(rootDir(this.home, session_id)))
      if (hasSession) write(inSession, { done })
      write(receipt, { session_id, digest, done: hasSession ? undefined : done })
      this.unsaved.delete(key)
    }
    return onDisk(receipt, () => {
      if (exists(queued)) renameSync(queued, started)
      if (ticket.task_id !== undefined) keep()
    }).pipe(
      Effect.zipRight(this.sync(ticket, [inSession, dirname(inSession), receipt, dirname(receipt), this.folder])),
      Effect.zipRight(onDisk(started, () => rmSync(started, { force: true }))),
      Effect.catchAll((error) => Effect.logError(error.message))
    )
  }

  /** Throws `StorageFailed` for one that is damaged, as its task must not run again. */
  receipt({ key }: Ticket): Receipt | undefined {
    if (!exists(this.receiptPath(key))) return this.unsaved.get(key)
    const receipt = read(this.receiptPath(key), parseReceipt)
    const inSession = this.donePath(receipt.session_id, key)
    return exists(inSession) ? { ...receipt, ...read(inSession, parseDone) } : receipt
  }

  /** The tasks that an earlier daemon left without a `done`, oldest first. */
  recover(): Effect.Effect<ReadonlyArray<Found>, StorageFailed> {
    return onDisk(this.folder, () => {
      const all = (unlessGone(() => readdirSync(this.folder)) ?? []).flatMap((file) => this.recoverOne(file) ?? [])
      const [found, damaged] = Arr.partition(all, Predicate.isString)
      found.sort((a, b) => a.order - b.order)
      this.order = found.at(-1)?.order ?? 0
      const complain = (path: string) => Effect.logError(`a stored task cannot be read, and will not run: ${path}`)
      return Effect.as(Effect.forEach(damaged, complain), found)
    }).pipe(Effect.flatten)
  }

  /** The tasks that have yet to get their `done`. It changes nothing. */
  unended(): Effect.Effect<ReadonlyArray<Ticket>, StorageFailed> {
    return onDisk(this.folder, () =>
      (unlessGone(() => readdirSync(this.folder)) ?? []).flatMap((file) =>
        /\.(queued|started)$/.test(file) ? (this.found(file)?.ticket ?? []) : []
      )
    )
  }

  /** Forgets the task ids that ended before `cutoff`, in milliseconds since 1970. */
  forgetBefore(cutoff: number): Effect.Effect<void, StorageFailed> {
    const ended = `${this.folder}/ended`
    const forget = (path: string) => onDisk(path, () => statSync(path).mtimeMs < cutoff && rmSync(path))
    return Effect.flatMap(
      onDisk(ended, () => unlessGone(() => readdirSync(ended)) ?? []),
      (files) => Effect.forEach(files, (file) => forget(`${ended}/${file}`), { discard: true })
    )
  }

  /** Nothing for what a kill left over, and for a damaged task the path that it now has. */
  private recoverOne(file: string): Found | string | undefined {
    const { name: key, ext } = parse(file)
    const [path, receipt] = [`${this.folder}/${file}`, this.receiptPath(key)]
    if (![".queued", ".started", ".new"].includes(ext)) return undefined
    if (ext === ".new" || exists(receipt)) {
      rmSync(path)
      return undefined
    }
    const found = this.found(file)
    if (found !== undefined) return found
    // In the place of its receipt, it keeps its `task_id` from running again.
    mkdirSync(dirname(receipt), { ...privateFolder, recursive: true })
    renameSync(path, receipt)
    return receipt
  }

  /** Undefined if it is damaged or has gone. */
  private found(file: string): Found | undefined {
    const { name: key, ext } = parse(file)
    const record = Either.getOrUndefined(parseOpen(readText(`${this.folder}/${file}`) ?? ""))
    return record && { order: record.order, ticket: { ...ticketOf(record.task), key }, hasStarted: ext === ".started" }
  }

  private sync({ task_id }: Ticket, paths: ReadonlyArray<string>): Effect.Effect<void, StorageFailed> {
    return task_id === undefined ? Effect.void : syncPaths(paths)
  }

  private pathOf({ key }: Ticket, state: "queued" | "started"): string {
    return `${this.folder}/${key}.${state}`
  }

  private receiptPath(key: string): string {
    return `${this.folder}/ended/${key}.json`
  }

  private donePath(sessionId: string, key: string): string {
    return `${rootDir(this.home, sessionId)}/tasks/${key}.json`
  }
}
