import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Listener } from "../../delegation/Event.ts"
import type { Progress } from "../Progress.ts"
import { makeScreen, type Row, widthOn } from "../Screen.ts"
import { block, quoted } from "../text.ts"
import { Flow } from "./Flow.ts"

/** Where a conversation is shown. */
export interface Display {
  readonly onEvent: Listener
  /** Shows safe text of ours. */
  readonly note: (text: string) => void
  /** Repeats what the user sent. */
  readonly echo: (text: string) => void
  /** The turn has ended, with its answer if it has one. */
  readonly end: (answer: string | undefined) => void
  readonly redraw: () => void
}

/** Answers go to stdout once they are whole, since a pipe cannot take back narration or a retried reply. */
export const plainDisplay = (progress: Progress): Display => {
  const note = (text: string): void => void process.stderr.write(`${text}\n`)
  return {
    onEvent: (event) => {
      const line = progress.observe(event)
      if (line !== undefined) note(line)
    },
    note,
    echo: () => {},
    end: (answer) => {
      if (answer !== undefined) process.stdout.write(`${block(answer)}\n`)
    },
    redraw: () => {}
  }
}

/** Streams the root's text above the rows that `footer` gives. */
export const terminalDisplay: (
  progress: Progress,
  footer: (maxRows: number) => ReadonlyArray<Row>
) => Effect.Effect<Display, never, Scope.Scope> = Effect.fnUntraced(function* (progress, footer) {
  const flow = new Flow()
  const screen = yield* makeScreen(process.stdout, (maxRows) => [
    ...(flow.held === "" ? [] : [{ text: quoted(flow.held) }]),
    ...footer(maxRows - 1)
  ])
  const show = (lines: ReadonlyArray<string>): void => {
    if (lines.length > 0) screen.say(quoted(lines.join("\n")))
  }
  return {
    onEvent: (event) => {
      if (event.worker === undefined) {
        show(event.type === "delta" ? flow.add(event.text, widthOn(process.stdout) - 2) : flow.end())
      }
      const line = progress.observe(event)
      if (line !== undefined) screen.say(line, true)
    },
    note: screen.say,
    echo: (text) => screen.say(`> ${block(text).replaceAll("\n", "\n> ")}`),
    end: () => show(flow.end()),
    redraw: screen.redraw
  }
})
