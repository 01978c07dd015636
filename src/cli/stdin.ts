import { fstatSync } from "node:fs"
import { setImmediate } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { promptLimit } from "../delegation/task.ts"
import { remark } from "./output.ts"
import { Refused } from "./Refused.ts"

const patienceSeconds = 3

/** All of stdin, or enough of it to be refused as too long. */
const readStdin: Effect.Effect<string, Refused> = Effect.tryPromise({
  try: async () => {
    let text = ""
    for await (const chunk of process.stdin.setEncoding("utf8")) {
      text += chunk
      if (text.length > promptLimit) break
    }
    return text.trim()
  },
  catch: (error) => new Refused({ message: `Standard input cannot be read: ${String(error)}` })
})

/** Waits, and then lets the event loop read what has come. In a process that was held up, a timer fires before that. */
export const allowForInput = (millis: number): Effect.Effect<void> =>
  Effect.zipRight(
    Effect.sleep(millis),
    Effect.promise(() => setImmediate())
  )

/**
 * A pipe may have been inherited from something that never writes to it or closes it. Node gives every child a socket,
 * input or none, so that is read only if something is already there.
 */
const readIfOffered: Effect.Effect<string, Refused> = Effect.gen(function* () {
  const stdin = fstatSync(0)
  if (!stdin.isFIFO() && !stdin.isFile() && !stdin.isSocket()) return ""
  const isReady = Effect.async<boolean>((resume) => {
    for (const event of ["readable", "end"]) process.stdin.once(event, () => resume(Effect.succeed(true)))
  })
  const patience = allowForInput(stdin.isSocket() ? 1 : patienceSeconds * 1000)
  if (yield* Effect.race(isReady, Effect.as(patience, false))) return yield* readStdin
  process.stdin.destroy()
  const gaveUp = `Nothing came on stdin in ${patienceSeconds}s, so it is left out. To wait for it, give - as the last argument.`
  if (!stdin.isSocket()) yield* remark(gaveUp)
  return ""
})

/** The words, then whatever was piped in. With no words, or `-` as the last, it waits for stdin to end. */
export const readWords: (words: ReadonlyArray<string>, noun: string) => Effect.Effect<string, Refused> =
  Effect.fnUntraced(function* (words, noun) {
    const hasDash = words.at(-1) === "-"
    const piped = yield* hasDash || (words.length === 0 && !process.stdin.isTTY) ? readStdin : readIfOffered
    const text = [(hasDash ? words.slice(0, -1) : words).join(" "), piped].filter(Boolean).join("\n\n")
    if (text.trim() !== "") return text
    return yield* new Refused({ message: `There is no ${noun}. Give it as an argument, or on stdin.` })
  })
