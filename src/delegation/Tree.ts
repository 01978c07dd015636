import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as FiberMap from "effect/FiberMap"
import { constTrue } from "effect/Function"
import type { Limits } from "./Budget.ts"
import { type Event, type Listener, originOf } from "./Event.ts"
import { ChildFailed, type StorageFailed, UnknownSession } from "./errors.ts"
import type { Branch, Journal, WorkerBranch } from "./Journal.ts"
import type { Questions } from "./Questions.ts"
import type { Run } from "./Run.ts"
import type { Entry } from "./records.ts"
import type { Host, Session } from "./SessionHost.ts"
import { Slots } from "./Slots.ts"
import type { BoundTool } from "./Tool.ts"
import type { Transcript } from "./Transcript.ts"
import { Turnstile } from "./Turnstile.ts"
import type { StoppedBy, Worker } from "./Worker.ts"
import type { LogId } from "./WorkerStore.ts"
import type { Workspace } from "./Workspace.ts"

/** A worker's row has changed. */
export interface WorkerChange {
  readonly rootId: string
  /** Worker ids from the root down to this worker. */
  readonly line: ReadonlyArray<string>
  readonly worker: Worker
}

/** What all trees have in common. */
export interface Runtime {
  readonly host: Host
  readonly workspace: Workspace["Type"] | undefined
  readonly limits: Limits
  readonly parallel: number
  readonly timeoutCoversWait: boolean
  readonly checkpoints: boolean
  readonly childModel: string | undefined
  /** The models that a call may choose, by the names that it knows them by. */
  readonly modelAliases: Readonly<Record<string, string>>
  readonly questions: Questions
  readonly onChange: ((change: WorkerChange) => void) | undefined
  /** The one answer to "is it running?": the runs whose turn is open, by session id. */
  readonly running: Map<string, Run>
  /** By root id. A listener can come before its tree, and outlast it. */
  readonly listeners: ReadonlyMap<string, ReadonlySet<Listener>>
  readonly turnstile: Turnstile<Tree>
  /** Has the store sync these logs, and does not wait. */
  readonly sync: (logs: ReadonlyArray<LogId>) => void
  /** A turn's tools start turns, so they are handed down to it. */
  readonly toolsOf: (caller: Caller) => Effect.Effect<ReadonlyArray<BoundTool>>
}

/** A session in its part as a parent. A call from outside any turn is the root's, and has no run. */
export interface Caller {
  readonly tree: Tree
  readonly branch: Branch
  readonly sessionId: string
  readonly slots: Slots
  readonly run: Run | undefined
}

/** One root session and all its workers, from when it is opened until it is closed. It owns their fibers. */
export class Tree {
  readonly id: string
  readonly runtime: Runtime
  readonly journal: Journal
  /** The root, as a caller from outside any turn. */
  readonly outside: Caller
  /** When each sender's allowance of messages to a worker will be full again, by the ids of both. */
  readonly rates = new Map<string, number>()
  /** The line in which each parent's workers merge. */
  readonly merges = new Turnstile<Branch>()
  /** The root's history, once it has been compacted and its log is no measure of it. */
  keptHistory: { readonly transcript: Transcript; readonly logBytes: number } | undefined
  private state: "open" | "closing" | "closed" = "open"
  /** From a call until its slot has closed, which can be well after its outcome. */
  private readonly runs: FiberMap.FiberMap<Run, void, never>

  constructor(id: string, runtime: Runtime, journal: Journal, runs: FiberMap.FiberMap<Run, void, never>) {
    this.id = id
    this.runtime = runtime
    this.journal = journal
    this.runs = runs
    this.outside = {
      tree: this,
      branch: journal.root,
      sessionId: id,
      slots: new Slots(runtime.parallel),
      run: undefined
    }
  }

  /** Makes "read the journal, decide, write" one step, however slow the store is. Steps must not nest. */
  atomically<A, E>(step: () => Effect.Effect<A, E>): Effect.Effect<A, E> {
    return this.runtime.turnstile.pass(this, step)
  }

  /** `atomically` for a caller's request, which is refused once the tree has closed or the worker's turn has ended. */
  request<A, E>(
    { sessionId, branch, run }: Caller,
    step: () => Effect.Effect<A, E>
  ): Effect.Effect<A, E | UnknownSession> {
    return this.atomically<A, E | UnknownSession>(() =>
      this.state !== "open" || (branch !== this.journal.root && !run?.isOpen)
        ? new UnknownSession({ sessionId })
        : step()
    )
  }

