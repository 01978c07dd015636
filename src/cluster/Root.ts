import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import type * as Scope from "effect/Scope"
import { Audience } from "../daemon/Audience.ts"
import type { Backend, Order } from "../daemon/Backend.ts"
import { ShuttingDown } from "../daemon/errors.ts"
import { failureOf } from "../daemon/frames.ts"
import type { Tagged } from "../delegation/Result.ts"
import { rootDir } from "../sessions/Home.ts"
import { type Batch, Call, type Errand, type Poll, pollSeconds } from "./Call.ts"
import { carryOut, type TaskParts } from "./carryOut.ts"
import { OutcomeUnknown } from "./errors.ts"
import type { NodeHome, OwnedRoot } from "./shared.ts"
import type { StoredTask } from "./TaskTable.ts"

export interface NodeParts extends TaskParts {
  readonly home: NodeHome
  /** Carries out a request in a session that this node owns. */
  readonly backend: Backend
  readonly fork: (work: Effect.Effect<unknown>) => Fiber.RuntimeFiber<unknown>
}

interface Open {
  readonly audience: Audience
  readonly cancelled: Effect.Latch
  readonly fiber: Fiber.RuntimeFiber<unknown>
}

interface Served {
  readonly call: Call
  readonly errand: Errand
  readonly fiber: Fiber.RuntimeFiber<unknown>
}

/** These would have their effect twice. */
const onceOnly: ReadonlySet<Order["type"]> = new Set(["send", "undo", "apply"])

/** A root session's entity: its tasks and requests, for as long as this node has it. */
export class Root implements OwnedRoot {
  readonly shard: string
  readonly closed = Effect.unsafeMakeLatch()
  /** When the engine last brought it anything. It closes an entity that has long had nothing. */
  heardAt = Date.now()
  private readonly id: string
  private readonly node: NodeParts
  private readonly open = new Map<string, Open>()
  private readonly calls = new Map<string, Served>()
  private losses = 0
  private isClosing = false

  constructor(node: NodeParts, id: string, shard: string) {
    this.node = node
    this.id = id
    this.shard = shard
    node.home.owned.set(id, this)
  }

  /** What a request would report now may not have been stored, and a watcher needs a new snapshot. */
  readonly onLost = (): void => {
    this.losses += 1
    this.dropCalls(({ call, errand }) => "order" in errand && (!call.hasReplied || errand.order.type === "watch"))
  }

  get isBusy(): Effect.Effect<boolean> {
    return this.open.size > 0 ? Effect.succeed(true) : this.node.agent.isBusy(this.id)
  }

  /** Starts a task unless it has, and passes on its cancel. */
  take(task: StoredTask): Open | undefined {
    if (this.isClosing) return undefined
    const open = this.open.get(task.id) ?? this.start(task)
    if (task.isCancelled) open.cancelled.unsafeOpen()
    return open
  }

  /** `null` means that the session has moved or been opened afresh, so the call has to be made again. */
  poll(poll: Poll): Effect.Effect<Batch | null> {
    const { call: id, after, errand } = poll
    this.heardAt = Date.now()
    if (this.isClosing) return Effect.succeed(null)
    const known = this.calls.get(id)
    if (known !== undefined) return known.call.poll(after)
    const call = new Call(after)
    const served = Effect.onExit(Effect.scoped(this.serve(poll, call)), (exit) =>
      Effect.sync(() => {
        if (Exit.isFailure(exit)) call.answer({ failure: failureOf(exit.cause, () => new ShuttingDown()) })
        call.end("over")
      })
    )
    this.calls.set(id, { call, errand, fiber: this.node.fork(Effect.exit(served)) })
    return call.poll(after)
  }

  forgetAbandonedCalls(): void {
    this.dropCalls(({ call }) => Date.now() - call.polledAt > 2 * pollSeconds * 1000)
  }

  /** Seals the store first, so that the next owner finds each turn as it was, and not cancelled. */
  readonly close: Effect.Effect<void> = Effect.suspend(() => {
    if (this.isClosing) return this.closed.await
    const { agent, home } = this.node
    this.isClosing = true
    home.seal(rootDir(agent.home, this.id))
    home.owned.delete(this.id)
    this.losses += 1
    this.dropCalls(() => true)
    const tasks = Array.from(this.open.values(), ({ fiber }) => fiber)
    const note = Effect.annotateLogs(Effect.logInfo("left to its next owner, with its task open"), { root: this.id })
    return Effect.all(
      [
        tasks.length > 0 ? agent.observe(note) : Effect.void,
        Fiber.interruptAll(tasks),
        agent.close(this.id),
        this.closed.open
      ],
      { discard: true }
    )
  })

  /** Nothing is acknowledged before this. */
  private readonly flush = Effect.suspend(() => this.node.home.flush(rootDir(this.node.agent.home, this.id)))

  private start(task: StoredTask): Open {
    const [audience, cancelled] = [new Audience(), Effect.unsafeMakeLatch()]
    audience.open()
    const job = {
      task,
      cancelled,
      shard: this.shard,
      onEvent: audience.tell,
      flush: this.flush,
      losses: () => this.losses
    }
    const fiber = this.node.fork(
      carryOut(this.node, job).pipe(
        Effect.map((done) => audience.end(done)),
        Effect.ensuring(Effect.sync(() => this.open.delete(task.id)))
      )
    )
    const open = { audience, cancelled, fiber }
    this.open.set(task.id, open)
    return open
  }

  private serve({ call: id, after, errand }: Poll, call: Call): Effect.Effect<unknown, Tagged, Scope.Scope> {
    return Effect.gen(this, function* () {
      if ("task" in errand) {
        const open = this.take(errand.task)
        open?.audience.join(call)
        yield* Effect.addFinalizer(() => Effect.sync(() => open?.audience.clients.delete(call)))
        return open && (yield* Fiber.await(open.fiber))
      }
      const { order } = errand
      const { agent, backend, table } = this.node
      // The table forgets a request after an hour, and the turn that a `send` triggered can be polled for longer.
      if (onceOnly.has(order.type) && (after > 0 || !(yield* table.isFirstTry(id))))
        return yield* new OutcomeUnknown({ sessionId: this.id })
      const reply = yield* backend(order, call)
      yield* this.flush
      if (reply !== undefined) call.reply(reply)
      if (reply?.type === "watching") return yield* Effect.never
      if (reply?.type === "sent" && reply.triggered)
        yield* agent.use({ sessionId: this.id }, (_, delegation) => delegation.drain(this.id)).pipe(Effect.ignore)
    })
  }

  private dropCalls(shouldDrop: (served: Served) => boolean): void {
    for (const [id, served] of this.calls) {
      if (!shouldDrop(served)) continue
      this.calls.delete(id)
      served.call.end("dropped")
      served.fiber.unsafeInterruptAsFork(FiberId.none)
    }
  }
}
