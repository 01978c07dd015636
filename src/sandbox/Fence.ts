import { existsSync } from "node:fs"
import { homedir } from "node:os"
import * as Effect from "effect/Effect"
import { findRepository, type Guarded, guardedByGit, type Repository } from "./git.ts"
import { hasNetwork, isFenced, type Policy } from "./Policy.ts"
import { ancestors, follow, isWithin, linkAt, realOrSame } from "./paths.ts"
import { attempt, type SandboxFailed } from "./programs.ts"
import { secretPaths } from "./secrets.ts"

/** What a session may do at a path and below it. */
export interface Zone {
  readonly path: string
  readonly access: "hidden" | "read" | "write"
  /** Where the content really is, when the session sees it under another name. */
  readonly source?: string
}

/** A policy worked out against the disk as it is now. Both enforcers and the file tools go by it. */
export interface Fence {
  /** Outermost first. The last zone that contains a path decides. */
  readonly zones: ReadonlyArray<Zone>
  /** The zones and links that must stay as they are, though the folder around them is writable. */
  readonly guarded: ReadonlyArray<Guarded>
}

/** Commands get their own of these, and the file tools none: ours would show this process's environment. */
export const kernelFolders: ReadonlyArray<string> = ["/dev", "/proc"]

const root: Zone = { path: "/", access: "read" }

export const zoneAt = (zones: ReadonlyArray<Zone>, path: string): Zone =>
  zones.findLast((zone) => isWithin(path, zone.path)) ?? root

/** Of two zones at one path, the later one stands. */
const ordered = (zones: ReadonlyArray<Zone>): ReadonlyArray<Zone> =>
  [...new Map(zones.map((zone) => [zone.path, zone])).values()].sort((a, b) => a.path.length - b.path.length)

const hidden = (path: string): Zone => ({ path, access: "hidden" })

/** The parts of `/run` that programs cannot do without: the resolver's settings, and on NixOS the system itself. */
const neededFromRun = (policy: Policy): Array<Zone> =>
  ["/run/current-system", ...(hasNetwork(policy) ? ["/etc/resolv.conf"] : [])].filter(existsSync).flatMap((needed) => {
    const { end, links } = follow(needed)
    return [...links, end]
      .filter((path) => isWithin(path, "/run"))
      .map((path) => ({ path, access: "read", source: realOrSame(path) }))
  })

const zonesOf = (policy: Policy, repository: Repository | undefined): ReadonlyArray<Zone> => {
  const access = policy.tier === "workspace-write" ? "write" : "read"
  const { scratch } = policy
  const home = realOrSame(homedir())
  const zones: Array<Zone> = [
    // Containers often put the home in /tmp, and git needs the user's name from it.
    ...(home.startsWith("/tmp/") && !isWithin(home, policy.stateHome) ? [{ path: home, access: "read" } as const] : []),
    { path: policy.workspace, access },
    ...(repository?.dirs ? [{ path: repository.dirs.common, access } as const] : []),
    ...[...kernelFolders, "/run", policy.stateHome, ...secretPaths(policy).map(realOrSame)].map(hidden),
    ...neededFromRun(policy),
    ...[...policy.scratchesAbove, policy.scratchesBelow].map((path): Zone => ({ path, access: "read" })),
    { path: scratch, access: "write" }
  ]
  // Were the rest of a checkout in /tmp out of sight, git would take its files for deleted.
  const checkout: Array<Zone> = repository ? [{ path: repository.top, access: "read" }] : []
  if (process.platform !== "linux") return ordered([root, ...checkout, hidden(realOrSame("/tmp")), ...zones])
  // The way to a zone in /tmp is no part of the scratch, or a command could turn it into a link.
  const ways = zones.flatMap(({ path }) => /^\/tmp\/[^/]+(?=\/)/.exec(path) ?? []).map(hidden)
  const tmp: Zone = { path: "/tmp", access: "write", source: scratch }
  return ordered([root, ...(policy.workspace === "/tmp" ? [] : ways), ...checkout, tmp, ...zones])
}

const open: Fence = { zones: [{ path: "/", access: "write" }], guarded: [] }

/** Enough of the fence to decide a read. It leaves out what is guarded, which takes a run of git to learn. */
export const fenceForReading = (policy: Policy): Effect.Effect<Fence, SandboxFailed> =>
  attempt(() => (isFenced(policy) ? { zones: zonesOf(policy, findRepository(policy)), guarded: [] } : open))

export const fenceOf: (policy: Policy) => Effect.Effect<Fence, SandboxFailed> = Effect.fnUntraced(function* (policy) {
  if (policy.tier !== "workspace-write") return yield* fenceForReading(policy)
  const repository = yield* attempt(() => findRepository(policy))
  const byGit = repository ? yield* guardedByGit(policy.workspace, repository) : []
  return yield* attempt(() => {
    const zones = zonesOf(policy, repository)
    const guarded = [...byGit, { path: policy.configFile }].flatMap((wanted) => {
      const { end, links } = follow(wanted.path)
      return [{ ...wanted, path: end }, ...links.map((path) => ({ path }))].filter(({ path }) => {
        const zone = zoneAt(zones, path)
        return zone.access === "write" && zone.source === undefined && zone.path !== path
      })
    })
    const readOnly = guarded.flatMap(({ path }): Array<Zone> => (linkAt(path) ? [] : [{ path, access: "read" }]))
    return { zones: ordered([...zones, ...readOnly]), guarded }
  })
})

/** The writable folders that lead to something protected. Renaming one would carry the protection away with it. */
export const pinnedFolders = ({ zones, guarded }: Fence): ReadonlyArray<string> =>
  [...new Set([...zones, ...guarded].flatMap(({ path }) => ancestors(path)))].filter((folder) => {
    const zone = zoneAt(zones, folder)
    return zone.access === "write" && zone.source === undefined
  })

/** Where a path leads for a session. */
export interface Place {
  /** Free of links, as the session's commands see it. */
  readonly path: string
  /** The same place as this process sees it. */
  readonly real: string
  readonly access: Zone["access"]
}

/** Follows an absolute path as a fenced command would: a link in a hidden place is not there to be followed. */
export const locate = ({ zones }: Fence, absolute: string): Place => {
  const at = (path: string): Place => {
    const { access, source, path: start } = zoneAt(zones, path)
    return { path, real: source === undefined ? path : source + path.slice(start.length), access }
  }
  const { end } = follow(absolute, (path) => {
    const { real, access } = at(path)
    return access === "hidden" ? undefined : linkAt(real)
  })
  return at(end)
}
