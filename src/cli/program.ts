import { constants } from "node:os"
import { runMain } from "@effect/platform-node/NodeRuntime"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { messageOf } from "../delegation/text.ts"
import { remark } from "./output.ts"
import { complaint } from "./text.ts"

const explain = (cause: Cause.Cause<unknown>): Effect.Effect<void> => {
  if (Cause.isInterruptedOnly(cause)) return Effect.void
  const kind = Cause.isFailure(cause) ? "" : "unexpected error: "
  return remark(complaint(kind + messageOf(Cause.squash(cause))))
}

/** Runs one command to the end of the process. A signal interrupts it, and the exit waits for its clean-up. */
export const start = (command: Effect.Effect<unknown, unknown>): void => {
  let signalled: number | undefined
  // These stay when `runMain` removes its own, so that a second signal cannot cut the clean-up short.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => (signalled ??= 128 + constants.signals[signal]))
  }
  process.on("SIGHUP", () => process.emit("SIGTERM"))
  runMain(Effect.onError(command, explain), {
    disableErrorReporting: true,
    disablePrettyLogger: true,
    teardown: (exit) => {
      const code = signalled ?? (Exit.isSuccess(exit) ? 0 : 1)
      process.stdout.write("", () => process.stderr.write("", () => process.exit(code)))
    }
  })
}
