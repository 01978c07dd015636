import * as Effect from "effect/Effect"
import { diffTurn } from "../agent/review.ts"
import { loadSettings, type Settings } from "../config/Settings.ts"
import type { Targeted } from "./flags.ts"
import { homeFor, locate } from "./locate.ts"
import { print, remark, report, write } from "./output.ts"
import { block, counted, inline, style } from "./text.ts"

interface Input extends Targeted {
  readonly turn?: number
}

type Diff = Effect.Effect.Success<ReturnType<typeof diffTurn>>

export const sharedRemarks = (shared: ReadonlyArray<string>): ReadonlyArray<string> => {
  const files = counted(shared.length, "file")
  const line = `${files} changed while another turn's command was running too: ${shared.slice(0, 10).join(", ")}`
  return shared.length === 0 ? [] : [inline(line)]
}

/** What the patch does not say. `earlier` is how the person would name another turn. */
export const diffRemarks = (
  { snapshots }: Settings,
  sessionId: string,
  diff: Diff,
  earlier: string
): ReadonlyArray<string> => {
  const { files, shared, turn, worker = sessionId } = diff
  if (files.length === 0 && !snapshots)
    return [`Nothing is recorded for turn ${turn} of ${worker}, and snapshots are off.`]
  if (files.length === 0)
    return [`Turn ${turn} of ${worker} changed nothing.${turn > 1 ? ` ${earlier} names an earlier one.` : ""}`]
  const history = files.filter((file) => /^\.\.\/|(^|\/)\.git(\/|$)/.test(file))
  const removed = inline(`It also removed history, which undo brings back: ${history.join(", ")}`)
  return [...(history.length === 0 ? [] : [removed]), ...sharedRemarks(shared)]
}

const paints: Readonly<Record<string, (line: string) => string>> = { "+": style.green, "-": style.red, "@": style.cyan }

/** Git writes a name's bytes in octal unless they are ASCII. */
const withNames = (patch: string): string =>
  patch.replace(/^(?:diff --git|---|\+\+\+) "[ab]\/.*/gm, (header) =>
    header.replace(/(?:\\[23][0-7]{2})+/g, (name) =>
      Buffer.from(
        name
          .split("\\")
          .slice(1)
          .map((octal) => Number.parseInt(octal, 8))
      ).toString()
    )
  )

/** A patch as safe text. */
export const paintPatch = (patch: Buffer): string =>
  block(withNames(patch.toString()))
    .replace(/\n$/, "")
    .replace(/^(?:diff |[-+@]).*/gm, (line) => (paints[line.charAt(0)] ?? style.bold)(line))

export const diff: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const settings = yield* loadSettings()
  const home = yield* homeFor(settings)
  const { sessionId, worker } = yield* locate(home, input.target, input.session)
  const found = yield* diffTurn(settings, home, { sessionId, worker: worker?.row.id, turn: input.turn })
  // A file or a pipe gets the exact bytes, so that the patch applies.
  const isForReading = process.stdout.isTTY && !input.json
  const patch = yield* found.patch(isForReading ? "readable" : "exact")
  if (input.json) return yield* report(true, { session: sessionId, ...found, patch: patch.toString() }, [])
  if (patch.length > 0) yield* isForReading ? print(paintPatch(patch)) : write(patch)
  yield* Effect.forEach(diffRemarks(settings, sessionId, found, "--turn"), remark)
})
