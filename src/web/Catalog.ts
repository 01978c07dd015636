import { performance } from "node:perf_hooks"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { clamp } from "effect/Number"
import { askOwner } from "../daemon/client.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import { isPrompt } from "../delegation/Transcript.ts"
import { clip } from "../delegation/text.ts"
import { noUsage } from "../delegation/Usage.ts"
import { within } from "../delegation/within.ts"
import {
  hasSession,
  historyOf,
  type Listed,
  lastActivity,
  listSessions,
  ownerOf,
  readSession
} from "../sessions/browse.ts"
import type { Home } from "../sessions/Home.ts"
import type { Listing, Summary } from "./protocol.ts"

const titleLimit = 200
/** A search of unread sessions answers after this long with what it has. */
const searchMs = 250

/** Two writes can share a file time, so one this recent does not prove that nothing has changed. */
export const isRecent = (activeAt: number): boolean => Math.abs(Date.now() - activeAt) < 1000

/** Starts timing a reading. The result says how long to rest before repeating it, so that it takes a tenth of a core. */
export const pace = (): (() => number) => {
  const before = performance.eventLoopUtilization()
  return () => clamp(performance.eventLoopUtilization(before).active * 10, { minimum: 500, maximum: 5000 })
}

export interface Catalog {
  readonly summary: (id: string) => Effect.Effect<Summary>
  /** The most recently active sessions whose id, title or workspace has `search` in it. */
  readonly list: (search: string, limit: number) => Effect.Effect<Listing, StorageFailed>
}

/** No event marks the start or the end of a root's turn, so its owner is asked. */
const withState: (home: Home, summary: Summary) => Effect.Effect<Summary> = Effect.fnUntraced(
  function* (home, summary) {
    const silent = () => ({
      message: `Its owner, ${home.shared ? "node" : "process"} ${summary.owner}, does not answer.`
    })
    const asked = yield* Effect.either(within(askOwner(home, { type: "status", session_id: summary.id }), 2000, silent))
    if (Either.isLeft(asked)) return { ...summary, problem: asked.left.message }
    const { turns = [], running } = asked.right ?? {}
    const busy = turns.some(({ activity }) => activity === "ask") ? "asking" : "running"
    return {
      ...summary,
      state: running || turns.length > 0 ? busy : "open",
      turn_started_at: turns.find(({ session_id }) => session_id === summary.id)?.started_at
    } satisfies Summary
  }
)

/** Summaries of a home's sessions. One is read again only when its files or its owner have changed. */
export const makeCatalog = (home: Home): Catalog => {
  const known = new Map<string, { readonly summary: Summary; readonly isFinal: boolean; readonly born: number }>()
  const prompts = new Map<string, string | undefined>()
  /** A turn stores something as it starts, so their owners need not be asked again until they have changed. */
  const idle = new WeakSet<Summary>()
  let scan: { readonly listed: ReadonlyArray<Listed>; readonly staleAt: number } | undefined

  const read = Effect.fnUntraced(function* ({ id, activeAt }: Listed) {
    const isFinal = !isRecent(activeAt)
    const session = yield* readSession(home, id)
    const { meta, owner, usage, branch } = session
    if (known.get(id)?.born !== meta.created_at || prompts.get(id) === undefined) {
      const first = (yield* historyOf(session)).find(isPrompt)
      prompts.set(id, first && clip(first.text.trim(), titleLimit))
    }
    const workers = branch.descendants()
    const summary: Summary = {
      id,
      title: prompts.get(id) ?? workers[0]?.row.intent ?? workers[0]?.row.name ?? id,
      active_at: activeAt,
      state: owner === undefined ? "closed" : "open",
      workspace: meta.workspace,
      tier: meta.tier,
      owner,
      usage,
      workers: workers.length
    }
    known.set(id, { summary, isFinal, born: meta.created_at })
    return summary
  })

  const stored = (listed: Listed, isWanted: (known: Summary) => boolean): Effect.Effect<Summary> => {
    const { id, activeAt } = listed
    const last = known.get(id)
    if (last?.isFinal && last.summary.active_at === activeAt && isWanted(last.summary))
      return Effect.succeed(last.summary)
    return Effect.catchAll(read(listed), ({ message: problem }) =>
      Effect.succeed<Summary>({
        id,
        title: id,
        active_at: activeAt,
        state: "damaged",
        problem,
        usage: noUsage,
        workers: 0
      })
    )
  }

  const summary = Effect.fnUntraced(function* (id: string) {
    const owner = yield* Effect.orElseSucceed(ownerOf(home, id), () => undefined)
    const listed = { id, activeAt: lastActivity(home, id) }
    const found = yield* stored(listed, (last) => last.owner === owner)
    if (found.state === "damaged" && !(yield* Effect.orElseSucceed(hasSession(home, id), () => true)))
      return {
        ...found,
        state: "gone",
        problem: "There is no such session. It may have been deleted."
      } satisfies Summary
    if (found.owner === undefined || idle.has(found)) return found
    const asked = yield* withState(home, found)
    if (asked.state === "open" && asked.problem === undefined) idle.add(found)
    return asked
  })

  const newestFirst = Effect.suspend(() => {
    if (scan !== undefined && performance.now() < scan.staleAt) return Effect.succeed(scan.listed)
    const restMs = pace()
    return Effect.tap(listSessions(home), (listed) => {
      scan = { listed, staleAt: performance.now() + restMs() }
      const ids = new Set(listed.map(({ id }) => id))
      for (const id of known.keys()) if (!ids.has(id) && known.delete(id)) prompts.delete(id)
    })
  })

  const list = Effect.fnUntraced(function* (search: string, limit: number) {
    const all = yield* newestFirst
    const wanted = search.trim().toLowerCase()
    const deadline = Date.now() + searchMs
    const ids: Array<string> = []
    let rest: Listing["rest"] = "none"
    for (const listed of all) {
      if (ids.length >= limit || Date.now() > deadline) {
        rest = ids.length >= limit ? "more" : "unsearched"
        break
      }
      const { title = "", workspace = "" } = wanted === "" ? {} : yield* stored(listed, () => true)
      if (`${listed.id}\n${title}\n${workspace}`.toLowerCase().includes(wanted)) ids.push(listed.id)
    }
    const summaries = yield* Effect.forEach(ids, summary, { concurrency: 64 })
    const sessions = summaries.filter(({ state }) => state !== "gone")
    return { home: home.path, total: all.length, sessions, rest }
  })

  return { summary, list }
}
