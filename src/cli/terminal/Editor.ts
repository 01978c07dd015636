import { createInterface, emitKeypressEvents, type Key } from "node:readline"
import { PassThrough } from "node:stream"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import stringWidth from "string-width"
import { fold } from "../layout.ts"
import { block, style } from "../text.ts"
import { eraseDown } from "./Screen.ts"

export interface Keys {
  readonly onMessage: (text: string) => void
  readonly onEscape: () => void
  /** Ctrl-C, with nothing typed. */
  readonly onInterrupt: () => void
  readonly onEnd: () => void
}

export interface Editor {
  readonly isEmpty: () => boolean
  readonly clear: () => void
  /** What is being typed, scrolled so that the cursor shows. */
  readonly rows: (prompt: string, width: number, height: number) => ReadonlyArray<string>
}

/** Pastes are marked, and the terminal's cursor gives way to one that is drawn. */
const modes = { on: "\x1b[?2004h\x1b[?25l", off: `\x1b[?2004l\x1b[?25h${eraseDown}` }

const graphemes = new Intl.Segmenter()

/** Readline edits one line, so a line break is kept in it as this control. */
const lineBreak = "\x1e"

const stored = (text: string): string => text.replace(/\r\n?|[\n\u2028\u2029]/g, lineBreak)
const typed = (line: string): string => line.replaceAll(lineBreak, "\n")
const shown = (line: string): string => block(typed(line)).replaceAll("\t", "    ")

const motions: Readonly<Record<string, string>> = { a: "home", e: "end", p: "up", n: "down" }

/** Where a key takes the cursor among the lines of a message. Past the first and the last lies the history. */
const movedBy = (key: Key, line: string, cursor: number): number | undefined => {
  const motion = key.ctrl ? motions[key.name ?? ""] : key.name
  const startOf = (at: number): number => line.slice(0, at).lastIndexOf(lineBreak) + 1
  const endOf = (at: number): number => (line + lineBreak).indexOf(lineBreak, at)
  const sameColumn = (at: number): number => {
    const column = Array.from(line.slice(startOf(cursor), cursor)).length
    const characters = Array.from(line.slice(startOf(at), endOf(at)))
    return startOf(at) + characters.slice(0, column).join("").length
  }
  if (motion === "home") return startOf(cursor)
  if (motion === "end") return endOf(cursor)
  if (motion === "up" && startOf(cursor) > 0) return sameColumn(startOf(cursor) - 1)
  return motion === "down" && endOf(cursor) < line.length ? sameColumn(endOf(cursor) + 1) : undefined
}

/**
 * Reads the keyboard until the scope closes. Readline does the editing and history but is given nowhere to draw,
 * since the message belongs under a live tree. `earlier` is the history, oldest first.
 */
export const makeEditor: (
  stream: NodeJS.WriteStream,
  keys: Keys & { readonly onEdit: () => void },
  earlier: ReadonlyArray<string>
) => Effect.Effect<Editor, never, Scope.Scope> = Effect.fnUntraced(function* (stream, keys, earlier) {
  const { stdin } = process
  const setRawMode = (isRaw: boolean): void => {
    stdin.setRawMode(isRaw)
    stream.write(isRaw ? modes.on : modes.off)
  }
  const input = Object.assign(new PassThrough(), { setRawMode })
  const history = earlier.map(stored).reverse()
  const editing = createInterface({ input, terminal: true, history, historySize: 200 })
  const clear = (): void => void Object.assign(editing, { line: "", cursor: 0 })
  let pasted: string | undefined

  const press = (text: string | undefined, key: Key): void => {
    const { line, cursor } = editing
    const isEnter = key.name === "return" || key.name === "enter"
    const moved = movedBy(key, line, cursor)
    if (key.name === "escape") keys.onEscape()
    else if (moved !== undefined) Object.assign(editing, { cursor: moved })
    else if (isEnter && (key.meta || line[cursor - 1] === "\\")) {
      if (!key.meta) editing.write(null, { name: "backspace" })
      editing.write(lineBreak)
    } else editing.write(text, key)
  }
  const onKey = (text: string | undefined, key: Key): void => {
    if (key.name === "paste-start") pasted = ""
    else if (pasted === undefined) press(text, key)
    else if (key.name !== "paste-end") pasted += key.sequence
    else {
      editing.write(stored(pasted))
      pasted = undefined
    }
    if (pasted === undefined) keys.onEdit()
  }

  editing.on("line", (line) => keys.onMessage(typed(line).trim()))
  editing.on("SIGINT", () => (editing.line === "" ? keys.onInterrupt() : clear()))
  editing.on("SIGCONT", () => editing.resume())
  editing.on("close", () => {
    stdin.off("keypress", onKey).pause()
    keys.onEnd()
  })
  const close = (): void => editing.close()
  // Given `editing`, it would add characters that arrive together at the end of the line, wherever the cursor is.
  emitKeypressEvents(stdin, createInterface({ input: new PassThrough(), escapeCodeTimeout: 50 }))
  stdin.on("keypress", onKey).on("end", close).on("error", close).resume()
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      stdin.off("end", close).off("error", close)
      close()
    })
  )

  return {
    isEmpty: () => editing.line === "" && pasted === undefined,
    clear,
    rows: (prompt, width, height) => {
      const { line, cursor } = editing
      const indent = stringWidth(prompt)
      // Only what can be on the screen is laid out, however much was pasted.
      const before = shown(line.slice(Math.max(0, cursor - width * height), cursor))
      const after = shown(line.slice(cursor, cursor + width * height))
      const under = graphemes.segment(after).containing(0)?.segment.replace("\n", "") ?? ""
      const upToCursor = before + style.inverse(under || " ")
      const top = Math.max(0, fold(upToCursor, width - indent).length - height)
      return fold(upToCursor + after.slice(under.length), width - indent)
        .map((row, at) => (at === 0 ? prompt : " ".repeat(indent)) + row)
        .slice(top, top + height)
    }
  }
})
