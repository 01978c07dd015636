import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { type InvalidSettings, loadSettings, type Overrides, type Settings } from "../config/Settings.ts"
import { afterwards } from "../delegation/afterwards.ts"
import { type Annotations, annotateFiber } from "../delegation/annotateFiber.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import { exitInFiber } from "../delegation/withFork.ts"
import { within } from "../delegation/within.ts"
import { checkModel, Model, type ModelSettings } from "../model/Model.ts"
import { Sandbox } from "../sandbox/Sandbox.ts"
import { durableDelegation } from "../sessions/durable.ts"
import { type Home, openHome } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import { type ClaimError, newRootId } from "../sessions/roots.ts"
import { type Hold, makeSessions } from "../sessions/Sessions.ts"
import { makeTurnTable, type RunningTurn } from "../sessions/TurnTable.ts"
import { makeTelemetry } from "../telemetry/Telemetry.ts"
import type { Delegation } from "../workers/Delegation.ts"
import { promptArguments, type TurnResult } from "../workers/rootTurn.ts"
import { type Listener, makeEvents, originOf } from "./AgentEvent.ts"
import type { Briefing } from "./Briefing.ts"
import { makeChanges } from "./changes.ts"
import { enter, holdTarget, type Target, workspaceAt } from "./enter.ts"
import { type SessionError, TurnCancelled, type TurnError } from "./errors.ts"
import { bundledHost } from "./host.ts"
import { claimNotes } from "./memory.ts"

/** Each option overrides the environment and `config.toml`. */
export type AgentOptions = Overrides & Pick<ModelSettings, "languageModels">

export interface RunOptions extends Target {
  readonly prompt: string
  /** Hears of this turn's text, tools and workers as they happen. */
  readonly onEvent?: Listener | undefined
}

export type SetupError = InvalidSettings | StorageFailed

/** The bundled host, ready to run turns. */
export class Agent extends Context.Tag("effect-subagent/Agent")<
  Agent,
  {
    readonly settings: Settings
    readonly home: Home
    /** Runs one turn of a root session. Interrupting it stops every descendant, and returns once they have stopped. */
    readonly run: (options: RunOptions) => Effect.Effect<TurnResult, TurnError>
    /** Owns a root session while `work` acts as its parent or operator. Workers that it leaves running run on. */
    readonly use: <A, E, R>(
      target: Target,
      work: (session: Meta, delegation: Delegation["Type"]) => Effect.Effect<A, E, R>
    ) => Effect.Effect<A, E | SessionError, R>
    /** Hears all events of a root session, until the scope closes. */
    readonly listen: (sessionId: string, listener: Listener) => Effect.Effect<void, never, Scope.Scope>
    /** The turns that are running, of roots and children, by session id. */
    readonly running: ReadonlyMap<string, Readonly<RunningTurn>>
    /** Stops the turn of a root or a child and waits. False when it had none. */
    readonly cancel: (sessionId: string) => Effect.Effect<boolean>
    /** Stops all that runs in a root session, and lets other processes have it. */
    readonly close: (sessionId: string) => Effect.Effect<void>
    /** Closes every root session. */
    readonly closeAll: Effect.Effect<void>
    /** Closes a root session and deletes it with its workers. */
    readonly remove: (sessionId: string) => Effect.Effect<void, ClaimError>
    /** Waits for what runs on after a turn has answered: reflections, and turns triggered from outside. */
    readonly drain: Effect.Effect<void>
  }
>() {
  /** When its scope ends in success, reflections get ten seconds to finish. Then all that still runs is stopped. */
  static readonly layerWith = (options: AgentOptions): Layer.Layer<Agent, SetupError> =>
    Layer.scoped(this, make(options))

  /** Configured from the environment and `config.toml`. */
  static readonly layer: Layer.Layer<Agent, SetupError> = Layer.suspend(() => this.layerWith({}))

  static readonly run = (options: RunOptions): Effect.Effect<TurnResult, TurnError, Agent> =>
    Effect.flatMap(this, (agent) => agent.run(options))
}

const rootAnnotations = (id: string): Annotations => ({ session: id, root: id })

