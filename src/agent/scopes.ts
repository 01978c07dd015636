import { existsSync, statSync } from "node:fs"
import { isAbsolute } from "node:path"
import type { Environment } from "../config/Settings.ts"
import { ancestors, isWithin, realOrSame } from "../sandbox/paths.ts"

// Where other agent tools look for instruction files and roles.

/** A folder such as /tmp, in which anyone could have put a file. */
const isPublic = (folder: string): boolean => (statSync(folder).mode & 0o1000) !== 0

/** The top of the repository that a workspace is in, or else the workspace. A repository of dotfiles is no project. */
export const projectRoot = (workspace: string, userHome: string): string => {
  const top = [workspace, ...ancestors(workspace)].find((folder) => existsSync(`${folder}/.git`)) ?? workspace
  return top === workspace || isWithin(realOrSame(userHome), top) || isPublic(top) ? workspace : top
}

/** From the workspace up to `top`. */
export const foldersUpTo = (workspace: string, top: string): Array<string> =>
  [workspace, ...ancestors(workspace)].filter((folder) => isWithin(folder, top))

/** The folders in which the user keeps each tool's own files. */
export const toolHomes = (userHome: string, env: Environment): Record<"claude" | "codex" | "opencode", string> => {
  const at = (variable: string, fallback: string): string => {
    const path = env[variable]
    return path !== undefined && isAbsolute(path) ? path : `${userHome}/${fallback}`
  }
  return {
    claude: at("CLAUDE_CONFIG_DIR", ".claude"),
    codex: at("CODEX_HOME", ".codex"),
    opencode: `${at("XDG_CONFIG_HOME", ".config")}/opencode`
  }
}
