import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import { askOwner } from "../daemon/client.ts"
import { checkModel } from "../model/Model.ts"
import { ownerOf } from "../sessions/browse.ts"
import { failIfStuck } from "./closing.ts"
import { showProgress } from "./Display.ts"
import type { HostFlags } from "./flags.ts"
import { asOwner } from "./host.ts"
import { configuredHome, type FoundWorker, findWorker } from "./locate.ts"
import { remark, report } from "./output.ts"
import { Refused } from "./Refused.ts"
import { readWords } from "./stdin.ts"
import { sentLine, steer } from "./steer.ts"
import { block } from "./text.ts"

interface Input extends HostFlags {
  readonly worker: string
  readonly words: ReadonlyArray<string>
  readonly trigger: boolean
  readonly session?: string
  readonly json: boolean
}

const sendHere = Effect.fnUntraced(function* ({ sessionId, worker }: FoundWorker, message: string, input: Input) {
  const { trigger, json } = input
  const agent = yield* Agent
  if (trigger) yield* checkModel(agent.settings, worker.row.model ?? agent.settings.model)
  const { sent, outcome } = yield* Effect.scoped(
    Effect.gen(function* () {
      yield* agent.listen(sessionId, yield* showProgress(false))
      return yield* steer(agent, { sessionId }, { to: worker.row.id, message, trigger }, () => Effect.void)
    })
  )
  if (outcome === undefined) return yield* report(json, sent, [sentLine(sent)])
  if (json || outcome.answer !== undefined) yield* report(json, { ...sent, outcome }, [block(outcome.answer ?? "")])
  if ("error" in outcome) return yield* new Refused({ message: outcome.message })
  if (outcome.stop !== "answered") yield* remark(`Stopped (${outcome.stop}), so the answer may be incomplete.`)
  yield* failIfStuck(outcome.stop)
  yield* agent.drain
})

export const send: (input: Input) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const home = yield* configuredHome
  const found = yield* findWorker(home, input.worker, input.session)
  const message = yield* readWords(input.words, "message")
  const { id } = found.worker.row
  if (input.sandbox !== undefined && (yield* ownerOf(home, found.sessionId)) !== undefined) {
    return yield* new Refused({
      message: `--sandbox cannot apply, because another process owns session ${found.sessionId}. Leave it out to use that process's tier.`
    })
  }
  const reply = yield* askOwner(home, {
    type: "send",
    session_id: found.sessionId,
    to: id,
    message,
    trigger: input.trigger
  })
  if (reply === undefined) return yield* asOwner(sendHere(found, message, input), input)
  const sent = { id, status: reply.status, triggered: reply.triggered, pending: reply.pending }
  const next = sent.triggered ? [`It runs in the session's owner. See it with: subagent show --follow ${id}`] : []
  yield* report(input.json, sent, [sentLine(sent), ...next])
})
