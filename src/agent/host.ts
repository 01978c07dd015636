import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import type { Settings } from "../config/Settings.ts"
import { maxSeconds } from "../delegation/Arguments.ts"
import type { Fact } from "../delegation/Evidence.ts"
import { UnknownSession } from "../delegation/errors.ts"
import type { Acting, Host, Reflection, Turn } from "../delegation/SessionHost.ts"
import type { Model } from "../model/Model.ts"
import type { Sandbox } from "../sandbox/Sandbox.ts"
import { onDisk, removeDirectory } from "../sessions/disk.ts"
import { type Home, rootDir } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import type { Sessions } from "../sessions/Sessions.ts"
import { bash } from "../tools/bash.ts"
import type { ToolsFor } from "../tools/index.ts"
import { makeSeen } from "../tools/Seen.ts"
import { type Briefing, systemPrompt } from "./Briefing.ts"
import type { Changes } from "./changes.ts"
import { vetGrant } from "./grants.ts"
import { keepNotes, nothingRecalled } from "./memory.ts"
import { forgetNotes } from "./notes.ts"
import { compileOutputSchema } from "./outputSchema.ts"
import { policyOf, workerFolder } from "./policy.ts"
import { hasLessons, notesIn, reflectionInstructions, reflectionPrompt } from "./reflection.ts"
import { withScratch } from "./scratch.ts"
import { knownSecrets } from "./secrets.ts"
import { makeToolbox } from "./toolbox.ts"
import { toolLoop } from "./toolLoop.ts"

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

  /** What every model request of one session has in common. */
  const clientOf = (caller: Turn | Reflection) => {
    const base = { model: caller.model ?? settings.model ?? "", onUsage: caller.reportUsage }
    const ask = (system: string, text: string) =>
      Effect.map(model.generate({ ...base, system, messages: [{ role: "user", text }], tools: [] }), (reply) =>
        reply.message.calls.length === 0 ? reply.message.text : ""
      )
    return { base, ask }
  }

  const work = (turn: Turn, meta: Meta) => {
    const { base, ask } = clientOf(turn)
    const { emit } = turn
    const policy = policyOf(settings, home, meta, turn.session.tier)
    const system = systemPrompt(briefingOf(meta), policy, meta.depth === 0, turn.role)
    const asSent = meta.depth === 0 ? identity : withScratch(policy.scratch)
    const onText = (text: string): void => emit({ type: "delta", text })
    const toolbox = makeToolbox(turn, toolsFor(policy, turn.role), policy, sandbox, changes.trackFor(meta, turn))
    return toolLoop({
      turn,
      toolbox,
      generate: (messages, tools) =>
        model.generate({
          ...base,
          system,
          messages: asSent(messages),
          tools,
          withheld: toolbox.definitions,
          onText,
          onRetry: ({ attempt, reason, delayMs }) => emit({ type: "retry", attempt, reason, delay_ms: delayMs })
        }),
      ask,
      contextTokens: settings.contextTokens
    })
  }

  /** The command goes the way of a call to `bash`, so it is fenced, snapshotted and witnessed like one. */
  const runCheck = Effect.fnUntraced(function* (turn: Acting, command: string) {
    const meta = yield* metaOf(turn.session.id)
    const policy = { ...policyOf(settings, home, meta, turn.session.tier), grants: turn.grants() }
    let exit_code: number | null = null
    const witness = (fact: Fact): Effect.Effect<void> => {
      if (fact.kind === "command") exit_code = fact.exit_code
      return turn.witness(fact)
    }
    const context = { policy, sandbox, track: changes.trackFor(meta, turn), seen: makeSeen(), witness }
    const output = yield* bash.run({ command, timeout_s: maxSeconds }, context)
    return { exit_code, output }
  })

  const reflect = Effect.fnUntraced(function* (reflection: Reflection) {
    const meta = yield* metaOf(reflection.session.id)
    const reply = yield* clientOf(reflection)
      .ask(reflectionInstructions, reflectionPrompt(reflection))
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
    runTurn: (turn) => Effect.flatMap(metaOf(turn.session.id), (meta) => work(turn, meta)),
    reflect: (turn) => (settings.memory && hasLessons(turn) ? reflect(turn) : undefined),
    forget: (rootId, line) =>
      Effect.zipRight(
        onDisk(rootDir(home, rootId), () => forgetNotes(rootDir(home, rootId), line)),
        removeDirectory(workerFolder(home, rootId, line))
      ),
    roles: (session) =>
      Effect.map(sessions.get(session.id), (meta) => (meta === undefined ? noBriefing : briefingOf(meta)).roles),
    runCheck,
    vetGrant: ({ id, tier }, grant, mayWiden) =>
      Effect.flatMap(metaOf(id), (meta) => {
        const ceiling = mayWiden ? undefined : policyOf(settings, home, meta, settings.sandbox)
        return vetGrant(policyOf(settings, home, meta, tier), ceiling, grant)
      }),
    compileSchema: compileOutputSchema
  }
}
