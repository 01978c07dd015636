import { rmSync } from "node:fs"
import { join, relative } from "node:path"
import * as Effect from "effect/Effect"
import { SnapshotFailed } from "../delegation/Workspace.ts"
import { attempt } from "./disk.ts"
import { type Change, differs, hasBlob, isUnkept, runsOf, type Site } from "./Entry.ts"
import { git } from "./git.ts"
import { withStore } from "./locked.ts"
import { gitMode } from "./Manifest.ts"
import { mergeAll, reversed } from "./merge.ts"
import { mebibyte } from "./objects.ts"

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

/**
 * Makes a patch, as bytes, since a file need not be UTF-8. `git apply` takes the exact one. The readable one only
 * names the files that are binary or large.
 */
export type Patch = (form: "exact" | "readable") => Effect.Effect<Buffer, SnapshotFailed>

const forms = {
  exact: { settings: [], flag: "--binary", limitMiB: 256 },
  readable: { settings: ["-c", "core.bigFileThreshold=8m"], flag: "--patch", limitMiB: 16 }
}

const tooLarge = new SnapshotFailed({
  problem: `The patch has more than ${forms.exact.limitMiB} MiB`,
  fix: "Look at it on a terminal, where large files are only named"
})

/**
 * Where others edited a file between two changes, those edits are on both sides.
 * If they cannot be told apart that way, the file is in one round for each change.
 */
const roundsOf = Effect.fnUntraced(function* (site: Site, changes: ReadonlyArray<Change>) {
  const rounds: Array<Array<Change>> = []
  for (const [path, run] of runsOf(changes.filter(({ before, after }) => !isUnkept(before) && !isUnkept(after)))) {
    const after = run.at(-1)?.after
    const before = yield* mergeAll(site, after, reversed(run))
    const shown = before === "clash" ? run : [{ path, before, after }].filter(differs)
    for (const [round, change] of shown.entries()) (rounds[round] ??= []).push(change)
  }
  return rounds
})

const render = Effect.fnUntraced(function* (site: Site, changes: ReadonlyArray<Change>, form: keyof typeof forms) {
  const { settings, flag, limitMiB } = forms[form]
  // git reads a patch from the top of the repository, and in silence skips what is not below its own folder.
  const below = form === "exact" ? relative(site.repository?.top ?? site.workspace, site.workspace) : ""
  const prefixes = [`--src-prefix=${join("a", below)}/`, `--dst-prefix=${join("b", below)}/`]
  const parts: Array<Buffer> = []
  let cutAt = limitMiB * mebibyte
  for (const round of yield* roundsOf(site, changes)) {
    const trees = [yield* treeOf(site, round, "before"), yield* treeOf(site, round, "after")]
    const { stdout } = yield* git(site, [...settings, "diff-tree", "-r", flag, ...prefixes, ...trees], { cutAt })
    parts.push(stdout)
    cutAt -= stdout.length
    if (cutAt > 0) continue
    if (form === "exact") return yield* tooLarge
    return Buffer.concat([...parts, Buffer.from(`\n[The patch is cut at ${limitMiB} MiB.]\n`)])
  }
  return Buffer.concat(parts)
})

export const patchOf =
  (site: Site, changes: ReadonlyArray<Change>): Patch =>
  (form) =>
    changes.length === 0 ? Effect.succeed(Buffer.alloc(0)) : withStore(site, render(site, changes, form))
