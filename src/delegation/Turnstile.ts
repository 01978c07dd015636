import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"

/** The first in a line has nothing to wait for. */
type Ticket = Deferred.Deferred<void> | undefined

/** Lets steps through one at a time for each key, in order of arrival. */
export class Turnstile<Key> {
  /** A key is here while one of its steps runs. That step is first in the line. */
  private readonly lines = new Map<Key, Array<Ticket>>()

  get busyKeys(): Iterable<Key> {
    return this.lines.keys()
  }

  /** An interrupt during the wait means that the step never runs. Once it has begun, it runs to its end. */
  pass<A, E>(key: Key, step: () => Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.uninterruptibleMask((restore) => {
      const line = this.lines.getOrInsert(key, [])
      const ticket: Ticket = line.length === 0 ? undefined : Deferred.unsafeMake(FiberId.none)
      line.push(ticket)
      const work = ticket === undefined ? Effect.suspend(step) : Effect.flatMap(restore(ticket), step)
      return Effect.flatMap(Effect.exit(work), (exit) => {
        this.leave(key, line, ticket)
        return exit
      })
    })
  }

  private leave(key: Key, line: Array<Ticket>, ticket: Ticket): void {
    line.splice(line.indexOf(ticket), 1)
    const [first] = line
    if (line.length === 0) this.lines.delete(key)
    else if (first !== undefined) Deferred.unsafeDone(first, Effect.void)
  }
}
