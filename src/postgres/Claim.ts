import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import { StorageFailed } from "../delegation/errors.ts"
import type { Changes } from "./statements.ts"

interface Batch extends Changes {
  readonly removed: Set<string>
  readonly added: Map<string, Array<string>>
  readonly stored: Deferred.Deferred<void, StorageFailed>
}

export const lost = (dir: string): StorageFailed =>
  new StorageFailed({ path: dir, reason: "this process does not own the session, or another has taken it over." })

/** How long changes that nobody waits for gather before they are written. */
const gatherMillis = 25

/**
 * One process's ownership of one root's logs. Changes go out in batches, each atomic and one at a time, so what is stored
 * is always a beginning of what was written. A batch that fails may yet have been committed, so it ends the claim.
 */
export class Claim {
  /** Of every log that has lines. It saves a round trip for each that has none. */
  readonly sizes: Map<string, number>
  /** When the database last said that this claim holds. */
  confirmedAt = Date.now()
  private readonly onLost: () => void
  private readonly hasWork = Effect.unsafeMakeLatch()
  private readonly isAwaited = Effect.unsafeMakeLatch()
  private next: Batch | undefined
  private sending: Batch | undefined
  private failure: StorageFailed | undefined

  constructor(sizes: Map<string, number>, onLost: () => void) {
    this.sizes = sizes
    this.onLost = onLost
  }

  append(log: string, lines: ReadonlyArray<string>): void {
    if (lines.length === 0 || this.failure !== undefined) return
    const [{ added }, text] = [this.batch(), lines.join("\n")]
    this.sizes.set(log, (this.sizes.get(log) ?? 0) + Buffer.byteLength(text) + 1)
    if (!added.get(log)?.push(text)) added.set(log, [text])
  }

  remove(log: string): void {
    if (this.failure !== undefined || !this.sizes.delete(log)) return
    const { added, removed } = this.batch()
    added.delete(log)
    removed.add(log)
  }

  get check(): Effect.Effect<void, StorageFailed> {
    return this.failure ?? Effect.void
  }

  /** Waits until every change so far is committed. */
  get flush(): Effect.Effect<void, StorageFailed> {
    if (this.next !== undefined) this.isAwaited.unsafeOpen()
    return (this.next ?? this.sending)?.stored ?? this.check
  }

  seal(error: StorageFailed): void {
    if (this.failure !== undefined) return
    const waiting = [this.sending, this.next]
    this.failure = error
    this.sending = this.next = undefined
    this.onLost()
    for (const batch of waiting) if (batch !== undefined) Deferred.unsafeDone(batch.stored, Effect.fail(error))
  }

  /** Runs for as long as the claim does. `write` gets each batch with its number. */
  sendAll(write: (changes: Changes, seq: number) => Effect.Effect<void, StorageFailed>): Effect.Effect<void> {
    return Effect.gen(this, function* () {
      for (let seq = 1; ; seq++) {
        yield* Effect.zipRight(this.hasWork.await, Effect.timeoutOption(this.isAwaited.await, gatherMillis))
        const [batch, sentAt] = [this.next, Date.now()]
        if (batch === undefined) return
        this.sending = batch
        this.next = undefined
        this.hasWork.unsafeClose()
        this.isAwaited.unsafeClose()
        yield* write(batch, seq)
        this.sending = undefined
        this.confirmedAt = sentAt
        Deferred.unsafeDone(batch.stored, Effect.void)
      }
    }).pipe(Effect.catchAll((error) => Effect.sync(() => this.seal(error))))
  }

  private batch(): Batch {
    this.hasWork.unsafeOpen()
    return (this.next ??= { removed: new Set(), added: new Map(), stored: Deferred.unsafeMake(FiberId.none) })
  }
}
