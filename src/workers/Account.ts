import * as Effect from "effect/Effect"
import { addFact, type Evidence, type Fact, noEvidence } from "../delegation/Evidence.ts"
import { BudgetExhausted } from "../delegation/errors.ts"
import { countTokens } from "../delegation/metrics.ts"
import { addRequest, noUsage, type Tokens, totalTokens, type Usage } from "../delegation/Usage.ts"
import type { TurnId } from "../delegation/Workspace.ts"
import type { Ledger } from "./Ledger.ts"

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

/** Anything but a count would make the ledger unreadable once it was stored. */
const count = (tokens: number): number => (Number.isFinite(tokens) ? Math.max(0, tokens) : 0)

/** What all the turns under one root turn have in common. */
interface Tree {
  requests: number
  openTurns: number
  /** The sum of the open turns' latest requests, as a guess at what each one's next request will cost. */
  nextTokens: number
}

/**
 * One turn's spending and evidence, which also count for every turn above it.
 * Each open turn holds back two requests: one that may be under way, and a last one in which to answer.
 */
export class Account {
  /** Worker ids from the root down to whoever runs this turn. */
  readonly line: ReadonlyArray<string>
  /** The number of this turn. */
  turn = 0
  rounds = 0
  /** Unlike `usage`, this leaves out the turns below. */
  ownRequests = 0
  usage: Usage = noUsage
  evidence: Evidence = noEvidence
  private isOpen = false
  private latestTokens = 0
  private readonly tree: Tree
  private readonly ledger: Ledger
  private readonly limits: Limits
  private readonly above: Account | undefined

  constructor(ledger: Ledger, line: ReadonlyArray<string>, limits: Limits, above: Account | undefined) {
    this.ledger = ledger
    this.line = line
    this.limits = limits
    this.above = above
    this.tree = above?.tree ?? { requests: 0, openTurns: 0, nextTokens: 0 }
  }

  get trail(): ReadonlyArray<TurnId> {
    return [...(this.above?.trail ?? []), { line: this.line, turn: this.turn }]
  }

  /** The limit that leaves no room for one more turn, or for a reflection. */
  exhausted(): BudgetExhausted | undefined {
    const limit = this.reached(this.tree.openTurns + 1)
    return limit === undefined ? undefined : new BudgetExhausted({ limit })
  }

  /** Why the next round must be this turn's last. */
  lastRoundReason(): "round_limit" | "budget" | undefined {
    if (this.reached(this.tree.openTurns) !== undefined) return "budget"
    return this.rounds + 1 >= this.limits.maxRounds ? "round_limit" : undefined
  }

  /** Starts holding the turn's reserve. */
  open(): void {
    this.isOpen = true
    this.tree.openTurns += 1
  }

  close(): void {
    this.expect(0)
    this.isOpen = false
    this.tree.openTurns -= 1
  }

  readonly reportUsage = (reported: Tokens): Effect.Effect<void> =>
    Effect.suspend(() => {
      const tokens = { input_tokens: count(reported.input_tokens), output_tokens: count(reported.output_tokens) }
      this.ownRequests += 1
      this.tree.requests += 1
      this.addRequest(tokens)
      if (this.isOpen) this.expect(totalTokens(tokens))
      countTokens(tokens)
      return this.ledger.charge(this.line, tokens)
    })

  readonly witness = (fact: Fact): Effect.Effect<void> => Effect.sync(() => this.addFact(fact))

  private addRequest(tokens: Tokens): void {
    this.usage = addRequest(this.usage, tokens)
    this.above?.addRequest(tokens)
  }

  private addFact(fact: Fact): void {
    this.evidence = addFact(this.evidence, fact)
    this.above?.addFact(fact)
  }

  private expect(tokens: number): void {
    this.tree.nextTokens += tokens - this.latestTokens
    this.latestTokens = tokens
  }

  private reached(turns: number): string | undefined {
    const { maxRequests, tokenBudget } = this.limits
    if (this.tree.requests + 2 * turns > maxRequests) return `${maxRequests} model requests in one turn`
    if (tokenBudget === undefined) return undefined
    const committed = totalTokens(this.ledger.usage([])) + this.tree.nextTokens + this.latestTokens
    return committed >= tokenBudget * workingShare ? `${tokenBudget} tokens in one session` : undefined
  }
}
