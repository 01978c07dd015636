import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Agent } from "../agent/Agent.ts"
import type { Event, Listener } from "../delegation/Event.ts"
import { errorResult, type Tagged } from "../delegation/Result.ts"
import { hasSession } from "../sessions/browse.ts"
import { closing, failIfStuck } from "./closing.ts"
import { openTerminal, plainDisplay } from "./Display.ts"
import { asOwner } from "./host.ts"
import { isTerminal, print, remark, report } from "./output.ts"
import { Progress } from "./Progress.ts"
import { attend } from "./questions.ts"
import { chooseSession, type Session, type SessionFlags } from "./session.ts"
import { readWords } from "./stdin.ts"
import { block, jsonLine, style } from "./text.ts"

interface Input extends SessionFlags {
  readonly json: boolean
  readonly words: ReadonlyArray<string>
}

/** What draws on a terminal takes a while to load, so the first request goes ahead of it. */
const headStart = "100 millis"

/** One turn, shown on stderr. With `streams`, its answer is shown there too. */
const watchTurn = Effect.fnUntraced(function* (
  agent: Agent["Type"],
  target: Session,
  prompt: string,
  streams: boolean
) {
  const [stream, progress] = [process.stderr, new Progress()]
  if (!isTerminal(stream)) return yield* agent.run({ ...target, prompt, onEvent: plainDisplay(progress).onEvent })

  const missed: Array<Event> = []
  let show: Listener = (event) => void missed.push(event)
  const terminal = yield* openTerminal({ stream, progress, isTurning: () => true, streams }).pipe(
    Effect.tap(({ onEvent }) => {
      show = onEvent
      for (const event of missed.splice(0)) onEvent(event)
    }),
    Effect.delay(headStart),
    Effect.fork,
    Effect.map(Fiber.join)
  )
  const end = (answer?: string) => Effect.map(terminal, ({ end }) => end(answer))
  if (process.stdin.isTTY && !process.stdin.readableEnded) yield* attend(agent, target.sessionId, terminal, progress)
  return yield* agent.run({ ...target, prompt, onEvent: (event) => show(event) }).pipe(
    Effect.onError(() => end()),
    Effect.tap(({ answer }) => end(answer))
  )
}, Effect.scoped)

export const run = (input: Input): Effect.Effect<void, unknown> => {
  let sessionId = input.session
  const work = Effect.gen(function* () {
    const agent = yield* Agent
    const prompt = yield* readWords(input.words, "prompt")
    const target = yield* chooseSession(agent.home, input)
    sessionId = target.sessionId
    const resumeHint = Effect.whenEffect(
      remark(style.dim(`Continue with: subagent run --session ${sessionId} PROMPT`)),
      Effect.orElseSucceed(hasSession(agent.home, sessionId), () => false)
    )
    const streams = !input.json && isTerminal(process.stdout) && isTerminal(process.stderr)
    const since = Date.now()
    const result = yield* Effect.onError(watchTurn(agent, target, prompt, streams), () =>
      input.session === undefined ? resumeHint : Effect.void
    )
    if (!streams) yield* report(input.json, result, [block(result.answer)])
    yield* remark(yield* closing(agent, result, since, "subagent "))
    yield* resumeHint
    yield* agent.drain
    return result
  })
  return Effect.tapError(asOwner(work, input), (error: Tagged) =>
    input.json ? print(jsonLine({ session_id: sessionId, ...errorResult(error) })) : Effect.void
  ).pipe(Effect.flatMap(({ stop }) => failIfStuck(stop)))
}
