import { randomUUID } from "node:crypto"
import { mkdirSync, readdirSync, rmSync } from "node:fs"
import * as Effect from "effect/Effect"
import { StorageFailed, UnknownSession } from "../delegation/errors.ts"
import { childPlace, type Place, slotNumbers } from "../delegation/Slots.ts"
import type { Tier } from "../delegation/Tier.ts"
import { codeOf } from "../delegation/text.ts"
import { exists, onDisk, privateFolder, readText, removeDirectory, replaceFile, unlessGone } from "./disk.ts"
import { InvalidSessionId, SessionLocked } from "./errors.ts"
import { type Home, isRootId, lockPath, rootDir } from "./Home.ts"
import { type Locked, releaseLock, takeLock } from "./lock.ts"
import { type Meta, metaPath, metaText, readMeta } from "./Meta.ts"
import { moveToTrash, sweepTrash } from "./trash.ts"

export interface NewRoot {
  readonly workspace: string
  readonly tier: Tier
  readonly tenant?: string | undefined
}

export type ClaimError = InvalidSessionId | UnknownSession | SessionLocked | StorageFailed

/** The date, so that a listing sorts by it, and 40 random bits. */
export const newRootId = (): string =>
  `${new Date().toISOString().slice(0, 10).replaceAll("-", "")}-${randomUUID().slice(-10)}`

const makeIfAbsent = (dir: string): boolean => {
  try {
    mkdirSync(dir, privateFolder)
    return true
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false
    throw error
  }
}

/** It has just been made, or its maker was killed. */
const isUnfinished = (dir: string): boolean =>
  !exists(metaPath(dir)) && readdirSync(dir).every((name) => /^(owner|meta\.json)/.test(name))

/** A session that cannot be made whole, as on a full disk, is taken back. */
const fill = (meta: Meta): Meta => {
  try {
    replaceFile(metaPath(meta.dir), metaText(meta))
    return meta
  } catch (error) {
    rmSync(meta.dir, { recursive: true })
    throw error
  }
}

/** Format version 1 kept a file in `index/` for each session. The deepest go first, so that a kill strands none. */
const unindex = (home: Home, place: Place): void => {
  const entry = `${home.path}/index/${place.id}.json`
  if (!exists(entry)) return
  for (const slot of slotNumbers) unindex(home, childPlace(place, slot))
  rmSync(entry, { force: true })
}

/** An older release refuses the session from here on, so it never sees logs that are half migrated. */
const markCurrent = (home: Home, meta: Meta): Meta => {
  if (readText(metaPath(meta.dir)) === metaText(meta)) return meta
  unindex(home, meta)
  replaceFile(metaPath(meta.dir), metaText(meta))
  return meta
}

/** Undefined when there is no such session. Another process can delete it at any moment until it is locked. */
const lockDirectory = (home: Home, dir: string, mayCreate: boolean): { isNew: boolean; locked: Locked } | undefined => {
  if (!mayCreate && !exists(dir)) return undefined
  home.prepare()
  const isNew = mayCreate && makeIfAbsent(dir)
  // In a cluster, the store's claim decides.
  if (home.shared !== undefined) return { isNew, locked: { _tag: "Taken" } }
  const locked = unlessGone(() => takeLock(lockPath(dir)))
  if (locked !== undefined) return { isNew, locked }
  return mayCreate && !exists(dir) ? lockDirectory(home, dir, mayCreate) : undefined
}

const lock = Effect.fnUntraced(function* (home: Home, id: string, mayCreate: boolean) {
  if (!isRootId(id)) return yield* new InvalidSessionId({ sessionId: id })
  const dir = rootDir(home, id)
  const found = yield* onDisk(dir, () => lockDirectory(home, dir, mayCreate))
  if (found === undefined) return yield* new UnknownSession({ sessionId: id })
  if (found.locked._tag === "Held") return yield* new SessionLocked({ sessionId: id, pid: found.locked.pid })
  return { dir, isNew: found.isNew }
})

export const releaseRoot = (dir: string): Effect.Effect<void> =>
  Effect.catchAll(
    onDisk(dir, () => releaseLock(lockPath(dir))),
    (error) => Effect.logWarning(error.message)
  )

/** Makes this process the one owner of a root session, creating it if `fresh` says how. Run it uninterruptibly. */
export const claimRoot: (home: Home, id: string, fresh: NewRoot | undefined) => Effect.Effect<Meta, ClaimError> =
  Effect.fnUntraced(function* (home, id, fresh) {
    const { dir, isNew } = yield* lock(home, id, fresh !== undefined)
    const open = onDisk(dir, () => {
      home.markCurrent()
      // Between our making the directory and locking it, another process can have used the session.
      return fresh !== undefined && (isNew ? !exists(metaPath(dir)) : isUnfinished(dir))
        ? fill({
            id,
            dir,
            root: id,
            line: [],
            depth: 0,
            tier: fresh.tier,
            workspace: fresh.workspace,
            tenant: fresh.tenant,
            created_at: Date.now()
          })
        : markCurrent(home, readRootMeta(dir, id))
    })
    return yield* Effect.tapErrorCause(open, () => releaseRoot(dir))
  })

/** Throws `StorageFailed` unless the file describes this very session. */
export const readRootMeta = (dir: string, id: string): Meta => {
  const meta = readMeta(dir)
  if (meta.id === id && meta.root === id && meta.line.length === 0) return meta
  throw new StorageFailed({
    path: metaPath(dir),
    reason: `it describes session ${meta.id}. Use that id, in a folder of that name.`
  })
}

/**
 * Deletes a root session that no live process owns, even a damaged one. The directory is moved aside first,
 * so a kill leaves the session whole or gone.
 */
export const deleteRoot: (home: Home, id: string) => Effect.Effect<void, ClaimError> = Effect.fnUntraced(function* (
  home,
  id
) {
  yield* Effect.catchAll(sweepTrash(home), (error) => Effect.logWarning(error.message))
  const { dir } = yield* lock(home, id, false)
  // The logs go first, so that no later session of this id can find them.
  yield* home.shared?.drop(dir) ?? Effect.void
  const aside = yield* onDisk(dir, () => {
    unindex(home, { id, dir })
    return moveToTrash(home, dir)
  }).pipe(Effect.tapError(() => releaseRoot(dir)))
  yield* removeDirectory(aside)
}, Effect.uninterruptible)
