import { dirname, join, relative } from "node:path"
import * as Effect from "effect/Effect"
import { type AgentFile, isAgentFile, linksIn, survey } from "./agentFiles.ts"
import { findRepository, type Guarded, guardedByGit, guardedInNested, type Repository } from "./git.ts"
import { canWrite, isFenced, ownFiles, type Policy } from "./Policy.ts"
import { ancestors, follow, isWithin, linkAt, walk } from "./paths.ts"
import { asSeen, inCopy, inLayers, type PrivateCopy, withCopy } from "./privateCopy.ts"
import { attempt, type SandboxFailed } from "./programs.ts"
import { cleanCopy } from "./secrets.ts"
import { canRedirect, type Extent, ordered, type Zone, zoneAt, zonesOf } from "./zones.ts"

/** A policy worked out against the disk as it is now. Both enforcers and the file tools go by it. */
export interface Fence {
  /** Outermost first. */
  readonly zones: ReadonlyArray<Zone>
  /** The zones and links that must stay as they are, though the folder around them is writable. */
  readonly guarded: ReadonlyArray<Guarded>
  /** The writable workspace, in which no agent's or editor's file may appear beside those that it has. */
  readonly watched?: { readonly workspace: string; readonly agentFiles: ReadonlyArray<AgentFile> }
  /** A zone with no source of its own shows what this copy has at its path. So do `guarded` and the watched workspace. */
  readonly copy?: PrivateCopy | undefined
}

/** No fence at all, but for the private copy. */
export const openFence = ({ copy }: Policy): Fence => ({
  zones: withCopy(copy, [{ path: "/", access: "write" }]),
  guarded: [],
  copy
})

/** A clone's settings can hold a token, in a remote's URL or a header that CI left there. */
const withoutLogin = ({ caches }: Policy, repository: Repository | undefined): Array<Zone> => {
  const path = canRedirect && repository?.dirs ? join(repository.dirs.common, "config") : undefined
  const source = path === undefined || linkAt(path) ? undefined : cleanCopy(path, join(caches, "settings"))
  return path === undefined || source === undefined ? [] : [{ path, access: "read", source }]
}

/** Enough of the fence to decide a read. It leaves out what is guarded, which takes a run of git to learn. */
export const fenceForReading = (policy: Policy, extent: Extent = "all"): Effect.Effect<Fence, SandboxFailed> =>
  attempt(() => {
    if (!isFenced(policy)) return openFence(policy)
    const repository = findRepository(policy)
    const zones = ordered([...zonesOf(policy, repository, extent), ...withoutLogin(policy, repository)])
    return { zones: withCopy(policy.copy, zones), guarded: [], copy: policy.copy }
  })

export const fenceOf: (policy: Policy) => Effect.Effect<Fence, SandboxFailed> = Effect.fnUntraced(function* (policy) {
  if (!isFenced(policy) || !canWrite(policy)) return yield* fenceForReading(policy)
  const repository = yield* attempt(() => findRepository(policy))
  const byGit = repository ? yield* guardedByGit(policy.workspace, repository) : []
  return yield* attempt(() => {
    const { copy } = policy
    const zones = zonesOf(policy, repository)
    const linkHere = (path: string): string | undefined => linkAt(inCopy(copy, path))
    const { agentFiles, nestedRepositories } = survey(inCopy(copy, policy.workspace))
    const byAgents = agentFiles
      .flatMap(({ path }) => [path, ...linksIn(path)])
      .map((path) => ({ path, isMovable: true }))
    const found = [...byAgents, ...guardedInNested(policy, nestedRepositories)]
      .filter(({ path }) => walk(path))
      .map((entry) => ({ ...entry, path: asSeen(copy, entry.path) }))
    const operators = ownFiles(policy).map((path): Guarded => ({ path }))
    const guarded = [...found, ...byGit, ...operators].flatMap((wanted): Array<Guarded> => {
      const { end, links } = follow(wanted.path, linkHere)
      // What a link leads to has no telling name, so nothing would notice another file in its place.
      const isMovable = wanted.isMovable === true && links.length === 0
      return [
        { ...wanted, path: end, isMovable },
        ...links.map((path) => ({ ...wanted, path, isFolder: false }))
      ].filter(({ path }) => {
        const zone = zoneAt(zones, path)
        return zone.access === "write" && zone.source === undefined && zone.path !== path
      })
    })
    const readOnly = guarded.flatMap(({ path }): Array<Zone> => (linkHere(path) ? [] : [{ path, access: "read" }]))
    return {
      zones: withCopy(copy, ordered([...zones, ...readOnly, ...withoutLogin(policy, repository)])),
      guarded,
      copy,
      watched: { workspace: policy.workspace, agentFiles }
    }
  })
})

/**
 * The writable folders that lead to something protected. Renaming one would carry the protection away with it.
 * A pin makes `git mv` fail across it, so the folders of the user's own files get none.
 */
export const pinnedFolders = ({ zones, guarded }: Fence): ReadonlyArray<string> => {
  const movable = new Set(guarded.flatMap(({ path, isMovable }) => (isMovable ? [path] : [])))
  const fixed = [...zones.filter(({ path }) => !movable.has(path)), ...guarded.filter(({ isMovable }) => !isMovable)]
  const editors = [...movable].map(dirname).filter((folder) => folder.endsWith("/.vscode"))
  return [...new Set([...fixed.flatMap(({ path }) => ancestors(path)), ...editors])].filter((folder) => {
    const zone = zoneAt(zones, folder)
    return zone.access === "write" && zone.source === undefined && zone.layers === undefined
  })
}

/** Where a path leads for a session. */
export interface Place {
  /** Free of links, as the session's commands see it. */
  readonly path: string
  /** The same place as this process sees it. */
  readonly real: string
  readonly access: Zone["access"]
}

/** Whether `path` is read-only because it decides what runs outside the fence. */
export const isGuarded = ({ zones, guarded, watched }: Fence, path: string): boolean => {
  const zone = zoneAt(zones, path)
  if (zone.access === "write") return zone.path === watched?.workspace && isAgentFile(relative(zone.path, path))
  return guarded.some((entry) => isWithin(path, entry.path))
}

/** Follows an absolute path as a fenced command would: a link in a hidden place is not there to be followed. */
export const locate = (fence: Fence, absolute: string): Place => {
  const at = (path: string): Place => {
    const zone = zoneAt(fence.zones, path)
    const { access, source, layers } = zone
    if (layers !== undefined) return { path, real: inLayers(zone, path), access }
    return {
      path,
      real: source === undefined ? inCopy(fence.copy, path) : source + path.slice(zone.path.length),
      access
    }
  }
  const { end } = follow(absolute, (path) => {
    const { real, access } = at(path)
    return access === "hidden" ? undefined : linkAt(real)
  })
  return isGuarded(fence, end) ? { ...at(end), access: "read" } : at(end)
}
