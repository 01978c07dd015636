import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { fit } from "../layout.ts"
import { paintedFor } from "../output.ts"

/** Lines of safe text that scroll, above rows that are redrawn in place. */
export interface Screen {
  readonly width: () => number
  readonly say: (lines: ReadonlyArray<string>) => void
  readonly redraw: () => void
}

const frameMs = 100

/** The first cell is erased apart: from the top left corner, tmux would move the screen to its history. */
export const eraseDown = "\r\x1b[K\x1b[C\x1b[J\r"

const withoutWrapping = (text: string): string => `\x1b[?7l${text}\x1b[?7h`
const withoutFlicker = (text: string): string => `\x1b[?2026h${text}\x1b[?2026l`

/**
 * `live` gives rows within that size. They are erased when the scope closes.
 *
 * The cursor rests on the first of them. A terminal that is resized breaks them anew, and may say so late, so counting
 * back from the last, as `log-update` does, leaves stale rows.
 */
export const makeScreen: (
  stream: NodeJS.WriteStream,
  live: (width: number, height: number) => ReadonlyArray<string>
) => Effect.Effect<Screen, never, Scope.Scope> = Effect.fnUntraced(function* (stream, live) {
  const width = (): number => Math.max((stream.columns || 80) - 1, 10)
  let shown = ""

  const frame = (): string => {
    const rows = live(width(), Math.max((stream.rows || 24) - 1, 3)).map((row) => fit(row, width()))
    return `${withoutWrapping(paintedFor(stream, rows.join("\n")))}\r${rows.length > 1 ? `\x1b[${rows.length - 1}A` : ""}`
  }
  const draw = (lines: ReadonlyArray<string>, next: string): void => {
    shown = next
    stream.write(withoutFlicker(eraseDown + paintedFor(stream, lines.map((line) => `${line}\n`).join("")) + next))
  }
  const redraw = (): void => draw([], frame())
  const tick = (): void => {
    const next = frame()
    if (next !== shown) draw([], next)
  }

  yield* Effect.acquireRelease(
    Effect.sync(() => {
      stream.on("resize", redraw)
      return setInterval(tick, frameMs)
    }),
    (timer) =>
      Effect.sync(() => {
        stream.off("resize", redraw)
        clearInterval(timer)
        draw([], "")
      })
  )
  return { width, say: (lines) => draw(lines, frame()), redraw }
})
