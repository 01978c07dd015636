// The record of who changed what. `steps.jsonl` only grows, and `open.json` says what a kill would leave unfinished.

import * as Schema from "@effect/schema/Schema"
import type { TurnId } from "../delegation/Workspace.ts"
import { replaceFile } from "../sessions/disk.ts"
import { appendRecord, decodeRecords } from "./disk.ts"
import { Change, type Site } from "./Entry.ts"

export const keyOf = ({ line, turn }: TurnId): string => `${line.join("/")}#${turn}`

const Turns = Schema.Array(Schema.String)

const Step = Schema.Struct({
  /** The turns that it counts for. */
  turns: Turns,
  changes: Schema.Array(Change),
  /** Those of `turns` that may not have made it, since a command of another turn was running too. */
  unsure: Schema.optional(Turns),
  /** Of an undo: the turn that it was asked for, and a name by which it is recorded only once. */
  undoes: Schema.optional(Schema.Struct({ turn: Schema.String, id: Schema.String })),
  /** Of a merge: the name of the change. */
  merges: Schema.optional(Schema.String)
})
export type Step = typeof Step.Type

const Command = Schema.Struct({ id: Schema.String, holder: Schema.String, turns: Turns })
export type Command = typeof Command.Type

const Open = Schema.Struct({
  commands: Schema.Array(Command),
  /** A file that is being written. Its changes have no `after` yet. */
  write: Schema.optional(Step),
  /** An undo or a merge that has been decided, and may be partly written. */
  decided: Schema.optional(Step)
})
export type Open = typeof Open.Type

const stepsFile = ({ store, copy }: Site): string => copy?.steps ?? `${store}/steps.jsonl`

export const addStep = (site: Site, step: Step): void => {
  if (step.changes.length > 0) appendRecord(stepsFile(site), step)
}

export const readSteps = (site: Site): ReadonlyArray<Step> => decodeRecords(Step, stepsFile(site))

export const readOpen = ({ store }: Site): Open => decodeRecords(Open, `${store}/open.json`)[0] ?? { commands: [] }

export const updateOpen = (site: Site, update: (open: Open) => Partial<Open>): void => {
  const open = readOpen(site)
  replaceFile(`${site.store}/open.json`, JSON.stringify({ ...open, ...update(open) }))
}

/** A step for changes that were made while these commands ran. The disk does not say which of them it was. */
export const stepOf = (commands: ReadonlyArray<Command>, changes: ReadonlyArray<Change>): Step => {
  const turns = [...new Set(commands.flatMap(({ turns }) => turns))]
  const unsure = turns.filter((turn) => !commands.every((command) => command.turns.includes(turn)))
  return { turns, changes: commands.length === 0 ? [] : changes, ...(unsure.length > 0 && { unsure }) }
}
