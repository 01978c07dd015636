import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { Delegation } from "../delegation/Delegation.ts"
import { ChildCancelled, NotPermitted } from "../delegation/errors.ts"
import { forModel, type Outcome, type Tagged } from "../delegation/Result.ts"
import type { ToolResult } from "../delegation/Tool.ts"
import type { SubagentArguments } from "../delegation/task.ts"
import { toolDefinitions } from "../delegation/tools.ts"
import { aborted, type Gate, makeGate, valueOf } from "./Gate.ts"
import { makeParents, type Parents, type SubagentOptions } from "./Parents.ts"
import { type CallOptions, type Tool, toolOf } from "./Turn.ts"

/** `parentId` is your own id for the session that calls, or the `session.id` of a turn that is running. */
export interface Subagent {
  /** Delegates one job. It resolves with the JSON that a model gets: a result, or `error` and `message`. */
  readonly run: (parentId: string, args: SubagentArguments, options?: CallOptions) => Promise<Outcome>
  /** The five tools, bound to one parent. Nothing is stored until one is called. */
  readonly tools: (parentId: string) => ReadonlyArray<Tool>
  /** Takes the outcomes of the turns that a parent triggered with `subagent_send`, as text for its model. */
  readonly takeMessages: (parentId: string) => Promise<ReadonlyArray<string>>
  /** Waits for the children and reflections of one parent, or of all. */
  readonly drain: (parentId?: string) => Promise<void>
  /** Stops them and waits, and lets other processes have the parent. Its workers stay stored. */
  readonly close: (parentId: string) => Promise<void>
  /** Closes a parent and deletes its workers. */
  readonly remove: (parentId: string) => Promise<void>
  /** Closes every parent, and refuses later calls. */
  readonly dispose: () => Promise<void>
  readonly [Symbol.asyncDispose]: () => Promise<void>
}

type Work<A> = (delegation: Delegation["Type"], id: string) => Effect.Effect<A, Tagged>

const callTool =
  (name: string, args: unknown): Work<ToolResult> =>
  (delegation, id) =>
    Effect.flatMap(
      delegation.tools(id),
      (tools) =>
        tools.find(({ definition }) => definition.name === name)?.call(args) ??
        new NotPermitted({ reason: `This session may not use ${name}. Do the job yourself.` })
    )

/** Delegation for a daemon without Effect. It touches nothing until the first call, and holds no timer between calls. */
export const createSubagent = (options: SubagentOptions): Subagent => {
  if (typeof options?.runTurn !== "function") throw new TypeError("createSubagent needs { runTurn }, a function.")
  const scope = Effect.runSync(Scope.make())
  const gate = Effect.runSync(makeGate("Delegation has been disposed of, so it takes no more calls."))
  let opened: Parents | undefined
  const opening = Effect.tap(Scope.extend(makeParents(options), scope), (parents) => void (opened = parents))
  const lock = Effect.unsafeMakeSemaphore(1)
  const openOnce = lock.withPermits(1)(Effect.suspend(() => (opened ? Effect.succeed(opened) : opening)))
  const parents = Effect.suspend(() => (opened ? Effect.succeed(opened) : Effect.uninterruptible(openOnce)))

  /** A running child's calls belong to its turn, and stop with it. */
  const route = <A>(parentId: string, work: Work<A>): readonly [Gate, Effect.Effect<A, Tagged>] => {
    const ofChild = opened?.gates.get(parentId)
    return opened !== undefined && ofChild !== undefined
      ? [ofChild, work(opened.delegation, parentId)]
      : [gate, Effect.flatMap(parents, ({ use, delegation }) => use(parentId, (id) => work(delegation, id)))]
  }

  const run: Subagent["run"] = (parentId, args, { signal } = {}) => {
    // The child is cancelled and the call is not interrupted, so that the error has the child's id and evidence.
    const [owner, work] = route(parentId, (delegation, id) =>
      signal?.aborted
        ? new ChildCancelled({})
        : Effect.map(delegation.subagent(id, args, { cancelOn: signal && aborted(signal) }), forModel)
    )
    return owner.call(work)
  }

  const toolCall =
    (parentId: string, name: string): Tool["call"] =>
    (args, options) => {
      // The arguments are decoded by the call itself, whatever their static type.
      if (name === "subagent") return run(parentId, args as SubagentArguments, options)
      const [owner, work] = route(parentId, callTool(name, args))
      return owner.call(work, options?.signal)
    }

  const execute = <E>(work: () => Effect.Effect<void, E>): Promise<void> =>
    Effect.runPromiseExit(Effect.suspend(work)).then(valueOf)

  let disposed: Promise<void> | undefined
  const dispose = (): Promise<void> =>
    (disposed ??= execute(() => Effect.zipRight(gate.close, Scope.close(scope, Exit.void))))

  return {
    run,
    tools: (parentId) =>
      toolDefinitions([], { output_schema: true, background: true }).map((tool) =>
        toolOf(tool, toolCall(parentId, tool.name))
      ),
    takeMessages: async (parentId) => {
      const [owner, work] = route(parentId, (delegation, id) => delegation.takeMessages(id))
      return (await owner.run(work)).map((message) => message.text)
    },
    drain: (parentId) =>
      execute(() =>
        Effect.zipRight(
          parentId === undefined ? gate.drain : Effect.void,
          Effect.suspend(() => opened?.drain(parentId) ?? Effect.void)
        )
      ),
    close: (parentId) => execute(() => opened?.close(parentId) ?? Effect.void),
    remove: (parentId) => gate.run(Effect.flatMap(parents, ({ remove }) => remove(parentId))),
    dispose,
    [Symbol.asyncDispose]: dispose
  }
}
