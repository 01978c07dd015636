// The script of the model: what each agent in a tree of delegations says, and when it was asked.
import type { Contestant } from "../contestants.ts"
import type { Call } from "../host/Driver.ts"
import { textOfSize } from "./util.ts"

export interface Plan {
  /** Levels of children below the first agent. The default is 1. */
  readonly depth?: number
  /** Delegations that each parent makes, one after another. The default is 1. */
  readonly breadth?: number
  /** What the last child does before it answers. Each result must hold `expect`. */
  readonly work?: { readonly call: Call; readonly rounds: number; readonly expect: string }
  /** The last child sends one token and then nothing. */
  readonly hang?: boolean
  /** Where waiting is a call of its own, the child answers only once that call is in place. */
  readonly settle?: boolean
  /** Small pieces that follow each answer, each as an event of its own. */
  readonly chunks?: number
  readonly promptBytes?: number
  readonly answerBytes?: number
  /** Takes the place of all the above but `promptBytes`. */
  readonly script?: (job: Job) => Script
}

export type Move = { readonly call: Call } | { readonly text: ReadonlyArray<string> } | "hang"

/** Each move is answered with the latest tool result. */
export type Script = Generator<Move, void, string>

export interface Request {
  /** When its last byte was read. */
  readonly at: number
  readonly bytes: number
  /** Just before its reply was written. */
  repliedAt: number
}

let serial = 0

/** One agent's conversation. Its prompt starts with its id, which is how the server knows it. */
export class Job {
  readonly id = `JOB-${++serial};`
  readonly answer = `ANSWER-${serial};`
  readonly requests: Array<Request> = []
  readonly children: Array<Job> = []
  /** Of the delegation tools in its first request. */
  toolBytes = NaN
  /** When the client closed a hanging request. */
  closedAt = NaN
  /** Of its latest request, if it has a script of its own. */
  latestBody = ""
  readonly contestant: Contestant
  readonly plan: Plan
  /** `round` is the parent's request that was answered with the call for this job. */
  private readonly origin: { readonly parent: Job; readonly round: number } | undefined
  private readonly script: Script

  constructor(contestant: Contestant, plan: Plan, origin?: Job["origin"]) {
    this.contestant = contestant
    this.plan = plan
    this.origin = origin
    this.script = plan.script?.(this) ?? this.play()
    jobs.set(this.id, this)
  }

  get prompt(): string {
    return this.id + textOfSize(this.plan.promptBytes ?? 0)
  }

  get firstAt(): number {
    return this.requests[0]?.at ?? NaN
  }

  /** From the parent's tool call to this child's first request. */
  get spawnMs(): number {
    return this.firstAt - (this.parentRequest(0)?.repliedAt ?? NaN)
  }

  /** From this child's answer to the parent's request that holds it. */
  get returnMs(): number {
    return (this.parentRequest(this.contestant.delegate.length)?.at ?? NaN) - (this.requests.at(-1)?.repliedAt ?? NaN)
  }

  /** From each reply to the next request. */
  get roundsMs(): ReadonlyArray<number> {
    return this.requests.slice(1).map(({ at }, index) => at - (this.requests[index]?.repliedAt ?? NaN))
  }

  /** Undefined unless the answer has to wait. Then, whether the parent has made its last call. */
  get isAwaited(): boolean | undefined {
    const calls = this.contestant.delegate.length
    return this.plan.settle && this.origin && calls > 1 ? this.parentRequest(calls - 1) !== undefined : undefined
  }

  /** Throws when `result`, the latest tool result, is not what the last move should have brought. */
  next(result: string): Move {
    const move = this.script.next(result)
    if (move.done) throw new Error(`${this.id} was asked again after its last reply`)
    return move.value
  }

  private parentRequest(offset: number): Request | undefined {
    return this.origin?.parent.requests[this.origin.round + offset]
  }

  private *play(): Script {
    const { depth = 1, breadth = 1, work, hang, chunks = 0, answerBytes = 0 } = this.plan
    if (depth > 0) for (let made = 0; made < breadth; made++) yield* this.delegate(depth - 1)
    else if (hang) yield "hang"
    else for (let round = 0; work && round < work.rounds; round++) demand(yield { call: work.call }, work.expect)
    yield { text: [this.answer + textOfSize(answerBytes), ...Array<string>(chunks).fill(" word")] }
  }

  private *delegate(depth: number): Script {
    const child = new Job(this.contestant, { ...this.plan, depth }, { parent: this, round: this.requests.length - 1 })
    this.children.push(child)
    let result = ""
    for (const callWith of this.contestant.delegate) result = yield { call: callWith(child.prompt, result) }
    demand(result, child.answer)
  }
}

/** By id. */
export const jobs = new Map<string, Job>()

export const demand = (text: string, expected: string): void => {
  if (!text.includes(expected)) throw new Error(`expected ${expected} in ${JSON.stringify(text.slice(0, 300))}`)
}
