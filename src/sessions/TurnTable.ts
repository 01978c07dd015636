import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { afterwards } from "../delegation/afterwards.ts"
import { SessionBusy } from "../workers/errors.ts"

export interface RunningTurn {
  readonly sessionId: string
  /** Milliseconds since 1970. */
  readonly startedAt: number
  /** What it is waiting on: `model`, or a tool's name. */
  activity: string
  readonly fiber: Fiber.RuntimeFiber<unknown, unknown>
}

/** Busy, started-at, cancel and task state in one entry for each session, so that they cannot disagree. */
export interface TurnTable {
  readonly running: ReadonlyMap<string, RunningTurn>
  /** Enters the calling fiber for as long as `turn` runs. The entry is cleared however it ends. */
  readonly occupy: <A, E, R>(sessionId: string, turn: Effect.Effect<A, E, R>) => Effect.Effect<A, E | SessionBusy, R>
  /** Interrupts a session's turn and waits for it to stop. False when it had none. */
  readonly cancel: (sessionId: string) => Effect.Effect<boolean>
}

export const makeTurnTable = (): TurnTable => {
  const running = new Map<string, RunningTurn>()
  return {
    running,
    occupy: <A, E, R>(sessionId: string, turn: Effect.Effect<A, E, R>) =>
      Effect.uninterruptibleMask((restore) =>
        Effect.withFiberRuntime<A, E | SessionBusy, R>((fiber) => {
          if (running.has(sessionId)) return new SessionBusy({ sessionId })
          running.set(sessionId, { sessionId, startedAt: Date.now(), activity: "starting", fiber })
          return afterwards(restore(turn), () => void running.delete(sessionId))
        })
      ),
    cancel: (sessionId) =>
      Effect.suspend(() => {
        const turn = running.get(sessionId)
        return turn === undefined ? Effect.succeed(false) : Effect.as(Fiber.interrupt(turn.fiber), true)
      })
  }
}
