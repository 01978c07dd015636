import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Budget } from "./Budget.ts"
import { type Happening, type Origin, originOf } from "./Event.ts"
import { addFact, type Evidence, type Fact, noEvidence, type Verification } from "./Evidence.ts"
import type { Grant } from "./Grant.ts"
import { type Branch, WorkerBranch } from "./Journal.ts"
import { countTokens, countTurns } from "./metrics.ts"
import type { Role } from "./Role.ts"
import { Slots } from "./Slots.ts"
import type { Transcript } from "./Transcript.ts"
import type { Caller, Tree } from "./Tree.ts"
import { clip } from "./text.ts"
import { storable, type Tokens } from "./Usage.ts"
import { isUnawaited, type StoppedBy } from "./Worker.ts"
import type { Merge, TurnId } from "./Workspace.ts"

/** When a turn will be stopped, and when it is told so. In milliseconds since 1970. */
export interface Deadline {
  readonly warnAt: number
  readonly stopAt: number
}

/** A turn that is running, as an operator sees it. */
export interface RunningTurn {
  readonly sessionId: string
  /** Milliseconds since 1970. */
  readonly startedAt: number
  /** What it is waiting on: `starting`, `model`, or a tool's name. */
  readonly activity: string
}

/** One turn of the root or of a worker, from the call until its slot has closed. A worker's row is its stored form. */
export class Run<B extends Branch = Branch> implements RunningTurn {
  readonly tree: Tree
  readonly branch: B
  /** The turn that started this one and stops it, unless the call came from outside any turn. */
  readonly owner: Run | undefined
  readonly started: Array<Run> = []
  readonly budget: Budget
  readonly startedAt: number
  /** Opens once the outcome is stored. */
  readonly ended = Effect.unsafeMakeLatch()
  hasEnded = false
  /** Its number among the session's turns. */
  turn = 0
  /** Its parent's, until it has a slot. */
  sessionId: string
  /** 0 for the root, and for a worker that has none yet. */
  slot = 0
  role: Role | undefined
  /** What a root's turn runs on, if not the host's choice. */
  model: string | undefined
  /** For the new workers below it whose call and role name no model. */
  childModel: string | undefined
  transcript: Transcript | undefined
  deadline: Deadline | undefined
  grants: ReadonlyArray<Grant> = []
  questions = 0
  verify: Verification | undefined
  merge: Merge | undefined
  isMerging = false
  /** Ends at its answer, without waiting for the workers that it started in the background. */
  leavesBackground = false
  activity = "starting"
  /** With that of the turns below it. */
  evidence: Evidence = noEvidence
  /** An answer that a late message has set aside, or that has yet to be checked and merged, kept in case no better one comes. */
  earlierAnswer: string | undefined
  stoppedBy: StoppedBy | undefined
  /** Reflects on the turn after its answer has been handed over. */
  memory: Fiber.RuntimeFiber<void> | undefined
  private secondsAllowed = Infinity
  private readonly slots: Slots
  private readonly clock: Clock.Clock
  private readonly began: bigint

  constructor({ tree, sessionId, run }: Caller, branch: B, clock: Clock.Clock) {
    this.tree = tree
    this.branch = branch
    this.owner = run?.isOpen ? run : undefined
    this.budget = new Budget(tree.runtime.limits, tree.journal, this.owner?.budget)
    this.childModel = this.owner?.childModel ?? tree.runtime.childModel
    this.sessionId = sessionId
    this.slots = branch === tree.journal.root ? tree.outside.slots : new Slots(tree.runtime.parallel)
    this.clock = clock
    this.startedAt = clock.unsafeCurrentTimeMillis()
    this.began = clock.unsafeCurrentTimeNanos()
  }

  /** Whether its session is at work, and so may start other runs. */
  get isOpen(): boolean {
    return this.tree.runtime.running.get(this.sessionId) === this
  }

  get isMailed(): boolean {
    return (
      this.branch instanceof WorkerBranch && isUnawaited({ turn: this.turn, background: this.branch.row.background })
    )
  }

  /** The turn whose workspace it changes too, which it does not while it works in a private copy. */
  private get sharesWith(): Run | undefined {
    return this.branch instanceof WorkerBranch && this.branch.row.isolation !== undefined ? undefined : this.owner
  }

  get caller(): Caller {
    return { tree: this.tree, branch: this.branch, sessionId: this.sessionId, slots: this.slots, run: this }
  }

  get trail(): ReadonlyArray<TurnId> {
    return [...(this.sharesWith?.trail ?? []), this.turnId]
  }

  get turnId(): TurnId {
    return { line: this.branch.line, turn: this.turn }
  }

