import {
  type CallToolRequest,
  type CallToolResult,
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  ProtocolError,
  ProtocolErrorCode
} from "@modelcontextprotocol/server"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import type { Polled } from "../delegation/polling.ts"
import { clip } from "../delegation/text.ts"
import { type Client, capabilitiesOf, firstRoot, type Request, rootsOf, showsForms } from "./client.ts"
import { type Asked, formOf, type Person } from "./Person.ts"
import { reportProgress } from "./progress.ts"
import { failed, type Seats } from "./Seats.ts"
import { rendered } from "./tools.ts"

export interface Connection {
  readonly client: Client
  readonly seats: Seats
  readonly person: Person
  readonly toolNames: ReadonlyArray<string>
  /** Whether a call works in the client's root. */
  readonly followsRoots: boolean
}

type Answer = CallToolResult | InputRequiredResult

export type CallHandler = (params: CallToolRequest["params"], request: Request) => Effect.Effect<Answer, ProtocolError>

const invalid = (message: string): Effect.Effect<never, ProtocolError> =>
  Effect.fail(new ProtocolError(ProtocolErrorCode.InvalidParams, message))

const withProgress = <A>(seats: Seats, request: Request, call: Effect.Effect<A>): Effect.Effect<A> => {
  const progressToken = request._meta?.progressToken
  if (progressToken === undefined) return call
  const reporting = reportProgress(seats.listen, (update) => {
    // This fails only when the client has gone, which the transport reports.
    request.notify({ method: "notifications/progress", params: { progressToken, ...update } }).catch(() => {})
  })
  return Effect.scoped(Effect.zipRight(reporting, call))
}

/** Each call runs in a fiber of the connection's, because a question ends its request and the next request takes it up. */
export const makeCallHandler: (connection: Connection) => Effect.Effect<CallHandler, never, Scope.Scope> =
  Effect.fnUntraced(function* ({ client, seats, person, toolNames, followsRoots }) {
    const calls = yield* FiberSet.make<Polled>()
    /** By the id of the question that the client has taken away. */
    const parked = new Map<string, { readonly asked: Asked; readonly call: Fiber.RuntimeFiber<Polled> }>()

    const follow = (call: Fiber.RuntimeFiber<Polled>): Effect.Effect<Answer> =>
      Effect.flatMap(Effect.raceFirst(Fiber.await(call), person.hasQuestion), () => {
        const asked = call.unsafePoll() === null ? person.take() : undefined
        if (asked === undefined) return call.unsafePoll() ? Effect.map(Fiber.join(call), rendered) : follow(call)
        parked.set(asked.question_id, { asked, call })
        const inputRequests = { answer: inputRequired.elicit(formOf(asked)) }
        return Effect.succeed(inputRequired({ inputRequests, requestState: asked.question_id }))
      })

    /** Cancelling the request interrupts the call, and waits until it has stopped. */
    const attend = (request: Request, start: Effect.Effect<Fiber.RuntimeFiber<Polled>>): Effect.Effect<Answer> =>
      Effect.uninterruptibleMask((restore) =>
        Effect.flatMap(start, (call) =>
          Effect.onInterrupt(restore(withProgress(seats, request, follow(call))), () => Fiber.interrupt(call))
        )
      )

    const resume = (questionId: string, request: Request): Effect.Effect<Answer, ProtocolError> => {
      const held = parked.get(questionId)
      if (held === undefined) return invalid("The requestState is unknown, or has been used. Make a new call.")
      parked.delete(questionId)
      const response = inputResponse(request.inputResponses, "answer")
      const reply = person.reply(held.asked, response.kind === "elicit" ? response : { action: "cancel" })
      return attend(request, Effect.as(reply, held.call))
    }

    return Effect.fnUntraced(
      function* ({ name, arguments: args }, request) {
        if (!toolNames.includes(name)) {
          return yield* invalid(
            `There is no tool ${JSON.stringify(clip(name, 100))}. Use one of ${toolNames.join(", ")}.`
          )
        }
        const state = request.requestState<string>()
        if (state !== undefined) return yield* resume(state, request)
        const capabilities = capabilitiesOf(client, request)
        const roots = followsRoots && capabilities.roots !== undefined ? yield* rootsOf(client, request) : []
        if (roots === undefined) return inputRequired({ inputRequests: { roots: inputRequired.listRoots() } })
        const call = seats.call({ name, args, root: yield* firstRoot(roots), canAsk: showsForms(capabilities) })
        return yield* attend(request, FiberSet.run(calls, Effect.interruptible(call)))
      },
      Effect.catchTag("WorkspaceRefused", (error) => Effect.succeed(rendered(failed(error))))
    )
  })
