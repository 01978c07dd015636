import * as Effect from "effect/Effect"
import { diffTurn } from "../agent/review.ts"
import { loadSettings } from "../config/Settings.ts"
import { configuredHome, locate } from "./locate.ts"
import { print, remark, report, write } from "./output.ts"
import { block, counted, inline } from "./text.ts"

export interface Input {
  readonly target: string
  readonly turn?: number
  readonly session?: string
  readonly json: boolean
}

const nothingIn = (id: string, turn: number, hasSnapshots: boolean): string =>
  hasSnapshots
    ? `Turn ${turn} of ${id} changed nothing.${turn > 1 ? " --turn names an earlier one." : ""}`
    : `Nothing is recorded for turn ${turn} of ${id}, and snapshots are off.`

export const remarkShared = (shared: ReadonlyArray<string>): Effect.Effect<void> =>
  shared.length === 0
    ? Effect.void
    : remark(
        inline(
          `${counted(shared.length, "file")} changed while another turn's command was running too: ${shared.slice(0, 10).join(", ")}`
        )
      )

export const diff: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const [settings, home] = [yield* loadSettings(), yield* configuredHome]
  const { sessionId, worker } = yield* locate(home, input.target, input.session)
  const { patch, ...found } = yield* diffTurn(settings, home, { sessionId, worker: worker?.row.id, turn: input.turn })
  if (input.json) return yield* report(true, { session: sessionId, ...found, patch: patch.toString() }, [])
  const { files, shared, turn } = found
  if (files.length === 0) return yield* remark(nothingIn(found.worker ?? sessionId, turn, settings.snapshots))
  // A file or a pipe gets the exact bytes, so that the patch applies.
  if (patch.length > 0) yield* process.stdout.isTTY ? print(block(patch.toString()).replace(/\n$/, "")) : write(patch)
  const history = files.filter((file) => /^\.\.\/|(^|\/)\.git(\/|$)/.test(file))
  if (history.length > 0)
    yield* remark(inline(`It also removed history, which undo brings back: ${history.join(", ")}`))
  yield* remarkShared(shared)
})
