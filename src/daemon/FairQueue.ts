import * as Effect from "effect/Effect"
import { QueueFull } from "./errors.ts"
import { queuedTasks, runningTasks } from "./metrics.ts"

/** All tenants together may have this many times as many tasks waiting as one may. */
export const tenantsInQueue = 10

export interface Place {
  /** Opens when its turn has come. */
  readonly turn: Effect.Latch
  readonly isWaiting: () => boolean
  /** Gives up the place or the turn. Call it once. */
  readonly leave: () => void
}

interface Tenant {
  readonly name: string | undefined
  running: number
  /** Oldest first. */
  readonly waiting: Set<Effect.Latch>
}

/**
 * Lets `maxTasks` run at once. A free place goes to the tenant with the fewest running, and round among equals, so one
 * that sends a flood delays only itself. Entering never waits, so a frame is admitted or refused in one step.
 */
export class FairQueue {
  running = 0
  waiting = 0
  private isPaused = false
  /** Least recently served first. */
  private readonly tenants = new Map<string | undefined, Tenant>()
  private readonly maxTasks: number
  private readonly maxQueued: number

  constructor({ maxTasks, maxQueued }: { readonly maxTasks: number; readonly maxQueued: number }) {
    this.maxTasks = maxTasks
    this.maxQueued = maxQueued
    this.serve()
  }

  get isFull(): boolean {
    return this.waiting >= this.maxQueued * tenantsInQueue
  }

  /** Why this tenant can have no more places now. */
  refusal(name: string | undefined): QueueFull | undefined {
    const own = this.tenants.get(name)?.waiting.size ?? 0
    if (own < this.maxQueued && !this.isFull) return undefined
    return new QueueFull({ running: this.running, waiting: own < this.maxQueued ? this.waiting : own })
  }

  enter(name: string | undefined): Place {
    const tenant = this.tenants.getOrInsert(name, { name, running: 0, waiting: new Set() })
    const turn = Effect.unsafeMakeLatch()
    tenant.waiting.add(turn)
    this.waiting += 1
    this.serve()
    const leave = (): void => {
      if (tenant.waiting.delete(turn)) this.waiting -= 1
      else {
        tenant.running -= 1
        this.running -= 1
      }
      if (tenant.running + tenant.waiting.size === 0) this.tenants.delete(name)
      this.serve()
    }
    return { turn, isWaiting: () => tenant.waiting.has(turn), leave }
  }

  /** No more turns are given. */
  pause(): void {
    this.isPaused = true
  }

  private next(): Tenant | undefined {
    let next: Tenant | undefined
    for (const tenant of this.tenants.values())
      if (tenant.waiting.size > 0 && tenant.running < (next?.running ?? Infinity)) next = tenant
    return next
  }

  /** Places come and go one at a time, so there is at most one turn to give. */
  private serve(): void {
    const tenant = this.isPaused || this.running >= this.maxTasks ? undefined : this.next()
    const [turn] = tenant?.waiting ?? []
    if (tenant !== undefined && turn !== undefined) {
      tenant.waiting.delete(turn)
      tenant.running += 1
      this.waiting -= 1
      this.running += 1
      this.tenants.delete(tenant.name)
      this.tenants.set(tenant.name, tenant)
    }
    runningTasks.unsafeUpdate(this.running, [])
    queuedTasks.unsafeUpdate(this.waiting, [])
    turn?.unsafeOpen()
  }
}
