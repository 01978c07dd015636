import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import { Agent } from "../agent/Agent.ts"
import { errorResult } from "../delegation/Result.ts"
import { isRootId, rootDir } from "../sessions/Home.ts"
import { newRootId } from "../sessions/roots.ts"
import type { TurnFlags } from "./flags.ts"
import { print, remark, report } from "./output.ts"
import { showProgress } from "./Progress.ts"
import { readWords } from "./stdin.ts"
import { block, jsonLine } from "./text.ts"
import { asOwner, failIfStuck, summary } from "./turns.ts"

interface Input extends TurnFlags {
  readonly session?: string
  readonly json: boolean
  readonly words: ReadonlyArray<string>
}

export const run = (input: Input): Effect.Effect<void, unknown> => {
  const sessionId = input.session ?? newRootId()
  const work = Effect.gen(function* () {
    const agent = yield* Agent
    const prompt = yield* readWords(input.words, "prompt")
    const resumeHint = Effect.when(
      remark(`Continue with: subagent run --session ${sessionId} PROMPT`),
      () => isRootId(sessionId) && existsSync(rootDir(agent.home, sessionId))
    )
    const target = { sessionId, cwd: input.workspace ?? ".", sandbox: input.sandbox }
    const result = yield* Effect.flatMap(showProgress(true), (onEvent) =>
      agent.run({ ...target, prompt, onEvent })
    ).pipe(
      Effect.scoped,
      Effect.onError(() => (input.session === undefined ? resumeHint : Effect.void))
    )
    yield* report(input.json, result, [block(result.answer)])
    yield* remark(summary(result))
    yield* resumeHint
    yield* agent.drain
    return result
  })
  return Effect.tapError(asOwner(work, input), (error) =>
    input.json ? print(jsonLine({ session_id: sessionId, ...errorResult(error) })) : Effect.void
  ).pipe(Effect.flatMap(({ stop }) => failIfStuck(stop)))
}
