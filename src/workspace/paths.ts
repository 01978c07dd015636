// A path here is relative to the workspace, which is itself "". It has one character for each byte, as a file's name
// need not be UTF-8. Only the git directory of a repository that reaches outside the workspace starts with "../".
import { join, relative } from "node:path"
import type { Site } from "./Entry.ts"

const isAscii = (text: string): boolean => !/[\u0080-\uffff]/.test(text)

export const fromText = (text: string): string => (isAscii(text) ? text : Buffer.from(text).toString("latin1"))

export const toText = (path: string): string => (isAscii(path) ? path : Buffer.from(path, "latin1").toString())

/** Paths as they are reported. */
export const named = (paths: Iterable<string>): Array<string> => [...new Set(paths)].sort().map(toText)

/** An absolute path as `node:fs` takes it. */
export const native = (absolute: string): string | Buffer =>
  isAscii(absolute) ? absolute : Buffer.from(absolute, "latin1")

export const pathIn = ({ workspace }: Site, real: string): string => fromText(relative(workspace, real))

export const isOutside = (path: string): boolean => path === ".." || path.startsWith("../")

export const absolute = ({ workspace }: Site, path: string): string =>
  path === "" || workspace === "/" || isOutside(path)
    ? join(fromText(workspace), path)
    : `${fromText(workspace)}/${path}`

/** The reverse of `pathIn`. */
export const realPath = (site: Site, path: string): string => toText(absolute(site, path))

export const byPath = (a: { readonly path: string }, b: { readonly path: string }): number => (a.path < b.path ? -1 : 1)

export const parentOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf("/")))

export const childOf = (folder: string, name: string): string => (folder === "" ? name : `${folder}/${name}`)

/** The folders between the workspace and `path`, outermost first. */
export const foldersAbove = (path: string): Array<string> =>
  parentOf(path) === "" ? [] : [...foldersAbove(parentOf(path)), parentOf(path)]

/** Whether it is in a git directory. A `.git` that is only a pointer to one is an ordinary file. */
export const isHistory = (path: string): boolean => isOutside(path) || /(^|\/)\.git\//i.test(path)

const gitFile =
  /^((?:.*\/)?\.git(?:\/modules\/.+?|\/worktrees\/[^/]+)??|\.\.\/(?!.*\/\.git\/).*?)\/(HEAD|index|packed-refs|shallow|(?:refs|logs|reftable|objects|lfs\/objects|annex\/objects)(?:\/.*)?)$/s

/** Splits the path of one of git's own files into its git directory and its name there. */
export const inGitDir = (path: string): { readonly dir: string; readonly name: string } | undefined => {
  const [, dir, name] = (isHistory(path) && gitFile.exec(path)) || []
  return dir === undefined || name === undefined ? undefined : { dir, name }
}

/** The folder of immutable objects that `path` is or lies in: git's own, or one for large files. */
export const objectsAround = (path: string): string | undefined => {
  const { dir, name = "" } = inGitDir(path) ?? {}
  const [objects] = /^(\w+\/)?objects(?=$|\/(?!info))/.exec(name) ?? []
  return objects === undefined || /^(refs|logs)\//.test(name) ? undefined : `${dir}/${objects}`
}

/** The git directory that a linked worktree's own shares with the others. */
export const commonOf = (dir: string): string => dir.replace(/\/worktrees\/[^/]+$/, "")
