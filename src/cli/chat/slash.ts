import * as Effect from "effect/Effect"
import type { Agent } from "../../agent/Agent.ts"
import { applyChange, diffTurn, undoTurn } from "../../agent/review.ts"
import { readSession } from "../../sessions/browse.ts"
import { appliedLines } from "../apply.ts"
import type { Display } from "../Display.ts"
import { diffRemarks, paintPatch } from "../diff.ts"
import { Refused } from "../Refused.ts"
import type { Session } from "../session.ts"
import { sentLine, steer } from "../steer.ts"
import { undoLines, undoRemarks } from "../undo.ts"
import { outcomeLines, treeLines } from "../views.ts"

export interface Slash {
  readonly name: string
  readonly worker: string | undefined
  readonly message: string | undefined
}

/** A path such as `/etc/hosts` starts a prompt, not a command. */
export const parseSlash = (line: string): Slash | undefined => {
  const [, name, worker, message] = /^\/([a-z]+)(?:\s+(\S+)(?:\s+(.+))?)?$/s.exec(line) ?? []
  return name === undefined ? undefined : { name, worker, message }
}

const help = `/send WORKER MESSAGE   steer a running worker, or give an idle one a follow-up
/cancel WORKER         stop one worker, and let the turn go on
/ls                    list the workers
/diff [WORKER] [TURN]  show what the latest turn changed, or that one
/undo [WORKER] [TURN]  reverse it and keep later edits, or bring it back
/apply [WORKER]        merge the latest change that is held, or that one
/quit                  leave, as Ctrl-D does
Esc cancels the turn, or else what runs in the background.
A prompt sent during a turn waits for it.
Alt-Enter, or \\ then Enter, adds a line.`

/** `[WORKER] [TURN]`, or nothing if it is anything else. */
const subjectOf = ({ worker = "", message = "" }: Slash) => {
  const found = /^(?:(?!\d+ )(\S+) )?(\d+)? ?$/.exec(`${worker} ${message}`)
  return found && { worker: found[1], turn: found[2] === undefined ? undefined : Number(found[2]) }
}

/** Runs any command but `/quit`. */
export const runSlash: (
  agent: Agent["Type"],
  target: Session,
  slash: Slash,
  display: Display
) => Effect.Effect<void, { readonly message: string }> = Effect.fnUntraced(function* (agent, target, slash, display) {
  const { name, worker, message } = slash
  const { sessionId } = target
  const say = (...lines: ReadonlyArray<string>): void => display.note(lines.join("\n"))
  const subject = subjectOf(slash)

  if (name === "send" && worker !== undefined && message !== undefined) {
    const args = { to: worker, message, trigger: true }
    const { outcome } = yield* steer(agent, target, args, (sent) => Effect.sync(() => say(sentLine(sent))))
    if (outcome !== undefined) say(...outcomeLines(outcome))
  } else if (name === "cancel" && worker !== undefined) {
    const { id, status } = yield* agent.use(target, ({ id }, delegation) => delegation.cancel(id, worker))
    say(`${id} is ${status}.`)
  } else if (name === "ls") {
    const { workers } = yield* agent.use(target, ({ id }) => readSession(agent.home, id))
    say(treeLines(workers).join("\n") || "There are no workers yet.")
  } else if (name === "diff" && subject !== null) {
    const diff = yield* diffTurn(agent.settings, agent.home, { sessionId, ...subject })
    const patch = yield* diff.patch("readable")
    say(...(patch.length === 0 ? [] : [paintPatch(patch)]), ...diffRemarks(agent.settings, sessionId, diff, "/diff N"))
  } else if (name === "undo" && subject !== null) {
    const undone = yield* Effect.catchTag(
      undoTurn(agent, { sessionId, ...subject }),
      "NotPermitted",
      () =>
        new Refused({
          message: `That turn is still running. Stop it first with ${subject.worker ? `/cancel ${subject.worker}` : "Esc"}.`
        })
    )
    say(...undoLines(agent.settings, sessionId, undone, "/undo N"), ...undoRemarks(undone))
  } else if (name === "apply" && message === undefined) {
    say(...(yield* appliedLines(yield* applyChange(agent, { sessionId, worker }), "/")))
  } else if (name === "help") say(help)
  else return yield* new Refused({ message: `The commands are:\n${help}` })
})
