// Text in a terminal's cells. These libraries take a while to load, so what only prints lines does not import this.
import sliceAnsi from "slice-ansi"
import stringWidth from "string-width"
import wrapAnsi from "wrap-ansi"
import { inline } from "./text.ts"

/** One line, cut to `width`. */
export const fit = (line: string, width: number): string =>
  stringWidth(line) <= width ? line : `${sliceAnsi(line, 0, width - 1)}…`

/** Prose, broken between words where it can be. */
export const wrap = (text: string, width: number): ReadonlyArray<string> =>
  wrapAnsi(text, Math.max(width, 2), { hard: true }).split("\n")

/** Text whose spaces matter, broken at the edge. */
export const fold = (text: string, width: number): ReadonlyArray<string> =>
  wrapAnsi(text, Math.max(width, 2), { hard: true, trim: false, wordWrap: false }).split("\n")

/** Rows of safe cells as aligned lines. */
export const align = (rows: ReadonlyArray<ReadonlyArray<string>>): ReadonlyArray<string> => {
  const widths: Array<number> = []
  for (const row of rows)
    for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, stringWidth(cell))
  const padded = (cell: string, at: number): string => cell + " ".repeat((widths[at] ?? 0) - stringWidth(cell))
  return rows.map((row) => row.map(padded).join("  ").trimEnd())
}

/** Rows of untrusted cells as aligned lines. */
export const columns = (rows: ReadonlyArray<ReadonlyArray<string>>): ReadonlyArray<string> =>
  align(rows.map((row) => row.map(inline)))
