import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Home } from "../sessions/Home.ts"
import { parseLine } from "../telemetry/line.ts"
import { type LogFilter, readLogs } from "../telemetry/readLogs.ts"
import { configuredHome, isWorkerId, type LocateError, locate } from "./locate.ts"
import { print, remark } from "./output.ts"
import { inline, jsonLine } from "./text.ts"

interface Input {
  readonly target: string | undefined
  readonly session?: string
  readonly follow: boolean
  readonly json: boolean
}

/** Lines outlive what they are about, so a worker's id, a slot's id and `--session` are not looked up. */
const filterOf = (home: Home, { target, session }: Input): Effect.Effect<LogFilter, LocateError> => {
  if (target === undefined || isWorkerId(target)) return Effect.succeed({ worker: target, session })
  if (/^sub-.+-\d$/.test(target) && session === undefined) return Effect.succeed({ session: target })
  return Effect.map(locate(home, target, session), (found) => ({
    worker: found.worker?.row.id,
    session: found.sessionId
  }))
}

export const logs: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const home = yield* configuredHome
  const batches = yield* readLogs({ home: home.path, filter: yield* filterOf(home, input), follow: input.follow }).pipe(
    Stream.map((line) => (input.json ? jsonLine(parseLine(line)) : inline(line))),
    Stream.chunks,
    Stream.filter(Chunk.isNonEmpty),
    Stream.mapEffect((lines) => print(Chunk.join(lines, "\n"))),
    Stream.takeUntil((hasReader) => !hasReader),
    Stream.runCount
  )
  if (batches === 0) yield* remark("No line of the log matches.")
})
