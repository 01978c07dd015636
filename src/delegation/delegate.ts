import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { type Annotations, annotateFiber } from "./annotateFiber.ts"
import { ChildFailed, ChildTimedOut, DepthExceeded, UnknownSession } from "./errors.ts"
import { countSlotWait } from "./metrics.ts"
import { Parent } from "./Parent.ts"
import type { ChildSession, HostError, Session, SessionStore } from "./SessionHost.ts"
import { childId, childPlace, type Ticket } from "./Slots.ts"
import { secondsSince } from "./secondsSince.ts"
import { narrowest, type Tier } from "./Tier.ts"
import { within } from "./within.ts"

const maxDepth = 9

/** What a child leaves to do after its answer, or undefined when that is nothing. */
export type Memory = Effect.Effect<void> | undefined

/** One turn of one worker. First and resumed turns differ only in what `run` loads. */
export interface Job<E> {
  readonly workerId: string
  readonly timeoutSeconds: number
  /** Whether the wait for `parallel` to let it run counts against the timeout. */
  readonly timeoutCoversWait: boolean
  /** Narrows the tier that the child inherits. Nothing widens it. */
  readonly tierCap: Tier | undefined
  /** For all that the delegation logs, beside its label. */
  readonly annotations: Annotations
  /**
   * Runs the child's turn to its answer, and returns the way to get its reflection. The scope closes with the slot.
   * `timedFrom` is when the timeout began, in milliseconds since 1970.
   */
  readonly run: (
    child: ChildSession,
    childAsParent: Parent,
    scope: Scope.Scope,
    timedFrom: number
  ) => Effect.Effect<() => Memory, E>
  /** Resumes the caller with the answer. */
  readonly handOver: Effect.Effect<void>
}

export type DelegateError = UnknownSession | DepthExceeded | ChildTimedOut | ChildFailed

/** How far a delegation has come. */
interface Call<E> {
  readonly host: SessionStore
  readonly parent: Parent
  readonly job: Job<E>
  /** 0 until it has one. */
  slot: number
}

/**
 * One delegation, from the call to the close of its slot. Fork it uninterruptibly: it labels its fiber before it
 * lets an interrupt in. The answer leaves early, through `job.handOver`. A failure is the exit, so it leaves after
 * the release.
 */
export const delegate = <E>(host: SessionStore, parent: Parent, job: Job<E>): Effect.Effect<void, E | DelegateError> =>
  Effect.suspend(() => {
    const call = { host, parent, job, slot: 0 }
    const label = annotateFiber({ ...job.annotations, ...labelOf(call) })
    return Effect.zipRight(label, Effect.interruptible(Effect.scoped(steps(call))))
  })

const steps = Effect.fnUntraced(function* <E>(call: Call<E>) {
  const { host, parent, job } = call

  // 1. Depth and tier come from the parent's metadata, where no model can reach them.
  const above = yield* lookUp(host, parent.id)
  if (above.depth >= maxDepth) return yield* new DepthExceeded({ depth: above.depth })

  const clock = yield* Effect.clock
  const arrivedAt = clock.unsafeCurrentTimeNanos()
  const ticket = yield* parent.slots.enter()
  if (!job.timeoutCoversWait) yield* ticket.admitted

  // 2 to 4 are forked, under one timeout.
  const timedOut = () => new ChildTimedOut({ seconds: job.timeoutSeconds, hadSlot: call.slot > 0 })
  const { lease, childAsParent, reflection } = yield* Effect.onExit(
    within(runInSlot(call, above, ticket, arrivedAt), job.timeoutSeconds * 1000, timedOut),
    () => annotateFiber(labelOf(call))
  )

  // 5. The turn is done. The caller goes on, and never waits for the reflection, which follows its descendants'.
  const memory = childAsParent.isBusy
    ? Effect.flatMap(childAsParent.drain(), () => reflection() ?? Effect.void)
    : reflection()
  const memoryFiber = memory && (yield* Effect.forkScoped(memory))
  yield* lease.endTurn
  yield* job.handOver

  // 6. Release. The scope closes the slot last, when nothing can write into it any more.
  if (memoryFiber !== undefined) yield* Fiber.await(memoryFiber)
})

const runInSlot = Effect.fnUntraced(function* <E>(call: Call<E>, above: Session, ticket: Ticket, arrivedAt: bigint) {
  const { host, parent, job } = call
  const scope = yield* Effect.scope
  const clock = yield* Effect.clock
  const timedFrom = clock.unsafeCurrentTimeMillis()

  // 2. Take the slot that closed longest ago.
  const lease = yield* ticket.lease
  call.slot = lease.slot
  countSlotWait(secondsSince(clock, arrivedAt))
  const place = childPlace(above, lease.slot)
  // Whatever the child delegates belongs to this scope too.
  const childAsParent = new Parent(place.id, parent.slots.parallel)
  yield* Scope.addFinalizer(scope, Effect.zipRight(childAsParent.close(), logClosed))
  yield* annotateFiber(labelOf(call))

  // 3. Empty it, and create the child in it. The parent's tier may have narrowed during the wait.
  const { tier } = yield* lookUp(host, parent.id)
  const child: ChildSession = {
    ...place,
    depth: above.depth + 1,
    tier: narrowest(narrowest(above.tier, tier), job.tierCap),
    ...(above.workspace !== undefined && { workspace: above.workspace }),
    parentId: parent.id,
    workerId: job.workerId
  }
  yield* hostStep(host.delete(child))
  yield* hostStep(host.create(child))

  // 4. Run the child's turn.
  return { lease, childAsParent, reflection: yield* job.run(child, childAsParent, scope, timedFrom) }
})

const logClosed = Effect.logInfo("slot closed")

/** A call that has no slot yet is `[sub-0]`. */
const labelOf = ({ parent, slot }: Call<unknown>): Annotations => ({
  label: `[sub-${slot}]`,
  session: slot === 0 ? parent.id : childId(parent.id, slot)
})

const childFailed = (error: HostError): ChildFailed => new ChildFailed({ reason: error.message })

/** Interruption does not stop a write that has begun, so the slot must not close until it has ended. */
const hostStep = (step: Effect.Effect<void, HostError>): Effect.Effect<void, ChildFailed> =>
  Effect.uninterruptible(Effect.mapError(step, childFailed))

export const lookUp = (host: SessionStore, id: string): Effect.Effect<Session, UnknownSession | ChildFailed> =>
  Effect.matchEffect(host.get(id), {
    onFailure: childFailed,
    onSuccess: (session) => (session === undefined ? new UnknownSession({ sessionId: id }) : Effect.succeed(session))
  })
