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
export const inTerminal = Effect.fnUntraced(function* ({ env, workspace }: Stage, line: string, columns = 80) {
  const socket = `${yield* temporaryFolder}/tmux`
  const tmux = (...args: Array<string>) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", socket, ...args], {
      cwd: workspace,
      env: { ...env, LANG: "C.UTF-8" },
      encoding: "utf8"
    })
  const shell = ["sh", "-c", `trap : INT; ${line}; echo "[exit $?]"; exec cat`, command]
  yield* Effect.acquireRelease(
    Effect.sync(() => tmux("new-session", "-d", "-x", `${columns}`, "-y", "24", ...shell)),
    () => Effect.sync(() => tmux("kill-server"))
  )
  /** The history and the screen. */
  const text = (...flags: Array<string>) => `${tmux("capture-pane", "-p", "-S", "-", ...flags).trimEnd()}\n`
  const until = <A>(check: () => A) => Effect.promise(() => vi.waitFor(check, { timeout: 20_000, interval: 30 }))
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
