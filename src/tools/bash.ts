import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { Seconds } from "../delegation/Arguments.ts"
import type { Convert } from "../delegation/aliases.ts"
import { within } from "../delegation/within.ts"
import type { Policy } from "../sandbox/Policy.ts"
import { readable, shown } from "./access.ts"
import { CommandTimedOut, type ToolError } from "./errors.ts"
import { onFile, requireFolder } from "./files.ts"
import { makeOutput } from "./output.ts"
import { folderAliases, maxPathLength, SystemText, type WorkTool, workTool } from "./WorkTool.ts"

const defaultSeconds = 120

/** Linux allows one argument 128 KiB, and a character takes up to three bytes. */
const maxCommandLength = 40_000

const quoted = (word: string): string => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)

/** A list is a program and its arguments, none of which the shell may expand. */
const fromWords: Convert = (value) =>
  Either.right(Array.isArray(value) && value.every(Predicate.isString) ? value.map(quoted).join(" ") : value)

const folderAt = (policy: Policy, path: string): Effect.Effect<string, ToolError> =>
  Effect.flatMap(readable(policy, path), (place) =>
    Effect.as(
      onFile(path, () => requireFolder(place.real)),
      place.path
    )
  )

export const bash: WorkTool = workTool(
  "bash",
  "Run a command in a new shell in the workspace, without stdin. Background processes are killed when it exits. Prefer the other tools for files.",
  Schema.Struct({
    command: SystemText(maxCommandLength),
    timeout_s: Schema.optional(Seconds(`Default ${defaultSeconds}`)),
    cwd: Schema.optional(SystemText(maxPathLength))
  }),
  {
    unlisted: ["cwd"],
    aliases: {
      command: [["command", fromWords], ["cmd", fromWords], "script"],
      cwd: [...folderAliases, "working_directory", "working_dir"]
    }
  },
  Effect.fnUntraced(function* (args, { policy, sandbox, track, witness }) {
    const { command: script, timeout_s: seconds = defaultSeconds } = args
    const cwd = args.cwd === undefined ? policy.workspace : yield* folderAt(policy, args.cwd)
    // Evidence has no field for the folder, and `rm -r build` would mislead without it.
    const command = cwd === policy.workspace ? script : `cd ${quoted(shown(policy, cwd))} && ${script}`
    const output = makeOutput()
    const ended = (exit_code: number | null) => witness({ kind: "command", command, exit_code })
    const onRefusal = (reason: string) => {
      output.add(Buffer.from(`[${reason}.]\n`))
      return witness({ kind: "refusal", tool: "bash", reason })
    }
    const run = Effect.uninterruptibleMask((restore) =>
      restore(sandbox.run({ policy, script, cwd, onOutput: output.add, onRefusal })).pipe(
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
