import { randomBytes } from "node:crypto"
import { chmodSync, mkdirSync, renameSync, statSync, symlinkSync } from "node:fs"
import { dirname, relative } from "node:path"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type AgentFile, survey } from "./agentFiles.ts"
import type { Fence } from "./Fence.ts"
import { entryAt, follow, linkAt, walk } from "./paths.ts"
import { asSeen, inCopy } from "./privateCopy.ts"
import { attempt, type SandboxFailed } from "./programs.ts"

/** Puts `path` back to being `link`, or to being absent. Says whether it had changed. */
const restore = (path: string, link: string | undefined): boolean => {
  const folder = dirname(path)
  if (follow(folder).end !== folder || entryAt(folder) === undefined) return false
  // The command may have locked the folder behind it.
  const { mode } = statSync(folder)
  if ((mode & 0o300) !== 0o300) chmodSync(folder, mode | 0o300)
  const isThere = entryAt(path) !== undefined
  if (link === undefined ? !isThere : linkAt(path) === link) return false
  // Set aside, not deleted: it might be the user who made it meanwhile.
  if (isThere) renameSync(path, `${path}.refused-${randomBytes(4).toString("hex")}`)
  if (link !== undefined) symlinkSync(link, path)
  return true
}

/**
 * The same after the user has saved the file, or a command has moved its whole project. Different when a command has
 * moved the project away and made both anew, or has made a link lead elsewhere.
 */
const identityOf = ({ path, folder }: AgentFile): string => {
  const way = walk(path)
  return [
    entryAt(folder)?.ino,
    entryAt(dirname(path))?.ino,
    relative(folder, path),
    way?.links.length === 0 || way?.end
  ].join()
}

/** Where the agent files are that `known` lacks. One that is reached through a link stands for that link. */
const newAgentFiles = (workspace: string, known: ReadonlySet<string>): Array<string> =>
  survey(workspace)
    .agentFiles.filter((file) => !known.has(identityOf(file)))
    .map(({ path }) => (linkAt(dirname(path)) === undefined ? path : dirname(path)))

/**
 * Covers what a mount cannot: a link, and a path that does not exist. A missing folder of git's is made, so that it
 * can be mounted. The rest are put back as they were when the scope closes, and `onRestored` hears of each.
 */
export const guard: (
  fence: Fence,
  onRestored: (path: string) => Effect.Effect<void>
) => Effect.Effect<void, SandboxFailed, Scope.Scope> = Effect.fnUntraced(function* (fence, onRestored) {
  const putBack = (path: string, link?: string): Effect.Effect<void> =>
    attempt(() => restore(path, link)).pipe(
      Effect.flatMap((hadChanged) => (hadChanged ? onRestored(asSeen(fence.copy, path)) : Effect.void)),
      Effect.catchAll((error) => Effect.logError(`Could not restore ${path}: ${error.reason}`))
    )

  const { watched } = fence
  if (watched !== undefined) {
    const known = new Set(yield* attempt(() => watched.agentFiles.map(identityOf)))
    yield* Effect.addFinalizer(() =>
      attempt(() => newAgentFiles(inCopy(fence.copy, watched.workspace), known)).pipe(
        Effect.flatMap(Effect.forEach((path) => putBack(path))),
        Effect.catchAll((error) => Effect.logError(`Could not look for new settings: ${error.reason}`))
      )
    )
  }
  for (const { path: seen, isFolder, isMovable } of fence.guarded) {
    const path = inCopy(fence.copy, seen)
    // If we cannot make the folder, what appears at the path is still set aside.
    if (!isMovable) yield* Effect.ignore(attempt(() => mkdirSync(isFolder ? path : dirname(path), { recursive: true })))
    const { isThere, link } = yield* attempt(() => ({ isThere: entryAt(path) !== undefined, link: linkAt(path) }))
    if (!isThere || link !== undefined) yield* Effect.addFinalizer(() => putBack(path, link))
  }
})
