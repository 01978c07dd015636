import * as Effect from "effect/Effect"
import { applyChange, undoTurn } from "../../src/agent/review.ts"
import type { Tier } from "../../src/index.ts"
import { Reply } from "../../src/testing/index.ts"
import { type Move, makeProject } from "./project.ts"

/** Ends a child's reply, so that the moves after it answer what the runtime says next. */
export const answer = Reply.text("Done.")

export const delegate = (args: object = {}) => Reply.call("subagent", { prompt: "job", isolation: "worktree", ...args })

/** A project whose root delegates to isolated children, one at a time. */
export const makeIsolated = Effect.fnUntraced(function* (setup: string, env: Record<string, string> = {}) {
  const project = yield* makeProject(setup, env)
  const { agent, moves, workspace } = project
  return {
    ...project,
    /** Gives the result, or the error as a model reads it. */
    isolated: (planned: ReadonlyArray<Move>, args: object = {}, sandbox?: Tier, sessionId = "s") =>
      agent.use({ sessionId, cwd: workspace, sandbox }, (_, delegation) =>
        Effect.gen(function* () {
          moves.splice(0, Infinity, ...planned)
          project.heard.length = 0
          const [subagent] = yield* delegation.tools(sessionId)
          const result = yield* subagent!.call({ prompt: "job", isolation: "worktree", ...args })
          yield* delegation.drain(sessionId)
          return JSON.parse(JSON.stringify(result))
        })
      ),
    patch: (worker: string) => Effect.map(project.diff(worker), ({ patch }) => patch),
    apply: (worker?: string) => applyChange(agent, { sessionId: "s", worker }),
    undo: (worker: string) => undoTurn(agent, { sessionId: "s", worker }),
    /** What the runtime has said to models. */
    remarks: () => [
      ...new Set(
        project.model.requests.flatMap(({ messages }) =>
          messages.map(({ text }) => text).filter((text) => text.startsWith("[Runtime]"))
        )
      )
    ]
  }
})
