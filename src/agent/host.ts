import { hash } from "node:crypto"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Settings } from "../config/Settings.ts"
import { maxSeconds } from "../delegation/Arguments.ts"
import type { Fact } from "../delegation/Evidence.ts"
import { UnknownSession } from "../delegation/errors.ts"
import type { Acting, Host, Reflection, Turn } from "../delegation/SessionHost.ts"
import type { Model, ModelRequest } from "../model/Model.ts"
import type { Sandbox } from "../sandbox/Sandbox.ts"
import { onDisk, removeDirectory } from "../sessions/disk.ts"
import { type Home, rootDir } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import type { Sessions } from "../sessions/Sessions.ts"
import { bash } from "../tools/bash.ts"
import type { ToolsFor } from "../tools/index.ts"
import { type Jobs, makeJobs } from "../tools/Jobs.ts"
import { makeSeen } from "../tools/Seen.ts"
import { recordsOf } from "../workspace/Held.ts"
import { storeOf } from "../workspace/Snapshots.ts"
import { askAside, type Caller, type Exchange } from "./aside.ts"
import { type Briefing, systemPrompt } from "./Briefing.ts"
import type { Changes } from "./changes.ts"
import { Gauge } from "./Gauge.ts"
import { vetGrant } from "./grants.ts"
import { keepNotes, nothingRecalled } from "./memory.ts"
import { forgetNotes } from "./notes.ts"
import { compileOutputSchema } from "./outputSchema.ts"
import { workerFolder } from "./policy.ts"
import { hasLessons, notesIn, reflectionOn } from "./reflection.ts"
import { withScratch } from "./scratch.ts"
import { knownSecrets } from "./secrets.ts"
import { makeToolbox, onceReady } from "./toolbox.ts"
import { type Answered, toolLoop } from "./toolLoop.ts"

export interface HostParts {
  readonly settings: Settings
  readonly home: Home
  readonly sessions: Sessions
  readonly changes: Changes
  /** By root session id. */
  readonly briefings: ReadonlyMap<string, Briefing>
  readonly model: Context.Tag.Service<Model>
  readonly sandbox: Context.Tag.Service<Sandbox>
  readonly toolsFor: ToolsFor
}

const noBriefing: Briefing = { guide: "", memory: nothingRecalled, roles: [] }

