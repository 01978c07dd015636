import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { type InvalidSettings, loadSettings, type Overrides, type Settings } from "../config/Settings.ts"
import type { Delegation, DelegationOptions } from "../delegation/Delegation.ts"
import type { Listener } from "../delegation/Event.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import type { RunningTurn } from "../delegation/Run.ts"
import { giveUpOn } from "../delegation/recover.ts"
import { promptArguments, rootTurn, type TurnResult } from "../delegation/rootTurn.ts"
import { within } from "../delegation/within.ts"
import { checkModel, Model, type ModelNotConfigured, type ModelSettings } from "../model/Model.ts"
import { Sandbox } from "../sandbox/Sandbox.ts"
import { type Home, openHome, rootDir } from "../sessions/Home.ts"
import { type Meta, readMeta } from "../sessions/Meta.ts"
import { type ClaimError, newRootId } from "../sessions/roots.ts"
import { makeSessions } from "../sessions/Sessions.ts"
import { makeTelemetry, type Telemetry } from "../telemetry/Telemetry.ts"
import { makeWorkTools } from "../tools/index.ts"
import { Pool } from "../workspace/Pool.ts"
import type { Briefing } from "./Briefing.ts"
import { makeChanges } from "./changes.ts"
import { enter, type Target, tenantRefusal, useTarget, workspaceAt } from "./enter.ts"
import { type SessionError, type TurnError } from "./errors.ts"
import { bundledHost } from "./host.ts"
import { claimNotes } from "./memory.ts"

/** Each option overrides the environment and `config.toml`. */
export type AgentOptions = Overrides &
  Pick<ModelSettings, "languageModels"> &
  Pick<DelegationOptions, "checkpoints"> &
  Pick<Home, "shared">

