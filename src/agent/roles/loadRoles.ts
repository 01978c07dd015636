import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { readSmallFile } from "../../config/files.ts"
import type { Environment } from "../../config/Settings.ts"
import { type FoundFile, findRoleFiles, findRoleFolders, type Problem, type RoleFolder } from "./findRoleFiles.ts"
import { type LoadedRole, roleParser } from "./parseRole.ts"

export interface Roles {
  readonly roles: ReadonlyArray<LoadedRole>
  /** Each file that gave no role, and why. */
  readonly problems: ReadonlyArray<Problem>
}

export interface RoleOptions {
  readonly workspace: string
  readonly userHome: string
  readonly env?: Environment
  readonly modelAliases: Readonly<Record<string, string>>
}

/** What one file gave when it was last read. */
interface Reading {
  /** Undefined while the file is so fresh that another write could leave its times as they are. */
  readonly stamp: string | undefined
  readonly bytes: Buffer | undefined
  readonly role: Either.Either<LoadedRole, string>
}

const noRoles: Roles = { roles: [], problems: [] }

const coarsestFileClockMs = 2000
const maxRemembered = 128

/** By folders and aliases, least recently used first. Workspaces with no roles of their own share an entry. */
const remembered = new Map<string, { readonly readings: ReadonlyMap<string, Reading>; readonly result: Roles }>()

const stampOf = ({ stats }: FoundFile): string => `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`

const read = (
  file: FoundFile,
  last: Reading | undefined,
  parse: ReturnType<typeof roleParser>
): Effect.Effect<Reading> => {
  const stamp = Date.now() - file.stats.ctimeMs > coarsestFileClockMs ? stampOf(file) : undefined
  return Either.match(readSmallFile(file.realPath), {
    onLeft: (reason) => Effect.succeed({ stamp: undefined, bytes: undefined, role: Either.left(reason) }),
    onRight: (bytes) =>
      last?.bytes?.equals(bytes)
        ? Effect.succeed({ ...last, stamp })
        : Effect.map(Effect.either(parse(file, bytes)), (role) => ({ stamp, bytes, role }))
  })
}

const sameRoles = Arr.getEquivalence<LoadedRole>((a, b) => a === b)
const sameProblems = Arr.getEquivalence<Problem>((a, b) => a.path === b.path && a.reason === b.reason)

const loadFrom = Effect.fnUntraced(function* (
  folders: ReadonlyArray<RoleFolder>,
  aliases: RoleOptions["modelAliases"]
) {
  const key = JSON.stringify([folders, aliases])
  const last = remembered.get(key)
  const parse = roleParser(aliases)
  const readings = new Map<string, Reading>()
  const byName = new Map<string, { readonly role: LoadedRole; readonly folder: RoleFolder }>()
  const problems: Array<Problem> = []

  for (const folder of folders) {
    for (const file of findRoleFiles(folder)) {
      if ("reason" in file) {
        problems.push(file)
        continue
      }
      const known = last?.readings.get(file.path)
      const reading = known?.stamp === stampOf(file) ? known : yield* read(file, known, parse)
      readings.set(file.path, reading)
      if (Either.isLeft(reading.role)) {
        problems.push({ path: file.path, reason: reading.role.left })
        continue
      }
      const role = reading.role.right
      const holder = byName.get(role.name.toLowerCase())
      if (holder === undefined) byName.set(role.name.toLowerCase(), { role, folder })
      // A nearer folder is meant to override the others, so only a clash within one is reported.
      else if (holder.folder.owner === folder.owner)
        problems.push({ path: file.path, reason: `the name ${role.name} is taken by ${holder.role.path}` })
    }
  }

  const before = last?.result ?? noRoles
  const roles = Array.from(byName.values(), ({ role }) => role)
  const result = {
    roles: sameRoles(roles, before.roles) ? before.roles : roles,
    problems: sameProblems(problems, before.problems) ? before.problems : problems
  }
  remembered.delete(key)
  remembered.set(key, { readings, result })
  const [oldest] = remembered.keys()
  if (remembered.size > maxRemembered && oldest !== undefined) remembered.delete(oldest)
  return result
})

/**
 * The roles in a workspace's and the user's agent files. Only files that changed are parsed again, and each of the
 * two arrays keeps its identity for as long as its contents stay the same.
 */
export const loadRoles = ({ workspace, userHome, env = {}, modelAliases }: RoleOptions): Effect.Effect<Roles> =>
  Effect.suspend(() => {
    const folders = findRoleFolders(workspace, userHome, env)
    return folders.length === 0 ? Effect.succeed(noRoles) : loadFrom(folders, modelAliases)
  })
