import { statSync } from "node:fs"
import { dirname } from "node:path"
import { type Fence, kernelFolders, pinnedFolders, type Zone, zoneAt } from "./Fence.ts"
import { entryAt } from "./paths.ts"

/**
 * A process namespace, so that nothing outlives the command. Its first process stays in the group that we kill, so
 * there is no `--new-session`. Nor is there `--die-with-parent`, which would cut short the cleaning up after SIGINT.
 */
const contained = ["--unshare-pid"]

const powerless = ["--cap-drop", "ALL", "--unshare-ipc"]

/** Arguments that restrict nothing, and only keep hold of the command's processes. */
export const unfencedArguments: ReadonlyArray<string> = [...contained, "--dev-bind", "/", "/", "--proc", "/proc"]

interface Mount {
  readonly path: string
  readonly args: ReadonlyArray<string>
}

const mountOf = (zones: ReadonlyArray<Zone>, { path, access, source = path }: Zone): Array<Mount> => {
  if (kernelFolders.includes(path)) return [{ path, args: [`--${path.slice(1)}`, path] }]
  if (entryAt(source) === undefined) return []
  if (access === "write") return [{ path, args: ["--bind", source, path] }]
  // A child's scratch can go at any moment, when the worker is deleted.
  if (access === "read") return [{ path, args: ["--ro-bind-try", source, path] }]
  if (zoneAt(zones, dirname(path)).access === "hidden") return []
  return [{ path, args: statSync(path).isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path] }]
}

/** Arguments that build the fence. Each of `caches` gets a throwaway overlay, if it would otherwise be read-only. */
export const fencedArguments = (fence: Fence, network: boolean, caches: ReadonlyArray<string>): Array<string> => {
  const { zones } = fence
  const pins = pinnedFolders(fence)
    .filter((path) => zoneAt(zones, path).path !== path)
    .flatMap((path) => mountOf(zones, { path, access: "write" }))
  const overlays = caches
    .filter((path) => zoneAt(zones, path).access === "read" && entryAt(path)?.isDirectory())
    .map((path) => ({ path, args: ["--overlay-src", path, "--tmp-overlay", path] }))
  const mounts = [...pins, ...overlays, ...zones.flatMap((zone) => mountOf(zones, zone))].sort(
    (a, b) => a.path.length - b.path.length
  )
  return [
    ...contained,
    ...powerless,
    ...(network ? [] : ["--unshare-net"]),
    ...mounts.flatMap(({ args }) => args),
    // Last, because mount points are made inside the masks.
    ...mounts.flatMap(({ path, args }) => (args[0] === "--tmpfs" ? ["--remount-ro", path] : []))
  ]
}