  /** Stores a row after any other entries, since a kill can cut the write short. Call it inside `atomically`. */
  save(parent: Branch, row: Worker, ...others: ReadonlyArray<Entry>): Effect.Effect<WorkerBranch, StorageFailed> {
    // Notes are among the words of a worker, and those are not in this log.
    const stored = this.journal.commit([
      ...others,
      { type: "worker", line: parent.line, row: { ...row, notes: undefined } }
    ])
    return Effect.map(stored, () => this.announce(parent.workers.get(row.id) as WorkerBranch))
  }

  announce(worker: WorkerBranch): WorkerBranch {
    this.runtime.onChange?.({ rootId: this.id, line: worker.line, worker: worker.row })
    this.emit(() => this.eventOf(worker))
    return worker
  }

  emit(event: () => Event): void {
    for (const listener of this.runtime.listeners.get(this.id) ?? []) listener(event())
  }

  /** The events that bring a listener up to now: every worker's row, parents first, and the open questions. */
  snapshot(): ReadonlyArray<Event> {
    const rows = this.journal.root.descendants().map((worker) => this.eventOf(worker))
    return [...rows, ...this.runtime.questions.snapshot(this.id)]
  }

  /** Gives a run its fiber. Call it inside `request`. `program` starts uninterruptible, so it always gets to settle. */
  start(run: Run, program: Effect.Effect<void>): Effect.Effect<void> {
    run.owner?.started.push(run)
    // A daemon only to the calling fiber: the map owns it.
    return Effect.map(Effect.forkDaemon(program), (fiber) => {
      FiberMap.unsafeSet(this.runs, run, fiber)
      if (run.owner === undefined) fiber.addObserver(() => this.runtime.sync(this.journal.takeUnsynced()))
    })
  }

  /** The runs that have yet to close. */
  runsOf(isWanted: (run: Run) => boolean): ReadonlyArray<Run> {
    return this.state === "closed" ? [] : Array.from(this.runs, ([run]) => run).filter(isWanted)
  }

  /** Interrupts these runs all at once, and does not wait. */
  signal(runs: ReadonlyArray<Run>, by: StoppedBy): void {
    for (const run of runs) {
      run.stoppedBy ??= by
      for (const fiber of [...this.fibersOf([run]), run.memory]) fiber?.unsafeInterruptAsFork(FiberId.none)
    }
  }

  /** Interrupts them, and returns when they have closed. */
  stop(runs: ReadonlyArray<Run>, by: StoppedBy): Effect.Effect<void> {
    return Effect.suspend(() => {
      this.signal(runs, by)
      return this.awaitClosed(runs)
    })
  }

  hasClosed(run: Run): boolean {
    return !FiberMap.unsafeHas(this.runs, run)
  }

  awaitClosed(runs: ReadonlyArray<Run>): Effect.Effect<void> {
    return Effect.suspend(() => Effect.forEach(this.fibersOf(runs), Fiber.await, { discard: true }))
  }

  /** What `drain` waits for: all but the root's own open turn, which may be the one that asks. */
  unfinished(): ReadonlyArray<Run> {
    return this.runsOf((run) => !(run.isOpen && run.branch === this.journal.root))
  }

  drain(): Effect.Effect<void> {
    return Effect.suspend(() => {
      const runs = this.unfinished()
      return runs.length === 0 ? Effect.void : Effect.zipRight(this.awaitClosed(runs), this.drain())
    })
  }

  /** Refuses requests from now on, and returns once nothing runs and nothing will write. */
  close(by: StoppedBy): Effect.Effect<void> {
    return this.atomically(() => Effect.sync(() => (this.state = "closing"))).pipe(
      Effect.flatMap(() => this.stop(this.runsOf(constTrue), by)),
      Effect.map(() => void (this.state = "closed"))
    )
  }

  private fibersOf(runs: ReadonlyArray<Run>): ReadonlyArray<Fiber.RuntimeFiber<void>> {
    return runs.flatMap((run) => {
      const fiber = FiberMap.unsafeGet(this.runs, run)
      return fiber._tag === "Some" ? [fiber.value] : []
    })
  }

  eventOf({ line, row, usage }: WorkerBranch): Event {
    return { type: "worker", row: { ...row, usage }, ...originOf(this.id, line, row.session_id) }
  }
}

export const lookUp = (host: Host, id: string): Effect.Effect<Session, UnknownSession | ChildFailed> =>
  Effect.matchEffect(host.get(id), {
    onFailure: (error) => new ChildFailed({ reason: error.message }),
    onSuccess: (session) => (session === undefined ? new UnknownSession({ sessionId: id }) : Effect.succeed(session))
  })
