/** What a run has counted, and what it has found wrong. */
export class Findings {
  readonly violations: Array<string> = []
  private readonly counts = new Map<string, number>()

  count(what: Counted, times = 1): void {
    this.counts.set(what, this.total(what) + times)
  }

  total(what: Counted): number {
    return this.counts.get(what) ?? 0
  }

  check(holds: boolean, violation: string): void {
    if (!holds) this.violations.push(violation)
  }

  get isClean(): boolean {
    return this.violations.length === 0
  }
}

export type Counted =
  | "delegations"
  | "nested"
  | "follow-ups"
  | "timed_out"
  | "cancelled"
  | "failed"
  | "faults"
  | "commands"
  | "deletes"
  | "messages"
  | "answers"
  | "interrupted"
  | "continued"
  | "slot checks"
  | "isolated"
  | "changes"
  | "applied"
  | "held"
  | "conflict"
  | "conflicts met"
  | "checks failed"
  | "commits"
  | "applies"
  | "undos"
  | "questions"
  | "mcp calls"
  | "servers"
