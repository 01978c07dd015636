import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as HashSet from "effect/HashSet"
import * as Logger from "effect/Logger"
import type * as Scope from "effect/Scope"
import { type InvalidSettings, loadSettings, type Settings } from "../config/Settings.ts"
import { InvalidArguments } from "../delegation/Arguments.ts"
import type { Delegation, DelegationOptions } from "../delegation/Delegation.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import { narrowest, Tier } from "../delegation/Tier.ts"
import { onDisk } from "../sessions/disk.ts"
import { openHome } from "../sessions/Home.ts"
import type { ClaimError } from "../sessions/roots.ts"
import { makeSessions } from "../sessions/Sessions.ts"
import { formatLine } from "../telemetry/line.ts"
import { makeTelemetry, type Telemetry } from "../telemetry/Telemetry.ts"
import type { Gate } from "./Gate.ts"
import { type Callbacks, promiseHost } from "./host.ts"
import { makeSessionIds, thisProgram } from "./sessionIds.ts"

/** `home`, `parallel` and the limits override the environment and `config.toml`. */
export interface SubagentOptions
  extends Callbacks,
    Pick<DelegationOptions, "parallel" | "maxRounds" | "maxRequests" | "tokenBudget" | "costBudget"> {
  /** Where sessions, workers and logs are kept. The default is the state home of the `subagent` command. */
  readonly home?: string | undefined
  /**
   * Keeps this program's parents apart from those of others in the same home. The default is the path of its script,
   * unless `home` is given: programs that name one home share its ids.
   */
  readonly program?: string | undefined
  /** What a parent's children inherit as `session.tier`, for `runTurn` to enforce. The default is `workspace-write`. */
  readonly tier?: Tier | ((parentId: string) => Tier) | undefined
  /** Takes each log line, in place of the files in the home. */
  readonly log?: ((line: string) => void) | undefined
}

export type ParentError = ClaimError | InvalidArguments

/** A daemon's sessions, each stored as a root session from its first use. */
export interface Parents {
  readonly delegation: Delegation["Type"]
  readonly gates: ReadonlyMap<string, Gate>
  /** Owns a parent while `work` runs, and until what it left running has ended. */
  readonly use: <A, E>(parentId: string, work: (id: string) => Effect.Effect<A, E>) => Effect.Effect<A, E | ParentError>
  readonly drain: (parentId: string | undefined) => Effect.Effect<void>
  readonly close: (parentId: string) => Effect.Effect<void>
  readonly remove: (parentId: string) => Effect.Effect<void, ClaimError>
}

const defaultTier: Tier = "workspace-write"

const borrowed = [
  "home",
  "parallel",
  "maxRounds",
  "maxRequests",
  "tokenBudget",
  "costBudget",
  "logFormat",
  "logLevel",
  "log"
] as const

const isTier = Schema.is(Tier)

const loggingTo = (log: (line: string) => void, { logFormat }: Settings): Pick<Telemetry, "observe"> => {
  const logger = Logger.make((entry) => {
    try {
      log(formatLine(logFormat, entry).trimEnd())
    } catch (error) {
      // A logger's bug must not leave a worker half settled.
      process.emitWarning(error instanceof Error ? error : String(error))
    }
  })
  return {
    observe: Effect.locally<HashSet.HashSet<Logger.Logger<unknown, unknown>>>(
      FiberRef.currentLoggers,
      HashSet.make(logger)
    )
  }
}

/** Closing the scope stops all that runs, and gives up every parent. */
export const makeParents: (
  options: SubagentOptions
) => Effect.Effect<Parents, InvalidSettings | StorageFailed, Scope.Scope> = Effect.fnUntraced(function* (options) {
  const { parallel, maxRounds, maxRequests, tokenBudget, costBudget, tier, log } = options
  const faults: Array<InvalidSettings> = []
  const settings = yield* loadSettings(
    { home: options.home, parallel, maxRounds, maxRequests, tokenBudget, costBudget },
    { only: borrowed, skip: (fault) => faults.push(fault) }
  )
  const home = yield* openHome(settings.home)
  // With no environment there is no exporter, whose timer would keep the process alive.
  const { observe } = log === undefined ? yield* makeTelemetry({ ...settings, env: {} }) : loggingTo(log, settings)
  for (const { message } of faults) yield* observe(Effect.logWarning(`passed over: ${message}`))
  const sessions = makeSessions(home)
  const host = promiseHost(sessions, options)
  const roots = yield* observe(sessions.serve(host, settings))
  const { delegation } = roots
  const workspace = process.cwd()
  const ids = makeSessionIds(home, options.program ?? (options.home?.trim() ? undefined : thisProgram()))
  const idOf = (parentId: string): Effect.Effect<string, StorageFailed> => onDisk(home.path, () => ids.find(parentId))
  /** A parent whose session cannot be read is not open, so it has nothing to wait for or to stop. */
  const ifFound = (parentId: string, work: (id: string) => Effect.Effect<void>): Effect.Effect<void> =>
    Effect.ignore(Effect.flatMap(idOf(parentId), work))

  const use: Parents["use"] = Effect.fnUntraced(function* (parentId, work) {
    if (typeof parentId !== "string" || parentId === "") {
      return yield* new InvalidArguments({ field: "parentId", problem: "expected the calling session's id, as text" })
    }
    const given = typeof tier === "function" ? tier(parentId) : tier
    if (tier !== undefined && !isTier(given)) {
      return yield* new InvalidArguments({ field: "tier", problem: `expected one of ${Tier.literals.join(", ")}` })
    }
    const id = yield* onDisk(home.path, () => ids.claim(parentId))
    return yield* observe(
      roots.use(id, { workspace, tier: given ?? defaultTier }, (stored) =>
        Effect.zipRight(
          sessions.useTier(stored, given ?? narrowest(stored.tier, defaultTier), given !== undefined),
          work(id)
        )
      )
    )
  })

  return {
    delegation,
    gates: host.gates,
    use,
    drain: (parentId) => (parentId === undefined ? delegation.drain() : ifFound(parentId, delegation.drain)),
    close: (parentId) => observe(ifFound(parentId, delegation.close)),
    remove: (parentId) =>
      observe(Effect.catchTag(Effect.flatMap(idOf(parentId), roots.remove), "UnknownSession", () => Effect.void))
  }
})
