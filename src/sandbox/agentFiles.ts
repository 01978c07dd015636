import { lstatSync } from "node:fs"
import { basename, join } from "node:path"
import { entriesOf, entryAt, orUndefined, realOrSame } from "./paths.ts"

/** Files and folders that give an agent or an editor permissions, or commands to run unasked. */
const names: ReadonlyArray<string> = `
  .claude .codex .opencode .cursor .gemini .qwen .windsurf .roo .kiro .continue .kilocode .amazonq .junie .factory .pi
  .mcp.json opencode.json opencode.jsonc .aider.conf.yml .crush.json .clinerules/hooks .github/hooks .github/agents
  .vscode/tasks.json .vscode/settings.json .vscode/launch.json .vscode/mcp.json .idea .run .zed .helix
  .envrc .direnv .devcontainer .devcontainer.json .nvim.lua .nvimrc .exrc .dir-locals.el`
  .trim()
  .split(/\s+/)

const suffix = ".code-workspace"

/** Whether a path, relative to the workspace, is one of them or inside one, at any depth and in any letter case. */
export const isAgentFile = (relative: string): boolean => {
  const path = `/${relative.toLowerCase()}/`
  return path.endsWith(`${suffix}/`) || names.some((name) => path.includes(`/${name}/`))
}

const tops = new Set(names.map((name) => name.replace(/\/.*/, "")))

/** Nobody starts an agent in these, and the packages in them may ship such files. */
const notProjects =
  /^(node_modules|vendor|target|site-packages|__pycache__|\.?venv|\.(git|tox|next|cache|gradle|yarn|pnpm-store|terraform))$/

/** What matters of one folder, for as long as its inode and change time stay the same. */
interface Listing {
  readonly inode: number
  readonly changed: number
  readonly folders: ReadonlyArray<string>
  /** Relative to the folder. They need not exist. */
  readonly candidates: ReadonlyArray<string>
  readonly isRepository: boolean
}

/** A folder that changed this recently could change again within one tick of a coarse clock. */
const settlingMillis = 2000

const list = (folder: string, known: Listing | undefined): Listing => {
  const { ino: inode, ctimeMs, mode } = lstatSync(folder)
  if (known?.inode === inode && known.changed === ctimeMs) return known
  const changed = Date.now() - ctimeMs > settlingMillis ? ctimeMs : Number.NaN
  const entries = entriesOf(folder)
  const named = entries.flatMap(({ name }) => {
    const top = name.toLowerCase()
    if (!tops.has(top)) return top.endsWith(suffix) ? [name] : []
    return names.flatMap((each) => (`${each}/`.startsWith(`${top}/`) ? [name + each.slice(top.length)] : []))
  })
  const inner = entries.filter((entry) => entry.isDirectory()).map(({ name }) => name)
  return {
    inode,
    changed,
    folders: inner.filter((name) => !notProjects.test(name) && !named.includes(name)).map((name) => join(folder, name)),
    // A folder that cannot be listed may still be entered.
    candidates: mode & 0o400 ? named : names,
    isRepository: inner.includes(".git")
  }
}

/** An agent's or editor's file, and the folder that it applies to. */
export interface AgentFile {
  readonly path: string
  readonly folder: string
}

export interface Survey {
  readonly agentFiles: ReadonlyArray<AgentFile>
  /** The `.git` folders below the top. */
  readonly nestedRepositories: ReadonlyArray<string>
}

const maxRemembered = 8

/** The last survey's listings, for the latest workspaces. With them, a folder that has not changed costs one `lstat`. */
const remembered = new Map<string, ReadonlyMap<string, Listing>>()

/** Finds what decides, at any depth of the workspace, what runs outside the fence. It follows no link. */
export const survey = (workspace: string): Survey => {
  const known = remembered.get(workspace)
  const listings = new Map<string, Listing>()
  const queue = [workspace]
  const agentFiles: Array<AgentFile> = []
  const nestedRepositories: Array<string> = []
  for (const folder of queue) {
    const listing = orUndefined(() => list(folder, known?.get(folder)))
    if (listing === undefined) continue
    listings.set(folder, listing)
    for (const inner of listing.folders) queue.push(inner)
    if (listing.isRepository && folder !== workspace) nestedRepositories.push(join(folder, ".git"))
    for (const path of listing.candidates.map((name) => join(folder, name))) {
      if (orUndefined(() => entryAt(path))) agentFiles.push({ path, folder })
    }
  }
  remembered.delete(workspace)
  remembered.set(workspace, listings)
  for (const old of [...remembered.keys()].slice(0, -maxRemembered)) remembered.delete(old)
  return { agentFiles, nestedRepositories }
}

/** The links in an agent's folder, such as `.claude/agents/x.md`, whose targets decide as much as they do. */
export const linksIn = (folder: string, depth = 2): Array<string> =>
  entriesOf(folder).flatMap((entry) => {
    const path = join(folder, entry.name)
    if (entry.isSymbolicLink()) return basename(realOrSame(path)) === "AGENTS.md" ? [] : [path]
    // A worktree in here is a whole checkout, not settings.
    return entry.isDirectory() && depth > 1 && entry.name !== "worktrees" ? linksIn(path, depth - 1) : []
  })
