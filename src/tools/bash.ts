import { setTimeout as delay } from "node:timers/promises"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import { InvalidArguments, maxSeconds, Seconds } from "../delegation/Arguments.ts"
import type { Convert } from "../delegation/aliases.ts"
import { within } from "../delegation/within.ts"
import { type Policy, shown } from "../sandbox/Policy.ts"
import type { Command } from "../sandbox/Sandbox.ts"
import { readable } from "./access.ts"
import { CommandTimedOut, type ToolError } from "./errors.ts"
import { onFile, requireFolder } from "./files.ts"
import { makeOutput, type Output } from "./output.ts"
import { folderAliases, Path, SystemText, type ToolContext, type WorkTool, workTool } from "./WorkTool.ts"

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

/** Each command has a shell of its own and sees no other's processes, so this one is carried out for it. */
const killJob = /^\s*kill +(?:-(\w+) +)?%(\d+)\s*$/

/** `kill -0` only asks whether a job is running, and `kill -HUP` asks it to reload. */
const stopSignal = /^((SIG)?(INT|TERM|KILL)|2|9|15)$/i

const kill = ({ jobs }: ToolContext, id: number, signal = "TERM"): Effect.Effect<string, ToolError> =>
  stopSignal.test(signal)
    ? Effect.map(jobs.stop(id), () => jobs.news().trimEnd())
    : new InvalidArguments({
        field: "command",
        problem: `a job can only be stopped, with kill %${id}. Any bash result says when one has ended`
      })

const leftBehind =
  "[What this command left running was killed. To keep a server up, call bash with background: true.]\n"

/** For what ends by itself just after its shell, as in `> >(tee log)`. Real time, as processes know no other clock. */
const stragglerMillis = 100

interface Call {
  readonly script: string
  readonly cwd: string
  readonly seconds: number
  readonly output: Output
  readonly afterExit: Command["afterExit"]
  readonly begun?: Effect.Effect<void>
}

/** Runs a command to its exit code: fenced, snapshotted and witnessed. */
const execute = (
  { policy, sandbox, track, witness, jobs }: ToolContext,
  { script, cwd, seconds, output, afterExit, begun = Effect.void }: Call
): Effect.Effect<number, ToolError> => {
  // Evidence has no field for the folder, and `rm -r build` would mislead without it.
  const command = cwd === policy.workspace ? script : `cd ${quoted(shown(policy, cwd))} && ${script}`
  const ended = (exit_code: number | null) => witness({ kind: "command", command, exit_code })
  const onRefusal = (reason: string) => {
    output.note(`[${reason}.]`)
    return witness({ kind: "refusal", tool: "bash", reason })
  }
  const run = Effect.uninterruptibleMask((restore) =>
    restore(
      sandbox.run({ policy, script, cwd, loopback: jobs.loopback(), onOutput: output.add, onRefusal, afterExit })
    ).pipe(
      Effect.onInterrupt(() => ended(null)),
      Effect.tap(ended)
    )
  )
  return track(
    Effect.zipRight(
      begun,
      within(run, seconds * 1000, () => "late" as const)
    )
  ).pipe(Effect.mapError((error) => (error === "late" ? new CommandTimedOut({ seconds, output: "" }) : error)))
}

const inForeground = (context: ToolContext, script: string, cwd: string, seconds = defaultSeconds) => {
  const output = makeOutput()
  let note = ""
  const afterExit = Effect.fnUntraced(function* (areLeft: Effect.Effect<boolean>) {
    const deadline = performance.now() + stragglerMillis
    while (note === "" && (yield* areLeft)) {
      if (performance.now() > deadline) note = leftBehind
      else yield* Effect.promise(() => delay(10))
    }
  })
  // Called afterwards, so that the output is read once the command has stopped.
  const told = (): string => output.text() + note + context.jobs.news()
  return Effect.mapBoth(execute(context, { script, cwd, seconds, output, afterExit }), {
    onSuccess: (exitCode) => `${told()}[exit code ${exitCode}]`,
    onFailure: (error) => (error._tag === "CommandTimedOut" ? new CommandTimedOut({ seconds, output: told() }) : error)
  })
}

/** A job lasts while any of its processes does, so `server &` and a program that detaches itself both stay up. */
const untilNoneIsLeft: Command["afterExit"] = (areLeft) =>
  Effect.asVoid(Effect.repeat(areLeft, { while: (areLeft) => areLeft, schedule: Schedule.spaced("250 millis") }))

const inBackground = (context: ToolContext, script: string, cwd: string, seconds = maxSeconds) => {
  const { jobs, policy } = context
  const started = jobs.start(policy, (output, begun) =>
    execute(context, { script, cwd, seconds, output, begun, afterExit: untilNoneIsLeft })
  )
  return Effect.map(started, (id) => {
    const advice = `[Job ${id} runs until you give your answer. Later bash results show what it prints. To stop it, run just: kill %${id}]`
    const isRunning = jobs.isRunning(id)
    return (jobs.news() + (isRunning ? advice : "")).trimEnd()
  })
}

export const bash: WorkTool = workTool(
  "bash",
  "Run a command in a new shell in the workspace, without stdin. Prefer the other tools for files.",
  Schema.Struct({
    command: SystemText(maxCommandLength),
    timeout_s: Schema.optional(Seconds(`Default ${defaultSeconds}`)),
    background: Schema.optional(Schema.Boolean.annotations({ description: "For a server" })),
    cwd: Schema.optional(Path)
  }),
  {
    unlisted: ["cwd"],
    aliases: {
      command: [["command", fromWords], ["cmd", fromWords], "script"],
      background: ["run_in_background", "is_background"],
      cwd: [...folderAliases, "working_directory", "working_dir"]
    }
  },
  Effect.fnUntraced(function* ({ command, timeout_s, background, cwd: folder }, context) {
    const { policy } = context
    const [, signal, job] = killJob.exec(command) ?? []
    if (job !== undefined) return yield* kill(context, Number(job), signal)
    const cwd = folder === undefined ? policy.workspace : yield* folderAt(policy, folder)
    return yield* (background ? inBackground : inForeground)(context, command, cwd, timeout_s)
  })
)
