import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { StorageFailed } from "./errors.ts"

/** One append-only log of a root session, such as its `journal`. `name` is a safe file name. */
export interface LogId {
  readonly dir: string
  readonly name: string
}

/**
 * Where journals, answers and transcripts are kept. A log belongs to the session in `dir`,
 * and should go when that session does. A log that was never written is empty.
 */
export class WorkerStore extends Context.Tag("effect-subagent/WorkerStore")<
  WorkerStore,
  {
    /** Every whole line, in order. A line that a crash tore is dropped. */
    readonly read: (log: LogId) => Effect.Effect<ReadonlyArray<string>, StorageFailed>
    /** Once it succeeds, the lines survive the process. When it fails, it has added none of them. */
    readonly append: (log: LogId, lines: ReadonlyArray<string>) => Effect.Effect<void, StorageFailed>
    readonly bytes: (log: LogId) => Effect.Effect<number, StorageFailed>
    readonly remove: (log: LogId) => Effect.Effect<void, StorageFailed>
    /** Makes what has been appended to these logs survive a power cut too. No caller waits for it. */
    readonly sync?: ((logs: ReadonlyArray<LogId>) => Effect.Effect<void, StorageFailed>) | undefined
    /**
     * For a store that several processes share: makes this one the only writer of a session's logs until the scope
     * closes. When it finds that it no longer is, it calls `onLost`, and all that runs in the session is stopped.
     */
    readonly claim?: ((dir: string, onLost: () => void) => Effect.Effect<void, StorageFailed, Scope.Scope>) | undefined
    /** For a store whose appends can return early: waits for a session's. It is called before any tool that has an effect. */
    readonly flush?: ((dir: string) => Effect.Effect<void, StorageFailed>) | undefined
  }
>() {}

export type Store = Context.Tag.Service<WorkerStore>

export const memoryStore = (): Store => {
  const logs = new Map<string, { readonly lines: Array<string>; bytes: number }>()
  const key = ({ dir, name }: LogId): string => `${dir}/${name}`
  return {
    read: (log) => Effect.sync(() => [...(logs.get(key(log))?.lines ?? [])]),
    append: (log, lines) =>
      Effect.sync(() => {
        const kept = logs.get(key(log)) ?? { lines: [], bytes: 0 }
        for (const line of lines) kept.lines.push(line)
        kept.bytes += new TextEncoder().encode(lines.join("")).length
        logs.set(key(log), kept)
      }),
    bytes: (log) => Effect.sync(() => logs.get(key(log))?.bytes ?? 0),
    remove: (log) => Effect.sync(() => void logs.delete(key(log)))
  }
}
