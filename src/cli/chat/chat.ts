import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as FiberSet from "effect/FiberSet"
import * as Queue from "effect/Queue"
import { Agent } from "../../agent/Agent.ts"
import { isPrompt } from "../../delegation/Transcript.ts"
import { checkModel } from "../../model/Model.ts"
import { historyOf, readSession } from "../../sessions/browse.ts"
import { closing } from "../closing.ts"
import { openTerminal, plainDisplay } from "../Display.ts"
import { asOwner } from "../host.ts"
import { isTerminal, remark } from "../output.ts"
import { Progress } from "../Progress.ts"
import { attend } from "../questions.ts"
import { Refused } from "../Refused.ts"
import { chooseSession, type Session, type SessionFlags } from "../session.ts"
import type { Keys } from "../terminal/Editor.ts"
import { complaint, counted, inline, style } from "../text.ts"
import { reportBackground } from "./background.ts"
import { recap } from "./recap.ts"
import { parseSlash, runSlash } from "./slash.ts"

const isQuit = (line: string): boolean => line === "/quit" || line === "/exit"

const readPipe = ({ onMessage, onEnd }: Keys) =>
  Effect.acquireRelease(
    Effect.sync(() =>
      createInterface({ input: process.stdin, crlfDelay: Infinity })
        .on("line", (line) => onMessage(line.trim()))
        .on("close", onEnd)
        .on("error", onEnd)
    ),
    (lines) => Effect.sync(() => lines.close())
  )

/** Takes lines until the input ends, and returns how many of them failed. */
const converse = Effect.fnUntraced(function* (agent: Agent["Type"], target: Session, isInteractive: boolean) {
  const { sessionId } = target
  const progress = new Progress()
  const waiting = yield* Queue.unbounded<string>()
  const isTurning = (): boolean => agent.running.has(sessionId)
  const terminal = isInteractive
    ? yield* openTerminal({ stream: process.stdout, progress, isTurning, streams: true })
    : undefined
  const display = terminal ?? plainDisplay(progress)
  let failures = 0

  yield* agent.listen(sessionId, display.onEvent)
  const jobs = yield* FiberSet.make<void, never>()
  const start = yield* FiberSet.runtime(jobs)()

  const hasJobs = (): boolean => Array.from(jobs).length > 0

  const turn = (prompt: string) =>
    Effect.suspend(() => {
      const since = Date.now()
      progress.restart()
      return agent.run({ ...target, prompt, leavesBackground: isInteractive }).pipe(
        Effect.onError(() => Effect.sync(() => display.end())),
        Effect.onInterrupt(() => Effect.sync(() => display.note("Cancelled. The conversation is kept."))),
        Effect.tap(({ answer }) => display.end(answer)),
        Effect.flatMap((result) => Effect.map(closing(agent, result, since, "/"), display.note))
      )
    })

  const handle = (line: string): Effect.Effect<void> => {
    const slash = parseSlash(line)
    display.echo(line)
    const work = slash === undefined ? turn(line) : runSlash(agent, target, slash, display)
    return Effect.catchAll(work, ({ message }) =>
      Effect.sync(() => {
        failures += 1
        display.note(style.red(complaint(message)))
      })
    )
  }

  const cancel = (): void => {
    // Taking from an unbounded queue without waiting is synchronous.
    for (const line of Effect.runSync(Queue.takeAll(waiting))) display.note(`Not sent: ${inline(line)}`)
    if (hasJobs()) for (const job of jobs) job.unsafeInterruptAsFork(FiberId.none)
    else start(Effect.asVoid(agent.cancel(sessionId)))
  }
  const quit = (): void => {
    if (terminal) cancel()
    waiting.unsafeOffer("/quit")
  }

  const keys: Keys = {
    onMessage: (line) => {
      if (line === "") return
      if (isQuit(line)) return quit()
      // A pipe can be far ahead of the conversation, so its commands wait their turn unless their worker is running.
      const slash = parseSlash(line)
      if (slash !== undefined && (terminal || progress.isRunning(slash.worker))) return void start(handle(line))
      if (terminal && isTurning()) display.note(style.dim(`Next: ${inline(line)}`))
      waiting.unsafeOffer(line)
    },
    onEscape: cancel,
    onInterrupt: () => (hasJobs() || progress.hasWorkers ? cancel() : process.kill(process.pid, "SIGINT")),
    onEnd: quit
  }
  if (terminal === undefined) yield* readPipe(keys)
  else {
    const history = yield* historyOf(yield* readSession(agent.home, sessionId))
    recap(history, terminal)
    yield* attend(agent, sessionId, Effect.succeed(terminal), progress)
    yield* reportBackground(agent, sessionId, terminal)
    yield* terminal.read(
      keys,
      history.filter(isPrompt).map(({ text }) => text)
    )
  }

  for (let line = yield* waiting.take; !isQuit(line); line = yield* waiting.take)
    yield* Fiber.await(start(handle(line)))
  yield* FiberSet.awaitEmpty(jobs)
  if (terminal) yield* agent.cancel(sessionId)
  return failures
}, Effect.scoped)

export const chat: (input: SessionFlags) => Effect.Effect<void, unknown> = Effect.fnUntraced(function* (input) {
  const agent = yield* Agent
  const isInteractive = process.stdin.isTTY && isTerminal(process.stdout)
  yield* checkModel(agent.settings, agent.settings.model)
  const target = yield* chooseSession(agent.home, input)
  const { sessionId } = target
  // Listing also settles the workers that a crash left running, before `/ls` can show them.
  const { workspace, tier } = yield* agent.use(target, (session, { list }) => Effect.as(list(session.id), session))
  yield* remark(inline(`Session ${sessionId} in ${workspace}, ${tier}. /help lists the commands.`))
  const failures = yield* Effect.ensuring(
    converse(agent, target, isInteractive),
    remark(`Continue with: subagent chat --session ${sessionId}`)
  )
  yield* agent.drain
  if (failures > 0 && !isInteractive) return yield* new Refused({ message: `${counted(failures, "line")} failed.` })
}, asOwner)
