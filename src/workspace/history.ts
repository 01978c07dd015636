// Undo in git directories. Their files are not merged as text: what was lost comes back, and no commit goes.
import { writeFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { currentOf, type Plan } from "./apply.ts"
import { attempt, readPlain } from "./disk.ts"
import { type Change, differs, type Entry, hasBlob, isUnkept, runsOf, type Site, same } from "./Entry.ts"
import { git, knowing } from "./git.ts"
import { mirrorOf } from "./mirror.ts"
import { captureNow, contentsOf, keep } from "./objects.ts"
import { absolute, commonOf, foldersAbove, inGitDir, objectsAround } from "./paths.ts"

/** The changes to git directories, of each step in turn. */
type Steps = ReadonlyArray<ReadonlyArray<Change>>

/** A branch, a tag or HEAD that moved. It holds a commit's id, or `ref: ` and another's name. */
interface Move {
  readonly path: string
  readonly dir: string
  readonly before: string | undefined
  readonly after: string | undefined
}

export const isCommit = (value: string | undefined): value is string => /^[0-9a-f]{40,64}$/.test(value ?? "")

export const unpack = (dir: string, packed: Buffer | undefined): ReadonlyMap<string, string> =>
  new Map(
    Array.from(packed?.toString("latin1").matchAll(/^([0-9a-f]+) (refs\/.+)$/gm) ?? [], ([, oid = "", name = ""]) => [
      `${dir}/${name}`,
      oid
    ]).filter(([path = ""]) => !path.slice(dir.length).includes("..")) as Array<[string, string]>
  )

/** A ref that has no file of its own is in `packed-refs`, so a step that changes one must also say what that held. */
export const packedRefsFor = (changes: ReadonlyArray<Change>): ReadonlySet<string> =>
  new Set(
    changes.flatMap(({ path }) => {
      const { dir, name } = inGitDir(path) ?? {}
      return name?.startsWith("refs/") ? [`${dir}/packed-refs`] : []
    })
  )

/** What happened to each ref, wherever git stored it. After somebody else has moved one, only the later moves count. */
const movesOf = Effect.fnUntraced(function* (site: Site, steps: Steps) {
  const moves = new Map<string, Move>()
  for (const step of steps) {
    const files = step.flatMap((change) => {
      const place = inGitDir(change.path)
      const isRef = /^(HEAD$|packed-refs$|refs\/(?!stash$))/.test(place?.name ?? "")
      return place && isRef && (hasBlob(change.before) || hasBlob(change.after)) ? [{ ...change, ...place }] : []
    })
    const contents = yield* contentsOf(
      site,
      files.flatMap(({ before, after }) => [before, after])
    )
    const dirs = new Map<string, string>()
    const [before, after] = [0, 1].map((side) => {
      const [packed, loose] = [new Map<string, string>(), new Map<string, string>()]
      for (const [at, { path, dir, name }] of files.entries()) {
        const bytes = contents[2 * at + side]
        const values = name === "packed-refs" ? unpack(dir, bytes) : [[path, bytes?.toString("latin1").trim()] as const]
        for (const [ref, value] of values) {
          if (value) (name === "packed-refs" ? packed : loose).set(ref, value)
          if (!ref.endsWith("/refs/stash")) dirs.set(ref, dir)
        }
      }
      return (ref: string) => loose.get(ref) ?? packed.get(ref)
    })
    for (const [path, dir] of dirs) {
      const [earlier, from, to] = [moves.get(path), before?.(path), after?.(path)]
      if (from !== to)
        moves.set(path, { path, dir, before: earlier && earlier.after === from ? earlier.before : from, after: to })
    }
  }
  return [...moves.values()].filter(({ before, after }) => before !== after)
})

/** Whether every commit of `older` is also one of `newer`. */
const isIn = (site: Site, dir: string, older: string | undefined, newer: string | undefined) => {
  if (older === newer || !isCommit(older) || !isCommit(newer)) return Effect.succeed(older === newer)
  const common = commonOf(dir)
  const GIT_OBJECT_DIRECTORY = `${site.store}/${mirrorOf(`${common}/objects`)}`
  return attempt(() => {
    writeFileSync(`${site.store}/shallow-of`, readPlain(absolute(site, `${common}/shallow`)) ?? "")
    return { ...knowing(site, older), GIT_OBJECT_DIRECTORY, GIT_SHALLOW_FILE: "shallow-of" }
  }).pipe(
    Effect.flatMap((env) => git(site, ["merge-base", "--is-ancestor", older, newer], { env, maxCode: 128 })),
    Effect.map(({ code }) => code === 0)
  )
}

const linesOf = (log: Buffer | undefined): Array<string> =>
  log?.toString("latin1").match(/^[0-9a-f]+ [0-9a-f]+ .*$/gm) ?? []

const stashedIn = (line: string): string => line.split(" ")[1] ?? ""

const without = (lines: ReadonlyArray<string>, others: ReadonlyArray<string>): Array<string> => {
  const stashed = new Set(others.map(stashedIn))
  return lines.filter((line) => !stashed.has(stashedIn(line)))
}

/** The stashes that were dropped, by git directory. The log of `refs/stash` is the list of them. */
const droppedStashes = Effect.fnUntraced(function* (site: Site, steps: Steps) {
  const dropped = new Map<string, Array<string>>()
  for (const [path, run] of runsOf(steps.flat().filter(({ path }) => inGitDir(path)?.name === "logs/refs/stash"))) {
    const dir = path.slice(0, -"/logs/refs/stash".length)
    for (const change of run) {
      const [before, after] = yield* contentsOf(site, [change.before, change.after])
      const lost = without(linesOf(before), linesOf(after))
      if (lost.length > 0) dropped.getOrInsert(dir, []).push(...lost)
    }
  }
  return dropped
})

const isUnder = (path: string, dirs: ReadonlyArray<string>): boolean => dirs.some((dir) => path.startsWith(`${dir}/`))

/** The history that the steps took away: whole git directories, and refs that were deleted or lost commits. */
export const lossesOf: (site: Site, steps: Steps) => Effect.Effect<ReadonlyArray<string>, SnapshotFailed> =
  Effect.fnUntraced(function* (site, steps) {
    const moves = (yield* movesOf(site, steps)).filter(({ before }) => before !== undefined)
    const isHead = ({ path, dir }: Move): boolean => path === `${dir}/HEAD`
    const gone = moves.filter((move) => isHead(move) && move.after === undefined).map(({ dir }) => dir)
    const lost = yield* Effect.filter(
      moves.filter((move) => !isHead(move) && !isUnder(move.path, gone)),
      ({ dir, before, after }) => Effect.negate(isIn(site, dir, before, after))
    )
    const stashes = Array.from((yield* droppedStashes(site, steps)).keys(), (dir) => `${dir}/refs/stash`)
    return [...gone, ...lost.map(({ path }) => path), ...stashes].filter((path) => !isUnder(path, gone))
  })

/** What is staged. git rewrites an index whenever it looks at the files, so equal bytes would be too much to ask. */
const stagedIn = Effect.fnUntraced(function* (site: Site, index: Entry | undefined) {
  if (index === undefined) return ""
  const [bytes = ""] = yield* contentsOf(site, [index])
  const env = { GIT_INDEX_FILE: `${site.store}/borrowed-index` }
  yield* attempt(() => writeFileSync(env.GIT_INDEX_FILE, bytes))
  const { code, stdout } = yield* git(site, ["ls-files", "--stage", "-z"], { env, maxCode: 128 })
  return code === 0 ? stdout.toString("latin1") : index.oid
})

const rewrite = (site: Site, path: string, text: string): Change => {
  const before = captureNow(site, path)
  const blob = keep(site, Buffer.from(`${text}\n`, "latin1"))
  return { path, before, after: { kind: "file", mode: before?.kind === "file" ? before.mode : 0o644, ...blob } }
}

const textAt = (site: Site, path: string): string | undefined =>
  readPlain(absolute(site, path))?.toString("latin1").trim()

/** Puts back the refs that lost commits. What one holds instead stays on a branch. `ahead` are those that only gained. */
const planRefs = Effect.fnUntraced(function* (site: Site, moves: ReadonlyArray<Move>) {
  const changes: Array<Change> = []
  const clashes: Array<string> = []
  const ahead = new Set<string>()
  const packed = new Map<string, ReadonlyMap<string, string>>()
  for (const { path, dir, before, after } of moves) {
    const current = yield* attempt(() => {
      if (!packed.has(dir)) packed.set(dir, unpack(dir, readPlain(absolute(site, `${dir}/packed-refs`))))
      return textAt(site, path) || packed.get(dir)?.get(path)
    })
    if (current === before) continue
    if (before === undefined || (yield* isIn(site, dir, before, current))) ahead.add(path)
    else if (current !== after && current !== undefined) {
      if (path !== `${dir}/HEAD`) clashes.push(path)
    } else {
      changes.push(yield* attempt(() => rewrite(site, path, before)))
      if (isCommit(current) && !(yield* isIn(site, dir, current, before))) {
        const kind = path.startsWith(`${dir}/refs/tags/`) ? "tags" : "heads"
        const aside = `${commonOf(dir)}/refs/${kind}/undone-${current.slice(0, 12)}`
        changes.push(yield* attempt(() => rewrite(site, aside, current)))
      }
    }
  }
  return { changes, clashes, ahead }
})

const planStash = (site: Site, dir: string, dropped: ReadonlyArray<string>): Array<Change> => {
  const current = linesOf(readPlain(absolute(site, `${dir}/logs/refs/stash`)))
  const timeOf = (line: string): number => Number(/> (\d+) /.exec(line)?.[1])
  const lines = [...without(dropped, current), ...current].sort((a, b) => timeOf(a) - timeOf(b))
  if (lines.length === current.length) return []
  const top = stashedIn(lines.at(-1) ?? "")
  return [rewrite(site, `${dir}/logs/refs/stash`, lines.join("\n")), rewrite(site, `${dir}/refs/stash`, top)]
}

/** The state of a merge, a rebase and the like, which belongs with the commit that is checked out. */
const isUnderWay = (name: string): boolean => /^(index$|[A-Z_]+$|rebase-|sequencer)/.test(name)

/** Takes back what the steps did to git directories. `objects` are the folders that must get their objects back first. */
export const planHistory: (
  site: Site,
  steps: Steps
) => Effect.Effect<Plan & { readonly objects: ReadonlyArray<string> }, SnapshotFailed> = Effect.fnUntraced(
  function* (site, steps) {
    const latest = Array.from(runsOf(steps.flat()).values(), (run) => run.at(-1) as Change)
    const current = yield* currentOf(
      site,
      latest.map(({ path }) => path)
    )
    const moves = yield* movesOf(site, steps)
    const heads = moves.filter(({ path, dir }) => path === `${dir}/HEAD`)
    const made = heads.filter(({ before }) => before === undefined).map(({ dir }) => dir)
    const gone = heads.filter(({ path, before }) => before && !current.get(path)).map(({ dir }) => dir)
    const isLive = (path: string): boolean => !isUnder(path, made) && !isUnder(path, gone)
    const refs = yield* planRefs(
      site,
      moves.filter(({ path }) => isLive(path))
    )
    const changes = [...refs.changes]
    for (const [dir, dropped] of yield* droppedStashes(site, steps))
      if (isLive(`${dir}/HEAD`)) changes.push(...(yield* attempt(() => planStash(site, dir, dropped))))

    /** Whether what will be checked out in `dir` is a commit that the steps made. */
    const keepsCommit = (dir: string): boolean => {
      const head = `${dir}/HEAD`
      const isRestored = changes.some(({ path }) => path === head)
      const value = isRestored ? heads.find(({ path }) => path === head)?.before : textAt(site, head)
      return refs.ahead.has(value?.startsWith("ref: ") ? `${commonOf(dir)}/${value.slice(5)}` : head)
    }
    const comesBack = Effect.fnUntraced(function* ({ path, before, after }: Change) {
      const [now, name] = [current.get(path), inGitDir(path)?.name ?? ""]
      if (isUnkept(before) || isUnkept(now) || isUnder(path, made) || objectsAround(path)) return false
      if (isUnder(path, gone) || (before ?? after)?.kind === "folder") return now === undefined
      if (/^(HEAD$|packed-refs$|refs\/|logs\/refs\/stash$)/.test(name)) return false
      if (name !== "" && name !== "index") return now === undefined
      const isLeft = (dir: string): boolean => isUnderWay(path.slice(dir.length + 1)) && keepsCommit(dir)
      if (yield* attempt(() => foldersAbove(path).some(isLeft))) return false
      if (name !== "index" || now === undefined) return same(now, after)
      const staged = yield* stagedIn(site, after)
      return staged !== (yield* stagedIn(site, before)) && staged === (yield* stagedIn(site, now))
    })
    for (const { path, before } of yield* Effect.filter(latest, comesBack))
      changes.push({ path, before: current.get(path), after: before })
    // A rebase that was begun is known by its folder alone.
    for (const { path, before, after } of latest)
      if (!before && after?.kind === "folder" && isLive(path) && /\/(rebase-\w+|sequencer)$/.test(path))
        changes.push({ path, before: current.get(path) })

    const lostObjects = latest.flatMap(({ path, before }) => (before && objectsAround(path)) || [])
    const forRefs = changes.flatMap(({ path }) => inGitDir(path)?.dir ?? []).map((dir) => `${commonOf(dir)}/objects`)
    const objects = [...new Set([...lostObjects, ...forRefs])]
    return { changes: changes.filter(differs), clashes: refs.clashes, objects }
  }
)