const make = Effect.fnUntraced(function* (options: AgentOptions) {
  const settings = yield* loadSettings(options)
  const home = yield* openHome(settings.home)
  const { observe } = yield* makeTelemetry(settings)
  const modelSettings = { ...settings, languageModels: options.languageModels }
  const services = yield* Layer.build(Layer.merge(Model.layer(modelSettings), Sandbox.layer))
  const turns = makeTurnTable()
  const events = makeEvents()
  const briefings = new Map<string, Briefing>()
  const stop = (id: string): Effect.Effect<void> =>
    Effect.map(Effect.zipRight(turns.cancel(id), delegation.close(id)), () => void briefings.delete(id))
  const sessions = makeSessions(home, stop, (id): Effect.Effect<boolean> => delegation.isBusy(id))
  const changes = yield* makeChanges(settings, home, sessions)
  const parts = { changes, settings, home, sessions, turns, events, briefings }
  const host = bundledHost({ ...parts, model: Context.get(services, Model), sandbox: Context.get(services, Sandbox) })
  const delegation = yield* durableDelegation(
    host,
    {
      ...settings,
      // A model sizes `timeout_s` for the job, and cannot know how long its siblings will take.
      timeoutCoversWait: false,
      childModel: settings.childModel ?? settings.model,
      onChange: ({ rootId, line, worker }) =>
        events.emit(originOf(rootId, line, worker.session_id), { type: "worker", row: worker })
    },
    changes.workspace
  )

  const grace = Effect.exit(within(delegation.drain(), "10 seconds", () => undefined))
  yield* Effect.addFinalizer((exit) =>
    observe(Effect.zipRight(Exit.isSuccess(exit) ? grace : Effect.void, sessions.closeAll))
  )

  const holding = <A, E, R>(id: string, target: Target, work: (hold: Hold) => Effect.Effect<A, E, R>) =>
    Effect.uninterruptibleMask((restore) =>
      Effect.flatMap(holdTarget(parts, id, target), (hold) => afterwards(restore(work(hold)), () => hold.letGo))
    )

  const listen = (id: string, listener: Listener): Effect.Effect<void, never, Scope.Scope> =>
    Effect.asVoid(
      Effect.acquireRelease(
        Effect.sync(() => events.listen(id, listener)),
        (stop) => Effect.sync(stop)
      )
    )

  const turn = Effect.fnUntraced(function* (hold: Hold, { prompt, cwd, sandbox, onEvent }: RunOptions) {
    if (cwd === undefined) yield* workspaceAt(hold.stored.workspace)
    const { id } = yield* enter(parts, hold, sandbox)
    const answer = delegation.turn(id, prompt)
    return yield* onEvent === undefined ? answer : Effect.scoped(Effect.zipRight(listen(id, onEvent), answer))
  })

  const modelCheck = checkModel(modelSettings, settings.model)

  const run = Effect.fnUntraced(function* (options: RunOptions) {
    yield* modelCheck
    yield* promptArguments.decode({ prompt: options.prompt })
    const id = options.sessionId ?? newRootId()
    const observed = annotateFiber(rootAnnotations(id))
    const heldTurn = holding(id, options, (hold) => turns.occupy(id, turn(hold, options)))
    // The turn has a fiber of its own, so that `cancel` interrupts the turn and not its caller.
    const exit = yield* exitInFiber(observe(Effect.zipRight(observed, heldTurn)))
    return yield* Exit.isFailure(exit) && Cause.isInterruptedOnly(exit.cause)
      ? new TurnCancelled({ sessionId: id })
      : exit
  })

  return Agent.of({
    settings,
    home,
    run,
    use: (target, work) =>
      Effect.suspend(() => {
        const id = target.sessionId ?? newRootId()
        // A turn that is running has settled the tier, and nothing may change it under that turn.
        return holding(id, target, (hold) =>
          Effect.flatMap(
            turns.running.has(id) ? Effect.succeed(hold.stored) : enter(parts, hold, target.sandbox),
            (session) => work(session, delegation)
          )
        ).pipe(Effect.annotateLogs(rootAnnotations(id)), observe)
      }),
    listen,
    running: turns.running,
    cancel: turns.cancel,
    close: (id) => observe(sessions.close(id)),
    closeAll: observe(sessions.closeAll),
    remove: (id) => observe(Effect.zipRight(Effect.ignore(claimNotes(home, id)), sessions.remove(id))),
    drain: delegation.drain()
  })
})
