// After a kill, or on a full disk, a command's changes are found only at the next use. An empty file marks when the
// command ended, which tells them from later edits.
import { spawn } from "node:child_process"
import { statSync } from "node:fs"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Site } from "./Entry.ts"

export const markOf = ({ store }: Site, command: string): string => `${store}/ended-${command}`

/** The pipe closes when we die. Until the scope closes, a shell waits for that, and then leaves a mark. */
export const watchForDeath = (site: Site, command: string): Effect.Effect<void, never, Scope.Scope> =>
  Effect.asVoid(
    Effect.acquireRelease(
      Effect.sync(() => {
        const options = { cwd: "/", env: {}, detached: true }
        const args = ["-c", 'read -r _; : > "$0"', markOf(site, command)]
        const shell = spawn("/bin/sh", args, { ...options, stdio: ["pipe", "ignore", "ignore"] })
        const ended = Effect.unsafeMakeLatch()
        for (const event of ["error", "exit"]) shell.on(event, () => ended.unsafeOpen())
        return { shell, ended }
      }),
      ({ shell, ended }) => Effect.suspend(() => (shell.kill("SIGKILL") ? ended.await : Effect.void))
    )
  )

/** A command dies with us, but not in the same instant. */
const lagMs = 250

/** The time after which a command cannot have written. Without a mark, as after a power cut, there is none. */
export const silentSince = (site: Site, command: string): number =>
  (statSync(markOf(site, command), { throwIfNoEntry: false })?.mtimeMs ?? Infinity) + lagMs
