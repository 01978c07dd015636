import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { decodeAlone, definitionAlone, resultAlone } from "./alone.ts"
import { type ApplyError, applyAsPerson } from "./changes.ts"
import type { Listener } from "./Event.ts"
import {
  type ChildFailed,
  type StorageFailed,
  type SubagentError,
  UnknownSession,
  type UnknownWorker
} from "./errors.ts"
import { collect } from "./inbox.ts"
import {
  type Listing,
  list,
  type Page,
  type ResultArguments,
  type ResultError,
  result,
  type StillRunning
} from "./inspect.ts"
import type { UserMessage } from "./Message.ts"
import type { Person, Response, UnknownQuestion } from "./Questions.ts"
import { forModel, type SubagentResult } from "./Result.ts"
import { type RootTurnError, rootTurn, type TurnResult } from "./rootTurn.ts"
import { type Host, SessionHost } from "./SessionHost.ts"
import { isInSlot, slotCount } from "./Slots.ts"
import { type SendArguments, type SendError, type Sent, send, steer } from "./send.ts"
import { awaitOrCancel, awaitOutcome, type Started, spawn } from "./spawn.ts"
import { cancel, type Deleted, remove, type Stopped } from "./stop.ts"
import type { BoundTool, ToolDefinition, ToolResult } from "./Tool.ts"
import { type Caller, lookUp, type WorkerChange } from "./Tree.ts"
import { makeTrees, type Trees, type TreesOptions } from "./Trees.ts"
import { type SubagentArguments } from "./task.ts"
import { asResult, toolsOf } from "./tools.ts"
import type { StoppedBy } from "./Worker.ts"
import { WorkerStore } from "./WorkerStore.ts"
import { type Merged, Workspace } from "./Workspace.ts"

/** What the operator decides. No model can change any of it. */
export interface DelegationOptions {
  /** How many of one parent's children run at once, from 1 (the default) to 9. */
  readonly parallel?: number | undefined
  /**
   * Whether `timeout_s` counts from the call (the default), and so bounds how long the call takes. If not, it counts
   * from when `parallel` lets the child run.
   */
  readonly timeoutCoversWait?: boolean | undefined
  /** Rounds in one turn. The default is 100. */
  readonly maxRounds?: number | undefined
  /** Model requests of a whole tree in one root turn. The default is 1,000. */
  readonly maxRequests?: number | undefined
  /** Tokens of a whole tree over the life of its root session. The default is no limit. */
  readonly tokenBudget?: number | undefined
  /** The same, in US dollars. The host must then report `cost_usd` with its tokens, or the tree stops. */
  readonly costBudget?: number | undefined
  /** Recorded for each new worker whose role names no model, and handed to each of its turns. */
  readonly childModel?: string | undefined
  /** The models that a call may choose with `model`, by the names that it knows them by. */
  readonly modelAliases?: Readonly<Record<string, string>> | undefined
  /**
   * Stores every running turn, so that another process can go on with it from its last finished step. It does so when
   * it is given the `taskId` of the root's latest turn. Off by default, when a dead process's turns end as interrupted.
   */
  readonly checkpoints?: boolean | undefined
  /** Called whenever a worker's row changes. It must not throw. */
  readonly onChange?: ((change: WorkerChange) => void) | undefined
}

type Call<A, E = never, R = never> = Effect.Effect<A, E | UnknownSession | ChildFailed | StorageFailed, R>

interface Delegate {
  /** Returns at once. The outcome comes as a message. */
  (parentId: string, args: SubagentArguments & { readonly background: true }): Call<Started, SubagentError>
  /** Unlike an interrupt, `cancelOn` ends the call in `ChildCancelled`, with the child's id and evidence. */
  (parentId: string, args: SubagentArguments, options?: CallOptions): Call<SubagentResult, SubagentError>
}

interface CallOptions {
  readonly cancelOn?: Effect.Effect<void> | undefined
}