/** The `SessionHost` that ships with the package: sessions on disk, a model, the work tools and memory. */
export const bundledHost = ({
  settings,
  home,
  sessions,
  changes,
  briefings,
  model,
  sandbox,
  toolsFor
}: HostParts): Host => {
  const metaOf = (id: string): Effect.Effect<Meta, UnknownSession> =>
    Effect.flatMap(sessions.get(id), (meta) =>
      meta === undefined ? new UnknownSession({ sessionId: id }) : Effect.succeed(meta)
    )

  const briefingOf = (meta: Meta): Briefing => briefings.get(meta.root) ?? noBriefing

  const callerOf = (turn: Turn | Reflection): Caller => ({
    model: turn.model ?? settings.model ?? "",
    onUsage: turn.reportUsage
  })

  const work = (turn: Turn, meta: Meta, jobs: Jobs) => {
    const caller = { ...callerOf(turn), deadline: turn.deadline }
    const policy = changes.policyFor({ ...meta, tier: turn.session.tier })
    const instructions = systemPrompt(briefingOf(meta), policy, turn)
    const context = { policy, sandbox, jobs, track: changes.trackFor(meta, turn) }
    const tools = makeToolbox(turn, toolsFor(policy, turn.role), context)
    const toolbox = policy.copy === undefined ? tools : onceReady(tools, changes.ready(meta))
    const everyRound: Omit<ModelRequest, "messages" | "tools"> = {
      ...caller,
      ...instructions,
      cacheKey: hash("sha1", rootDir(home, meta.root)),
      withheld: toolbox.definitions,
      onText: (text) => turn.emit({ type: "delta", text }),
      onRetry: ({ attempt, reason, delayMs }) => turn.emit({ type: "retry", attempt, reason, delay_ms: delayMs })
    }
    let cached: Exchange | undefined
    return toolLoop({
      turn,
      toolbox,
      generate: (messages, tools) => {
        const request = { ...everyRound, messages: withScratch(messages, policy), tools }
        cached = undefined
        return Effect.tap(model.generate(request), (reply) => {
          if (reply.tokens.cached_tokens) cached = { request: { ...request, messages: [...request.messages] }, reply }
        })
      },
      cached: () => cached,
      ask: (aside, upTo) =>
        askAside(model, caller, aside, upTo && cached?.request.messages.includes(upTo) ? cached : undefined),
      gauge: new Gauge(
        () => model.windowOf(caller.model),
        () => JSON.stringify([instructions, toolbox.definitions])
      )
    })
  }

  /** The command goes the way of a call to `bash`, so it is fenced, snapshotted and witnessed like one. */
  const runCheck = Effect.fnUntraced(function* (turn: Acting, command: string) {
    const meta = yield* metaOf(turn.session.id)
    const policy = { ...changes.policyFor({ ...meta, tier: turn.session.tier }), grants: turn.grants() }
    yield* changes.ready(meta)
    let exit_code: number | null = null
    const witness = (fact: Fact): Effect.Effect<void> => {
      if (fact.kind === "command") exit_code = fact.exit_code
      return turn.witness(fact)
    }
    const jobs = yield* makeJobs(sandbox)
    const context = { policy, sandbox, jobs, track: changes.trackFor(meta, turn), seen: makeSeen(), witness }
    const output = yield* bash.run({ command, timeout_s: maxSeconds }, context)
    return { exit_code, output }
  }, Effect.scoped)

  const reflect = Effect.fnUntraced(function* (reflection: Reflection) {
    const meta = yield* metaOf(reflection.session.id)
    const answered: Answered | undefined = reflection.reply
    const reply = yield* askAside(model, callerOf(reflection), reflectionOn(reflection), answered?.cached)
      // This failure is logged, and a provider's own words can quote the prompt.
      .pipe(Effect.mapError((error) => new Error(error._tag === "ModelFailed" ? error.reason : error._tag)))
    const notes = notesIn(reply, knownSecrets(settings))
    if (notes !== undefined) yield* keepNotes(home, meta, notes)
    return notes
  })

  return {
    get: sessions.get,
    create: sessions.create,
    delete: sessions.delete,
    // Background commands are dead before the answer is checked, and before a private copy is merged.
    runTurn: (turn) =>
      Effect.flatMap(metaOf(turn.session.id), (meta) =>
        Effect.scoped(Effect.flatMap(makeJobs(sandbox), (jobs) => work(turn, meta, jobs)))
      ),
    reflect: (turn) => (settings.memory && hasLessons(turn) ? reflect(turn) : undefined),
    forget: (rootId, line) =>
      Effect.zipRight(
        onDisk(rootDir(home, rootId), () => forgetNotes(rootDir(home, rootId), line)),
        Effect.forEach(
          [workerFolder(home, rootId, line), recordsOf(storeOf(rootDir(home, rootId)), line)],
          removeDirectory,
          { discard: true }
        )
      ),
    roles: (session) =>
      Effect.map(sessions.get(session.id), (meta) => (meta === undefined ? noBriefing : briefingOf(meta)).roles),
    runCheck,
    vetGrant: ({ id, tier }, grant, mayWiden) =>
      Effect.flatMap(metaOf(id), (meta) => {
        const ceiling = mayWiden ? undefined : changes.policyFor({ ...meta, tier: settings.sandbox })
        return vetGrant(changes.policyFor({ ...meta, tier }), ceiling, grant)
      }),
    compileSchema: compileOutputSchema
  }
}
