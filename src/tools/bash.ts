import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { Seconds } from "../delegation/Arguments.ts"
import { within } from "../delegation/within.ts"
import { CommandTimedOut } from "./errors.ts"
import { makeOutput } from "./output.ts"
import { SystemText, type WorkTool, workTool } from "./WorkTool.ts"

const defaultSeconds = 120

/** Linux allows one argument 128 KiB, and a character takes up to three bytes. */
const maxCommandLength = 40_000

export const bash: WorkTool = workTool(
  "bash",
  "Run a command in a new shell in the workspace, without stdin. Gives its output and exit code. " +
    "Background processes are killed when it exits. Prefer the other tools for files.",
  Schema.Struct({
    command: SystemText(maxCommandLength),
    timeout_s: Schema.optional(Seconds(`Default ${defaultSeconds}`))
  }),
  Effect.fnUntraced(function* ({ command, timeout_s: seconds = defaultSeconds }, { policy, sandbox, track, witness }) {
    const output = makeOutput()
    const ended = (exit_code: number | null) => witness({ kind: "command", command, exit_code })
    const onRefusal = (reason: string) => {
      output.add(Buffer.from(`[${reason}.]\n`))
      return witness({ kind: "refusal", tool: "bash", reason })
    }
    const run = Effect.uninterruptibleMask((restore) =>
      restore(sandbox.run({ policy, script: command, onOutput: output.add, onRefusal })).pipe(
        Effect.onInterrupt(() => ended(null)),
        Effect.tap(ended)
      )
    )
    const exitCode = yield* track(within(run, seconds * 1000, () => "late" as const)).pipe(
      // Mapped afterwards, so that the output is read once the command has stopped.
      Effect.mapError((error) => (error === "late" ? new CommandTimedOut({ seconds, output: output.text() }) : error))
    )
    return `${output.text()}[exit code ${exitCode}]`
  })
)
