import { realpathSync, statSync } from "node:fs"
import { resolve } from "node:path"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { InvalidArguments } from "../delegation/Arguments.ts"
import { narrowest, Tier } from "../delegation/Tier.ts"
import { checkWorkspace, WorkspaceRefused } from "../sandbox/Policy.ts"
import { exists, onDisk } from "../sessions/disk.ts"
import { isRootId, rootDir } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import type { Hold } from "../sessions/Sessions.ts"
import { type Briefing, loadBriefing } from "./Briefing.ts"
import type { SessionError } from "./errors.ts"
import type { HostParts } from "./host.ts"

/** Which root session to work in. */
export interface Target {
  /** The session to continue, or to create under this id. Without it, a new session is made. */
  readonly sessionId?: string | undefined
  /** The workspace. A session keeps the one that it was created in. Without it, the session must exist. */
  readonly cwd?: string | undefined
  /** Without it, a new session has the configured tier, and a stored one has the narrower of that and its own. */
  readonly sandbox?: Tier | undefined
}

type Parts = Pick<HostParts, "settings" | "home" | "sessions"> & { readonly briefings: Map<string, Briefing> }

const isTier = Schema.is(Tier)

export const workspaceAt = (cwd: string): Effect.Effect<string, WorkspaceRefused> =>
  Effect.try({
    try: () => {
      if (!statSync(cwd).isDirectory()) throw new Error("not a folder")
      return realpathSync.native(cwd)
    },
    catch: () =>
      new WorkspaceRefused({
        workspace: resolve(cwd),
        problem: "does not exist or is not a folder",
        remedy: "Restore it, or start a session in another"
      })
  })

/** Takes ownership of a root session. Nothing is created for a target that is then refused. */
export const holdTarget: (parts: Parts, id: string, target: Target) => Effect.Effect<Hold, SessionError> =
  Effect.fnUntraced(function* ({ settings, home, sessions }, id, { sessionId, cwd, sandbox }) {
    if (sandbox !== undefined && !isTier(sandbox)) {
      return yield* new InvalidArguments({ field: "sandbox", problem: `expected one of ${Tier.literals.join(", ")}` })
    }
    if (cwd === undefined) return yield* sessions.hold(id, undefined)
    const fresh = { workspace: yield* workspaceAt(cwd), tier: sandbox ?? settings.sandbox }
    const isStored =
      sessionId !== undefined && isRootId(id) && (yield* onDisk(home.path, () => exists(rootDir(home, id))))
    if (!isStored) yield* checkWorkspace({ ...fresh, stateHome: home.path })
    const hold = yield* sessions.hold(id, fresh)
    if (hold.stored.workspace === fresh.workspace) return hold
    yield* hold.letGo
    return yield* new WorkspaceRefused({
      workspace: fresh.workspace,
      problem: `is not that of session ${id}`,
      remedy: `Continue that session in ${hold.stored.workspace}, or start a new one here`
    })
  })

/** Settles the tier that a held session runs under, and reads its workspace's guide, memory and roles. */
export const enter: (parts: Parts, hold: Hold, sandbox: Tier | undefined) => Effect.Effect<Meta, SessionError> =
  Effect.fnUntraced(function* ({ settings, home, briefings }, hold, sandbox) {
    const { id, workspace, tier: storedTier } = hold.stored
    const tier = sandbox ?? narrowest(storedTier, settings.sandbox)
    yield* checkWorkspace({ tier, workspace, stateHome: home.path })
    const meta = yield* hold.useTier(tier, sandbox !== undefined)
    briefings.set(id, yield* loadBriefing(settings, home, workspace))
    return meta
  })
