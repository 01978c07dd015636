import { createHash, hash } from "node:crypto"
import { mkdirSync, readlinkSync, statSync, symlinkSync } from "node:fs"
import { createRequire } from "node:module"
import * as Either from "effect/Either"
import { historyId } from "../delegation/Journal.ts"
import { codeOf } from "../delegation/text.ts"
import { exists, privateFolder, unlessGone } from "../sessions/disk.ts"
import { pathOf } from "../sessions/fileStore.ts"
import { type Home, isRootId, lockPath, rootDir } from "../sessions/Home.ts"
import { readMeta } from "../sessions/Meta.ts"

/**
 * What tells this program from others, and stays the same when it restarts: the path of its script. A script in
 * `node_modules` is a launcher that many programs share, so the working directory counts too.
 */
export const thisProgram = (): string => {
  const given = process.argv[1] ?? ""
  // `node .` and `node main` are the same program as `node main.js`. A link, such as a deploy's `current`, is not followed.
  const script = Either.getOrElse(
    Either.try(() =>
      statSync(given, { throwIfNoEntry: false })?.isFile() ? given : createRequire(given).resolve(given)
    ),
    () => ""
  )
  return script === "" || script.includes("/node_modules/") ? `${script} in ${process.cwd()}` : script
}

const hashed = (parentId: string, text: string): string =>
  `id-${parentId.slice(0, 60).replace(/[^\w.-]/g, "_")}--${createHash("sha256").update(text, "utf16le").digest("hex").slice(0, 24)}`

/**
 * An id that is no safe path segment is stored under a readable part and a hash. So is one that looks like such a
 * name, so that two ids never share a session.
 */
const plainId = (parentId: string): string =>
  isRootId(parentId) && !/--[\da-f]{24}$/.test(parentId) ? parentId : hashed(parentId, parentId)

/** A link, since making one is atomic and stores the program in the same step. */
const claimPath = (dir: string): string => `${lockPath(dir)}.program`

/** A session that no program has claimed is this one's if it is new, or was stored from this directory by version 0.1.0. */
const mayClaim = (dir: string): boolean =>
  !exists(pathOf(historyId(dir, []))) &&
  // One that is damaged says so when it is opened.
  Either.match(
    Either.try(() => readMeta(dir)),
    { onLeft: () => true, onRight: ({ workspace }) => workspace === process.cwd() }
  )

export interface SessionIds {
  /** The id of a parent's session. Nothing is stored. */
  readonly find: (parentId: string) => string
  /** `find`, which also keeps other programs from taking that session. */
  readonly claim: (parentId: string) => string
}

/**
 * The first program to use an id has the session of that name, and any other has one with a hash in its name.
 * Without a `program`, ids are shared. A child's id stays as it is, to be refused: as a new root, it would escape its
 * depth and tier.
 */
export const makeSessionIds = (home: Home, program: string | undefined): SessionIds => {
  const resolve = (parentId: string, shouldClaim: boolean): string => {
    if (parentId.startsWith("sub-")) return parentId
    const plain = plainId(parentId)
    if (program === undefined) return plain
    const dir = rootDir(home, plain)
    const mark = hash("sha256", program).slice(0, 24)
    const claimant = unlessGone(() => readlinkSync(claimPath(dir)))
    if (claimant === mark) return plain
    const apart = hashed(parentId, `${mark}\0${parentId}`)
    if (claimant !== undefined || exists(rootDir(home, apart)) || !mayClaim(dir)) return apart
    if (!shouldClaim) return plain
    home.prepare()
    mkdirSync(dir, { ...privateFolder, recursive: true })
    try {
      symlinkSync(mark, claimPath(dir))
      return plain
    } catch (error) {
      if (codeOf(error) === "EEXIST") return resolve(parentId, shouldClaim)
      throw error
    }
  }
  return { find: (parentId) => resolve(parentId, false), claim: (parentId) => resolve(parentId, true) }
}
