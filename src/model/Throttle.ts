import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"

const firstGap = 50
const longestGap = 30_000
const shortestGap = 2

/**
 * The pace at which all sessions ask one provider. There is none until it refuses a request as too fast. From then on
 * requests start one by one: a refusal doubles the gap between them, and each reply narrows it, until it is gone.
 */
export class Throttle {
  /** Counts the times that the pace has slowed. */
  epoch = 0
  #gap = 0
  #pausedUntil = 0
  #lastStart = 0
  readonly #line = Effect.unsafeMakeSemaphore(1)

  get isIdle(): boolean {
    return this.#gap === 0 && this.#pausedUntil === 0
  }

  /** Waits until a request may start. The pause and the gap can both grow meanwhile. */
  readonly admit: Effect.Effect<void> = this.#line.withPermits(1)(Effect.suspend(() => this.#wait()))

  /** Requests that started in one `epoch` went at one pace, so their refusals count once. */
  refused(epoch: number): void {
    if (epoch !== this.epoch) return
    this.epoch += 1
    this.#gap = Math.min(Math.max(this.#gap * 2, firstGap), longestGap)
  }

  /** The rate grows by one request in two seconds, or by 2% if that is more. */
  answered(): void {
    const gap = Math.min(this.#gap / (1 + this.#gap / 2000), this.#gap * 0.98)
    this.#gap = gap < shortestGap ? 0 : gap
  }

  pauseUntil(time: number): void {
    this.#pausedUntil = Math.max(this.#pausedUntil, time)
  }

  #wait(): Effect.Effect<void> {
    return Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const wait = Math.max(this.#pausedUntil, Math.min(this.#lastStart, now) + this.#gap) - now
      if (wait > 0) return Effect.flatMap(Effect.sleep(Math.ceil(wait)), () => this.#wait())
      this.#pausedUntil = 0
      this.#lastStart = now
      return Effect.void
    })
  }
}
