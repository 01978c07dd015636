import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import { ChildCancelled, NotPermitted } from "../delegation/errors.ts"
import { type ErrorResult, errorResult, forModel, type Tagged } from "../delegation/Result.ts"

/** Where code that uses promises enters Effect. It owns the fibers that it starts. */
export interface Gate {
  readonly isOpen: () => boolean
  /** Rejects with the error itself. */
  readonly run: <A, E>(work: Effect.Effect<A, E>) => Promise<A>
  /** Resolves with a failure as a model reads it, and rejects only for a defect. */
  readonly call: <A>(work: Effect.Effect<A, Tagged>, signal?: AbortSignal) => Promise<A | ErrorResult>
  /** Waits for the work that has entered so far. */
  readonly drain: Effect.Effect<void>
  /** Refuses new work, interrupts the rest, and waits for it to stop. */
  readonly close: Effect.Effect<void>
}

/** Completes when the signal is aborted. */
export const aborted = (signal: AbortSignal): Effect.Effect<void> =>
  Effect.async((resume) => {
    const onAbort = (): void => resume(Effect.void)
    if (signal.aborted) onAbort()
    else signal.addEventListener("abort", onAbort, { once: true })
    return Effect.sync(() => signal.removeEventListener("abort", onAbort))
  })

/** Without the wrapper that `Effect.runPromise` would put around the error. */
export const valueOf = <A, E>(exit: Exit.Exit<A, E>): A =>
  Exit.getOrElse(exit, (cause) => {
    throw Cause.squash(cause)
  })

/** `whenClosed` is what a caller that comes too late is told. */
export const makeGate: (whenClosed: string) => Effect.Effect<Gate> = Effect.fnUntraced(function* (whenClosed) {
  const scope = yield* Scope.make()
  const fibers = yield* Scope.extend(FiberSet.make(), scope)
  const fork = yield* FiberSet.runtime(fibers)()
  let isOpen = true

  const enter = <A, E>(work: Effect.Effect<A, E>, signal?: AbortSignal): Promise<Exit.Exit<A, E | NotPermitted>> =>
    new Promise((resolve) => {
      if (!isOpen) return resolve(Exit.fail(new NotPermitted({ reason: whenClosed })))
      if (signal?.aborted) return resolve(Exit.interrupt(FiberId.none))
      const fiber = fork(Effect.interruptible(work))
      const interrupt = (): void => fiber.unsafeInterruptAsFork(FiberId.none)
      signal?.addEventListener("abort", interrupt)
      fiber.addObserver((exit) => {
        signal?.removeEventListener("abort", interrupt)
        resolve(exit)
      })
    })

  return {
    isOpen: () => isOpen,
    run: (work) => enter(work).then(valueOf),
    call: async (work, signal) => {
      const exit = await enter(work, signal)
      if (Exit.isSuccess(exit) || Cause.isDie(exit.cause)) return valueOf(exit)
      const [error = new ChildCancelled({})] = Cause.failures(exit.cause)
      return forModel(errorResult(error)) as ErrorResult
    },
    drain: Effect.suspend(() => Effect.asVoid(Fiber.awaitAll([...fibers]))),
    close: Effect.suspend(() => {
      isOpen = false
      return Scope.close(scope, Exit.void)
    })
  }
})
