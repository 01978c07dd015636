import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as FiberSet from "effect/FiberSet"
import * as Queue from "effect/Queue"
import { Agent } from "../../agent/Agent.ts"
import type { Target } from "../../agent/enter.ts"
import { checkModel } from "../../model/Model.ts"
import { newRootId } from "../../sessions/roots.ts"
import type { TurnFlags } from "../flags.ts"
import { isTerminal, remark } from "../output.ts"
import { Progress } from "../Progress.ts"
import { Refused } from "../Refused.ts"
import { type Row, widthOn } from "../Screen.ts"
import { complaint, counted, inline } from "../text.ts"
import { asOwner, summary } from "../turns.ts"
import { plainDisplay, terminalDisplay } from "./Display.ts"
import { type Editor, makeEditor } from "./Editor.ts"
import { parseSlash, runSlash } from "./slash.ts"

interface Input extends TurnFlags {
  readonly session?: string
}

const isQuit = (line: string): boolean => line === "/quit" || line === "/exit"

/** Takes lines until the input ends, and returns how many of them failed. */
const converse = Effect.fnUntraced(function* (
  agent: Agent["Type"],
  target: Target & { readonly sessionId: string },
  terminal: boolean
) {
  const { sessionId } = target
  const progress = new Progress()
  const waiting = yield* Queue.unbounded<string>()
  let editor: Editor | undefined
  let failures = 0

  const footer = (maxRows: number): ReadonlyArray<Row> => {
    const tree = progress.tree(maxRows - 2, agent.running.has(sessionId))
    const hint = { text: "Esc cancels · /send WORKER MESSAGE · /cancel WORKER", dim: true }
    return [...tree, ...(tree.length > 0 ? [hint] : []), ...(editor ? [editor.row(widthOn(process.stdout))] : [])]
  }
  const display = terminal ? yield* terminalDisplay(progress, footer) : plainDisplay(progress)
  yield* agent.listen(sessionId, display.onEvent)
  const jobs = yield* FiberSet.make<void, never>()
  const start = yield* FiberSet.runtime(jobs)()

  const turn = (prompt: string) =>
    Effect.suspend(() => {
      progress.restart()
      return agent.run({ ...target, prompt })
    }).pipe(
      Effect.onError(() => Effect.sync(() => display.end(undefined))),
      Effect.onInterrupt(() => Effect.sync(() => display.note("Cancelled. The conversation is kept."))),
      Effect.map((result) => {
        display.end(result.answer)
        display.note(summary(result))
      })
    )

  const handle = (line: string): Effect.Effect<void> => {
    const slash = parseSlash(line)
    display.echo(line)
    const work = slash === undefined ? turn(line) : runSlash(agent, target, slash, display.note)
    return Effect.catchAll(work, ({ message }) =>
      Effect.sync(() => {
        failures += 1
        display.note(complaint(message))
      })
    )
  }

  const cancel = (): void => {
    // Taking from an unbounded queue without waiting is synchronous.
    for (const line of Effect.runSync(Queue.takeAll(waiting))) display.note(`Not sent: ${inline(line)}`)
    for (const job of jobs) job.unsafeInterruptAsFork(FiberId.none)
  }
  const quit = (): void => {
    if (terminal) cancel()
    waiting.unsafeOffer("/quit")
  }

  editor = yield* makeEditor(terminal, {
    onLine: (line) => {
      if (isQuit(line)) return quit()
      // A pipe can be far ahead of the conversation, so its commands wait their turn unless their worker is running.
      const slash = parseSlash(line)
      if (slash !== undefined && (terminal || progress.isRunning(slash.worker))) return void start(handle(line))
      if (terminal && agent.running.has(sessionId)) display.note(`Next: ${inline(line)}`)
      waiting.unsafeOffer(line)
    },
    onEscape: cancel,
    onInterrupt: () => (Array.from(jobs).length > 0 ? cancel() : process.kill(process.pid, "SIGINT")),
    onEnd: quit,
    onEdit: display.redraw
  })
  display.redraw()

  for (let line = yield* waiting.take; !isQuit(line); line = yield* waiting.take)
    yield* Fiber.await(start(handle(line)))
  yield* FiberSet.awaitEmpty(jobs)
  return failures
}, Effect.scoped)

export const chat = (input: Input): Effect.Effect<void, unknown> =>
  asOwner(
    Effect.gen(function* () {
      const agent = yield* Agent
      const terminal = process.stdin.isTTY && isTerminal(process.stdout)
      const sessionId = input.session ?? newRootId()
      yield* checkModel(agent.settings, agent.settings.model)
      const target = { sessionId, cwd: input.workspace ?? ".", sandbox: input.sandbox }
      // Listing also settles the workers that a crash left running, before `/ls` can show them.
      const { workspace, tier } = yield* agent.use(target, (session, { list }) => Effect.as(list(session.id), session))
      yield* remark(inline(`Session ${sessionId} in ${workspace}, ${tier}. /help lists the commands.`))
      const failures = yield* Effect.ensuring(
        converse(agent, target, terminal),
        remark(`Continue with: subagent chat --session ${sessionId}`)
      )
      yield* agent.drain
      if (failures > 0 && !terminal) return yield* new Refused({ message: `${counted(failures, "line")} failed.` })
    }),
    input
  )
