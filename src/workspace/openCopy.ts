import { appendFileSync, existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SnapshotFailed, TurnId } from "../delegation/Workspace.ts"
import type { Repository } from "../sandbox/git.ts"
import { isWithin } from "../sandbox/paths.ts"
import type { PrivateCopy } from "../sandbox/privateCopy.ts"
import { me } from "../sessions/lock.ts"
import { tipsOf } from "./commits.ts"
import { attempt } from "./disk.ts"
import type { Site } from "./Entry.ts"
import { fill } from "./fill.ts"
import { isWaiting, readHeld, recordsOf, stepsIn, withStepsOf } from "./Held.ts"
import { finishMerge } from "./land.ts"
import { copyGit, gitPathsOf, type Lender, lend } from "./lend.ts"
import { unstamped } from "./Manifest.ts"
import { prepareStore, unkept } from "./objects.ts"
import { type Lease, type Pool, remove, writeLease } from "./Pool.ts"
import { absolute, fromText, isHistory, isOutside, toText } from "./paths.ts"
import type { Snapshots } from "./Snapshots.ts"
import { makeWorkingCopy, rescue, type WorkingCopy } from "./WorkingCopy.ts"

export interface Wanted extends Lender {
  readonly turn: TurnId
  readonly isBound: boolean
  readonly keepsCommits: boolean
}

export interface OpenCopy {
  readonly working: WorkingCopy
  /** How the sandbox is to show it. */
  readonly view: PrivateCopy
}

const recoverLocked = Effect.fnUntraced(function* (snapshots: Snapshots, pool: Pool) {
  yield* finishMerge(snapshots, pool)
  for (const [slot, lease] of yield* attempt(() => pool.abandoned()))
    yield* Effect.catchAll(rescue(snapshots, slot, lease), (error) => Effect.logError(error.message))
})

/** Deals with what dead processes left in a workspace: a merge that is half written, and changes still in copies. */
export const recoverPool = (snapshots: Snapshots, pool: Pool): Effect.Effect<void, SnapshotFailed> =>
  Effect.flatMap(
    attempt(() => existsSync(pool.merging) || pool.abandoned().length > 0),
    (isNeeded) => (isNeeded ? Effect.uninterruptible(pool.locked(recoverLocked(snapshots, pool))) : Effect.void)
  )

const movedBy = (root: string, repository: Repository | undefined): Repository | undefined =>
  repository && {
    top: root + repository.top,
    ...(repository.dirs && { dirs: { own: root + repository.dirs.own, common: root + repository.dirs.common } })
  }

/** Paths keep their whole length below `root`, so that a git directory outside the workspace is where git expects it. */
const siteIn = (slot: string, root: string, origin: Site, { line }: TurnId): Site => ({
  ...withStepsOf(origin, line),
  store: `${slot}/store`,
  workspace: root + origin.workspace,
  repository: movedBy(root, origin.repository),
  hidden: origin.hidden.map((path) => root + path)
})

const isOfTop = (path: string): boolean => path === ".git" || isOutside(path)

/** Python makes these again, and a project has one in every folder. */
const isWorthLending = (path: string): boolean => !/(^|\/)__pycache__$/.test(path)

/** A copy of the parent as it is now, with any change that the worker has held, until the scope closes. */
export const openCopy: (
  snapshots: Snapshots,
  pool: Pool,
  wanted: Wanted
) => Effect.Effect<OpenCopy, SnapshotFailed, Scope.Scope> = Effect.fnUntraced(function* (snapshots, pool, wanted) {
  const { origin, parent, turn, isBound } = wanted
  const take = attempt(() => {
    const slot = pool.freeSlot()
    const lease: Lease = { holder: me, turn, origin, site: siteIn(slot, `${slot}/files`, origin, turn), conflicts: [] }
    prepareStore(origin)
    pool.addUser(origin)
    writeLease(slot, lease)
    return { slot, working: makeWorkingCopy(snapshots, slot, lease, parent) }
  })
  const { slot, working } = yield* pool.locked(Effect.zipRight(recoverLocked(snapshots, pool), take))
  const [root, layers, bare] = [`${slot}/files`, `${slot}/layers`, working.site()]
  const extras = [layers]
  yield* snapshots.remember(bare)
  yield* snapshots.remember(parent)
  yield* Effect.addFinalizer(() => working.close(extras))

  const isUsed = existsSync(`${bare.store}/manifest.jsonl`) && existsSync(bare.workspace)
  if (!isUsed) yield* remove(slot)
  yield* attempt(() => {
    for (const folder of [bare.store, bare.workspace, recordsOf(origin.store, turn.line)])
      mkdirSync(folder, { recursive: true, mode: 0o700 })
    // What a copy's snapshots keep belongs to the session that has it.
    rmSync(`${bare.store}/objects`, { force: true })
    symlinkSync(`${origin.store}/objects`, `${bare.store}/objects`)
  })

  const parentRoot = fromText(parent.workspace.slice(0, -origin.workspace.length))
  const unbind = (path: string): string => (isBound ? path : fromText(root) + path.slice(parentRoot.length))
  // The git directory is copied at once, while its refs name nothing that the snapshot lacks.
  const ofParent = snapshots.exclusively(
    parent,
    Effect.fnUntraced(function* (recorder) {
      const manifest = yield* recorder.prepare(parent)
      const gitPaths = gitPathsOf(parent, manifest.entries)
      extras.push(...gitPaths.filter(isOutside).map((path) => toText(absolute(bare, path))))
      yield* copyGit(parent, bare, gitPaths.filter(isOfTop), unbind)
      return { gitPaths, entries: new Map(manifest.entries), omitted: manifest.unkept().map(([path]) => path) }
    })
  )
  // Something may have cleaned the disk since the copy was last used, and that must not pass for the worker's change.
  const ofCopy = snapshots.exclusively(bare, (recorder) =>
    isUsed ? recorder.look(bare) : attempt(() => recorder.manifest(bare))
  )
  const [{ gitPaths, entries, omitted }, manifest] = yield* Effect.all([ofParent, ofCopy], { concurrency: 2 })
  yield* fill(bare, manifest, entries, "original")
  const nested = gitPaths.filter((path) => !isOfTop(path))
  yield* copyGit(parent, bare, nested, unbind)

  const ignored = omitted.filter(
    (path) => !isHistory(`${path}/`) && !origin.hidden.includes(toText(absolute(origin, path)))
  )
  const loans = yield* lend(wanted, bare, ignored.filter(isWorthLending), layers)
  const site = { ...bare, hidden: [...bare.hidden, ...ignored.map((path) => toText(absolute(bare, path)))] }
  const given = [...gitPaths.filter((path) => !isOutside(path)), ...ignored]
  yield* attempt(() => {
    manifest.update(new Map(given.map((path) => [path, unstamped(unkept("omitted"))])))
    appendFileSync(stepsIn(origin.store, turn.line), "")
  })
  const [held, tips] = yield* attempt(() => [readHeld(origin, turn.line), [...tipsOf(site).values()]] as const)
  yield* working.amend({ site, tips: wanted.keepsCommits ? tips : undefined })
  yield* working.begin(manifest, held && isWaiting(held) ? held.changes : [])

  const common = origin.repository?.dirs?.common
  const view: PrivateCopy = {
    root,
    folders: [origin.workspace, ...(common === undefined || isWithin(common, origin.workspace) ? [] : [common])],
    isBound,
    repository: isBound ? origin.repository : site.repository,
    objects: `${origin.store}/kept`,
    loans
  }
  return { working, view }
}, Effect.uninterruptible)