export class Delegation extends Context.Tag("effect-subagent/Delegation")<
  Delegation,
  {
    readonly subagent: Delegate
    readonly send: (parentId: string, args: SendArguments) => Call<Sent, SendError>
    readonly list: (parentId: string) => Call<Listing>
    readonly result: (parentId: string, args: ResultArguments) => Call<Page | StillRunning, ResultError>
    readonly delete: (parentId: string, id: string) => Call<Deleted, ResultError>
    /**
     * Those five as tools for a model, with the host's roles and schemas. With `maxWait`, no call blocks for
     * more seconds than that: it reports the worker as running instead, and the worker runs on.
     */
    readonly tools: (
      parentId: string,
      options?: { readonly maxWait?: number | undefined }
    ) => Call<ReadonlyArray<BoundTool>>
    /** Takes the outcomes of background and triggered turns. Only for a parent whose turns do not go through `turn`. */
    readonly takeMessages: (parentId: string) => Call<ReadonlyArray<UserMessage>>
    /** Runs a root session's turn through the host, with stored history, limits, mail and a reflection. */
    readonly turn: (
      sessionId: string,
      prompt: string,
      options?: { readonly taskId?: string | undefined }
    ) => Call<TurnResult, RootTurnError>
    /** Sends a person's message to a worker at any depth. */
    readonly steer: (rootId: string, args: SendArguments) => Call<Sent, SendError>
    /** Stops the turn of a worker at any depth. Its parent's turn goes on. */
    readonly cancel: (rootId: string, id: string, by?: StoppedBy) => Call<Stopped, UnknownWorker>
    /** Merges, for a person, the held change of the worker with this id, at any depth. A conflict applies nothing. */
    readonly apply: (rootId: string, id: string) => Call<Merged, ApplyError>
    /** Gives `listener` every worker's row, and then each event of the tree, until the scope closes. */
    readonly watch: (rootId: string, listener: Listener) => Call<void, never, Scope.Scope>
    /** Says that a person is attached until the scope closes, so that turns have `ask`. Questions come as events. */
    readonly attend: (rootId: string, person: Person) => Effect.Effect<void, never, Scope.Scope>
    /** Gives a person's answer. Never call it with what a model said. */
    readonly answer: (rootId: string, response: Response) => Effect.Effect<void, UnknownQuestion>
    /** Waits until a parent's children have closed and its reflections have ended. Without an id, every parent's. */
    readonly drain: (parentId?: string) => Effect.Effect<void>
    /** Whether a root has anything that `drain` would wait for. */
    readonly isBusy: (rootId: string) => Effect.Effect<boolean>
    /** Interrupts them and its own `turn`, waits, and frees what is held for the parent. Delete it after. */
    readonly close: (parentId: string) => Effect.Effect<void>
  }
>() {
  /** Uses the `WorkerStore` if one is provided. Otherwise a parent's workers are in memory until it is closed. */
  static readonly layerWith = (options: DelegationOptions): Layer.Layer<Delegation, never, SessionHost> =>
    Layer.scoped(this, make(options))

  static readonly layer: Layer.Layer<Delegation, never, SessionHost> = Layer.suspend(() => this.layerWith({}))
}

/** The service, and the trees behind it, for a host of ours that also creates and leases its root sessions. */
export const makeDelegation: (
  ports: Pick<TreesOptions, "host" | "store" | "workspace" | "idleLimit">,
  options: DelegationOptions
) => Effect.Effect<{ readonly delegation: Delegation["Type"]; readonly trees: Trees }, never, Scope.Scope> =
  Effect.fnUntraced(function* (ports, options) {
    const { parallel = 1, maxRounds = 100, maxRequests = 1000, timeoutCoversWait = true } = options
    if (!Number.isInteger(parallel) || parallel < 1 || parallel > slotCount) {
      return yield* Effect.dieMessage(`parallel must be a whole number from 1 to ${slotCount}, not ${parallel}`)
    }
    const { tokenBudget, costBudget, childModel, modelAliases = {}, checkpoints = false, onChange } = options
    const limits = { maxRounds, maxRequests, tokenBudget, costBudget }
    const trees = yield* makeTrees({
      ...ports,
      limits,
      parallel,
      timeoutCoversWait,
      childModel,
      modelAliases,
      checkpoints,
      onChange,
      toolsOf
    })
    return { trees, delegation: serviceOf(ports.host, trees) }
  })

const make = Effect.fnUntraced(function* (options: DelegationOptions) {
  const host = yield* SessionHost
  const store = Option.getOrUndefined(yield* Effect.serviceOption(WorkerStore))
  const workspace = Option.getOrUndefined(yield* Effect.serviceOption(Workspace))
  return (yield* makeDelegation({ host, store, workspace, idleLimit: Infinity }, options)).delegation
})

