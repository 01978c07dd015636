import * as Arr from "effect/Array"
import type { Message } from "../../delegation/Message.ts"
import { isPrompt } from "../../delegation/Transcript.ts"
import { clip } from "../../delegation/text.ts"
import type { Display } from "../Display.ts"
import { counted, style } from "../text.ts"

const turnsShown = 10
const promptShown = 1000

/** Shows the latest turns of a session that is resumed: each prompt, how many tools it took, and its answer. */
export const recap = (history: ReadonlyArray<Message>, display: Display): void => {
  const starts = history.flatMap((message, at) => (isPrompt(message) ? [at] : []))
  if (starts.length > turnsShown) display.note(style.dim(`… ${counted(starts.length - turnsShown, "earlier turn")}`))
  for (const [start, end] of Arr.zip(starts, [...starts.slice(1), history.length]).slice(-turnsShown)) {
    const turn = history.slice(start, end)
    const calls = turn.filter(({ role }) => role === "tool").length
    const last = turn.findLast((message) => message.role === "assistant")
    display.echo(clip(turn[0]?.text ?? "", promptShown))
    if (calls > 0) display.note(style.dim(counted(calls, "tool call")))
    if (last?.calls.length === 0) display.quote(last.text)
    else display.note(style.dim("It ended without an answer."))
  }
}
