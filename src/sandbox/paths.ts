import { type Dirent, existsSync, lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from "node:fs"
import { dirname, join } from "node:path"
import * as Either from "effect/Either"
import { codeOf } from "../delegation/text.ts"

/** What `work` gives, unless it throws. */
export const orUndefined = <A>(work: () => A): A | undefined => Either.getOrUndefined(Either.try(work))

/** macOS finds `.GIT` when asked for `.git`, so paths are compared the way its disks compare them. */
const fold = process.platform === "darwin" ? (path: string) => path.normalize().toLowerCase() : (path: string) => path

const isPrefix = (folder: string, path: string): boolean =>
  path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/")

/** Whether `path` is `folder` or lies below it. Both are absolute and normal. */
export const isWithin = (path: string, folder: string): boolean => folder === "/" || isPrefix(fold(folder), fold(path))

/** The folders above `path`, nearest first. */
export const ancestors = (path: string): Array<string> =>
  path === "/" ? [] : [dirname(path), ...ancestors(dirname(path))]

/** What is at `path` itself, if anything. A folder that may not be searched throws. */
export const entryAt = (path: string): Stats | undefined => {
  try {
    return lstatSync(path, { throwIfNoEntry: false })
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return undefined
    throw error
  }
}

/** What is in a folder. Anything that cannot be listed is empty. */
export const entriesOf = (folder: string): Array<Dirent> =>
  orUndefined(() => readdirSync(folder, { withFileTypes: true })) ?? []

/** The target of the symbolic link at `path`, if it is one. */
export const linkAt = (path: string): string | undefined =>
  entryAt(path)?.isSymbolicLink() ? readlinkSync(path) : undefined

export const realOrSame = (path: string): string => (existsSync(path) ? realpathSync.native(path) : path)

/** The real paths of those that exist. */
export const existing = (paths: ReadonlyArray<string>): Array<string> =>
  paths.flatMap((path) => (existsSync(path) ? [realpathSync.native(path)] : []))

const maxLinks = 40

/**
 * Walks an absolute path as the kernel does, and gives where it ends and the links on the way.
 * Unlike `realpath` it also works for a path that does not exist yet, such as the target of a dangling link.
 */
export const follow = (
  path: string,
  readLink: (path: string) => string | undefined = linkAt
): { readonly end: string; readonly links: ReadonlyArray<string> } => {
  const ahead = path.split("/").reverse()
  const links: Array<string> = []
  let end = "/"
  for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
    const next = join(end, name)
    const target = next.length > end.length ? readLink(next) : undefined
    if (target === undefined) end = next
    else {
      if (links.push(next) > maxLinks) throw new Error(`${path} leads through too many symbolic links`)
      if (target.startsWith("/")) end = "/"
      ahead.push(...target.split("/").reverse())
    }
  }
  return { end, links }
}

/** `follow`, for a path that may go in circles or through a folder that is closed to us. */
export const walk = (path: string): ReturnType<typeof follow> | undefined => orUndefined(() => follow(path))
