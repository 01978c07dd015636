import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { InvalidArguments } from "../delegation/Arguments.ts"
import { within } from "../delegation/within.ts"
import type { Loopback } from "../sandbox/loopback.ts"
import type { Policy } from "../sandbox/Policy.ts"
import type { Sandbox } from "../sandbox/Sandbox.ts"
import { CommandTimedOut, type ToolError } from "./errors.ts"
import { makeOutput, type Output } from "./output.ts"

const maxJobs = 8

/** Long enough to show a command that cannot start. */
const firstLookMillis = 1000

/** A server's log comes with every later result, so less of it is kept. */
const newsLength = 6000

/** Runs a command to its exit code. `begun` is for when its wait for a snapshot is over. */
type Work = (output: Output, begun: Effect.Effect<void>) => Effect.Effect<number, ToolError>

interface Job {
  readonly fiber: Fiber.RuntimeFiber<number, ToolError>
  readonly output: Output
}

/** The background commands of one turn. Its calls come one at a time. */
export interface Jobs {
  /** The network that the turn's commands share, once a job has needed one. */
  readonly loopback: () => Loopback | undefined
  /** Gives the job's number after a first look at it. Fails if it could not begin. */
  readonly start: (policy: Policy, work: Work) => Effect.Effect<number, ToolError>
  /** Returns once its processes are dead. */
  readonly stop: (id: number) => Effect.Effect<void, InvalidArguments>
  readonly isRunning: (id: number) => boolean
  /** What each job has printed, and which have ended, since this was last asked. */
  readonly news: () => string
}

const endOf = (exit: Exit.Exit<number, ToolError>): string => {
  if (Exit.isSuccess(exit)) return `ended with exit code ${exit.value}`
  if (!Cause.isFailType(exit.cause)) return "was stopped"
  const { error } = exit.cause
  return error._tag === "CommandTimedOut"
    ? `was killed at its timeout_s of ${error.seconds}`
    : `failed: ${error.message}`
}

/** Closing the scope stops them all, and waits for their last snapshots. */
export const makeJobs = (sandbox: Sandbox["Type"]): Effect.Effect<Jobs, never, Scope.Scope> =>
  Effect.map(Effect.scope, (turn) => {
    const jobs = new Map<number, Job>()
    let shared: { readonly loopback: Loopback | undefined; readonly scope: Scope.Scope } | undefined
    let serial = 0

    const isRunning = (id: number): boolean => jobs.get(id)?.fiber.unsafePoll() === null

    const start = Effect.fnUntraced(function* (policy: Policy, work: Work) {
      const running = [...jobs.keys()].filter(isRunning)
      if (running.length >= maxJobs) {
        const problem = `${maxJobs} jobs are running, which is the limit. Stop one first, as with kill %${running[0]}`
        return yield* new InvalidArguments({ field: "background", problem })
      }
      shared ??= {
        loopback: yield* Scope.extend(sandbox.loopbackFor(policy), turn),
        scope: yield* Scope.fork(turn, ExecutionStrategy.parallel)
      }
      const output = makeOutput(newsLength)
      const begun = yield* Deferred.make<void>()
      const fiber = yield* Effect.forkIn(work(output, Effect.asVoid(Deferred.succeed(begun, undefined))), shared.scope)
      yield* Effect.raceFirst(Deferred.await(begun), Fiber.await(fiber))
      const first = yield* Effect.option(within(Fiber.await(fiber), firstLookMillis, () => "running"))
      if (first._tag === "Some" && Exit.isFailure(first.value)) {
        yield* Effect.catchTag(
          first.value,
          "CommandTimedOut",
          ({ seconds }) => new CommandTimedOut({ seconds, output: output.text() })
        )
      }
      jobs.set(++serial, { fiber, output })
      return serial
    })

    return {
      loopback: () => shared?.loopback,
      start,
      isRunning,
      stop: (id) => {
        const job = jobs.get(id)
        return job === undefined
          ? new InvalidArguments({ field: "command", problem: `no job ${id} is running. Jobs end with their turn` })
          : Effect.asVoid(Fiber.interrupt(job.fiber))
      },
      news: () =>
        Array.from(jobs, ([id, { fiber, output }]) => {
          const exit = fiber.unsafePoll()
          if (exit !== null) jobs.delete(id)
          const printed = exit === null ? output.take() : output.text()
          return (printed && `[Job ${id} printed:]\n${printed}`) + (exit ? `[Job ${id} ${endOf(exit)}.]\n` : "")
        }).join("")
    }
  })
