import { rmSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { attempt } from "./disk.ts"
import { type Change, differs, hasBlob, isUnkept, runsOf, type Site } from "./Entry.ts"
import { git } from "./git.ts"
import { gitMode } from "./Manifest.ts"
import { mergeAll, reversed } from "./merge.ts"

/** The id of a git tree with the files and links on one side of the changes. */
const treeOf = Effect.fnUntraced(function* (site: Site, changes: ReadonlyArray<Change>, side: "before" | "after") {
  const env = { GIT_INDEX_FILE: `${site.store}/tree-index` }
  yield* attempt(() => ["", ".lock"].map((end) => rmSync(env.GIT_INDEX_FILE + end, { force: true })))
  const input = changes
    .map(({ path, [side]: entry }) => (hasBlob(entry) ? `${gitMode(entry).toString(8)} ${entry.oid}\t${path}\0` : ""))
    .join("")
  yield* git(site, ["-c", "core.protectNTFS=false", "update-index", "-z", "--index-info"], { input, env })
  return (yield* git(site, ["-c", "core.protectNTFS=false", "write-tree"], { env })).stdout.toString().trim()
})

const between = Effect.fnUntraced(function* (site: Site, changes: ReadonlyArray<Change>) {
  const trees = [yield* treeOf(site, changes, "before"), yield* treeOf(site, changes, "after")]
  return (yield* git(site, ["diff-tree", "-r", "--patch", "--binary", ...trees])).stdout
})

/**
 * The changes as a patch that `git apply` takes. Where others edited a file between two of them, those edits are
 * on both sides. If they cannot be told apart that way, the file appears once for each change.
 */
export const patchOf: (site: Site, changes: ReadonlyArray<Change>) => Effect.Effect<Buffer, SnapshotFailed> =
  Effect.fnUntraced(function* (site, changes) {
    const rounds: Array<Array<Change>> = []
    for (const [path, run] of runsOf(changes.filter(({ before, after }) => !isUnkept(before) && !isUnkept(after)))) {
      const after = run.at(-1)?.after
      const before = yield* mergeAll(site, after, reversed(run))
      const shown = before === "clash" ? run : [{ path, before, after }].filter(differs)
      for (const [round, change] of shown.entries()) (rounds[round] ??= []).push(change)
    }
    return Buffer.concat(yield* Effect.forEach(rounds, (round) => between(site, round)))
  })
