import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type * as Scope from "effect/Scope"
import type { Display } from "../Display.ts"
import { fold, wrap } from "../layout.ts"
import type { Progress } from "../Progress.ts"
import { allowForInput } from "../stdin.ts"
import { block, margin, style } from "../text.ts"
import { type Editor, type Keys, makeEditor } from "./Editor.ts"
import { Flow } from "./Flow.ts"
import { makeScreen } from "./Screen.ts"

export interface Options {
  readonly stream: NodeJS.WriteStream
  readonly progress: Progress
  /** Whether the root has a turn. */
  readonly isTurning: () => boolean
  /** Whether the root's text is shown as it comes. */
  readonly streams: boolean
}

/** The model's text, the live tree and what the person types, on one screen. */
export interface Terminal extends Display {
  /** Shows a prompt until the scope closes. `earlier` is its history. */
  readonly read: (keys: Keys, earlier: ReadonlyArray<string>) => Effect.Effect<void, never, Scope.Scope>
  /** Shows `question` and takes the next message. `reminder` stays above `prompt`. One caller at a time. */
  readonly ask: (question: string, reminder: string, prompt: string) => Effect.Effect<string>
}

interface Asking {
  readonly question: string
  readonly reminder: string
  readonly prompt: string
  readonly reply: (text: string) => void
  isShown: boolean
}

/** Long enough to read what was typed before the keyboard was ours. */
const typeAheadMs = 50

const hints = {
  idle: style.dim("Enter sends · \\ then Enter adds a line · /help"),
  busy: style.dim("Esc cancels · /send WORKER MESSAGE · /cancel WORKER"),
  asked: style.yellow("A question is waiting. Send or clear your message to see it.")
}

const behindMargin = (lines: ReadonlyArray<string>): ReadonlyArray<string> =>
  lines.map((line) => style.dim(margin) + line)

export const makeTerminal: (options: Options) => Effect.Effect<Terminal, never, Scope.Scope> = Effect.fnUntraced(
  function* ({ stream, progress, isTurning, streams }) {
    const flow = new Flow()
    let streamed = ""
    let editor: Editor | undefined
    let isAfterText = false
    let hasPrompt = false
    let asking: Asking | undefined

    const screen = yield* makeScreen(stream, (width, height) => {
      const tree = progress.tree(Math.floor(height / 3), isTurning())
      const input = (prompt: string) => editor?.rows(prompt, width, Math.ceil(height / 3)) ?? []
      const hint = asking ? hints.asked : tree.length > 0 ? hints.busy : hints.idle
      const footer = asking?.isShown
        ? [...wrap(style.yellow(asking.reminder), width), ...input(asking.prompt)]
        : [...input(style.bold("> ")), ...(editor && hasPrompt ? [hint] : [])]
      const text = asText(flow.preview(room()))
      return [...text, ...(tree.length + footer.length > 0 ? [""] : []), ...tree, ...footer].slice(-height)
    })
    const room = (): number => screen.width() - margin.length

    /** A blank line sets the model's text apart from ours. */
    const asText = (lines: ReadonlyArray<string>): ReadonlyArray<string> =>
      lines.length === 0 ? [] : [...(isAfterText ? [] : [""]), ...behindMargin(lines)]
    const show = (lines: ReadonlyArray<string>): void => {
      const text = asText(lines)
      if (text.length === 0) return
      isAfterText = true
      screen.say(text)
    }
    const quote = (text: string): void => {
      const whole = new Flow()
      show([...whole.add(text, room()), ...whole.end(room())])
    }

    /** A quoted line that the terminal broke would lose its margin. */
    const keepMargin = (line: string): ReadonlyArray<string> => {
      if (!line.startsWith(margin)) return [line]
      const text = line.slice(margin.length).replaceAll("\t", "    ")
      return behindMargin((text.startsWith(" ") ? fold : wrap)(text, room()))
    }
    const note = (text: string): void => {
      const gap = isAfterText && !text.startsWith("\n") ? [""] : []
      isAfterText = false
      screen.say([...gap, ...text.split("\n").flatMap(keepMargin)])
    }
    const said = (text: string, prompt: string): string => style.bold(block(text).replace(/^/gm, prompt))

    /** A question waits for an empty prompt, so that a message in the making is never taken for its answer. */
    const onEdit = (): void => {
      if (asking?.isShown !== false || !editor?.isEmpty()) return screen.redraw()
      asking.isShown = true
      note(asking.question)
    }
    const open = Effect.fnUntraced(function* (keys: Keys, earlier: ReadonlyArray<string>) {
      const onMessage = (text: string): void => (asking?.isShown ? asking.reply(text) : keys.onMessage(text))
      editor = yield* makeEditor(stream, { ...keys, onMessage, onEdit }, earlier)
      yield* Effect.addFinalizer(() => Effect.sync(() => (editor = undefined)))
    })
    const borrowKeyboard = Effect.gen(function* () {
      const skip = (): void => asking?.reply("")
      const onInterrupt = (): void => void process.kill(process.pid, "SIGINT")
      yield* open({ onMessage: constVoid, onEscape: skip, onEnd: skip, onInterrupt }, [])
      yield* allowForInput(typeAheadMs)
      editor?.clear()
    })

    return {
      onEvent: (event) => {
        if (streams && event.worker === undefined) {
          if (event.type === "delta") streamed += event.text
          show(event.type === "delta" ? flow.add(event.text, room()) : flow.end(room()))
        }
        const news = progress.observe(event)
        if (news !== undefined) note(news)
      },
      note,
      echo: (text) => note(`\n${said(text, "> ")}`),
      quote,
      end: (answer = "") => {
        show(flow.end(room()))
        if (streams && !streamed.includes(answer.trim())) quote(answer)
        streamed = ""
      },
      read: (keys, earlier) => {
        hasPrompt = true
        return Effect.map(open(keys, earlier), screen.redraw)
      },
      ask: Effect.fnUntraced(function* (question, reminder, prompt) {
        if (editor === undefined) yield* borrowKeyboard
        return yield* Effect.async<string>((resume) => {
          const reply = (text: string): void => {
            asking = undefined
            note(said(text, prompt))
            resume(Effect.succeed(text))
          }
          asking = { question, reminder, prompt, reply, isShown: false }
          onEdit()
          return Effect.sync(() => {
            if (asking?.isShown) editor?.clear()
            asking = undefined
          })
        })
      }, Effect.scoped)
    }
  }
)
