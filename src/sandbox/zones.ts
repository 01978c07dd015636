import { existsSync, readdirSync } from "node:fs"
import { homedir } from "node:os"
import { dirname, join } from "node:path"
import { grantedPaths } from "../delegation/Grant.ts"
import { passedEnv } from "./environment.ts"
import type { Repository } from "./git.ts"
import { hasNetwork, ownFiles, type Policy } from "./Policy.ts"
import { entryAt, existing, isWithin, linkAt, realOrSame, walk } from "./paths.ts"
import { cleanCopy, credentials, settingsText, systemSecrets } from "./secrets.ts"
import { needsOf, notSystem } from "./toolchains.ts"

/** What a session may do at a path and below it. */
export interface Zone {
  readonly path: string
  readonly access: "hidden" | "read" | "write"
  /** Where the content really is, when the session sees it under another name. */
  readonly source?: string
  /** The zone is a symbolic link to this, on the way to something visible. */
  readonly link?: string
  /** The zone is a cache of the user's. Commands that cannot have an overlay on it may get this folder instead. */
  readonly standIn?: string
  /** The user's files that `source` starts with a copy of. */
  readonly seeds?: ReadonlyArray<string>
  /** The zone is an overlay of these on the user's folder. Commands write to the last. */
  readonly layers?: ReadonlyArray<string>
}

/** Commands get their own of these, and the file tools none: ours would show this process's environment. */
export const kernelFolders: ReadonlyArray<string> = ["/dev", "/proc"]

export const hidden = (path: string): Zone => ({ path, access: "hidden" })

/** The last zone that contains a path decides, and what none contains is hidden. */
export const zoneAt = (zones: ReadonlyArray<Zone>, path: string): Zone =>
  zones.findLast((zone) => isWithin(path, zone.path)) ?? hidden("/")

/** Outermost first. Of two zones at one path, the later one stands. */
export const ordered = (zones: ReadonlyArray<Zone>): ReadonlyArray<Zone> =>
  [...new Map(zones.map((zone) => [zone.path, zone])).values()].sort((a, b) => a.path.length - b.path.length)

/** Only bubblewrap can show one folder under the name of another. */
export const canRedirect = process.platform === "linux"

/** The zone for where `path` leads, and one for each link on the way. */
const reach = (path: string, zoneFor: (end: string) => Zone): Array<Zone> => {
  const way = walk(path)
  if (way === undefined) return []
  return [...way.links.map((path): Zone => ({ path, access: "read", link: linkAt(path) ?? path })), zoneFor(way.end)]
}

const readable = (path: string): Zone => ({ path, access: "read" })

const settingsZone = (policy: Policy, path: string): Zone => {
  const source = cleanCopy(path, join(policy.caches, "settings"))
  // What cannot be searched for a login is not shown.
  if (entryAt(path)?.isFile() && settingsText(path) === undefined) return hidden(path)
  return source === undefined ? readable(path) : canRedirect ? { path, access: "read", source } : hidden(path)
}

/** The system, and what the user's toolchains need. */
const toolZones = (policy: Policy, home: string, writable: ReadonlyArray<string>): Array<Zone> => {
  // A command could make a link in a writable place lead anywhere.
  const isTrusted = (path: string): boolean => {
    const way = walk(path)
    if (way === undefined || isWithin(home, way.end)) return false
    return ![way.end, ...way.links].some((step) => writable.some((folder) => isWithin(step, folder)))
  }
  const each = (paths: ReadonlyArray<string>, zoneFor: (end: string) => Zone): Array<Zone> =>
    [...new Set(paths)].filter(isTrusted).flatMap((path) => reach(path, zoneFor))
  const ours = (kind: string, path: string): string => join(policy.caches, kind, path.replaceAll("/", "%"))
  const { programs, settings, caches, toolHomes, indexes } = needsOf(passedEnv(policy), homedir(), isTrusted)
  const copied = existing(indexes)
  const ownFolder = (path: string): Zone => {
    const seeds = copied.filter((file) => dirname(file) === path)
    return { path, access: "write", source: ours("homes", path), seeds }
  }
  const homes = canRedirect ? each(toolHomes, ownFolder) : []
  const absent = canRedirect
    ? caches.filter((path) => !existsSync(path) && !toolHomes.some((folder) => isWithin(path, folder)))
    : []
  return [
    ...homes,
    ...each(
      absent.filter((path) => !path.includes("/Library/")),
      ownFolder
    ),
    ...each([...programs, ...(hasNetwork(policy) ? ["/etc/resolv.conf"] : [])].filter(existsSync), readable),
    ...each(caches.filter(existsSync), (path) => ({ path, access: "read", standIn: ours("caches", path) })),
    ...each(settings.filter(existsSync), (path) => settingsZone(policy, path)),
    // Opening the folder around a file does not open the login in it.
    ...settings
      .filter((path) => policy.writePaths.some((folder) => folder !== path && isWithin(path, folder)))
      .flatMap((path) => (walk(path)?.links.length === 0 ? [settingsZone(policy, path)] : []))
      .filter(({ access, source }) => access === "hidden" || source !== undefined)
  ]
}

