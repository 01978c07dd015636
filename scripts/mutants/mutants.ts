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
const steering = "test/workers/steering.test.ts"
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
    find: "yield* hostStep(host.delete(child))",
    replace: "",
    test: [acceptance, "5: a slot is reused"]
  },
  {
    name: "close stamped before done",
    file: program,
    find: "parent.slots.enter()",
    replace: "Effect.scoped(parent.slots.enter())",
    test: [acceptance, "6: a slot closes only after"]
  },
  {
    name: "close does not wait for descendants",
    file: program,
    find: "childAsParent.isBusy",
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
    find: "narrowest(narrowest(above.tier, tier), job.tierCap)",
    replace: 'job.tierCap ?? "workspace-write"',
    test: [acceptance, "inherits the tier"]
  },
  {
    name: "timeout abandons the child",
    file: "src/delegation/withFork.ts",
    find: "Effect.interruptible(work)",
    replace: "Effect.interruptible(Effect.flatten(Effect.forkDaemon(work)))",
    test: [acceptance, "2: a timeout stops the child"]
  },
  {
    name: "Esc abandons the child",
    file: "src/workers/spawn.ts",
    find: "Exit.isFailure(exit)",
    replace: "false",
    test: [acceptance, "3: cancelling the parent"]
  },
  {
    name: "long answers are not cut",
    file: "src/workers/Finish.ts",
    find: "cut(whole, worker.retained ? worker.turn : undefined)",
    replace: "whole",
    test: [acceptance, "1: returns the answer"]
  },
  {
    name: "no depth check",
    file: program,
    find: "above.depth >= maxDepth",
    replace: "false",
    test: [acceptance, "7: at depth 9"]
  },
  {
    name: "no log label",
    file: program,
    find: "`[sub-${slot}]`",
    replace: '""',
    test: [acceptance, "8: every log line"]
  },
  {
    name: "a cancelled waiter stays in line",
    file: "src/delegation/Slots.ts",
    find: "TRef.set(table, { ...now, line: without(now.line, me) })",
    replace: "STM.void",
    test: ["test/delegation/property.test.ts", "random nested delegations"]
  },
  {
    name: "sending awaits delivery",
    file: "src/workers/send.ts",
    find: "return yield* post(seat.family, seat.workerId, args, undefined)",
    replace: `const sent = yield* post(seat.family, seat.workerId, args, undefined)
      while (seat.family.registry.pending(sent.id).length > 0) yield* Effect.sleep(1)
      return sent`,
    test: [steering, "that send to each other both finish"]
  },
  {
    name: "a name resolves across families",
    file: "src/workers/send.ts",
    find: "const { seat } = family",
    replace: "const seat = family.seat?.family.seat ?? family.seat",
    test: [steering, "resolves an address only inside the family"]
  },
  {
    name: "a resume starts a new ledger line",
    file: "src/workers/launch.ts",
    find: "[...family.line, id]",
    replace: "[...family.line, `${id}#${worker.turn}`]",
    test: ["test/workers/results.test.ts", "keeps a resumed worker on its own line"]
  },
  {
    name: "a message that races the answer is dropped",
    file: "src/workers/converse.ts",
    find: "mayGoOn && hasMail(family)",
    replace: "false",
    test: ["test/workers/model.test.ts", "agree with a simple model"]
  }
]
