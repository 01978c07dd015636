import * as Effect from "effect/Effect"
import { Refused } from "./Refused.ts"
import { jsonLine } from "./text.ts"

/** Whether the cursor can be moved on this stream. */
export const isTerminal = (stream: NodeJS.WriteStream): boolean => stream.isTTY && process.env.TERM !== "dumb"

/** Safe text, with its colours only where they are wanted. Inverse video stays, since it is the cursor. */
export const paintedFor = (stream: NodeJS.WriteStream, text: string): string =>
  isTerminal(stream) && !process.env.NO_COLOR ? text : text.replace(/[^\P{Cc}\n\t]\[(?!2?7m)\d+m/gu, "")

/** Writes to stdout. False means that the reader has left, as `head` does. */
export const write = (data: string | Buffer): Effect.Effect<boolean, Refused> =>
  Effect.async((resume) => {
    process.stdout.write(data, (error?: NodeJS.ErrnoException | null) =>
      resume(
        !error || error.code === "EPIPE"
          ? Effect.succeed(!error)
          : new Refused({ message: `The output could not be written: ${error.message}` })
      )
    )
  })

/** Writes a line of safe text to stdout. */
export const print = (text: string): Effect.Effect<boolean, Refused> => write(paintedFor(process.stdout, `${text}\n`))

/** Prints data as JSON, or else as lines of safe text. */
export const report = (json: boolean, data: unknown, lines: ReadonlyArray<string>): Effect.Effect<void, Refused> =>
  Effect.asVoid(print(json ? jsonLine(data) : lines.join("\n")))

/** Writes a line of safe text to stderr. */
export const remarkNow = (text: string): void => void process.stderr.write(paintedFor(process.stderr, `${text}\n`))

export const remark = (text: string): Effect.Effect<void> => Effect.sync(() => remarkNow(text))
