import * as Effect from "effect/Effect"
import type { Agent } from "../agent/Agent.ts"
import type { Target } from "../agent/enter.ts"
import type { Outcome, Tagged } from "../delegation/Result.ts"
import type { SendArguments, Sent } from "../delegation/send.ts"
import { isActive } from "../delegation/Worker.ts"
import { outcomeOf } from "../sessions/browse.ts"
import { findWorker } from "./locate.ts"
import { counted } from "./text.ts"

export const sentLine = ({ id, status, triggered, pending }: Sent): string => {
  if (triggered) return `Started a turn of ${id}.`
  const when = status === "running" || status === "waiting" ? "in its next round" : "when something triggers it"
  return `Queued. ${id} has ${counted(pending, "message")} to read ${when}.`
}

export interface Steered {
  readonly sent: Sent
  /** Of the turn that the message started. */
  readonly outcome: Outcome | undefined
}

/** Sends a message in this process, and sees a turn that it starts to its end. Interrupting it stops that turn. */
export const steer = (
  agent: Agent["Type"],
  target: Target,
  args: SendArguments,
  onSent: (sent: Sent) => Effect.Effect<void>
): Effect.Effect<Steered, Tagged> =>
  agent.use(target, (session, delegation) =>
    Effect.gen(function* () {
      const sent = yield* delegation.steer(session.id, args)
      yield* onSent(sent)
      if (!sent.triggered) return { sent, outcome: undefined }

      // `delegation.result` would also wait, but then the parent would never be told the outcome.
      const ended = yield* Effect.makeLatch()
      yield* delegation.watch(session.id, (event) => {
        if (event.type === "worker" && event.worker === sent.id && !isActive(event.row)) ended.unsafeOpen()
      })
      yield* Effect.onInterrupt(ended.await, () => Effect.ignore(delegation.cancel(session.id, sent.id)))
      const { worker } = yield* findWorker(agent.home, sent.id, session.id)
      return {
        sent: { ...sent, status: worker.row.status, pending: worker.unread.length },
        outcome: yield* outcomeOf(worker)
      }
    }).pipe(Effect.scoped)
  )
