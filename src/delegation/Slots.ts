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

export const isInSlot = ({ dir, depth }: Session): boolean => depth > 0 && /\/sub-agent\/sub\d$/.test(dir)

/** A call's place among those of its parent, from its arrival until its slot closes. */
export interface Ticket {
  /** From 1 to 9, if there was no need to wait. */
  readonly slot: number | undefined
  /** Waits until `parallel` lets the call run. Every slot may still be closing then. */
  readonly admitted: Effect.Effect<void>
  /** Waits, in arrival order, for the slot that closed longest ago. */
  readonly awaitSlot: Effect.Effect<number>
  /** Lets the next call start its child. The slot itself stays held until the scope closes. */
  readonly endTurn: Effect.Effect<void>
}

interface Caller {
  /** Set for one that joins far back, and opens as it nears the front. Until then no change of the table wakes it. */
  nearsFront: Effect.Latch | undefined
}

interface Table {
  /** In order of closing, so that no clock has a say. Slots that were never used come first. */
  readonly free: ReadonlyArray<number>
  /** Callers that wait, oldest first. A `TSemaphore` alone would let a newcomer overtake them. */
  readonly line: ReadonlyArray<Caller>
  readonly held: ReadonlyArray<{ readonly by: Caller; readonly slot: number; readonly hasPermit: boolean }>
}

interface State {
  readonly table: TRef.TRef<Table>
  /** One for each child whose turn may run. */
  readonly permits: TSemaphore.TSemaphore
}

const read = ({ table, permits }: State): STM.STM<readonly [Table, number]> =>
  STM.zip(TRef.get(table), TSemaphore.available(permits))

const isNext = ([{ free, line }, available]: readonly [Table, number], me: Caller): boolean =>
  (line[0] ?? me) === me && free.length > 0 && available > 0

/** The line, with one more at its end. */
const joined = (line: Table["line"], me: Caller): Table["line"] => {
  if (line.length >= slotCount) me.nearsFront = Effect.unsafeMakeLatch()
  return line.concat(me)
}

/** The line, once one has left it. A caller that is woken only starts to watch the table, so this needs no rollback. */
const movedUp = (line: Table["line"]): Table["line"] => {
  line[slotCount - 1]?.nearsFront?.unsafeOpen()
  return line
}

/** Gives a slot to the caller who is next, and puts any other in line. It never blocks, so it cannot lose a permit. */
const take = (state: State, me: Caller): STM.STM<number | undefined> =>
  STM.flatMap(read(state), (seen) => {
    const [now] = seen
    if (!isNext(seen, me)) return STM.as(TRef.set(state.table, { ...now, line: joined(now.line, me) }), undefined)
    const slot = Arr.unsafeGet(now.free, 0)
    const taken = {
      free: now.free.slice(1),
      line: movedUp(now.line.slice(1)),
      held: [...now.held, { by: me, slot, hasPermit: true }]
    }
    return STM.zipRight(TSemaphore.acquire(state.permits), STM.as(TRef.set(state.table, taken), slot))
  })

/** Only reads, so an interrupt loses nothing. */
const waitUntil = (
  state: State,
  me: Caller,
  isSo: (seen: readonly [Table, number]) => boolean
): Effect.Effect<void> => {
  const watch = STM.flatMap(read(state), (seen) => STM.check(() => isSo(seen)))
  return me.nearsFront?.whenOpen(watch) ?? watch
}

/** Gives back the caller's permit, if it has one. With `closes`, also its slot or its place in line. */
const leave = ({ table, permits }: State, me: Caller, closes: boolean): STM.STM<void> =>
  STM.flatMap(TRef.get(table), (now) => {
    const mine = now.held.find(({ by }) => by === me)
    if (mine === undefined)
      return TRef.set(table, { ...now, line: movedUp(now.line.filter((caller) => caller !== me)) })
    const others = now.held.filter((holding) => holding !== mine)
    const next = closes
      ? { ...now, free: [...now.free, mine.slot], held: others }
      : { ...now, held: [...others, { ...mine, hasPermit: false }] }
    return mine.hasPermit ? STM.zipRight(TRef.set(table, next), TSemaphore.release(permits)) : TRef.set(table, next)
  })

const ticketOf = (state: State, me: Caller, slot: number | undefined): Ticket => {
  const awaitSlot: Effect.Effect<number> = Effect.suspend(() =>
    waitUntil(state, me, (seen) => isNext(seen, me)).pipe(
      Effect.zipRight(take(state, me)),
      Effect.flatMap((slot) => (slot === undefined ? awaitSlot : Effect.succeed(slot)))
    )
  )
  const admitted = waitUntil(state, me, ([{ line }, available]) => line.indexOf(me) < available)
  return { slot, admitted, awaitSlot, endTurn: leave(state, me, false) }
}

/**
 * One parent's places to run a child. Each session has its own, since a shared pool would let parents block each
 * other, and would deadlock under nesting.
 */
export class Slots {
  private readonly parallel: number
  /** Made on first use, since most sessions never delegate. */
  private state: State | undefined

  constructor(parallel: number) {
    this.parallel = parallel
  }

  /** Takes a slot or a place in line, without waiting. When the scope closes, `teardown` runs and the slot closes. */
  enter(teardown: Effect.Effect<void>): Effect.Effect<Ticket, never, Scope.Scope> {
    const me: Caller = { nearsFront: undefined }
    return Effect.flatMap(this.open(), (state) =>
      Effect.acquireRelease(
        Effect.map(take(state, me), (slot) => ticketOf(state, me, slot)),
        () => Effect.ensuring(teardown, leave(state, me, true))
      )
    )
  }

  private open(): Effect.Effect<State> {
    if (this.state !== undefined) return Effect.succeed(this.state)
    return Effect.map(
      TRef.make<Table>({ free: slotNumbers, line: [], held: [] }),
      (table) => (this.state ??= { table, permits: TSemaphore.unsafeMake(this.parallel) })
    )
  }
}
