import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as STM from "effect/STM"
import * as TRef from "effect/TRef"
import * as TSemaphore from "effect/TSemaphore"
import type { Session } from "./SessionHost.ts"

export const slotCount = 9

export const slotNumbers: ReadonlyArray<number> = Arr.range(1, slotCount)

export type Place = Pick<Session, "id" | "dir">

/** A daemon keys its tables by session id alone, so a child's id must carry its parent's. */
export const childId = (parentId: string, slot: number): string => `sub-${parentId}-${slot}`

export const childPlace = (parent: Place, slot: number): Place => ({
  id: childId(parent.id, slot),
  dir: `${parent.dir}/sub-agent/sub${slot}`
})

export interface Lease {
  /** From 1 to 9. */
  readonly slot: number
  /** Lets the next call start its child. The slot itself stays held until the scope closes. */
  readonly endTurn: Effect.Effect<void>
}

/** A call's place among those of its parent, from its arrival until the scope closes. */
export interface Ticket {
  /** Waits until `parallel` lets the call run. Every slot may still be closing then. */
  readonly admitted: Effect.Effect<void>
  /** Waits, in arrival order, for the slot that closed longest ago. Run it once. */
  readonly lease: Effect.Effect<Lease>
}

/** Stands for one call, from its arrival until its slot closes. */
type Caller = symbol

interface Table {
  /** In order of closing, so that no clock has a say. Slots that were never used come first. */
  readonly free: ReadonlyArray<number>
  /** Callers that wait, oldest first. A `TSemaphore` alone would let a newcomer overtake them. */
  readonly line: ReadonlyArray<Caller>
  readonly held: ReadonlyArray<{ readonly by: Caller; readonly slot: number }>
  /** Holders whose child's turn is running. */
  readonly running: ReadonlyArray<Caller>
}

interface State {
  readonly table: TRef.TRef<Table>
  readonly permits: TSemaphore.TSemaphore
  readonly parallel: number
}

const unused: Table = { free: slotNumbers, line: [], held: [], running: [] }

const without = (callers: ReadonlyArray<Caller>, me: Caller): ReadonlyArray<Caller> =>
  callers.filter((caller) => caller !== me)

const isNext = ({ free, line, running }: Table, parallel: number, me: Caller): boolean =>
  (line[0] ?? me) === me && free.length > 0 && running.length < parallel

/** Gives a slot to the caller who is next, and puts any other in line. It never blocks, so it cannot lose a permit. */
const take = ({ table, permits, parallel }: State, me: Caller): STM.STM<number | undefined> =>
  STM.flatMap(TRef.get(table), (now) => {
    if (!isNext(now, parallel, me)) return STM.as(TRef.set(table, { ...now, line: [...now.line, me] }), undefined)
    const slot = Arr.unsafeGet(now.free, 0)
    const taken: Table = {
      free: now.free.slice(1),
      line: without(now.line, me),
      held: [...now.held, { by: me, slot }],
      running: [...now.running, me]
    }
    return STM.flatMap(TSemaphore.acquire(permits), () => STM.as(TRef.set(table, taken), slot))
  })

/** Only reads, so an interrupt loses nothing. */
const awaitTurn = ({ table, parallel }: State, me: Caller): STM.STM<void> =>
  STM.flatMap(TRef.get(table), (now) => STM.check(() => isNext(now, parallel, me)))

const awaitAdmission = ({ table, parallel }: State, me: Caller): STM.STM<void> =>
  STM.flatMap(TRef.get(table), ({ line, running }) => STM.check(() => running.length + line.indexOf(me) < parallel))

const endTurn = ({ table }: State, me: Caller): STM.STM<void> =>
  TRef.update(table, (now) => ({ ...now, running: without(now.running, me) }))

/** Gives up whatever the caller has: its place in line, or its slot. */
const leave = ({ table, permits }: State, me: Caller): STM.STM<void> =>
  STM.flatMap(TRef.get(table), (now) => {
    const mine = now.held.find(({ by }) => by === me)
    if (mine === undefined) return TRef.set(table, { ...now, line: without(now.line, me) })
    const closed: Table = {
      free: [...now.free, mine.slot],
      line: now.line,
      held: now.held.filter((holding) => holding !== mine),
      running: without(now.running, me)
    }
    return STM.zipRight(TRef.set(table, closed), TSemaphore.release(permits))
  })

const lease = Effect.fnUntraced(function* (state: State, me: Caller, taken: number | undefined) {
  let slot = taken
  while (slot === undefined) slot = yield* Effect.zipRight(awaitTurn(state, me), take(state, me))
  return { slot, endTurn: endTurn(state, me) }
})

const enter = Effect.fnUntraced(function* (state: State) {
  const me = Symbol()
  const slot = yield* Effect.acquireRelease(take(state, me), () => leave(state, me))
  return { admitted: slot === undefined ? awaitAdmission(state, me) : Effect.void, lease: lease(state, me, slot) }
})

/** One parent's places to run a child. */
export class Slots {
  /** How many children's turns may run at once. */
  readonly parallel: number
  /** Made on first use, since most sessions never delegate. */
  private state: State | undefined

  constructor(parallel: number) {
    this.parallel = parallel
  }

  /** Takes a slot or a place in line, without waiting, and holds it until the scope closes. */
  enter(): Effect.Effect<Ticket, never, Scope.Scope> {
    if (this.state !== undefined) return enter(this.state)
    return Effect.flatMap(TRef.make(unused), (table) =>
      enter((this.state ??= { table, permits: TSemaphore.unsafeMake(slotCount), parallel: this.parallel }))
    )
  }
}
