import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type { UserMessage } from "../delegation/Message.ts"
import { forModel, type SubagentResult } from "../delegation/Result.ts"
import { SessionHost } from "../delegation/SessionHost.ts"
import { slotCount } from "../delegation/Slots.ts"
import type { BoundTool, ToolDefinition, ToolResult } from "../delegation/Tool.ts"
import { Turnstile } from "../delegation/Turnstile.ts"
import { Workspace } from "../delegation/Workspace.ts"
import type { SubagentError, UnknownWorker } from "./errors.ts"
import { type Families, makeFamilies, type OpenError } from "./Families.ts"
import type { Family, Runtime, WorkerChange } from "./Family.ts"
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
import { locate } from "./lookup.ts"
import { parentAddress } from "./Registry.ts"
import { type RootTurnError, rootTurn, type TurnResult } from "./rootTurn.ts"
import { type SendArguments, type SendError, type Sent, send, steer } from "./send.ts"
import { awaitOrCancel, awaitOutcome, type SubagentArguments, spawn } from "./spawn.ts"
import { cancel, type Deleted, remove, type Stopped } from "./stop.ts"
import { asResult, plainSubagent, toolsOf } from "./tools.ts"
import { memoryStore, WorkerStore } from "./WorkerStore.ts"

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
  /** Recorded for each new worker whose role names no model, and handed to each of its turns. */
  readonly childModel?: string | undefined
  /** Called whenever a worker's row changes. It must not throw. */
  readonly onChange?: ((change: WorkerChange) => void) | undefined
}

type Call<A, E = never> = Effect.Effect<A, E | OpenError>

export class Delegation extends Context.Tag("effect-subagent/Delegation")<
  Delegation,
  {
    /** Unlike an interrupt, `cancelOn` ends the call in `ChildCancelled`, with the child's id and evidence. */
    readonly subagent: (
      parentId: string,
      args: SubagentArguments,
      options?: { readonly cancelOn?: Effect.Effect<void> | undefined }
    ) => Call<SubagentResult, SubagentError>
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
    /** Takes the outcomes of triggered turns. Only for a parent whose turns do not go through `turn`. */
    readonly takeMessages: (parentId: string) => Call<ReadonlyArray<UserMessage>>
    /** Runs a root session's turn through the host, with stored history, limits, mail and a reflection. */
    readonly turn: (sessionId: string, prompt: string) => Call<TurnResult, RootTurnError>
    /** Sends a person's message to a worker at any depth. */
    readonly steer: (rootId: string, args: SendArguments) => Call<Sent, SendError>
    /** Stops the turn of a worker at any depth. Its parent's turn goes on. */
    readonly cancel: (rootId: string, id: string) => Call<Stopped, UnknownWorker>
    /** Waits until a parent's children have closed and its reflections have ended. Without an id, every parent's. */
    readonly drain: (parentId?: string) => Effect.Effect<void>
    /** Whether a root has anything that `drain` would wait for. */
    readonly isBusy: (rootId: string) => Effect.Effect<boolean>
    /** Interrupts them and waits, and frees what is held for the parent. Stop its own `turn` first, and delete it after. */
    readonly close: (parentId: string) => Effect.Effect<void>
  }
>() {
  /** Uses the `WorkerStore` if one is provided. Otherwise a parent's workers are in memory until it is closed. */
  static readonly layerWith = (options: DelegationOptions): Layer.Layer<Delegation, never, SessionHost> =>
    Layer.scoped(this, make(options))

  static readonly layer: Layer.Layer<Delegation, never, SessionHost> = Layer.suspend(() => this.layerWith({}))
}

const make = Effect.fnUntraced(function* (options: DelegationOptions) {
  const { parallel = 1, maxRounds = 100, maxRequests = 1000, tokenBudget, childModel, onChange } = options
  if (!Number.isInteger(parallel) || parallel < 1 || parallel > slotCount) {
    return yield* Effect.dieMessage(`parallel must be a whole number from 1 to ${slotCount}, not ${parallel}`)
  }
  const host = yield* SessionHost
  const store = yield* Effect.serviceOption(WorkerStore)
  const runtime: Runtime = {
    host,
    sessions: {
      get: (id) => host.get(id),
      create: (child) => host.create(child),
      // A finished child's session can be used as a parent in its own right, until its slot is reused.
      delete: (session) => Effect.flatMap(families.close(session.id), () => host.delete(session))
    },
    workspace: Option.getOrUndefined(yield* Effect.serviceOption(Workspace)),
    limits: { maxRounds, maxRequests, tokenBudget },
    timeoutCoversWait: options.timeoutCoversWait ?? true,
    childModel,
    newStore: () => Option.getOrElse(store, memoryStore),
    onChange,
    children: new Map(),
    turnstile: new Turnstile(),
    toolsOf
  }
  const families: Families = makeFamilies(runtime, parallel)
  yield* Effect.addFinalizer(() => families.closeAll)

  const on = <A, E>(id: string, use: (family: Family) => Effect.Effect<A, E>): Call<A, E> =>
    Effect.flatMap(families.get(id), use)

  return Delegation.of({
    subagent: (id, args, { cancelOn } = {}) =>
      on(id, (family) => spawn(family, args, (run) => (cancelOn ? awaitOrCancel(run, cancelOn) : awaitOutcome(run)))),
    send: (id, args) => on(id, (family) => send(family, args)),
    list: (id) => Effect.map(families.get(id), list),
    result: (id, args) => on(id, (family) => result(family, args)),
    delete: (id, address) => on(id, (family) => remove(family, { id: address })),
    tools: (id, options) => on(id, (family) => toolsOf(family, options?.maxWait)),
    takeMessages: (id) =>
      on(id, (family) => {
        const taken: Array<UserMessage> = []
        return Effect.as(
          collect(family, parentAddress, (messages) => Effect.sync(() => void taken.push(...messages))),
          taken
        )
      }),
    turn: (id, prompt) => on(id, (family) => rootTurn(family, prompt)),
    steer: (id, args) => on(id, (family) => steer(family, args)),
    cancel: (id, address) => on(id, (family) => cancel(locate(family, address), address)),
    drain: families.drain,
    isBusy: families.isBusy,
    close: families.close
  })
})

/** Delegates one job and waits for its answer. Interrupting it stops the child, and returns once it has stopped. */
export const subagent = (
  parentId: string,
  args: SubagentArguments
): Effect.Effect<SubagentResult, SubagentError, Delegation> =>
  Effect.flatMap(Delegation, (delegation) => delegation.subagent(parentId, args))

/** `subagent` for a tool table. The handler takes what the model wrote, and returns failures as JSON too. */
export const subagentTool: ToolDefinition & {
  readonly handler: (parentId: string, args: unknown) => Effect.Effect<ToolResult, never, Delegation>
} = {
  ...plainSubagent,
  // The arguments are decoded by the call itself, whatever their static type.
  handler: (parentId, args) => asResult(Effect.map(subagent(parentId, args as SubagentArguments), forModel))
}
