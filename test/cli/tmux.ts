import { execFileSync } from "node:child_process"
import * as Effect from "effect/Effect"
import { expect, vi } from "vitest"
import { temporaryFolder } from "../agent/stage.ts"
import { command } from "./command.ts"

interface Stage {
  readonly env: Record<string, string>
  readonly workspace: string
}

/** Runs a shell line, in which `$0` is the command, in a real terminal: a tmux server of its own. */
export const inTerminal = Effect.fnUntraced(function* ({ env, workspace }: Stage, line: string) {
  const socket = `${yield* temporaryFolder}/tmux`
  const tmux = (...args: Array<string>) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", socket, ...args], {
      cwd: workspace,
      env: { ...env, LANG: "C.UTF-8" },
      encoding: "utf8"
    })
  /** The history and the screen. */
  const text = (...flags: Array<string>) => `${tmux("capture-pane", "-p", "-S", "-", ...flags).trimEnd()}\n`
  const until = <A>(check: () => A) => Effect.promise(() => vi.waitFor(check, { timeout: 30_000, interval: 30 }))

  const shell = ["sh", "-c", `trap : INT TERM; ${line}; echo "[exit $?]"; trap "" TERM; exec cat`, command]
  const pane = yield* Effect.acquireRelease(
    Effect.sync(() => Number(tmux("new-session", "-dP", "-F", "#{pane_pid}", "-x", "80", "-y", "24", ...shell))),
    () => Effect.sync(() => tmux("kill-server"))
  )
  // A command that only had its terminal taken away would still be writing to its home as that is removed.
  yield* Effect.addFinalizer(() =>
    until(() => {
      process.kill(-pane, "SIGTERM")
      expect(text()).toContain("[exit ")
    })
  )
  return {
    tmux,
    text,
    until,
    shows: (expected: string | RegExp) =>
      until(() => {
        const seen = text()
        expect(seen).toMatch(expected)
        return seen
      }),
    press: (...keys: Array<string>) => tmux("send-keys", ...keys),
    type: (typed: string) => tmux("send-keys", "-l", typed)
  }
})
