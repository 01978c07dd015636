// What the recorded steps say about one turn: its files, its patch, and the step that undoes it.
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import { ChangesClash, SnapshotFailed, type Undone } from "../delegation/Workspace.ts"
import { fitted, plan } from "./apply.ts"
import { attempt, statAt } from "./disk.ts"
import { type Change, isFile, runsOf, type Site } from "./Entry.ts"
import { lossesOf, planHistory } from "./history.ts"
import { reversed } from "./merge.ts"
import { giveBack } from "./mirror.ts"
import { patchOf } from "./patch.ts"
import { absolute, inGitDir, isHistory, named, realPath, toText } from "./paths.ts"
import { readSteps, type Step } from "./Steps.ts"

/** Whether the caller may do so at a real path. No link is followed on the way to it. */
export type May = (real: string) => boolean

type Steps = ReadonlyArray<ReadonlyArray<Change>>

const inFiles = (steps: Steps): Array<Change> => steps.flat().filter(({ path }) => !isHistory(path))

const inHistory = (steps: Steps): Steps => steps.map((changes) => changes.filter(({ path }) => isHistory(path)))

/** An ignored folder, say, that was deleted. No undo brings it back. */
const isLost = ({ before, after }: Change): boolean => before?.kind === "omitted" && after === undefined

/** The files that the steps changed, and the history that they took away. */
export const filesOf = (site: Site, steps: Steps): Effect.Effect<ReadonlyArray<string>, SnapshotFailed> =>
  Effect.map(lossesOf(site, inHistory(steps)), (losses) => {
    const runs = [...runsOf(inFiles(steps))]
    return named([...runs.flatMap(([path, run]) => (run.some(isFile) || run.some(isLost) ? [path] : [])), ...losses])
  })

const unsureOf = (steps: ReadonlyArray<Step>, turn: string, files: ReadonlyArray<string>): ReadonlyArray<string> => {
  const unsure = new Set(
    steps.flatMap(({ unsure, changes }) => (unsure?.includes(turn) ? changes.map(({ path }) => toText(path)) : []))
  )
  return files.filter((file) => unsure.has(file))
}

/** Every second undo brings the turn back. */
const isUndone = (steps: ReadonlyArray<Step>, turn: string): boolean =>
  new Set(steps.flatMap(({ undoes }) => (undoes?.turn === turn ? [undoes.id] : []))).size % 2 === 1

export const diffOf = Effect.fnUntraced(function* (site: Site, turn: string, mayRead: May) {
  const all = yield* attempt(() => readSteps(site))
  const own = all.filter(({ turns }) => turns.includes(turn))
  const steps = own.map(({ changes }) => changes.filter(({ path }) => mayRead(realPath(site, path))))
  const files = yield* filesOf(site, steps)
  const patch = patchOf(site, inFiles(steps))
  return { files, shared: unsureOf(own, turn, files), undone: isUndone(all, turn), patch }
})

/** What an undo of `turn` reports, once it has made `changes`. */
export const outcomeOf = (site: Site, turn: string, { changes }: Step): Effect.Effect<Undone, SnapshotFailed> =>
  attempt(() => {
    const steps = readSteps(site)
    const back = changes.flatMap(({ path, before }) => (!before && inGitDir(path)?.name === "HEAD" ? [path] : []))
    const dirs = back.map((head) => head.slice(0, -"/HEAD".length))
    const nameOf = (path: string): string => dirs.find((dir) => path.startsWith(`${dir}/`)) ?? path
    const listed = changes.filter((change) => isFile(change) && !inGitDir(change.path)?.name.startsWith("logs/"))
    const files = named(listed.map(({ path }) => nameOf(path)))
    const status = changes.length === 0 ? "nothing" : isUndone(steps, turn) ? "undone" : "redone"
    const own = inFiles(steps.flatMap(({ turns, changes }) => (turns.includes(turn) ? [changes] : [])))
    const lost = own.flatMap((change) => (isLost(change) && !statAt(absolute(site, change.path)) ? [change.path] : []))
    return { status, files, shared: unsureOf(steps, turn, files), unrestored: status === "redone" ? [] : named(lost) }
  })

const forbidden = (paths: ReadonlyArray<string>): SnapshotFailed =>
  new SnapshotFailed({
    problem: `Nothing was changed, because the sandbox does not allow writing ${named(paths).slice(0, 10).join(", ")}`,
    fix: "A person can run `subagent undo`, which may write what the sandbox guards in the workspace"
  })

/**
 * The step that reverses a turn, or its latest undo, and counts for the turns `by`.
 * It writes only the git objects that were lost, which harm nothing should the step then fail.
 */
export const undoOf: (
  site: Site,
  turn: string,
  by: ReadonlyArray<string>,
  mayWrite: May
) => Effect.Effect<Step, SnapshotFailed | ChangesClash> = Effect.fnUntraced(function* (site, turn, by, mayWrite) {
  const all = yield* attempt(() => readSteps(site))
  const undo = all.findLast(({ undoes }) => undoes?.turn === turn)
  const steps = (undo ? [undo] : all.filter(({ turns }) => turns.includes(turn))).map(({ changes }) => changes)
  const files = yield* plan(site, reversed(inFiles(steps)))
  const history = yield* planHistory(site, inHistory(steps))
  const isAllowed = (path: string): boolean => mayWrite(realPath(site, path))
  const wanted = [...files.changes, ...history.changes]
  const { changes, clashes } = yield* attempt(() =>
    fitted(
      site,
      wanted.filter(({ path }) => isAllowed(path))
    )
  )
  // The sandbox makes the folders that it guards, and editors rewrite a repository's settings at any time.
  const refused = wanted.filter((it) => !isAllowed(it.path) && isFile(it) && !(isHistory(it.path) && it.before))
  if (refused.length > 0) return yield* forbidden(refused.map(({ path }) => path))
  const clashing = named([...files.clashes, ...history.clashes, ...clashes])
  if (clashing.length > 0) return yield* new ChangesClash({ files: clashing })
  yield* attempt(() => {
    for (const objects of history.objects.filter(isAllowed)) giveBack(site, objects)
  })
  return { turns: by, changes, undoes: { turn, id: randomUUID() } }
})
