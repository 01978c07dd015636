export interface Mutant {
  readonly name: string
  readonly file: string
  /** Must occur exactly once in the file. */
  readonly find: string
  readonly replace: string
  /** The test that must catch it: its file, and part of its name. */
  readonly test: readonly [file: string, name: string]
}

const acceptance = "test/delegation/acceptance.test.ts"
const steering = "test/delegation/steering.test.ts"
const transaction = "test/delegation/transaction.test.ts"
const grant = ["test/delegation/ask.test.ts", "a grant is for one worker"] as const
const program = "src/delegation/delegate.ts"

export const mutants: ReadonlyArray<Mutant> = [
  {
    name: "first free slot instead of oldest",
    file: "src/delegation/Slots.ts",
    find: "free: [...now.free, mine.slot]",
    replace: "free: [...now.free, mine.slot].sort()",
    test: [acceptance, "4: a tenth call waits"]
  },
  {
    name: "no emptying step",
    file: program,
    find: "yield* hostStep(host.delete(session))",
    replace: "",
    test: [acceptance, "5: a slot is reused"]
  },
  {
    name: "close stamped before done",
    file: "src/delegation/Slots.ts",
    find: "Effect.ensuring(teardown, leave(state, me, true))",
    replace: "Effect.ensuring(leave(state, me, true), teardown)",
    test: [acceptance, "6: a slot closes only after"]
  },
  {
    name: "close does not wait for descendants",
    file: "src/delegation/reflect.ts",
    find: "!run.tree.hasClosed(started)",
    replace: "false",
    test: ["test/delegation/stopping.test.ts", "lets a grandchild's reflection finish"]
  },
  {
    name: "fixed child id",
    file: "src/delegation/Slots.ts",
    find: "`sub-${parentId}-${slot}`",
    replace: "`sub${slot}`",
    test: [acceptance, "does not block another parent's"]
  },
  {
    name: "tier not inherited",
    file: program,
    find: "narrowest(narrowest(parent.tier, tier), branch.row.tier)",
    replace: 'branch.row.tier ?? "workspace-write"',
    test: [acceptance, "inherits the tier"]
  },
  {
    name: "timeout abandons the child",
    file: "src/delegation/within.ts",
    find: "Effect.interruptible(work)",
    replace: "Effect.interruptible(Effect.flatten(Effect.forkDaemon(work)))",
    test: [acceptance, "2: a timeout stops the child"]
  },
  {
    name: "Esc abandons the child",
    file: "src/delegation/spawn.ts",
    find: "Exit.isFailure(exit)",
    replace: "false",
    test: [acceptance, "3: cancelling the parent"]
  },
  {
    name: "long answers are not cut",
    file: "src/delegation/settle.ts",
    find: "cut(outcome, row.retained ? row.turn : undefined)",
    replace: "outcome",
    test: [acceptance, "1: returns the answer"]
  },
  {
    name: "no depth check",
    file: program,
    find: "parent.depth >= maxDepth",
    replace: "false",
    test: [acceptance, "7: at depth 9"]
  },
  {
    name: "no log label",
    file: program,
    find: "`[sub-${run.slot}]`",
    replace: '""',
    test: [acceptance, "8: every log line"]
  },
  {
    name: "a cancelled waiter stays in line",
    file: "src/delegation/Slots.ts",
    find: "TRef.set(table, { ...now, line: movedUp(now.line.filter((caller) => caller !== me)) })",
    replace: "STM.void",
    test: ["test/delegation/property.test.ts", "random nested delegations"]
  },
  {
    name: "sending awaits delivery",
    file: "src/delegation/send.ts",
    find: "return yield* tree.request(caller, () => post({ ...caller, branch: sibling.parent }, branch.row.id, args))",
    replace: `const sent = yield* tree.request(caller, () => post({ ...caller, branch: sibling.parent }, branch.row.id, args))
      while (sibling.mail.length > 0) yield* Effect.sleep(1)
      return sent`,
    test: [steering, "that send to each other both finish"]
  },
  {
    name: "a name resolves across families",
    file: "src/delegation/send.ts",
    find: "branch.parent.find(args.to)",
    replace: "tree.journal.root.find(args.to)",
    test: [steering, "resolves an address only inside the family"]
  },
  {
    name: "a resume starts a new ledger line",
    file: "src/delegation/Run.ts",
    find: 'type: "usage", line: this.branch.line',
    replace: 'type: "usage", line: this.turn > 1 ? [] : this.branch.line',
    test: ["test/delegation/results.test.ts", "keeps a resumed worker on its own line"]
  },
  {
    name: "a message that races the answer is dropped",
    file: "src/delegation/converse.ts",
    find: "run.branch.mail.length === 0",
    replace: "true",
    test: ["test/delegation/model.test.ts", "agree with a simple model"]
  },
  {
    name: "merging before the check",
    file: "src/delegation/transaction.ts",
    find: "prepare(transaction, answer, needsCheck)",
    replace:
      "Effect.zipRight(copy?.merge({ exact: false, by: [] }) ?? Effect.void, prepare(transaction, answer, needsCheck))",
    test: [transaction, "merges only what has passed"]
  },
  {
    name: "skipping the second check",
    file: "src/delegation/transaction.ts",
    find: "exact: run.branch.row.verify !== undefined",
    replace: "exact: false",
    test: [transaction, "checks again when the workspace has moved"]
  },
  {
    name: "a grant outlives its turn",
    file: "src/delegation/converse.ts",
    find: "grants: () => run.grants",
    replace: "grants: () => (run.branch.grants = run.grants.length > 0 ? run.grants : (run.branch.grants ?? []))",
    test: grant
  },
  {
    name: "a grant passes to a sibling",
    file: "src/delegation/converse.ts",
    find: "grants: () => run.grants",
    replace: "grants: () => [...run.tree.runtime.running.values()].flatMap(({ grants }) => grants)",
    test: grant
  }
]
