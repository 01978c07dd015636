// After a kill, a command's changes are found only at the next use. The time of death tells them from later edits.
import { spawn } from "node:child_process"
import { statSync } from "node:fs"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Site } from "./Entry.ts"

const markOf = ({ store }: Site, holder: string): string => `${store}/died-${holder}`

/** The pipe closes when we die. Until the scope closes, a shell waits for that, and then leaves a mark. */
export const watchForDeath = (site: Site, holder: string): Effect.Effect<void, never, Scope.Scope> =>
  Effect.asVoid(
    Effect.acquireRelease(
      Effect.sync(() => {
        const options = { cwd: "/", env: {}, detached: true }
        const args = ["-c", 'read -r _; : > "$0"', markOf(site, holder)]
        const shell = spawn("/bin/sh", args, { ...options, stdio: ["pipe", "ignore", "ignore"] })
        const ended = Effect.unsafeMakeLatch()
        shell.on("error", ended.unsafeOpen.bind(ended)).on("exit", ended.unsafeOpen.bind(ended))
        return { shell, ended }
      }),
      ({ shell, ended }) => Effect.suspend(() => (shell.kill("SIGKILL") ? ended.await : Effect.void))
    )
  )

/** A command dies with us, but not in the same instant. */
const lagMs = 250

/** The time after which no command of this holder can have written. Without a mark, as after a power cut, there is none. */
export const silentSince = (site: Site, holder: string): number =>
  (statSync(markOf(site, holder), { throwIfNoEntry: false })?.mtimeMs ?? Infinity) + lagMs
