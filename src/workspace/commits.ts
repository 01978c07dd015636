// Keeping the commits that were made in a copy. A worker wrote its git directory, so git is never run in that: we read
// its refs ourselves, and its objects are checked and named afresh on their way out.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { write } from "./apply.ts"
import { attempt, namesIn, readPlain, remove, statAt } from "./disk.ts"
import type { Change, Site } from "./Entry.ts"
import { git, knowing } from "./git.ts"
import { isCommit, unpack } from "./history.ts"
import { duplicate } from "./lend.ts"
import { mirrorOf } from "./mirror.ts"
import { captureNow, keep } from "./objects.ts"
import { fromText, pathIn } from "./paths.ts"

/** The commit of each ref of a site's repository, by name, with HEAD first. */
export const tipsOf = ({ repository }: Site): ReadonlyMap<string, string> => {
  if (repository?.dirs === undefined) return new Map()
  const [own, common] = [fromText(repository.dirs.own), fromText(repository.dirs.common)]
  const valueAt = (file: string): string => readPlain(file)?.toString("latin1").trim() ?? ""
  const refs = new Map(Array.from(unpack("", readPlain(`${common}/packed-refs`)), ([ref, oid]) => [ref.slice(1), oid]))
  const queue = ["refs"]
  for (const ref of queue) {
    const at = `${common}/${ref}`
    if (!statAt(at)?.isDirectory()) refs.set(ref, valueAt(at))
    else for (const name of namesIn(at)) queue.push(`${ref}/${name}`)
  }
  const head = valueAt(`${own}/HEAD`)
  const all = [["HEAD", refs.get(head.slice("ref: ".length)) ?? head] as const, ...refs]
  return new Map(all.filter(([, oid]) => isCommit(oid)))
}

interface Keeper {
  readonly parent: Site
  readonly origin: Site
  /** What the branches are named after. */
  readonly name: string
}

/** The branches to make: the first for what is checked out, and one for each other that has moved. */
const branchesFor = (
  site: Site,
  began: ReadonlyArray<string>,
  { parent, name }: Keeper
): ReadonlyMap<string, string> => {
  const [known, theirs, first] = [new Set(began), tipsOf(parent), `subagent-${name}`]
  const branches = new Map<string, string>()
  for (const [ref, oid] of tipsOf(site)) {
    if (known.has(oid) || (ref !== "HEAD" && !ref.startsWith("refs/heads/"))) continue
    known.add(oid)
    // The branch of one of its own workers has been named in a result already. One that the parent has must not move.
    const isInherited = /^refs\/heads\/subagent-sa-[\w-]+$/.test(ref) && (theirs.get(ref) ?? oid) === oid
    const own = branches.has(first) ? `${first}-${branches.size + 1}` : first
    branches.set(isInherited ? ref.slice("refs/heads/".length) : own, oid)
  }
  return branches
}

/** Puts the new commits of the copy `site` on branches in the repository of `parent`. Gives the first one's name. */
export const keepCommits: (
  site: Site,
  began: ReadonlyArray<string>,
  to: Keeper
) => Effect.Effect<string | undefined, SnapshotFailed> = Effect.fnUntraced(function* (site, began, to) {
  const { parent, origin } = to
  const gitDir = site.repository?.dirs?.common
  const branches = yield* attempt(() => branchesFor(site, began, to))
  if (gitDir === undefined || branches.size === 0) return undefined
  const [common, objects, incoming] = [pathIn(site, gitDir), fromText(`${gitDir}/objects`), `${site.store}/incoming`]
  yield* remove(incoming)
  const isObject = (below: string): boolean =>
    /^(\/(pack|[0-9a-f]{2})(\/[^.]+(\.pack|\.idx)?)?)?$/.test(below) && !statAt(objects + below)?.isSymbolicLink()
  yield* duplicate(objects, fromText(incoming), isObject)
  const had = yield* attempt(() => {
    mkdirSync(`${incoming}/info`, { recursive: true })
    writeFileSync(`${incoming}/info/alternates`, `${origin.store}/${mirrorOf(`${common}/objects`)}\n`)
    const others = [...tipsOf(parent)].filter(([ref]) => !branches.has(ref.slice("refs/heads/".length)))
    return others.map(([, oid]) => `^${oid}\n`).join("")
  })

  const env = yield* attempt(() => ({ ...knowing(site, [...branches.values()][0]), GIT_OBJECT_DIRECTORY: incoming }))
  const input = `${[...branches.values()].join("\n")}\n${had}`
  const listed = yield* git(site, ["rev-list", "--objects", "--ignore-missing", "--stdin"], { env, input })
  if (listed.stdout.length === 0) return undefined
  const packed = yield* git(site, ["pack-objects", "--stdout", "-q"], { env, input: listed.stdout.toString("latin1") })
  yield* attempt(() => writeFileSync(`${incoming}/new.pack`, packed.stdout))
  const pack = (yield* git(site, ["index-pack", "--strict", `${incoming}/new.pack`], { env })).stdout.toString().trim()

  const file = (path: string, bytes: Buffer): Change => ({
    path: `${common}/${path}`,
    before: captureNow(parent, `${common}/${path}`),
    after: { kind: "file", mode: 0o644, ...keep(parent, bytes) }
  })
  // In this order git never meets a name before what it names.
  const stages = yield* attempt(() => [
    ...["pack", "idx"].map((end) => [file(`objects/pack/pack-${pack}.${end}`, readFileSync(`${incoming}/new.${end}`))]),
    Array.from(branches, ([name, oid]) => file(`refs/heads/${name}`, Buffer.from(`${oid}\n`)))
  ])
  for (const changes of stages) yield* write(parent, changes)
  yield* remove(incoming)
  return [...branches.keys()][0]
})
