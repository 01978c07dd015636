import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Listener } from "../delegation/Event.ts"
import { isTerminal, remarkNow } from "./output.ts"
import { Progress } from "./Progress.ts"
import type { Options, Terminal } from "./terminal/Terminal.ts"
import { block, quoted } from "./text.ts"

/** Where a conversation is shown. */
export interface Display {
  readonly onEvent: Listener
  /** Shows safe text of ours. */
  readonly note: (text: string) => void
  /** Repeats what the user sent. */
  readonly echo: (text: string) => void
  /** Shows a model's Markdown that is already whole. */
  readonly quote: (text: string) => void
  /** The turn has ended, with its answer if it has one. */
  readonly end: (answer?: string) => void
}

/** Answers go to stdout once they are whole, since a pipe cannot take back narration or a retried reply. */
export const plainDisplay = (progress: Progress): Display => ({
  onEvent: (event) => {
    const news = progress.observe(event)
    if (news !== undefined) remarkNow(news)
  },
  note: remarkNow,
  echo: () => {},
  quote: (text) => remarkNow(quoted(text)),
  end: (answer) => {
    if (answer !== undefined) process.stdout.write(`${block(answer)}\n`)
  }
})

/** Only a terminal pays for the libraries that draw on one. */
export const openTerminal = (options: Options): Effect.Effect<Terminal, never, Scope.Scope> =>
  Effect.flatMap(
    Effect.promise(() => import("./terminal/Terminal.ts")),
    ({ makeTerminal }) => makeTerminal(options)
  )

/** Shows events on stderr until the scope closes: a line for each step and, on a terminal, a live tree. */
export const showProgress = (withRoot: boolean): Effect.Effect<Listener, never, Scope.Scope> =>
  Effect.suspend(() => {
    const [stream, progress] = [process.stderr, new Progress()]
    if (!isTerminal(stream)) return Effect.succeed(plainDisplay(progress).onEvent)
    return Effect.map(
      openTerminal({ stream, progress, isTurning: () => withRoot, streams: false }),
      ({ onEvent }) => onEvent
    )
  })
