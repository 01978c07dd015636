import * as ArrayFormatter from "@effect/schema/ArrayFormatter"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { compileOutputSchema } from "../agent/outputSchema.ts"
import { Message } from "../delegation/Message.ts"
import type * as Port from "../delegation/SessionHost.ts"
import { messageOf } from "../delegation/text.ts"
import type { Sessions } from "../sessions/Sessions.ts"
import { type Gate, makeGate } from "./Gate.ts"
import { type Reflection, type Turn, toolOf, type Work } from "./Turn.ts"

export interface Callbacks {
  /**
   * Works one prompt in a child session, and returns the final text. What it throws reaches the parent as
   * `ChildFailed`. It runs again in the same session when a message arrives late or the answer needs correcting.
   */
  readonly runTurn: (turn: Turn) => Promise<string | Port.Reply> | string | Port.Reply
  /** Runs after the answer has been handed over, and returns notes to keep with the worker. */
  readonly reflect?: ((reflection: Reflection) => Promise<string | undefined> | string | undefined) | undefined
}

export interface PromiseHost extends Port.Host {
  /** The way in for the calls of each session whose turn is running. */
  readonly gates: ReadonlyMap<string, Gate>
}

interface Gates {
  /** Closes with the abort, so that a turn never waits for its own children to notice. */
  readonly calls: Gate
  /** Stays open until the promise has settled, so that an aborted turn can still report what it did. */
  readonly report: <E>(write: () => Effect.Effect<void, E>) => Promise<void>
}

const ended = "This turn has ended, so it can start nothing more."

/** Runs a daemon's callback. Interrupting it aborts the signal and then waits, since nothing can stop a promise. */
const settled = <A>(
  { reportUsage }: Pick<Port.Turn, "reportUsage">,
  callback: (work: Work, gates: Gates) => Promise<A> | A
): Effect.Effect<A, Port.HostError> =>
  Effect.flatMap(Effect.zip(makeGate(ended), makeGate(ended)), ([calls, writes]) => {
    const controller = new AbortController()
    const report: Gates["report"] = async (write) => (writes.isOpen() ? writes.run(write()) : undefined)
    const work: Work = {
      signal: controller.signal,
      reportUsage: (used) =>
        // At a limit this interrupts itself, and the signal is how a promise hears of that.
        report(() =>
          Effect.asVoid(
            Effect.exit(
              reportUsage({ ...used, input_tokens: used.input_tokens ?? 0, output_tokens: used.output_tokens ?? 0 })
            )
          )
        )
    }
    const start = (): Promise<A> | A => {
      // A callback that only listens for the abort would never hear of one that came first.
      controller.signal.throwIfAborted()
      return callback(work, { calls, report })
    }
    return Effect.acquireUseRelease(
      // On a stack of its own, so that the callback never runs inside a fiber.
      Effect.sync(() => Promise.resolve().then(start)),
      (promise) => Effect.tryPromise({ try: () => promise, catch: (error) => ({ message: messageOf(error) }) }),
      (promise, exit) => {
        const settlement = Promise.allSettled([promise])
        if (Exit.isInterrupted(exit)) controller.abort()
        return calls.close.pipe(Effect.zipRight(Effect.promise(() => settlement)), Effect.zipRight(writes.close))
      }
    )
  })

const decodeMessage = Schema.decodeUnknownEither(Message)

/** A stored message that cannot be read back would cost the worker its whole history. */
const checked = (message: Message): Message => {
  const decoded = decodeMessage(message)
  if (decoded._tag === "Right") return decoded.right
  const [issue] = ArrayFormatter.formatErrorSync(decoded.left)
  throw new TypeError(`Not a Message: ${issue?.path.join(".")}: ${issue?.message}`)
}

const turnOf = (turn: Port.Turn, work: Work, { calls, report }: Gates): Turn => ({
  ...work,
  session: turn.session,
  prompt: turn.prompt,
  history: turn.history,
  tools: turn.tools.map(({ definition, call }) =>
    toolOf(definition, (args, options) => calls.call(call(args), options?.signal))
  ),
  nextRound: () => calls.run(turn.nextRound),
  record: (message) => report(() => turn.record(checked(message))),
  begin: (call) => report(() => turn.begin(call)),
  compact: (messages) => report(() => turn.compact(messages.map(checked))),
  witness: (fact) => report(() => turn.witness(fact))
})

const replyOf = (reply: string | Port.Reply | undefined): Effect.Effect<Port.Reply, Port.HostError> => {
  if (typeof reply === "string") return Effect.succeed({ answer: reply })
  return typeof reply?.answer === "string"
    ? Effect.succeed({
        answer: reply.answer,
        stop: reply.stop === "output_limit" || reply.stop === "stuck" ? reply.stop : undefined
      })
    : Effect.fail({ message: "runTurn must return the answer, as a string or as { answer }." })
}

/** A `SessionHost` with sessions on disk, whose turns are a daemon's promises. */
export const promiseHost = (sessions: Sessions, { runTurn, reflect }: Callbacks): PromiseHost => {
  const gates = new Map<string, Gate>()
  return {
    gates,
    get: sessions.get,
    create: sessions.create,
    delete: sessions.delete,
    runTurn: (turn) =>
      settled(turn, (work, own) => {
        gates.set(turn.session.id, own.calls)
        return runTurn(turnOf(turn, work, own))
      }).pipe(Effect.ensuring(Effect.sync(() => gates.delete(turn.session.id))), Effect.flatMap(replyOf)),
    reflect:
      reflect &&
      (({ session, messages, childNotes, reportUsage }) =>
        settled({ reportUsage }, async (work) => {
          const notes = await reflect({ ...work, session, messages, childNotes })
          return typeof notes === "string" ? notes : undefined
        })),
    compileSchema: compileOutputSchema
  }
}
