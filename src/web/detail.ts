import * as Effect from "effect/Effect"
import type { Agent } from "../agent/Agent.ts"
import { diffTurn, type Subject } from "../agent/review.ts"
import { unknownWorker } from "../delegation/lookup.ts"
import { asItStands } from "../delegation/Result.ts"
import { isPrompt } from "../delegation/Transcript.ts"
import { historyOf, latestTurn, mailOf, outcomeOf, readSession, stepsOf, workerIn } from "../sessions/browse.ts"
import type { Home } from "../sessions/Home.ts"
import type { Changes, Detail } from "./protocol.ts"

const patchLimit = 4_000_000

export const detailOf = Effect.fnUntraced(function* (home: Home, { sessionId, worker: address }: Subject) {
  const session = yield* readSession(home, sessionId)
  const worker = address === undefined ? undefined : workerIn(session, address)
  if (address !== undefined && worker === undefined)
    return yield* unknownWorker(address, session.branch.workers.values())
  const [steps, mail] = [yield* stepsOf(worker ?? session), yield* mailOf(worker ?? session)]
  if (worker === undefined) {
    const history = yield* historyOf(session)
    const turn = history.filter(isPrompt).length
    return { turn, ...latestTurn(history), outcome: undefined, steps, mail } satisfies Detail
  }
  const ended = yield* outcomeOf(worker)
  const outcome = ended && { ...asItStands(ended, worker.row.merge), answer: "", output: undefined }
  return { turn: worker.row.turn, prompt: undefined, answer: ended?.answer, outcome, steps, mail } satisfies Detail
})

export const changesOf = Effect.fnUntraced(function* ({ settings, home }: Agent["Type"], subject: Subject) {
  const { turn, files, shared, undone, ...diff } = yield* diffTurn(settings, home, subject)
  const text = (yield* diff.patch("readable")).toString()
  const patch = text.length > patchLimit ? undefined : text
  return { turn, files, shared, undone, patch, has_snapshots: settings.snapshots } satisfies Changes
})
