import { constants, copyFileSync, mkdirSync, mkdtempSync, rmSync, statSync } from "node:fs"
import { basename, dirname } from "node:path"
import { type Fence, pinnedFolders } from "./Fence.ts"
import { entryAt, linkAt } from "./paths.ts"
import { inCopy } from "./privateCopy.ts"
import { kernelFolders, type Zone, zoneAt } from "./zones.ts"

/**
 * A process namespace, so that nothing outlives the command. Its first process stays in the group that we kill, so
 * there is no `--new-session`. Nor is there `--die-with-parent`, which would cut short the cleaning up after SIGINT.
 */
const contained = ["--unshare-pid"]

const everything = ["--dev-bind", "/", "/", "--proc", "/proc"]

const powerless = ["--cap-drop", "ALL", "--unshare-ipc"]

/** Each mount needs a work folder of its own, beside the layer that it writes to. */
const overlayOf = ({ path, access }: Zone, layers: ReadonlyArray<string>): Array<string> => {
  const sources = (folders: ReadonlyArray<string>) => [path, ...folders].flatMap((folder) => ["--overlay-src", folder])
  const own = layers.at(-1)
  return access === "write" && own !== undefined
    ? [...sources(layers.slice(0, -1)), "--overlay", own, mkdtempSync(`${own}-work-`), path]
    : [...sources(layers), "--ro-overlay", path]
}

const mountOf = ({ zones, copy }: Fence, zone: Zone): Array<string> => {
  const { path, access, link, layers } = zone
  const source = zone.source ?? (access === "hidden" ? path : inCopy(copy, path))
  if (layers !== undefined) return overlayOf(zone, layers)
  if (kernelFolders.includes(path)) return [`--${path.slice(1)}`, path]
  if (link !== undefined) return ["--symlink", link, path]
  if (entryAt(source) === undefined) return []
  if (access === "write") return ["--bind", source, path]
  // A worker's scratch can go at any moment, when the worker is deleted.
  if (access === "read") return ["--ro-bind-try", source, path]
  if (zoneAt(zones, dirname(path)).access === "hidden") return []
  return statSync(path).isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path]
}

/** Arguments that restrict nothing. They keep hold of the command's processes, and put a private copy in its place. */
export const unfencedArguments = (fence: Fence): Array<string> => [
  ...contained,
  ...everything,
  ...(fence.copy?.isBound ? fence.zones.slice(1).flatMap((zone) => mountOf(fence, zone)) : [])
]

/** Their tools stop at once if they cannot write. */
const needsWriting = /^(go-build|uv)$/

/**
 * The fence with the folders made that commands get in place of the user's. Without overlays, a cache is the user's,
 * read-only, while there is no network to fill another from.
 */
export const withStandIns = (fence: Fence, network: boolean, hasOverlays: boolean): Fence => {
  const zones = fence.zones.map((zone): Zone => {
    const { path, standIn } = zone
    if (standIn === undefined || hasOverlays) return zone
    return network || needsWriting.test(basename(path))
      ? { path, access: "write", source: standIn }
      : { path, access: "read" }
  })
  for (const { path, access, source, seeds = [] } of zones) {
    // Only a new folder is seeded, as no command has been in it.
    if (access === "write" && source !== undefined && mkdirSync(source, { recursive: true, mode: 0o700 })) {
      for (const seed of seeds) copyFileSync(seed, `${source}/${basename(seed)}`, constants.COPYFILE_EXCL)
    }
    // An earlier command may have left a link where a mount now goes.
    const outer = zoneAt(zones, dirname(path))
    const point = outer.path === dirname(path) && outer.source ? `${outer.source}/${basename(path)}` : undefined
    if (point !== undefined && linkAt(point) !== undefined) rmSync(point)
  }
  return { ...fence, zones }
}

/** Arguments that build the fence on an empty root. A cache gets an overlay, whose writes vanish with the command. */
export const fencedArguments = (fence: Fence, network: boolean): Array<string> => {
  const { zones } = fence
  const pins = pinnedFolders(fence)
    .filter((path) => zoneAt(zones, path).path !== path)
    .map((path): Zone => ({ path, access: "write" }))
  const mounts = [...pins, ...zones]
    .sort((a, b) => a.path.length - b.path.length)
    .map((zone) => (zone.standIn ? ["--overlay-src", zone.path, "--tmp-overlay", zone.path] : mountOf(fence, zone)))
  return [
    ...contained,
    ...powerless,
    ...(network ? [] : ["--unshare-net"]),
    ...mounts.flat(),
    // Last, because mount points are made inside the masks.
    ...mounts.flatMap(([kind, path = ""]) => (kind === "--tmpfs" ? ["--remount-ro", path] : [])),
    // A root that cannot be written also keeps pnpm 10 from starting a store in the workspace.
    ...(zoneAt(zones, "/").access === "hidden" ? ["--remount-ro", "/"] : [])
  ]
}
