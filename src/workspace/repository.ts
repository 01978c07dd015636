// What the user's repository can tell us. git is shown copies of its files, and is never run in it.
import { rmSync, utimesSync, writeFileSync } from "node:fs"
import { relative, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { SnapshotFailed } from "../delegation/Workspace.ts"
import { attempt, namesIn, readPlain, statAt } from "./disk.ts"
import type { Site } from "./Entry.ts"
import { git, readingSha256, records, userSettings } from "./git.ts"
import { mirrorOf } from "./mirror.ts"
import { absolute, childOf, commonOf, foldersAbove, fromText, pathIn } from "./paths.ts"

/** Copies one of the repository's files into the store, with its time, by which git tells what to read again. */
const borrow = ({ store }: Site, from: string | undefined, name: string): number | undefined => {
  const stat = from === undefined ? undefined : statAt(from)
  const bytes = from === undefined ? undefined : readPlain(from)
  rmSync(`${store}/${name}`, { force: true })
  if (stat === undefined || bytes === undefined) return undefined
  writeFileSync(`${store}/${name}`, bytes)
  utimesSync(`${store}/${name}`, stat.atime, stat.mtime)
  return stat.mtimeMs
}

/** An index can be split, with most of it in a file beside it. */
const borrowIndex = (site: Site, gitDir: string, name: string): number | undefined => {
  for (const part of namesIn(gitDir)) if (part.startsWith("sharedindex.")) borrow(site, `${gitDir}/${part}`, part)
  return borrow(site, `${gitDir}/index`, name)
}

const isSha256 = (gitDir: string): boolean =>
  /objectformat\s*=\s*sha256/i.test(readPlain(`${commonOf(gitDir)}/config`)?.toString() ?? "")

const inCommon = ({ repository }: Site, name: string): string | undefined =>
  repository?.dirs && fromText(`${repository.dirs.common}/${name}`)

const matched = Effect.fnUntraced(function* (site: Site, top: string, paths: ReadonlyArray<string>) {
  // Without "./", a name that starts with a colon would be read as an instruction.
  const above = fromText(relative(top, site.workspace))
  const spelled = (path: string): string => `./${path === "" ? above : childOf(above, path)}`
  const input = paths.map((path) => `${spelled(path)}\0`).join("")
  const env = { ...userSettings(), GIT_WORK_TREE: top }
  const args = ["check-ignore", "--no-index", "--stdin", "-z"]
  const ignored = new Set(records(yield* git(site, args, { input, cwd: top, env, maxCode: 1 })))
  return paths.filter((path) => ignored.has(spelled(path)))
})

/** Those of `paths` that an ignore rule matches. The rules of a repository that ignores the whole workspace do not count. */
export const ignoredOf: (site: Site, paths: ReadonlyArray<string>) => Effect.Effect<Set<string>, SnapshotFailed> =
  Effect.fnUntraced(function* (site, paths) {
    if (paths.length === 0) return new Set<string>()
    yield* attempt(() => borrow(site, inCommon(site, "info/exclude"), "info/exclude"))
    const top = site.repository?.top ?? site.workspace
    const fromTop = top === site.workspace ? [""] : yield* matched(site, top, ["", ...paths])
    return new Set(fromTop.includes("") ? yield* matched(site, site.workspace, paths) : fromTop)
  })

/** The checkout nearest above `path`, and its git directory. */
const checkoutOf = (site: Site, path: string): readonly [top: string, gitDir: string] | undefined => {
  for (const folder of foldersAbove(path).toReversed()) {
    const [top, dotGit] = [absolute(site, folder), absolute(site, `${folder}/.git`)]
    if (statAt(dotGit) === undefined) continue
    const pointer = /^gitdir: (.+)/.exec(readPlain(dotGit)?.toString("latin1") ?? "")?.[1]
    return [top, pointer === undefined ? dotGit : resolve(top, pointer)]
  }
  const { top, dirs } = site.repository ?? {}
  return top === undefined || dirs === undefined ? undefined : [fromText(top), fromText(dirs.own)]
}

/** Those of `paths` at or below which a repository tracks a file, as it can where files are ignored. */
export const trackedOf: (site: Site, paths: ReadonlyArray<string>) => Effect.Effect<Set<string>, SnapshotFailed> =
  Effect.fnUntraced(function* (site, paths) {
    const listings = new Map<string, string>()
    const tracked = new Set<string>()
    for (const path of paths) {
      const [top, gitDir] = (yield* attempt(() => checkoutOf(site, path))) ?? []
      if (top === undefined || gitDir === undefined) continue
      if (!listings.has(top)) {
        yield* attempt(() => borrowIndex(site, gitDir, "borrowed-index"))
        const format = yield* attempt(() => (isSha256(gitDir) ? readingSha256(site) : {}))
        const env = { ...format, GIT_INDEX_FILE: `${site.store}/borrowed-index` }
        const { stdout } = yield* git(site, ["ls-files", "-z"], { env, maxCode: 128 })
        listings.set(top, `\0${stdout.toString("latin1")}`)
      }
      const name = relative(top, absolute(site, path))
      if ([`\0${name}/`, `\0${name}\0`].some((text) => listings.get(top)?.includes(text))) tracked.add(path)
    }
    return tracked
  })

/** Files that the repository already holds. One is exact if it has the blob's size and is older than `writtenAt`. */
interface Seed {
  readonly blobs: ReadonlyMap<string, { readonly oid: string; readonly size: number }>
  readonly writtenAt: number
}

export const noSeed: Seed = { blobs: new Map(), writtenAt: 0 }

/** A changed line end changes the size, but these need not. */
const unconverted = ":(attr:!filter !ident !working-tree-encoding)"

/**
 * Spares the first snapshot from reading files that are as they were committed. Run it once the objects are mirrored.
 * An index that we cannot read only makes that snapshot slower.
 */
export const seedOf: (site: Site) => Effect.Effect<Seed> = Effect.fnUntraced(
  function* (site: Site) {
    const { top, dirs } = site.repository ?? {}
    if (dirs === undefined || (yield* attempt(() => isSha256(fromText(dirs.common))))) return noSeed
    const writtenAt = yield* attempt(() => {
      const objects = mirrorOf(pathIn(site, `${dirs.common}/objects`))
      writeFileSync(`${site.store}/objects/info/alternates`, `../${objects}\n`)
      borrow(site, inCommon(site, "info/attributes"), "info/attributes")
      return borrowIndex(site, fromText(dirs.own), "seed-index")
    })
    if (writtenAt === undefined) return noSeed
    const [cwd, env] = [site.workspace, { GIT_INDEX_FILE: `${site.store}/seed-index`, GIT_WORK_TREE: top }]
    const changed = yield* Effect.fork(
      Effect.either(git(site, ["diff-files", "--name-only", "--relative", "--ignore-submodules", "-z"], { cwd, env }))
    )
    const listed = git(site, ["ls-files", "-svz", "--", unconverted], { cwd, env: { ...env, ...userSettings() } })
    // Any other letter is a file that git has been told not to look at, or a conflict.
    const rows = records(yield* listed).filter((row) => row.startsWith("H 1") && row[50] === "0")
    const input = rows.map((row) => `${row.slice(9, 49)}\n`).join("")
    const found = yield* git(site, ["cat-file", "--buffer", "--batch-check=%(objectsize)"], { input })
    const sizes = found.stdout.toString().split("\n")
    const blobs = new Map(rows.map((row, at) => [row.slice(52), { oid: row.slice(9, 49), size: Number(sizes[at]) }]))
    for (const path of records(yield* yield* changed)) blobs.delete(path)
    return { blobs, writtenAt }
  },
  Effect.orElseSucceed(() => noSeed)
)
