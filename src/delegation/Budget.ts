import { BudgetExhausted } from "./errors.ts"
import type { Journal } from "./Journal.ts"
import { addRequest, noTokens, noUsage, type Tokens, totalTokens, type Usage } from "./Usage.ts"

export interface Limits {
  /** Rounds in one turn. */
  readonly maxRounds: number
  /** Model requests of a whole tree in one root turn. */
  readonly maxRequests: number
  /** Tokens of a whole tree over the life of its root session. */
  readonly tokenBudget: number | undefined
  /** The same, in US dollars. */
  readonly costBudget: number | undefined
}

/** The share of a token or cost budget that ordinary rounds may use. The rest is for wrapping up. */
const workingShare = 0.9

/** What a turn has in common with all those below it. */
interface Shared {
  requests: number
  openTurns: number
  /** The sum of the open turns' latest requests, as a guess at what each one's next request will cost. */
  nextTokens: number
  nextDollars: number
  /** Tokens have been reported without a cost, so a cost budget cannot be kept. */
  isUnpriced: boolean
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
  private latest = noTokens
  private readonly shared: Shared
  private readonly limits: Limits
  private readonly journal: Journal
  private readonly above: Budget | undefined
  private readonly top: Budget

  constructor(limits: Limits, journal: Journal, above: Budget | undefined) {
    this.limits = limits
    this.journal = journal
    this.above = above
    this.top = above?.top ?? this
    this.shared = above?.shared ?? { requests: 0, openTurns: 0, nextTokens: 0, nextDollars: 0, isUnpriced: false }
  }

  /** The limit that leaves no room for one more turn, or for a reflection. */
  exhausted(): BudgetExhausted | undefined {
    return this.reached(2 * (this.shared.openTurns + 1), true)
  }

  /** The limit that leaves no room even for a last round. */
  spent(): BudgetExhausted | undefined {
    return this.rounds > this.limits.maxRounds
      ? new BudgetExhausted({ limit: `${this.limits.maxRounds} rounds in this turn` })
      : this.reached(1, false)
  }

  /** Why the next round must be this turn's last. */
  lastRoundReason(): "round_limit" | "budget" | undefined {
    if (this.reached(2 * this.shared.openTurns, true)) return "budget"
    return this.rounds + 1 >= this.limits.maxRounds ? "round_limit" : undefined
  }

  /** Starts holding the turn's reserve. */
  open(): void {
    this.isOpen = true
    this.shared.openTurns += 1
  }

  close(): void {
    this.expect(noTokens)
    this.isOpen = false
    this.shared.openTurns -= 1
  }

  charge(tokens: Tokens): void {
    this.ownRequests += 1
    this.shared.requests += 1
    this.add(tokens)
    this.shared.isUnpriced ||= tokens.cost_usd === undefined && totalTokens(tokens) > 0
    if (this.isOpen) this.expect(tokens)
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

  private expect(tokens: Tokens): void {
    this.shared.nextTokens += totalTokens(tokens) - totalTokens(this.latest)
    this.shared.nextDollars += (tokens.cost_usd ?? 0) - (this.latest.cost_usd ?? 0)
    this.latest = tokens
  }

  /** The limit that so many more requests would pass, with or without a reserve in which every open turn can wrap up. */
  private reached(requests: number, withReserve: boolean): BudgetExhausted | undefined {
    const { maxRequests, tokenBudget = Infinity, costBudget = Infinity } = this.limits
    const { shared, journal, latest } = this
    const passes = (budget: number, spent: number, next: number): boolean =>
      withReserve ? spent + next >= budget * workingShare : spent >= budget
    if (shared.requests + requests > maxRequests) {
      return new BudgetExhausted({ limit: `${maxRequests} model requests in one turn` })
    }
    const nextTokens = shared.nextTokens + totalTokens(latest)
    if (passes(this.top.turnTokens, totalTokens(this.top.usage), nextTokens)) {
      return new BudgetExhausted({ limit: `${this.top.turnTokens} tokens in this turn` })
    }
    if (passes(tokenBudget, totalTokens(journal.root.usage), nextTokens)) {
      return new BudgetExhausted({ limit: `${tokenBudget} tokens in one session` })
    }
    if (costBudget < Infinity && shared.isUnpriced) {
      return new BudgetExhausted({ limit: `$${costBudget}, which cannot be kept while requests have no price,` })
    }
    return passes(costBudget, journal.spent, shared.nextDollars + (latest.cost_usd ?? 0))
      ? new BudgetExhausted({ limit: `$${costBudget} in one session` })
      : undefined
  }
}
