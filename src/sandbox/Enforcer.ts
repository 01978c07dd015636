import { existsSync } from "node:fs"
import { homedir } from "node:os"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { clip } from "../delegation/text.ts"
import { fencedArguments } from "./bubblewrap.ts"
import type { Fence } from "./Fence.ts"
import { entryAt, realOrSame } from "./paths.ts"
import { capture, findProgram } from "./programs.ts"
import { seatbeltArguments } from "./seatbelt.ts"
import { detectLandlock, type Landlock } from "./sockets.ts"
import { needsOf } from "./toolchains.ts"
import { hidden, kernelFolders, ordered, type Zone } from "./zones.ts"

/** The program that fences commands on this machine. It has been seen to work. */
export interface Enforcer {
  readonly name: "bubblewrap" | "sandbox-exec"
  readonly path: string
  /** Whether commands can write to the user's caches through a throwaway overlay. */
  readonly hasOverlays: boolean
  readonly landlock?: Landlock | undefined
}

export class NoEnforcer extends Schema.TaggedError<NoEnforcer>()("NoEnforcer", {
  problem: Schema.String,
  fix: Schema.String
}) {
  override get message(): string {
    return `Commands cannot be sandboxed, so none is run: ${this.problem}. ${this.fix}. The file tools still work.`
  }
}

const fixes = {
  bubblewrap:
    "Allow unprivileged user namespaces (the sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone " +
    "and, on Ubuntu, kernel.apparmor_restrict_unprivileged_userns; in a container, its security options), " +
    "or use --sandbox danger-full-access on a machine that is itself a sandbox",
  "sandbox-exec": "Start this program outside any other sandbox, or use --sandbox danger-full-access"
}

const probe = (enforcer: Enforcer, caches: ReadonlyArray<Zone> = []): Effect.Effect<Enforcer, NoEnforcer> => {
  const zones = ordered([{ path: "/", access: "read" }, ...kernelFolders.map(hidden), ...caches])
  const trial: Fence = { zones, guarded: [] }
  const args = enforcer.name === "bubblewrap" ? fencedArguments(trial, false) : seatbeltArguments(trial, false, [])
  return capture(enforcer.path, [...args, "/bin/sh", "-c", ":"]).pipe(
    Effect.catchAll(({ reason }) => Effect.succeed({ end: undefined, stderr: reason })),
    Effect.flatMap(({ end, stderr }) => {
      const problem = `${enforcer.path} does not work here (${clip(stderr.trim(), 200)})`
      return end === 0 ? Effect.succeed(enforcer) : new NoEnforcer({ problem, fix: fixes[enforcer.name] })
    })
  )
}

/** An ordinary user's namespace has no name for another owner or group, so an overlay could change none of their files. */
const isOurs = ({ path }: Zone): boolean => {
  const { uid, gid } = entryAt(path) ?? {}
  return process.getuid?.() === 0 || (uid === process.getuid?.() && gid === process.getgid?.())
}

/** Whether commands can have these overlays, whose writes last. It depends on the file systems on both sides. */
export const canOverlay = (enforcer: Enforcer, overlays: ReadonlyArray<Zone>): Effect.Effect<boolean> =>
  enforcer.hasOverlays && overlays.every(isOurs) ? Effect.isSuccess(probe(enforcer, overlays)) : Effect.succeed(false)

/** Looks in `folders` for this platform's enforcer, and tries it. */
export const detectEnforcer = (folders: ReadonlyArray<string>): Effect.Effect<Enforcer, NoEnforcer> =>
  Effect.suspend(() => {
    const isMac = process.platform === "darwin"
    const program = isMac ? "sandbox-exec" : "bwrap"
    const path = findProgram(program, folders)
    if (path === undefined) {
      const install = "Install bubblewrap with the system's package manager, such as `apt-get install bubblewrap`"
      return new NoEnforcer({ problem: `${program} is not installed`, fix: isMac ? fixes["sandbox-exec"] : install })
    }
    if (isMac) return probe({ name: "sandbox-exec", path, hasOverlays: false })
    // Overlays need bubblewrap 0.11, and a kernel and file system that allow them.
    const caches = ["/usr/bin", ...needsOf(process.env, homedir(), () => false).caches]
      .filter(existsSync)
      .map((cache): Zone => ({ path: realOrSame(cache), access: "read", standIn: cache }))
    return probe({ name: "bubblewrap", path, hasOverlays: true }, caches).pipe(
      Effect.orElse(() => probe({ name: "bubblewrap", path, hasOverlays: false })),
      Effect.zipWith(detectLandlock, (enforcer, landlock) => ({ ...enforcer, landlock }))
    )
  })