export interface RunOptions extends Target {
  readonly prompt: string
  /** A model, or one of `modelAliases`, for this turn. Its workers use it too, unless `childModel` is set. */
  readonly model?: string | undefined
  /** Tokens for this turn and its workers. The configured budget of the session holds too. */
  readonly tokenBudget?: number | undefined
  /** Whose session it is. It has that tenant's memory alone, and only that tenant's turns continue it. */
  readonly tenant?: string | undefined
  /** Hears of this turn's text, tools and workers as they happen. */
  readonly onEvent?: Listener | undefined
  /** With `checkpoints`, the id of the latest turn's task continues that turn. */
  readonly taskId?: string | undefined
  /** Ends at the answer, and leaves background workers running. Their outcomes are mail for the next turn. */
  readonly leavesBackground?: boolean | undefined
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
    /** Says that a person is attached until the scope closes, so that turns have `ask`. Questions come as events. */
    readonly attend: Delegation["Type"]["attend"]
    readonly answer: Delegation["Type"]["answer"]
    /** The turns that are running, of roots and children, by session id. */
    readonly running: ReadonlyMap<string, RunningTurn>
    /** Stops the turn of a root or a child, or else what a root has left running, and waits. False when there was nothing. */
    readonly cancel: (sessionId: string) => Effect.Effect<boolean>
    /** Stops all that runs in a root session, and lets other processes have it. */
    readonly close: (sessionId: string) => Effect.Effect<void>
    /** Lets other processes have every root session in which nothing runs. */
    readonly releaseIdle: Effect.Effect<void>
    /** Closes every root session, as for a shutdown. */
    readonly closeAll: Effect.Effect<void>
    /** Closes a root session and deletes it with its workers. */
    readonly remove: (sessionId: string) => Effect.Effect<void, ClaimError>
    /** Waits for what runs on after a turn has answered: reflections, and turns triggered from outside. */
    readonly drain: Effect.Effect<void>
    /** Whether a root session has any of that. */
    readonly isBusy: Delegation["Type"]["isBusy"]
    /** Gives an effect this agent's log and tracer. */
    readonly observe: Telemetry["observe"]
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

/** A listener's bug must not leave a worker half settled. */
const guarded =
  (listener: Listener): Listener =>
  (event) => {
    try {
      listener(event)
    } catch (error) {
      process.emitWarning(error instanceof Error ? error : String(error))
    }
  }

const modelNamed = ({ modelAliases }: Settings, name: string): string =>
  Object.entries(modelAliases).find(([alias]) => alias.toLowerCase() === name.toLowerCase())?.[1] ?? name

const make = Effect.fnUntraced(function* (options: AgentOptions) {
  const settings = yield* loadSettings(options)
  const home = yield* openHome(settings.home, options.shared)
  const { observe } = yield* makeTelemetry(settings)
  const modelSettings = { ...settings, languageModels: options.languageModels }
  const services = yield* Layer.build(Layer.merge(Model.layer(modelSettings), Sandbox.layer))
  const toolsFor = yield* makeWorkTools(settings)
  const briefings = new Map<string, Briefing>()
  const sessions = makeSessions(home, (id) => briefings.delete(id))
  const changes = makeChanges(settings, home, sessions, Context.get(services, Sandbox))
  const parts = { changes, settings, home, sessions, briefings }
  const model = Context.get(services, Model)
  const host = bundledHost({ ...parts, toolsFor, model, sandbox: Context.get(services, Sandbox) })
  // A model sizes `timeout_s` for the job, and cannot know how long its siblings will take.
  const rules = {
    ...settings,
    checkpoints: options.checkpoints,
    timeoutCoversWait: false,
    childModel: settings.childModel ?? settings.model
  }
  const roots = yield* observe(sessions.serve(host, rules, changes.workspace))
  const { delegation, trees } = roots

  const grace = Effect.exit(within(trees.drainAll, "10 seconds", () => undefined))
  yield* Effect.addFinalizer((exit) => (Exit.isSuccess(exit) ? grace : Effect.void))

  const listen: Agent["Type"]["listen"] = (id, listener) => trees.listen(id, guarded(listener))
  const sweepCopies = Effect.catchAll(Pool.sweep(home), (error) => Effect.logWarning(error.message))
  /** What it takes to finish a merge that a kill cut short is in the session that made it, and would go with that. */
  const finishMerge = (id: string) =>
    Effect.try(() => readMeta(rootDir(home, id)).workspace).pipe(Effect.flatMap(changes.recover), Effect.ignore)
  const modelCheck: Effect.Effect<unknown, ModelNotConfigured> =
    settings.costBudget === undefined
      ? checkModel(modelSettings, settings.model)
      : Effect.zipRight(model.check(settings.model ?? ""), model.check(rules.childModel ?? ""))

  const run = Effect.fnUntraced(function* (options: RunOptions) {
    const {
      prompt,
      cwd,
      sandbox,
      onEvent,
      leavesBackground,
      taskId,
      tokenBudget,
      sessionId: id = newRootId()
    } = options
    const model = options.model && modelNamed(settings, options.model)
    yield* model ? checkModel(modelSettings, model) : modelCheck
    yield* promptArguments.decode({ prompt })
    return yield* useTarget(parts, roots, id, options, (stored, tree): Effect.Effect<TurnResult, TurnError> => {
      const refusal = tenantRefusal(stored, options.tenant)
      if (refusal !== undefined) return refusal
      const entered = enter(parts, stored, sandbox)
      const prepare = cwd === undefined ? Effect.zipRight(workspaceAt(stored.workspace), entered) : entered
      const turn = rootTurn(tree, prompt, {
        prepare,
        leavesBackground,
        taskId,
        model,
        childModel: settings.childModel ?? model,
        tokenBudget
      })
      return onEvent === undefined ? turn : Effect.scoped(Effect.zipRight(listen(id, onEvent), turn))
    })
  })

  return Agent.of({
    settings,
    home,
    run: (options) => observe(run(options)),
    use: (target, work) =>
      Effect.suspend(() => {
        const id = target.sessionId ?? newRootId()
        // A turn that is running has settled the tier, and nothing may change it under that turn.
        return useTarget(parts, roots, id, target, (stored) =>
          Effect.flatMap(
            trees.running.has(id) ? Effect.succeed(stored) : enter(parts, stored, target.sandbox),
            (session) => work(session, delegation)
          )
        ).pipe(Effect.annotateLogs({ session: id, root: id }), observe)
      }),
    listen,
    attend: delegation.attend,
    answer: delegation.answer,
    running: trees.running,
    cancel: Effect.fnUntraced(function* (id) {
      const turn = trees.running.get(id)
      const tree = turn?.tree ?? (yield* trees.ifOpen(id))
      const runs = turn ? [turn] : (tree?.runsOf((run) => run.isMailed && !run.hasEnded) ?? [])
      yield* tree?.stop(runs, "operator") ?? Effect.void
      const waiting =
        tree === undefined || turn !== undefined ? 0 : yield* giveUpOn(tree, tree.journal.root, "operator")
      return runs.length + waiting > 0
    }),
    close: (id) => observe(trees.close(id, "close")),
    releaseIdle: observe(trees.giveUpIdle),
    closeAll: observe(trees.closeAll("shutdown")),
    remove: (id) =>
      observe(
        Effect.all([finishMerge(id), Effect.ignore(claimNotes(home, id)), roots.remove(id), sweepCopies], {
          discard: true
        })
      ),
    drain: trees.drainAll,
    isBusy: delegation.isBusy,
    observe
  })
})
