import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type { Agent } from "../agent/Agent.ts"
import type { Question } from "../delegation/Event.ts"
import { describeGrant } from "../delegation/Grant.ts"
import type { Response } from "../delegation/Questions.ts"
import type { Progress } from "./Progress.ts"
import type { Terminal } from "./terminal/Terminal.ts"
import { inline, quoted, style } from "./text.ts"

/** The grant is in our words and next to the prompt, whatever the question says. Only a yes allows it. */
const put = (terminal: Terminal, name: string, { question_id, text, grant }: Question): Effect.Effect<Response> => {
  const what = grant && inline(describeGrant(grant))
  const question = `\n${style.yellow.bold(`${inline(name)} asks${what ? ` to ${what}` : ""}:`)}\n${quoted(text)}`
  if (what === undefined) {
    const reply = terminal.ask(question, inline(`${name} waits for your answer.`), "Answer: ")
    return Effect.map(reply, (text) => ({ question_id, text }))
  }
  return Effect.map(terminal.ask(question, `Let ${inline(name)} ${what}, for this turn?`, "Allow? [y/N] "), (text) => {
    const allow = /^y(es)?$/i.test(text)
    terminal.note(`${inline(name)} may${allow ? "" : " not"} ${what}.`)
    return { question_id, text, allow }
  })
}

/** Puts a session's questions to the person at the terminal, one at a time, until the scope closes. */
export const attend = Effect.fnUntraced(function* (
  agent: Agent["Type"],
  sessionId: string,
  terminal: Effect.Effect<Terminal>,
  progress: Progress
) {
  const open = yield* FiberMap.make<string>()
  const start = yield* FiberMap.runtime(open)()
  const oneAtATime = (yield* Effect.makeSemaphore(1)).withPermits(1)
  // Its own answer closes the question too, which must not cut that answer short.
  const answer = (response: Response) => Effect.uninterruptible(Effect.ignore(agent.answer(sessionId, response)))

  yield* agent.listen(sessionId, (event) => {
    if (event.type === "answered") start(event.question_id, Effect.void)
    if (event.type !== "question") return
    const response = Effect.flatMap(terminal, (ready) => put(ready, progress.nameOf(event.worker), event))
    start(event.question_id, Effect.flatMap(oneAtATime(response), answer))
  })
  yield* agent.attend(sessionId, { mayWiden: true })
})
