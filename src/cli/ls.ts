import * as Effect from "effect/Effect"
import { isActive } from "../delegation/Worker.ts"
import { type Listed, lastActivity, listSessions, readSession } from "../sessions/browse.ts"
import type { Home } from "../sessions/Home.ts"
import { configuredHome, requireSession } from "./locate.ts"
import { remark, report } from "./output.ts"
import { Refused } from "./Refused.ts"
import { counted, inline } from "./text.ts"
import { sessionData, sessionLine, treeLines } from "./views.ts"

const defaultSessions = 20
const defaultWorkers = 10

interface Input {
  readonly session: string | undefined
  readonly limit?: number
  readonly all: boolean
  readonly json: boolean
}

/** The text has a session's latest workers and all its active ones. The data has every one. */
const describe = (home: Home, { id, activeAt }: Listed, maxWorkers: number) =>
  Effect.match(readSession(home, id), {
    onFailure: ({ _tag, message }) => ({
      data: { id, active_at: activeAt, error: _tag, message },
      lines: [`${id}  damaged  ${inline(message)}`]
    }),
    onSuccess: (session) => {
      const shown = session.workers.filter(({ row }, index, all) => isActive(row) || all.length - index <= maxWorkers)
      const hidden = session.workers.length - shown.length
      const more = hidden === 0 ? [] : [`├ … ${counted(hidden, "earlier worker")}: subagent ls ${id}`]
      return {
        data: sessionData(session, activeAt),
        lines: [sessionLine(session, activeAt), ...more, ...treeLines(shown)]
      }
    }
  })

export const ls: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const { session, all, json, limit = all ? Infinity : defaultSessions } = input
  if (limit < 1) return yield* new Refused({ message: "--limit must be 1 or more. For no limit, use --all." })
  const home = yield* configuredHome
  const listed = yield* session === undefined
    ? listSessions(home)
    : Effect.map(requireSession(home, session), () => [{ id: session, activeAt: lastActivity(home, session) }])
  const maxWorkers = all || session !== undefined ? Infinity : defaultWorkers
  const described = yield* Effect.forEach(listed.slice(0, limit), (entry) => describe(home, entry, maxWorkers))
  if (listed.length === 0 && !json) return yield* remark(`There are no sessions in ${inline(home.path)}.`)
  yield* report(
    json,
    described.map(({ data }) => data),
    described.flatMap(({ lines }) => lines)
  )
  if (listed.length > limit) yield* remark(`These are the newest ${limit} of ${listed.length}. --all lists every one.`)
})
