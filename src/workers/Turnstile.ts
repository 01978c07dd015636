import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import { afterwards } from "../delegation/afterwards.ts"

/** Lets steps through one at a time for each key, in order of arrival. */
export class Turnstile<Key> {
  /** A key is here while one of its steps runs, with those that wait behind it. */
  private readonly lines = new Map<Key, Array<Deferred.Deferred<void>>>()

  get busyKeys(): Iterable<Key> {
    return this.lines.keys()
  }

  isBusy(key: Key): boolean {
    return this.lines.has(key)
  }

  /** Neither the wait nor the step can be interrupted, so a step must end by itself. */
  pass<A, E>(key: Key, step: () => Effect.Effect<A, E>): Effect.Effect<A, E> {
    const inTurn = Effect.suspend(() => {
      const line = this.lines.get(key)
      if (line === undefined) {
        this.lines.set(key, [])
        return step()
      }
      const myTurn = Deferred.unsafeMake<void>(FiberId.none)
      line.push(myTurn)
      return Effect.flatMap(myTurn, step)
    })
    return Effect.uninterruptible(afterwards(inTurn, () => this.admitNext(key)))
  }

  private admitNext(key: Key): undefined {
    const next = this.lines.get(key)?.shift()
    if (next === undefined) this.lines.delete(key)
    else Deferred.unsafeDone(next, Effect.void)
  }
}
