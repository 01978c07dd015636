import type { ElicitRequestFormParams, ElicitResult } from "@modelcontextprotocol/server"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import type { Agent } from "../agent/Agent.ts"
import type { Event, Origin, Question } from "../delegation/Event.ts"
import { describeGrant } from "../delegation/Grant.ts"

export type Asked = Question & Origin

export type Reply = Pick<ElicitResult, "action"> & { readonly content?: Readonly<Record<string, unknown>> | undefined }

/** Shows a form outside any call. Since revision 2026-07-28, a server can ask only in the result of one. */
export type Elicit = (form: ElicitRequestFormParams) => Effect.Effect<Reply>

/** The client's user, to whom workers' questions go as elicitations. */
export interface Person {
  /** Offers a session's workers `ask` until the scope closes. */
  readonly attend: (sessionId: string) => Effect.Effect<void, never, Scope.Scope>
  /** Without `Elicit`: waits until there is a question to `take`. */
  readonly hasQuestion: Effect.Effect<void>
  readonly take: () => Asked | undefined
  readonly reply: (asked: Asked, reply: Reply) => Effect.Effect<void>
  readonly isAsked: () => boolean
}

/** A client may print this, and a model wrote it. */
const printable = (text: string): string => text.replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, " ")

/** What would be granted comes first and is in our words, so that the question cannot disguise it. */
export const formOf = ({ worker, text, grant }: Asked): ElicitRequestFormParams => {
  const wish = grant && `${describeGrant(grant).replaceAll("\n", "\\n")}, for this turn`
  return {
    mode: "form",
    message: printable(`Worker ${worker} asks${wish === undefined ? "" : ` to ${wish}`}:\n${text}`),
    requestedSchema:
      wish === undefined
        ? { type: "object", properties: { text: { type: "string", title: "Answer" } }, required: ["text"] }
        : {
            type: "object",
            properties: {
              allow: { type: "boolean", title: printable(`Let it ${wish}`), default: false },
              text: { type: "string", title: "Reply" }
            },
            required: ["allow"]
          }
  }
}

export const makePerson: (
  agent: Pick<Agent["Type"], "attend" | "answer" | "listen">,
  elicit: Elicit | undefined
) => Effect.Effect<Person, never, Scope.Scope> = Effect.fnUntraced(function* (agent, elicit) {
  const forms = yield* FiberMap.make<string>()
  const show = yield* FiberMap.runtime(forms)()
  const open = new Set<string>()
  const untaken = new Map<string, Asked>()
  const any = yield* Effect.makeLatch()

  const drop = (questionId: string): void => {
    untaken.delete(questionId)
    if (untaken.size === 0) any.unsafeClose()
  }

  const reply: Person["reply"] = ({ session_id, question_id }, { action, content }) => {
    const given = action === "accept" ? content : { text: "The person did not answer." }
    const text = typeof given?.text === "string" ? given.text : undefined
    // It may have lapsed meanwhile.
    return Effect.ignore(agent.answer(session_id, { question_id, text, allow: given?.allow === true }))
  }

  const hear = (event: Event): void => {
    if (event.type === "question") {
      open.add(event.question_id)
      if (elicit === undefined) {
        untaken.set(event.question_id, event)
        any.unsafeOpen()
      } else
        show(
          event.question_id,
          Effect.flatMap(elicit(formOf(event)), (given) => reply(event, given))
        )
    } else if (event.type === "answered") {
      open.delete(event.question_id)
      drop(event.question_id)
      // This takes the place of the form's fiber, and so withdraws the form.
      if (event.outcome === "lapsed") show(event.question_id, Effect.void)
    }
  }

  return {
    attend: (sessionId) => Effect.zipRight(agent.listen(sessionId, hear), agent.attend(sessionId, { mayWiden: true })),
    hasQuestion: any.await,
    take: () => {
      const [asked] = untaken.values()
      if (asked !== undefined) drop(asked.question_id)
      return asked
    },
    reply,
    isAsked: () => open.size > untaken.size
  }
})
