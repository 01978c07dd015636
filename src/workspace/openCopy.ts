import { appendFileSync, existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { SnapshotFailed, TurnId } from "../delegation/Workspace.ts"
import type { Repository } from "../sandbox/git.ts"
import { isWithin } from "../sandbox/paths.ts"
import type { Loan, PrivateCopy } from "../sandbox/privateCopy.ts"
import { me } from "../sessions/lock.ts"
import { tipsOf } from "./commits.ts"
import { attempt, remove } from "./disk.ts"
import type { Site } from "./Entry.ts"
import { type Entries, fill } from "./fill.ts"
import { isWaiting, readHeld, recordsOf, stepsIn, withStepsOf } from "./Held.ts"
import { finishMerge } from "./land.ts"
import { copyGit, gitPathsOf, type Lender, lend } from "./lend.ts"
import { unstamped } from "./Manifest.ts"
import { prepareStore, unkept } from "./objects.ts"
import { type Lease, type Pool, writeLease } from "./Pool.ts"
import { fromText, isHistory, isOutside, realPath } from "./paths.ts"
import type { Snapshots } from "./Snapshots.ts"
import { makeWorkingCopy, rescue, type WorkingCopy } from "./WorkingCopy.ts"

export interface Wanted extends Lender {
  /** The real path of the state home. */
  readonly home: string
  readonly turn: TurnId
  readonly isBound: boolean
  readonly keepsCommits: boolean
}

export interface OpenCopy {
  readonly working: WorkingCopy
  /** How the sandbox is to show it. */
  readonly view: PrivateCopy
  /** Nothing may use the copy before this. */
  readonly ready: Effect.Effect<void, SnapshotFailed>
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
const siteIn = (slot: string, origin: Site, { line }: TurnId, root = `${slot}/files`): Site => ({
  ...withStepsOf(origin, line),
  store: `${slot}/store`,
  workspace: root + origin.workspace,
  repository: movedBy(root, origin.repository),
  hidden: origin.hidden.map((path) => root + path)
})

const isOfTop = (path: string): boolean => path === ".git" || isOutside(path)

/** Python makes these again, and a project has one in every folder. */
const isWorthLending = (path: string): boolean => !/(^|\/)__pycache__$/.test(path)

/** What is taken of the parent at the moment of the call. */
interface Taken {
  readonly entries: Entries
  readonly gitPaths: ReadonlyArray<string>
  readonly omitted: ReadonlyArray<string>
}

/** A `.git` file with an absolute path must lead into the copy, unless the sandbox makes that path do so. */
const repointer = ({ origin, parent, isBound }: Wanted, root: string) => {
  const above = fromText(parent.workspace.slice(0, -origin.workspace.length))
  return (path: string): string => (isBound ? path : fromText(root) + path.slice(above.length))
}

/** Writes the files, lends what is ignored, and makes the worker's held change again. */
const furnish = Effect.fnUntraced(function* (
  snapshots: Snapshots,
  wanted: Wanted,
  { slot, isUsed, working }: { readonly slot: string; readonly isUsed: boolean; readonly working: WorkingCopy },
  { entries, gitPaths, omitted }: Taken
) {
  const { origin, parent, turn } = wanted
  const bare = working.site()
  // Something may have cleaned the disk since the copy was last used, and that must not pass for the worker's change.
  const manifest = yield* snapshots.exclusively(bare, (recorder) =>
    isUsed ? recorder.look(bare) : attempt(() => recorder.manifest(bare))
  )
  yield* fill(bare, manifest, entries, "original")
  const nested = gitPaths.filter((path) => !isOfTop(path))
  yield* copyGit(parent, bare, nested, repointer(wanted, `${slot}/files`))

  const isHidden = (path: string): boolean => origin.hidden.includes(realPath(origin, path))
  const ignored = omitted.filter((path) => !isHistory(`${path}/`) && !isHidden(path))
  const loans = yield* lend(wanted, bare, ignored.filter(isWorthLending), `${slot}/layers`)
  const site = { ...bare, hidden: [...bare.hidden, ...ignored.map((path) => realPath(bare, path))] }
  const given = [...gitPaths.filter((path) => !isOutside(path)), ...ignored]
  yield* attempt(() => manifest.update(new Map(given.map((path) => [path, unstamped(unkept("omitted"))]))))

  const [held, tips] = yield* attempt(() => [readHeld(origin, turn.line), [...tipsOf(site).values()]] as const)
  yield* working.amend({ site, tips: wanted.keepsCommits ? tips : undefined })
  yield* working.begin(manifest, held && isWaiting(held) ? held.changes : [])
  return loans
})

/**
 * A copy of the parent as it is now, with any change that the worker has held, until the scope closes.
 * It returns once it has the snapshot. The files are written while the worker waits for its model.
 */
export const openCopy: (
  snapshots: Snapshots,
  pool: Pool,
  wanted: Wanted
) => Effect.Effect<OpenCopy, SnapshotFailed, Scope.Scope> = Effect.fnUntraced(function* (snapshots, pool, wanted) {
  const { origin, parent, turn, isBound } = wanted
  const take = attempt(() => {
    const slot = pool.freeSlot()
    const lease: Lease = { holder: me, turn, origin, site: siteIn(slot, origin, turn), conflicts: [] }
    prepareStore(origin)
    pool.addUser(origin)
    writeLease(slot, lease)
    return { slot, working: makeWorkingCopy(snapshots, slot, lease, parent) }
  })
  const { slot, working } = yield* pool.locked(Effect.zipRight(recoverLocked(snapshots, pool), take))
  const [root, site, extras] = [`${slot}/files`, working.site(), [`${slot}/layers`]]
  yield* snapshots.remember(site)
  yield* snapshots.remember(parent)
  yield* Effect.addFinalizer(() => working.close(extras))

  const isUsed = existsSync(`${site.store}/manifest.jsonl`) && existsSync(site.workspace)
  if (!isUsed) yield* remove(slot)
  yield* attempt(() => {
    for (const folder of [site.store, site.workspace, recordsOf(origin.store, turn.line)])
      mkdirSync(folder, { recursive: true, mode: 0o700 })
    appendFileSync(stepsIn(origin.store, turn.line), "")
    // What a copy's snapshots keep belongs to the session that has it.
    rmSync(`${site.store}/objects`, { force: true })
    symlinkSync(`${origin.store}/objects`, `${site.store}/objects`)
  })

  // The git directory is copied at once, while its refs name nothing that the snapshot lacks.
  const taken = yield* snapshots.exclusively(
    parent,
    Effect.fnUntraced(function* (recorder) {
      const manifest = yield* recorder.prepare(parent)
      const gitPaths = gitPathsOf(parent, manifest.entries)
      extras.push(...gitPaths.filter(isOutside).map((path) => realPath(site, path)))
      yield* copyGit(parent, site, gitPaths.filter(isOfTop), repointer(wanted, root))
      return { gitPaths, entries: new Map(manifest.entries), omitted: manifest.unkept().map(([path]) => path) }
    })
  )

  const loans: Array<Loan> = []
  const furnishing = yield* Effect.forkScoped(
    Effect.map(furnish(snapshots, wanted, { slot, isUsed, working }, taken), (lent) => void loans.push(...lent))
  )
  const common = origin.repository?.dirs?.common
  const view: PrivateCopy = {
    root,
    folders: [origin.workspace, ...(common === undefined || isWithin(common, origin.workspace) ? [] : [common])],
    home: wanted.home,
    isBound,
    repository: isBound ? origin.repository : site.repository,
    objects: `${origin.store}/kept`,
    loans
  }
  return { working, view, ready: Effect.flatten(Fiber.await(furnishing)) }
}, Effect.uninterruptible)