  get origin(): Origin {
    return originOf(this.tree.id, this.branch.line, this.sessionId)
  }

  /** To the millisecond, from the clock's nanoseconds, which never step back. */
  get elapsedSeconds(): number {
    return Math.round(Number(this.clock.unsafeCurrentTimeNanos() - this.began) / 1e6) / 1000
  }

  /** What its own runs are stopped by, when they stop with it. */
  get passedOn(): StoppedBy | undefined {
    const by = this.stoppedBy
    return by === "timeout" ? "ancestor_timeout" : by === "limit" ? "ancestor_failure" : by
  }

  /** Negative while there is time left. */
  get secondsPastDeadline(): number {
    return this.elapsedSeconds - this.secondsAllowed
  }

  /** Starts the timeout. The warning comes with a fifth of it left. A run stops when its owner does, so it is never told later. */
  setDeadline(seconds: number, storedStopAt: number | undefined): void {
    const [now, above] = [this.clock.unsafeCurrentTimeMillis(), this.owner?.deadline]
    const stopAt = storedStopAt ?? now + seconds * 1000
    this.secondsAllowed = this.elapsedSeconds + (storedStopAt === undefined ? seconds : (stopAt - now) / 1000)
    this.deadline = {
      warnAt: Math.min(stopAt - seconds * 200, above?.warnAt ?? Infinity),
      stopAt: Math.min(stopAt, above?.stopAt ?? Infinity)
    }
  }

  /** Providers can repeat a call's id in another round. */
  keyOf(callId: string): string {
    return `${this.turn}/${this.budget.rounds}/${clip(callId, 200)}`
  }

  end(): void {
    this.hasEnded = true
    this.ended.unsafeOpen()
  }

  open(): void {
    this.tree.runtime.running.set(this.sessionId, this)
    countTurns(1)
    this.budget.open()
  }

  /** Idempotent. */
  shut(): void {
    if (!this.isOpen) return
    this.tree.runtime.running.delete(this.sessionId)
    countTurns(-1)
    this.budget.close()
  }

  emit(happening: Happening): void {
    this.tree.emit(() => ({ ...happening, ...this.origin }))
  }

  witness(fact: Fact): void {
    this.evidence = addFact(this.evidence, fact)
    const above = fact.kind === "edit" ? this.sharesWith : this.owner
    above?.witness(fact)
  }

  /** The request was made whether or not it can be stored, so it always counts against the limits. */
  charge(reported: Tokens): Effect.Effect<void> {
    const { journal } = this.tree
    const tokens = storable(reported)
    const entries = [{ type: "usage", line: this.branch.line, ...tokens }] as const
    const store = this.tree.atomically(() => {
      this.budget.charge(tokens)
      countTokens(tokens)
      return Effect.catchAll(journal.commit(entries), (error) => {
        journal.apply(entries)
        return Effect.logError(error.message)
      })
    })
    return Effect.uninterruptible(Effect.map(store, () => this.emit({ type: "usage", ...tokens })))
  }

  /** Stops the runs that it started, once any request of its that is under way has finished starting one. */
  stopStarted(): Effect.Effect<void> {
    return Effect.zipRight(
      this.tree.atomically(() => Effect.void),
      Effect.suspend(() => this.tree.stop(this.started, this.passedOn ?? "ancestor_failure"))
    )
  }

  /** Interrupts the fiber in which the host works. A host that is slow to stop is made known for as long as it lasts. */
  readonly halt = (fiber: Fiber.RuntimeFiber<unknown, unknown>): Effect.Effect<unknown> =>
    Effect.acquireUseRelease(
      // A child would get the interrupts that are meant for the host.
      Effect.forkDaemon(Effect.interruptible(reportSlowStop(this))),
      () => Fiber.interrupt(fiber),
      Fiber.interrupt
    )
}

const reportSlowStop = Effect.fnUntraced(function* (run: Run) {
  const { tree, branch } = run
  yield* Effect.sleep("250 millis")
  if (branch instanceof WorkerBranch) {
    const mark = () =>
      branch.row.status === "running"
        ? tree.save(branch.parent, { ...branch.row, status: "stopping", stopped_by: run.stoppedBy })
        : Effect.void
    yield* Effect.ignore(tree.atomically<unknown, unknown>(mark))
  }
  yield* Effect.sleep("750 millis")
  for (let seconds = 1; ; seconds *= 2) {
    const warning = Effect.logWarning(`still stopping after ${seconds}s: the host has not ended its turn`)
    yield* Effect.annotateLogs(warning, { status: "stopping", stopped_by: run.stoppedBy })
    yield* Effect.sleep(Math.min(seconds, 86_400) * 1000)
  }
})
