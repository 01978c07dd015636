import { existsSync, readdirSync, readFileSync, statSync } from "node:fs"
import { homedir } from "node:os"
import { basename, dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { Policy } from "./Policy.ts"
import { ancestors, entryAt, isWithin, orUndefined, realOrSame } from "./paths.ts"
import { attempt, capture, findProgram, SandboxFailed } from "./programs.ts"

/** The repository that a workspace belongs to. */
export interface Repository {
  /** The folder that holds `.git`: the workspace, or one above it. */
  readonly top: string
  /** Absent when a `.git` file names a directory that is not known to be this checkout's. */
  readonly dirs?: { readonly own: string; readonly common: string }
}

/** A path that decides what runs outside the fence. */
export interface Guarded {
  readonly path: string
  readonly isFolder?: boolean
  /** The folders around it may be renamed, since whatever then appears in its place is set aside. */
  readonly isMovable?: boolean
}

const maxPointerBytes = 1 << 20

/** The path that one of git's small files names. Anything but a plain file names none, as a FIFO would hang us. */
const pointer = (file: string, pattern: RegExp): string | undefined => {
  const entry = entryAt(file)
  if (!entry?.isFile() || entry.size > maxPointerBytes) return undefined
  const target = pattern.exec(readFileSync(file, "utf8"))?.[1]
  return target === undefined ? undefined : realOrSame(resolve(dirname(file), target))
}

/** The checkout that a git directory says it serves: a linked worktree's, or a submodule's. */
const checkoutOf = (gitDir: string): string | undefined =>
  pointer(join(gitDir, "gitdir"), /^(.+)\/\.git$/m) ?? pointer(join(gitDir, "config"), /^\tworktree = "?(.+?)"?$/m)

/**
 * A command can write a `.git` file or link, so what one names is believed only if that directory points back,
 * from a place that no command could have written. `commondir` is never read, for the same reason.
 */
export const findRepository = ({ workspace, stateHome, copy }: Policy): Repository | undefined => {
  if (copy !== undefined) return copy.repository
  const top = [workspace, ...ancestors(workspace)].find((folder) => entryAt(join(folder, ".git")))
  // A repository of dotfiles is above every project in the home, and must not bring the home into view.
  if (top === undefined || (top !== workspace && isWithin(realOrSame(homedir()), top))) return undefined
  const dotGit = join(top, ".git")
  if (entryAt(dotGit)?.isDirectory()) return { top, dirs: { own: dotGit, common: dotGit } }
  const own = pointer(dotGit, /^gitdir: (.+)/) ?? realOrSame(dotGit)
  if (!existsSync(own) || !statSync(own).isDirectory() || isWithin(own, stateHome)) return { top }
  const common = basename(dirname(own)) === "worktrees" ? dirname(dirname(own)) : own
  const isOurs = isWithin(own, workspace) ? isWithin(common, workspace) : checkoutOf(own) === top
  return isOurs ? { top, dirs: { own, common } } : { top }
}

const foldersIn = (folder: string): Array<string> =>
  entryAt(folder)?.isDirectory()
    ? readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
        entry.isDirectory() ? [join(folder, entry.name)] : []
      )
    : []

const inCheckout = (gitDir: string): Array<Guarded> => {
  const checkout = checkoutOf(gitDir)
  const dotGit = checkout !== undefined && entryAt(join(checkout, ".git"))?.isFile() ? [join(checkout, ".git")] : []
  return [join(gitDir, "commondir"), join(gitDir, "config.worktree"), ...dotGit].map((path) => ({ path }))
}

/** A submodule's name may hold slashes, so its directory can be at any depth. */
const inSubmodules = (folder: string): Array<Guarded> =>
  foldersIn(folder).flatMap((child) =>
    entryAt(join(child, "config"))?.isFile() ? inCommon(child) : inSubmodules(child)
  )

const inCommon = (common: string): Array<Guarded> => [
  { path: join(common, "hooks"), isFolder: true },
  { path: join(common, "config") },
  ...inCheckout(common),
  ...inSubmodules(join(common, "modules")),
  ...foldersIn(join(common, "worktrees")).flatMap((own) => [
    { path: join(own, "gitdir") },
    ...inCheckout(own),
    ...inSubmodules(join(own, "modules"))
  ])
]

/** What is guarded in the nested repositories that are the user's. One that is younger than the scratch is not. */
export const guardedInNested = ({ scratch }: Policy, gitDirs: ReadonlyArray<string>): Array<Guarded> => {
  const began = entryAt(scratch)?.birthtimeMs || Infinity
  // One that is closed to us is closed to commands too.
  return gitDirs.flatMap(
    (gitDir) => orUndefined(() => (statSync(gitDir).birthtimeMs <= began ? inCommon(gitDir) : [])) ?? []
  )
}

/** The records of the user's other worktrees. As those are out of sight, `git gc` would delete them with their index. */
const ofOtherWorktrees = (workspace: string, { own, common }: NonNullable<Repository["dirs"]>): Array<Guarded> =>
  foldersIn(join(common, "worktrees")).flatMap((path) => {
    const checkout = checkoutOf(path)
    return path !== own && checkout && existsSync(checkout) && !isWithin(checkout, workspace) ? [{ path }] : []
  })

/** Every file that git reads settings from, or would if it existed, and every `core.hooksPath`. */
const inSettings = Effect.fnUntraced(function* (top: string, gitDir: string) {
  const git = findProgram("git")
  if (git === undefined) return []
  const { end, stdout } = yield* capture(git, ["--git-dir", gitDir, "config", "--list", "--show-origin", "--null"])
  if (typeof end !== "number") return yield* new SandboxFailed({ reason: `git's settings for ${top} cannot be read` })
  const from = (folder: string, path: string) => resolve(folder, path.replace(/^~(?=\/|$)/, homedir))
  const fields = stdout.split("\0")
  return fields.flatMap((origin, index): Array<Guarded> => {
    if (index % 2 === 1 || !origin.startsWith("file:")) return []
    const file = resolve("/", origin.slice("file:".length))
    const [, key = "", value = ""] = /^([^\n]*)\n(.+)$/s.exec(fields[index + 1] ?? "") ?? []
    if (key === "core.hookspath") return [{ path: file }, { path: from(top, value), isFolder: true }]
    return /^include(if\..*)?\.path$/.test(key)
      ? [{ path: file }, { path: from(dirname(file), value) }]
      : [{ path: file }]
  })
})

/** What a fenced session must not change, whether or not it exists yet, since git later runs outside the fence. */
export const guardedByGit: (
  workspace: string,
  repository: Repository
) => Effect.Effect<ReadonlyArray<Guarded>, SandboxFailed> = Effect.fnUntraced(function* (workspace, { top, dirs }) {
  const dotGit = join(workspace, ".git")
  const marker = dirs?.common === dotGit ? [] : [{ path: dotGit }]
  if (dirs === undefined) return marker
  const found = [
    ...marker,
    ...(yield* attempt(() => [...inCommon(dirs.common), ...ofOtherWorktrees(workspace, dirs)])),
    ...(yield* inSettings(top, dirs.own))
  ]
  return [...new Map(found.map((guarded) => [guarded.path, guarded])).values()]
})
