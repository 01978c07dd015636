import { BudgetExhausted } from "./errors.ts"
import type { Branch } from "./Journal.ts"
import { addRequest, noUsage, type Tokens, totalTokens, type Usage } from "./Usage.ts"

export interface Limits {
  /** Rounds in one turn. */
  readonly maxRounds: number
  /** Model requests of a whole tree in one root turn. */
  readonly maxRequests: number
  /** Tokens of a whole tree over the life of its root session. */
  readonly tokenBudget: number | undefined
}

/** The share of a token budget that ordinary rounds may use. The rest is for wrapping up. */
const workingShare = 0.9

/** What a turn has in common with all those below it. */
interface Shared {
  requests: number
  openTurns: number
  /** The sum of the open turns' latest requests, as a guess at what each one's next request will cost. */
  nextTokens: number
}

/**
 * One turn's spending, which also counts for every turn above it.
 * Each open turn holds back two requests: one that may be under way, and a last one in which to answer.
 */
export class Budget {
  rounds = 0
  /** Unlike `usage`, this leaves out the turns below. */
  ownRequests = 0
  usage: Usage = noUsage
  /** On the topmost turn: the tokens that it and all below it may spend, within the session's own limit. */
  turnTokens = Infinity
  private isOpen = false
  private latestTokens = 0
  private readonly shared: Shared
  private readonly limits: Limits
  private readonly root: Branch
  private readonly above: Budget | undefined
  private readonly top: Budget

  constructor(limits: Limits, root: Branch, above: Budget | undefined) {
    this.limits = limits
    this.root = root
    this.above = above
    this.top = above?.top ?? this
    this.shared = above?.shared ?? { requests: 0, openTurns: 0, nextTokens: 0 }
  }

  /** The limit that leaves no room for one more turn, or for a reflection. */
  exhausted(): BudgetExhausted | undefined {
    return this.reached(2 * (this.shared.openTurns + 1), workingShare, this.shared.nextTokens + this.latestTokens)
  }

  /** The limit that leaves no room even for a last round. */
  spent(): BudgetExhausted | undefined {
    return this.rounds > this.limits.maxRounds
      ? new BudgetExhausted({ limit: `${this.limits.maxRounds} rounds in this turn` })
      : this.reached(1, 1, 0)
  }

  /** Why the next round must be this turn's last. */
  lastRoundReason(): "round_limit" | "budget" | undefined {
    const { openTurns, nextTokens } = this.shared
    if (this.reached(2 * openTurns, workingShare, nextTokens + this.latestTokens)) return "budget"
    return this.rounds + 1 >= this.limits.maxRounds ? "round_limit" : undefined
  }

  /** Starts holding the turn's reserve. */
  open(): void {
    this.isOpen = true
    this.shared.openTurns += 1
  }

  close(): void {
    this.expect(0)
    this.isOpen = false
    this.shared.openTurns -= 1
  }

  charge(tokens: Tokens): void {
    this.ownRequests += 1
    this.shared.requests += 1
    this.add(tokens)
    if (this.isOpen) this.expect(totalTokens(tokens))
  }

  /** Counts what a root's turn had spent before it was continued. */
  continueFrom(usage: Usage): void {
    this.usage = usage
    this.shared.requests = usage.requests
  }

  private add(tokens: Tokens): void {
    this.usage = addRequest(this.usage, tokens)
    this.above?.add(tokens)
  }

  private expect(tokens: number): void {
    this.shared.nextTokens += tokens - this.latestTokens
    this.latestTokens = tokens
  }

  /** The limit that so many more requests and tokens would pass, counting only `share` of the token budget. */
  private reached(requests: number, share: number, tokens: number): BudgetExhausted | undefined {
    const { maxRequests, tokenBudget = Infinity } = this.limits
    if (this.shared.requests + requests > maxRequests) {
      return new BudgetExhausted({ limit: `${maxRequests} model requests in one turn` })
    }
    if (totalTokens(this.top.usage) + tokens >= this.top.turnTokens * share) {
      return new BudgetExhausted({ limit: `${this.top.turnTokens} tokens in this turn` })
    }
    if (totalTokens(this.root.usage) + tokens < tokenBudget * share) return undefined
    return new BudgetExhausted({ limit: `${tokenBudget} tokens in one session` })
  }
}
