import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Conversation } from "./converse.ts"
import type { StorageFailed } from "./errors.ts"
import { WorkerBranch } from "./Journal.ts"
import type { Run } from "./Run.ts"
import { giveUpOn } from "./recover.ts"
import type { HostError } from "./SessionHost.ts"
import { clip, messageOf } from "./text.ts"
import { within } from "./within.ts"

const boundSeconds = 60
const notesLimit = 4000

/** The slot will be emptied, so a worker's notes are kept with its work, unless it has been deleted. */
const keep = ({ tree, branch }: Run, notes: string): Effect.Effect<void, StorageFailed> =>
  tree.atomically(() =>
    branch instanceof WorkerBranch && tree.journal.at(branch.line) === branch
      ? Effect.map(tree.journal.work(branch.line).append([{ type: "notes", notes }]), () => {
          tree.journal.apply([{ type: "worker", line: branch.parent.line, row: { ...branch.row, notes } }])
          tree.announce(branch)
        })
      : Effect.void
  )

type Reflection = Effect.Effect<string | undefined, HostError> | undefined

/** Undefined when the host sees nothing to reflect on, or the budget has no room. */
const reflectionOn = ({ run, session, transcript, model, reply }: Conversation): Reflection => {
  if (run.budget.exhausted() !== undefined) return undefined
  const workers = new Set(run.started.map(({ branch }) => branch))
  const childNotes = [...workers].flatMap((worker) => (worker instanceof WorkerBranch && worker.row.notes) || [])
  const reportUsage = run.charge.bind(run)
  return run.tree.runtime.host.reflect?.({ session, model, messages: transcript.added, reply, childNotes, reportUsage })
}

const tooSlow = (): Cause.TimeoutException => new Cause.TimeoutException(`it took ${boundSeconds}s`)

const remember = (run: Run, reflection: Reflection): Effect.Effect<void, unknown> =>
  reflection === undefined
    ? Effect.void
    : Effect.flatMap(within(reflection, `${boundSeconds} seconds`, tooSlow), (notes) =>
        notes ? keep(run, clip(notes, notesLimit)) : Effect.void
      )

const logFailure = (cause: Cause.Cause<unknown>): Effect.Effect<void> =>
  Effect.logWarning(`reflection failed: ${messageOf(Cause.squash(cause))}`)

/**
 * Starts the memory fiber of a turn that has answered, if it has anything to do. It follows those of the turn's own
 * workers, so that their notes are in. It is bounded, and a failure is only logged.
 */
export const forkMemory = (conversation: Conversation): Effect.Effect<void> => {
  const { run } = conversation
  const fork = (memory: Effect.Effect<void, unknown>): Effect.Effect<void> =>
    Effect.map(Effect.fork(Effect.interruptible(Effect.catchAllCause(memory, logFailure))), (fiber) => {
      run.memory = fiber
    })
  if (run.started.some((started) => !run.tree.hasClosed(started))) {
    return fork(Effect.flatMap(run.tree.awaitClosed(run.started), () => remember(run, reflectionOn(conversation))))
  }
  return Effect.matchCauseEffect(
    Effect.sync(() => reflectionOn(conversation)),
    {
      onFailure: logFailure,
      onSuccess: (reflection) => (reflection === undefined ? Effect.void : fork(remember(run, reflection)))
    }
  )
}

/** Returns once nothing of a run will write again: its memory fiber has ended, and the runs that it started have closed. */
export const awaitMemory = (run: Run): Effect.Effect<void> =>
  Effect.suspend(() => {
    run.shut()
    const { memory } = run
    if (memory === undefined) return Effect.zipLeft(run.stopStarted(), giveUpOn(run.tree, run.branch))
    const ended = run.stoppedBy === undefined ? Fiber.await(memory) : Fiber.interrupt(memory)
    return Effect.flatMap(ended, () => (run.stoppedBy === undefined ? Effect.void : run.stopStarted()))
  })
