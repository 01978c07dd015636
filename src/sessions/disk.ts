import { execFile } from "node:child_process"
import { lstatSync, readdirSync, readFileSync, renameSync, rmdirSync, rmSync, unlinkSync, writeFileSync } from "node:fs"
import { rm } from "node:fs/promises"
import { promisify } from "node:util"
import * as Effect from "effect/Effect"
import { StorageFailed } from "../delegation/errors.ts"
import { codeOf, messageOf } from "../delegation/text.ts"

export const privateFolder = { mode: 0o700 }
export const privateFile = { mode: 0o600 }

const full = "the disk is full. Free some space, for example with `subagent rm --older-than 30d`."
const unwritable = "it cannot be written. Fix its permissions, or set SUBAGENT_HOME to a folder that you can write."
const reasons: Readonly<Record<string, string>> = {
  ENOSPC: full,
  EDQUOT: full,
  EACCES: unwritable,
  EPERM: unwritable,
  EROFS: unwritable,
  ENOTDIR: "part of that path is not a folder. Set SUBAGENT_HOME to a folder that you can write."
}

export const storageFailed = (path: string, error: unknown): StorageFailed =>
  error instanceof StorageFailed
    ? error
    : new StorageFailed({ path, reason: reasons[codeOf(error) ?? ""] ?? messageOf(error) })

/** State files are small, so a synchronous call is several times quicker than the thread pool, and no interrupt can split it. */
export const onDisk = <A>(path: string, work: () => A): Effect.Effect<A, StorageFailed> =>
  Effect.try({ try: work, catch: (error) => storageFailed(path, error) })

export const exists = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false }) !== undefined

/** Another process may remove what we are about to touch, and then there is nothing left to do. */
export const unlessGone = <A>(work: () => A): A | undefined => {
  try {
    return work()
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined
    throw error
  }
}

/** It drops a BOM, which an editor may have added. */
export const utf8 = new TextDecoder()

export const readText = (path: string): string | undefined =>
  exists(path) ? unlessGone(() => utf8.decode(readFileSync(path))) : undefined

/** A reader sees the old content or the new, never a part. */
export const replaceFile = (path: string, text: string | Uint8Array): void => {
  const draft = `${path}.${process.pid}.new`
  try {
    writeFileSync(draft, text, privateFile)
    renameSync(draft, path)
  } catch (error) {
    rmSync(draft, { force: true })
    throw error
  }
}

/** A scratch can hold what Node cannot remove: folders that Go has made unwritable, or a path past the length limit. */
const removeByForce = 'command -p chmod -R u+rwx "$1"; command -p rm -rf "$1"'

const removeLarge = (folder: string): Promise<unknown> =>
  rm(folder, { recursive: true, force: true }).catch(() =>
    promisify(execFile)("/bin/sh", ["-c", removeByForce, "sh", folder])
  )

const removeFolder = (dir: string): Effect.Effect<void, StorageFailed> =>
  onDisk(dir, () => {
    const entries = readdirSync(dir, { withFileTypes: true })
    for (const entry of entries) if (!entry.isDirectory()) unlinkSync(`${dir}/${entry.name}`)
    return entries.filter((entry) => entry.isDirectory()).map((entry) => `${dir}/${entry.name}`)
  }).pipe(
    Effect.flatMap(
      Effect.forEach((folder) =>
        Effect.tryPromise({ try: () => removeLarge(folder), catch: (error) => storageFailed(folder, error) })
      )
    ),
    Effect.zipRight(onDisk(dir, () => rmdirSync(dir)))
  )

/**
 * Removes a session's directory, or whatever has taken its place, and follows no link.
 * Its subfolders can be of any size, so they go without blocking other sessions.
 */
export const removeDirectory = (dir: string): Effect.Effect<void, StorageFailed> =>
  onDisk(dir, () => lstatSync(dir, { throwIfNoEntry: false })).pipe(
    Effect.flatMap((found) => {
      if (found === undefined) return Effect.void
      return found.isDirectory() ? removeFolder(dir) : onDisk(dir, () => unlinkSync(dir))
    }),
    Effect.uninterruptible
  )
