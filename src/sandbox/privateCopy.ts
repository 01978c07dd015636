// How a session that works in a private copy is shown that copy, and kept from writing the checkout that it is of.
import type { Repository } from "./git.ts"
import { entryAt, isWithin, realOrSame } from "./paths.ts"
import { ordered, type Zone, zoneAt } from "./zones.ts"

/** Something ignored that a copy has the use of, and no duplicate of. */
export interface Loan {
  /** The real path of the user's own. */
  readonly path: string
  /** For a folder: those that hold what commands have changed in it, the copy's own last. A file is read-only. */
  readonly layers: ReadonlyArray<string>
}

export interface PrivateCopy {
  /** The copy of a path is at that path below this folder. */
  readonly root: string
  /** What it is a copy of: the workspace, and the git directory if that is elsewhere. */
  readonly folders: ReadonlyArray<string>
  /** The state home, which is no part of the copy even where one of `folders` holds it. */
  readonly home: string
  /** Whether the session sees it in their place. If not, the session's workspace is below `root`. */
  readonly isBound: boolean
  /** As the session sees it. */
  readonly repository: Repository | undefined
  /** Holds the git objects that its repositories borrow. */
  readonly objects: string
  readonly loans: ReadonlyArray<Loan>
}

const isCopied = ({ folders, home }: PrivateCopy, path: string): boolean =>
  folders.some((folder) => isWithin(path, folder) && (isWithin(folder, home) || !isWithin(path, home)))

/** Where this process finds what a session sees at `path`. */
export const inCopy = (copy: PrivateCopy | undefined, path: string): string =>
  copy?.isBound && isCopied(copy, path) ? copy.root + path : path

/** The reverse of `inCopy`. */
export const asSeen = (copy: PrivateCopy | undefined, real: string): string =>
  copy?.isBound && isWithin(real, copy.root) ? real.slice(copy.root.length) : real

/** The layer that a path in an overlay is read from. A folder is listed as the user has it, if the user does. */
export const inLayers = ({ path: lent, layers = [] }: Zone, path: string): string => {
  if (entryAt(path)?.isDirectory()) return path
  return layers.map((layer) => layer + path.slice(lent.length)).findLast(entryAt) ?? path
}

/** Whatever `zones` open in the checkout, by a grant or by `write_paths` too, is opened in the copy. */
export const withCopy = (copy: PrivateCopy | undefined, zones: ReadonlyArray<Zone>): ReadonlyArray<Zone> => {
  if (copy === undefined) return zones
  const at = (path: string): Zone => ({ path, access: zoneAt(zones, path).access })
  const all = ordered([...[...copy.folders, copy.home].map(at), ...zones, { path: copy.objects, access: "read" }])
  if (!copy.isBound) {
    return all.map((zone) =>
      zone.access === "write" && isCopied(copy, zone.path) ? { ...zone, access: "read" } : zone
    )
  }
  // A command in the checkout can have put a link in the place of what was lent.
  const loans = copy.loans.filter(({ path }) => entryAt(path) && realOrSame(path) === path)
  const lent = loans.flatMap(({ path, layers }): Array<Zone> => {
    if (at(path).access === "hidden") return []
    return [layers.length === 0 ? { path, access: "read", source: path } : { ...at(path), layers }]
  })
  const isCovered = (zone: Zone): boolean =>
    zone.access !== "hidden" && lent.some(({ path }) => isWithin(zone.path, path))
  return ordered([...all.filter((zone) => !isCovered(zone)), ...lent])
}
