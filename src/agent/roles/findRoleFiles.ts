import { existsSync, readdirSync, realpathSync, type Stats, statSync } from "node:fs"
import { maxFileBytes } from "../../config/files.ts"
import type { Environment } from "../../config/Settings.ts"
import { messageOf } from "../../delegation/text.ts"
import { isWithin } from "../../sandbox/paths.ts"
import { foldersUpTo, projectRoot, toolHomes } from "../scopes.ts"
import type { Format, RoleFile } from "./parseRole.ts"

export const maxFolderEntries = 5000
const maxFolderBytes = 64 * 1024 * 1024

export interface Problem {
  readonly path: string
  readonly reason: string
}

export interface RoleFolder {
  readonly path: string
  readonly format: Format
  /** The folder whose roles these are: one of the project, or the user's home. */
  readonly owner: string
  /** The top of the project, which no link may lead out of. The user's own folders have none. */
  readonly project: string | undefined
}

export interface FoundFile extends RoleFile {
  readonly realPath: string
  readonly stats: Stats
}

const projectFolders: ReadonlyArray<readonly [string, Format]> = [
  [".claude/agents", "claude"],
  [".opencode/agents", "opencode"],
  [".opencode/agent", "opencode"],
  [".codex/agents", "codex"]
]

/** The role folders that exist, those that win a clash of names first. */
export const findRoleFolders = (workspace: string, userHome: string, env: Environment): Array<RoleFolder> => {
  const project = projectRoot(workspace, userHome)
  const homes = toolHomes(userHome, env)
  const userFolders: typeof projectFolders = [
    [`${homes.claude}/agents`, "claude"],
    [`${userHome}/.opencode/agents`, "opencode"],
    [`${userHome}/.opencode/agent`, "opencode"],
    [`${homes.codex}/agents`, "codex"],
    [`${homes.opencode}/agents`, "opencode"],
    [`${homes.opencode}/agent`, "opencode"]
  ]
  return [
    ...(workspace === userHome ? [] : foldersUpTo(workspace, project)).flatMap((owner) =>
      projectFolders.map(([folder, format]) => ({ path: `${owner}/${folder}`, format, owner, project }))
    ),
    ...userFolders.map(([path, format]) => ({ path, format, owner: userHome, project: undefined }))
  ].filter(({ path }) => existsSync(path))
}

const isNeverARole = (name: string): boolean => /^(\.|node_modules$|readme(\.|$))/i.test(name)

/** A folder's role files at any depth, by name, with a problem in place of whatever cannot be looked at. */
export const findRoleFiles = ({ path: top, format, project }: RoleFolder): Array<FoundFile | Problem> => {
  const extension = format === "codex" ? /\.toml$/i : /\.md$/i
  const found: Array<FoundFile | Problem> = []
  const visited = new Set<string>()
  let entries = 0
  let bytes = 0
  const isFull = (): boolean => entries > maxFolderEntries || bytes > maxFolderBytes

  /** `known` is the real path, where no link was crossed to get here. */
  const visit = (path: string, name: string, known: string | undefined): void => {
    try {
      const realPath = known ?? realpathSync.native(path)
      if (known === undefined && project !== undefined && !isWithin(realPath, realpathSync.native(project))) {
        found.push({ path, reason: "it is a link that leads out of the project" })
        return
      }
      const stats = statSync(realPath)
      if (stats.isDirectory()) visitFolder(path, realPath)
      else if (extension.test(name)) {
        if (stats.size <= maxFileBytes) bytes += stats.size
        const defaultName = (format === "opencode" ? path.slice(top.length + 1) : name).replace(extension, "")
        found.push({ path, format, defaultName, realPath, stats })
      }
    } catch (error) {
      found.push({ path, reason: `it cannot be read (${messageOf(error).replace(/,.*/s, "")})` })
    }
  }

  const visitFolder = (path: string, realPath: string): void => {
    if (visited.has(realPath)) return
    visited.add(realPath)
    for (const entry of readdirSync(realPath, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1))) {
      entries += 1
      if (isFull()) return
      if (isNeverARole(entry.name) || (entry.isFile() && !extension.test(entry.name))) continue
      visit(`${path}/${entry.name}`, entry.name, entry.isSymbolicLink() ? undefined : `${realPath}/${entry.name}`)
    }
  }

  visit(top, "", undefined)
  if (isFull())
    found.push({ path: top, reason: `only its first ${maxFolderEntries} entries or ${maxFolderBytes} bytes are read` })
  return found
}