/** The root whose turn a fiber works for. A call that names the root from any other fiber is from outside the turn. */
const currentRoot = FiberRef.unsafeMake<string | undefined>(undefined)

const serviceOf = (host: Host, trees: Trees): Delegation["Type"] => {
  /** As a root of its own, a child whose turn has ended would escape the limits of its tree. */
  const asRoot = (id: string) =>
    Effect.filterOrFail(
      lookUp(host, id),
      (session) => !isInSlot(session),
      () => new UnknownSession({ sessionId: id })
    )

  const on = <A, E>(id: string, use: (caller: Caller) => Effect.Effect<A, E>): Call<A, E> =>
    FiberRef.getWith(currentRoot, (rootId): Call<A, E> => {
      const run = trees.running.get(id)
      if (run !== undefined && (run.tree.id !== id || rootId === id)) return use(run.caller)
      return trees.use(id, asRoot(id), (tree) => use(tree.outside))
    })

  const drain = (id: string): Effect.Effect<void> =>
    Effect.flatMap(trees.ifOpen(id), (tree) => {
      const child = trees.running.get(id)
      return tree?.drain() ?? child?.tree.awaitClosed(child.started) ?? Effect.void
    })

  return {
    subagent: ((id: string, args: SubagentArguments, { cancelOn }: CallOptions = {}) =>
      on(id, (caller) =>
        spawn(caller, args, (call) => (cancelOn ? awaitOrCancel(call, cancelOn) : awaitOutcome(call)))
      )) as Delegate,
    send: (id, args) => on(id, (caller) => send(caller, args)),
    list: (id) => on(id, (caller) => Effect.succeed(list(caller))),
    result: (id, args) => on(id, (caller) => result(caller, args)),
    delete: (id, address) => on(id, (caller) => remove(caller, { id: address })),
    tools: (id, options) => on(id, (caller) => toolsOf(caller, options?.maxWait)),
    takeMessages: (id) =>
      on(id, (caller) =>
        collect(
          caller,
          ({ turn }) => turn !== undefined,
          () => Effect.void
        )
      ),
    turn: (id, prompt, options) =>
      trees.use(id, asRoot(id), (tree) => Effect.locally(rootTurn(tree, prompt, options), currentRoot, id)),
    steer: (id, args) => on(id, (caller) => steer(caller, args)),
    cancel: (id, address, by) => on(id, (caller) => cancel(caller, address, by)),
    apply: (id, worker) => on(id, (caller) => applyAsPerson(caller, worker)),
    watch: (id, listener) =>
      trees.use(id, asRoot(id), (tree) => {
        // An event that comes before the snapshot is already in it.
        let isLive = false
        return Effect.map(
          trees.listen(id, (event) => isLive && listener(event)),
          () => {
            for (const event of tree.snapshot()) listener(event)
            isLive = true
          }
        )
      }),
    attend: (id, person) => trees.questions.attend(id, person),
    answer: (id, response) => trees.questions.answer(id, response),
    drain: (id) => (id === undefined ? trees.drainAll : drain(id)),
    isBusy: (id) => Effect.map(trees.ifOpen(id), (tree) => tree !== undefined && tree.unfinished().length > 0),
    close: (id) => trees.close(id, "close")
  }
}

/** Delegates one job and waits for its answer. Interrupting it stops the child, and returns once it has stopped. */
export const subagent = (
  parentId: string,
  args: SubagentArguments
): Effect.Effect<SubagentResult, SubagentError, Delegation> =>
  Effect.flatMap(Delegation, (delegation) => delegation.subagent(parentId, args))

/** `subagent` as the only tool of its kind in a tool table. The handler takes what the model wrote, and returns failures as JSON too. */
export const subagentTool: ToolDefinition & {
  readonly handler: (parentId: string, args: unknown) => Effect.Effect<ToolResult, never, Delegation>
} = {
  ...definitionAlone,
  handler: (parentId, input) =>
    Effect.flatMap(decodeAlone(input), (args) => subagent(parentId, args)).pipe(
      Effect.map(forModel),
      asResult,
      Effect.map(resultAlone)
    )
}
