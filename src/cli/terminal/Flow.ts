import * as Either from "effect/Either"
import { lexer } from "marked"
import { boundary } from "../../delegation/text.ts"
import { markdown } from "./markdown.ts"

/** What is held is parsed again as it grows, so a block that is longer than this is shown in pieces. */
const heldLimit = 8000
/** Parsing again only when it has grown by this factor keeps the cost linear. */
const growth = 1.1

/** Where the last block starts. Only whole lines count, since half a line can look like another kind of block. */
const lastBlock = (source: string): number => {
  const whole = source.slice(0, source.lastIndexOf("\n") + 1)
  const tokens = Either.getOrElse(
    Either.try(() => lexer(whole)),
    () => []
  )
  const last = tokens.findLast(({ type }) => type !== "space")
  return last === undefined ? 0 : Math.max(whole.lastIndexOf(last.raw.trimEnd()), 0)
}

/** Turns streamed Markdown into lines. The last block is held back, since only it can still change. */
export class Flow {
  private held = ""
  /** How much of it there was when it was last parsed. */
  private parsed = 0
  /** Whether a blank line belongs before what is held. */
  private follows = false

  /** The lines that `text` settles. */
  add(text: string, width: number): ReadonlyArray<string> {
    const lines: Array<string> = []
    for (const line of text.replaceAll("\r", "").split(/(?<=\n)/)) {
      this.held += line
      while (this.held.length > heldLimit) lines.push(...this.spill(width))
      if (!line.endsWith("\n") || this.held.length < this.parsed * growth) continue
      this.parsed = this.held.length
      const start = lastBlock(this.held)
      if (this.held.slice(0, start).trim() !== "") lines.push(...this.take(start, width, true))
    }
    return lines
  }

  /** What is held, as it looks so far. */
  preview(width: number): ReadonlyArray<string> {
    return this.lines(this.held, width)
  }

  end(width: number): ReadonlyArray<string> {
    return this.take(Infinity, width, false)
  }

  /** Code that is cut stays code. */
  private spill(width: number): ReadonlyArray<string> {
    const [fence = ""] = /^\s*(```+|~~~+).{0,80}\n/.exec(this.held) ?? []
    const lineEnd = this.held.lastIndexOf("\n", heldLimit) + 1
    const lines = this.take(lineEnd > heldLimit / 2 ? lineEnd : boundary(this.held, heldLimit), width, false)
    if (fence.length < heldLimit / 4) this.held = fence + this.held
    return lines
  }

  private take(length: number, width: number, follows: boolean): ReadonlyArray<string> {
    const lines = this.lines(this.held.slice(0, length), width)
    this.held = this.held.slice(length)
    this.parsed = 0
    this.follows = follows
    return lines
  }

  private lines(source: string, width: number): ReadonlyArray<string> {
    return source.trim() === "" ? [] : [...(this.follows ? [""] : []), ...markdown(source, width)]
  }
}