/** What `read_paths`, `write_paths` and grants open. A link that a command could have made opens nothing. */
const grantedZones = (policy: Policy, writable: ReadonlyArray<string>): Array<Zone> => {
  const grant = (paths: ReadonlyArray<string>, access: Zone["access"]): Array<Zone> =>
    paths
      .filter((path) => walk(path)?.links.every((link) => !writable.some((folder) => isWithin(link, folder))))
      .flatMap((path) => reach(path, (end) => ({ path: end, access })))
  return [
    ...grant([...policy.readPaths, ...grantedPaths(policy.grants, "read")], "read").filter(
      ({ path }) => !writable.some((folder) => isWithin(path, folder))
    ),
    ...grant(policy.writePaths, policy.tier === "workspace-write" ? "write" : "read"),
    ...grant(grantedPaths(policy.grants, "write"), "write")
  ]
}

/** The way to a zone inside a redirected folder is no part of that folder, or a command could turn it into a link. */
const waysIn = (zones: ReadonlyArray<Zone>): Array<Zone> =>
  zones
    .filter(({ access, source }) => access === "write" && source !== undefined)
    .flatMap((outer) =>
      zones.flatMap(({ path }) => {
        const end = isWithin(path, outer.path) ? path.indexOf("/", outer.path.length + 1) : -1
        return end < 0 ? [] : [hidden(path.slice(0, end))]
      })
    )

/** Leaves out the zones that change nothing, and those that there is no place to mount. */
const settled = (zones: ReadonlyArray<Zone>): ReadonlyArray<Zone> => {
  const kept: Array<Zone> = []
  for (const zone of ordered([...waysIn(zones), ...zones])) {
    const { path, access, source, link, standIn } = zone
    const outer = zoneAt(kept, path)
    if (outer.source !== undefined) {
      kept.push(link === undefined ? zone : { path, access, source: realOrSame(path) })
    } else if (outer.access === "hidden") {
      if (access !== "hidden" || kernelFolders.includes(path)) kept.push(zone)
    } else if (link === undefined && (source === undefined || existsSync(path))) {
      if (access !== "read" || outer.access !== "read" || source !== undefined || standIn !== undefined) kept.push(zone)
    }
  }
  return kept
}

/**
 * How much of a fence must be right. Finding the toolchains is most of the work, and none is opened inside the
 * workspace, so `workspace` leaves them hidden.
 */
export type Extent = "all" | "workspace"

/** What a fenced session sees, before anything is guarded. Whatever is not listed is hidden. */
export const zonesOf = (
  policy: Policy,
  repository: Repository | undefined,
  extent: Extent = "all"
): ReadonlyArray<Zone> => {
  const { workspace, scratch, stateHome } = policy
  const home = realOrSame(homedir())
  const access = policy.tier === "workspace-write" ? "write" : "read"
  const project = [workspace, ...(repository?.dirs ? [repository.dirs.common] : [])]
  // A read-only workspace may be the home or hold it, and then no session can write to it.
  const writable = [
    ...project.filter((path) => !isWithin(home, path)),
    ...policy.writePaths.map(realOrSame),
    ...grantedPaths(policy.grants, "write"),
    stateHome
  ]
  const dotFiles = workspace === home ? readdirSync(home).filter((name) => /^\.|^Library$/.test(name)) : []
  const isKept = (path: string) => existsSync(path) && linkAt(path) === undefined
  const listed = ordered([
    ...[home, "/run", realOrSame("/var/tmp"), ...notSystem.filter(existsSync)].map(hidden),
    ...dotFiles
      .map((name) => join(home, name))
      .filter(isKept)
      .map(hidden),
    ...(canRedirect ? [{ path: "/tmp", access: "write", source: scratch } as const] : [hidden(realOrSame("/tmp"))]),
    ...(extent === "workspace" && !isWithin(home, workspace) ? [] : toolZones(policy, home, writable)),
    // Were the rest of the checkout out of sight, git would take its files for deleted.
    ...(repository ? [readable(repository.top)] : []),
    ...project.map((path): Zone => ({ path, access }))
  ])
  const granted = grantedZones(policy, writable).filter(({ path }) => !isWithin(path, stateHome))
  const opened = ordered([...listed, ...granted])
  const isGranted = (path: string) => granted.some((zone) => zone.path === path)
  const secrets = existing([...credentials.map((name) => join(home, name)), ...systemSecrets()])
  const isInView = (path: string) => zoneAt(opened, path).access !== "hidden" && !zoneAt(opened, path).source
  return settled([
    ...opened,
    ...[...secrets.filter((path) => !isGranted(path)), ...existing(ownFiles(policy))].filter(isInView).map(hidden),
    ...[...kernelFolders, stateHome].map(hidden),
    ...[...policy.scratchesAbove, policy.scratchesBelow].map(readable),
    ...(canRedirect
      ? []
      : [{ path: join(policy.caches, "homes"), access: "write" } as const, readable(join(policy.caches, "settings"))]),
    { path: scratch, access: "write" }
  ])
}
