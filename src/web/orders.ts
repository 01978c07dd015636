import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { Agent } from "../agent/Agent.ts"
import { BadFrame } from "../daemon/errors.ts"
import { type Reply, type Request, readFrame } from "../daemon/frames.ts"
import { perform } from "../daemon/perform.ts"
import type { Tagged } from "../delegation/Result.ts"
import { checkModel } from "../model/Model.ts"
import { readSession, workerIn } from "../sessions/browse.ts"
import { InvalidSessionId } from "../sessions/errors.ts"
import { isRootId } from "../sessions/Home.ts"
import { type Order, orderTypes } from "./protocol.ts"

const isOrder = (request: Request): request is Order => orderTypes.some((type) => type === request.type)

/** Carries out the page's frames. A session that has no owner is this process's only while something runs in it. */
export const makeOrders: (
  agent: Agent["Type"]
) => Effect.Effect<(frame: string) => Effect.Effect<Reply, Tagged>, never, Scope.Scope> = Effect.fnUntraced(
  function* (agent) {
    const scope = yield* Effect.scope
    yield* Effect.forkScoped(Effect.interruptible(Effect.forever(Effect.delay(agent.releaseIdle, "500 millis"))))

    /** The turn will run here, and whoever started it from the page can answer it there. */
    const prepareTurn = Effect.fnUntraced(function* (sessionId: string, address: string) {
      const session = yield* readSession(agent.home, sessionId)
      if (session.owner !== undefined || agent.home.shared !== undefined) return
      yield* checkModel(agent.settings, workerIn(session, address)?.row.model ?? agent.settings.model)
      yield* Scope.extend(agent.attend(sessionId, { mayWiden: true }), scope)
    })

    return Effect.fnUntraced(function* (frame: string) {
      const order = yield* readFrame(frame).request
      if (!isOrder(order)) return yield* new BadFrame({ problem: `the page takes only ${orderTypes.join(", ")}` })
      if (!isRootId(order.session_id)) return yield* new InvalidSessionId({ sessionId: order.session_id })
      if (order.type === "send" && order.trigger) yield* prepareTurn(order.session_id, order.to)
      // An order that has begun is finished, even if its page is closed.
      return yield* Fiber.join(yield* Effect.forkIn(Effect.ensuring(perform(agent, order), agent.releaseIdle), scope))
    })
  }
)
