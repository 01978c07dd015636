import { writeFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { attempt } from "./disk.ts"
import { type Change, type Entry, hasBlob, isUnkept, type Site, same } from "./Entry.ts"
import { git } from "./git.ts"
import { contentsOf, keep } from "./objects.ts"

export type Merged = Entry | undefined | "clash"

const sides = ["current", "before", "after"]

const labels = ["your version", "base", "their version"]

export const ownMarker = `${"<".repeat(7)} ${labels[0]}`

/** Merges two versions and the one between them that both came from. A conflict leaves markers in `bytes`. */
export const mergeText = Effect.fnUntraced(function* (site: Site, entries: ReadonlyArray<Entry | undefined>) {
  const contents = yield* contentsOf(site, entries)
  yield* attempt(() => contents.map((bytes, at) => writeFileSync(`${site.store}/merge-${sides[at]}`, bytes)))
  const args = [
    "merge-file",
    "--stdout",
    ...labels.flatMap((label) => ["-L", label]),
    ...sides.map((side) => `merge-${side}`)
  ]
  // It exits with the number of conflicts, or with 255 for a binary file.
  const { code, stdout } = yield* git(site, args, { maxCode: 255 })
  return { conflicts: code === 255 ? ("binary" as const) : code, bytes: stdout }
})

/** What `current` becomes when a change that was made to another version of it is made to it too. */
export const merge: (site: Site, current: Entry | undefined, change: Change) => Effect.Effect<Merged, SnapshotFailed> =
  Effect.fnUntraced(function* (site, current, { before, after }) {
    // Content that is not kept can neither be brought back nor be put at risk.
    if (isUnkept(after) || same(current, after) || (after === undefined && isUnkept(before))) return current
    if (isUnkept(current)) return "clash"
    if (same(current, before) || (current === undefined && !hasBlob(before) && hasBlob(after))) return after
    if (current?.kind === "folder" && (after ?? before)?.kind === "folder") return current
    if (current === undefined && before?.kind === "folder" && after?.kind === "folder") return current
    if (current?.kind !== "file" || before?.kind !== "file" || after?.kind !== "file") return "clash"
    const mode = current.mode === before.mode ? after.mode : current.mode
    if (before.oid === after.oid || current.oid === after.oid) return { ...current, mode }
    if (current.oid === before.oid) return { ...after, mode }
    const { conflicts, bytes } = yield* mergeText(site, [current, before, after])
    return conflicts === 0 ? { kind: "file" as const, mode, ...(yield* attempt(() => keep(site, bytes))) } : "clash"
  })

/** Makes one path's changes in order. */
export const mergeAll = (
  site: Site,
  current: Entry | undefined,
  changes: ReadonlyArray<Change>
): Effect.Effect<Merged, SnapshotFailed> =>
  Effect.reduce(changes, current as Merged, (merged, change) =>
    merged === "clash" ? Effect.succeed(merged) : merge(site, merged, change)
  )

/** The changes that take these back, in the order to make them. */
export const reversed = (changes: ReadonlyArray<Change>): Array<Change> =>
  changes.map(({ path, before, after }) => ({ path, before: after, after: before })).reverse()
