import * as Schema from "@effect/schema/Schema"
import type { Repository } from "../sandbox/git.ts"

/** One root session's snapshots, and the workspace that they are of. */
export interface Site {
  /** A bare git directory of our own, which also holds the record of steps. */
  readonly store: string
  /** A real path. */
  readonly workspace: string
  readonly repository: Repository | undefined
  /** Real paths that no snapshot reads. */
  readonly hidden: ReadonlyArray<string>
  /** Set for a private copy, whose git directories no snapshot reads. Its steps outlast it, in this file. */
  readonly copy?: { readonly steps: string }
}

/**
 * What is at one path. The content of a `file` or `link` is the blob `oid`. That of the last two kinds is not kept:
 * `omitted` is ignored, hidden, unreadable or special, and `oversize` should be kept but is too large.
 */
export const Entry = Schema.Struct({
  kind: Schema.Literal("file", "link", "folder", "omitted", "oversize"),
  mode: Schema.Number,
  oid: Schema.String,
  size: Schema.Number
})
export type Entry = typeof Entry.Type

/** A side is absent when nothing was at the path. */
export const Change = Schema.Struct({
  path: Schema.String,
  before: Schema.optional(Entry),
  after: Schema.optional(Entry)
})
export type Change = typeof Change.Type

export const same = (a: Entry | undefined, b: Entry | undefined): boolean =>
  a?.kind === b?.kind && a?.oid === b?.oid && a?.mode === b?.mode

export const differs = ({ before, after }: Change): boolean => !same(before, after)

export const hasBlob = (entry: Entry | undefined): entry is Entry & { readonly kind: "file" | "link" } =>
  entry?.kind === "file" || entry?.kind === "link"

export const isFile = ({ before, after }: Change): boolean =>
  hasBlob(before) || hasBlob(after) || after?.kind === "oversize"

/** Without whatever else is known of it. */
export const entryOf = (seen: Entry | undefined): Entry | undefined =>
  seen && { kind: seen.kind, mode: seen.mode, oid: seen.oid, size: seen.size }

export const isUnkept = (entry: Entry | undefined): boolean => entry?.kind === "omitted" || entry?.kind === "oversize"

/** Each path's changes, oldest first. Those with nobody else's edit between them are joined into one. */
export const runsOf = (changes: Iterable<Change>): ReadonlyMap<string, ReadonlyArray<Change>> => {
  const runs = new Map<string, Array<Change>>()
  for (const change of changes) {
    const run = runs.get(change.path) ?? []
    const last = run.at(-1)
    const joined = last && same(last.after, change.before) ? { ...change, before: run.pop()?.before } : change
    if (differs(joined)) run.push(joined)
    if (run.length > 0) runs.set(change.path, run)
    else runs.delete(change.path)
  }
  return runs
}
