import { realpathSync, statSync } from "node:fs"
import { resolve } from "node:path"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { InvalidArguments } from "../delegation/Arguments.ts"
import { NotPermitted } from "../delegation/errors.ts"
import { narrowest, Tier } from "../delegation/Tier.ts"
import type { Tree } from "../delegation/Tree.ts"
import { checkWorkspace, WorkspaceRefused } from "../sandbox/Policy.ts"
import { exists, onDisk } from "../sessions/disk.ts"
import { isRootId, rootDir } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import type { NewRoot } from "../sessions/roots.ts"
import type { Roots } from "../sessions/Sessions.ts"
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

type Parts = Pick<HostParts, "settings" | "home" | "sessions" | "changes"> & {
  readonly briefings: Map<string, Briefing>
}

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

/** It does not say whose the session is. */
export const tenantRefusal = (session: Meta, tenant: string | undefined): NotPermitted | undefined =>
  session.tenant === tenant
    ? undefined
    : new NotPermitted({ reason: `Session ${session.id} belongs to another tenant. Start a session under another id.` })

/** Owns a root session while `work` runs. Nothing is created for a target that is then refused. */
export const useTarget = Effect.fnUntraced(function* <A, E, R>(
  { settings, home }: Parts,
  roots: Roots,
  id: string,
  { sessionId, cwd, sandbox, tenant }: Target & Pick<NewRoot, "tenant">,
  work: (stored: Meta, tree: Tree) => Effect.Effect<A, E, R>
) {
  if (sandbox !== undefined && !isTier(sandbox)) {
    return yield* new InvalidArguments({ field: "sandbox", problem: `expected one of ${Tier.literals.join(", ")}` })
  }
  if (cwd === undefined) return yield* roots.use(id, undefined, work)
  const fresh = { workspace: yield* workspaceAt(cwd), tier: sandbox ?? settings.sandbox, tenant }
  const isStored =
    sessionId !== undefined && isRootId(id) && (yield* onDisk(home.path, () => exists(rootDir(home, id))))
  if (!isStored) yield* checkWorkspace({ ...fresh, stateHome: home.path })
  return yield* roots.use<A, E | WorkspaceRefused, R>(id, fresh, (stored, tree) =>
    stored.workspace === fresh.workspace
      ? work(stored, tree)
      : new WorkspaceRefused({
          workspace: fresh.workspace,
          problem: `is not that of session ${id}`,
          remedy:
            stored.tenant === tenant
              ? `Continue that session in ${stored.workspace}, or start a new one here`
              : "Start a new session here"
        })
  )
})

/** Settles the tier that an owned session runs under, and reads its workspace's guide, memory and roles. */
export const enter: (parts: Parts, stored: Meta, sandbox: Tier | undefined) => Effect.Effect<Meta, SessionError> =
  Effect.fnUntraced(function* ({ settings, home, sessions, changes, briefings }, stored, sandbox) {
    const { id, workspace } = stored
    const tier = sandbox ?? narrowest(stored.tier, settings.sandbox)
    yield* checkWorkspace({ tier, workspace, stateHome: home.path })
    const meta = yield* sessions.useTier(stored, tier, sandbox !== undefined)
    yield* changes.recover(workspace)
    briefings.set(id, yield* loadBriefing(settings, home, stored))
    return meta
  })
