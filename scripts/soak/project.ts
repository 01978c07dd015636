// The workspaces that jobs change, and what is on disk in them.
import { execFileSync } from "node:child_process"
import * as fs from "node:fs"
import { fileURLToPath } from "node:url"
import { asSoak, lanes } from "./changes.ts"
import type { Place } from "./Daemon.ts"

export interface Project {
  readonly workspace: string
  /** A folder that a worker can write only with a grant. */
  readonly outside: string
}

/** One character for each byte, by path. */
export type Files = Readonly<Record<string, string>>

/** More than a copy duplicates, so the folder is lent under an overlay. */
const ignoredFiles = 1001

export const mcpServer = fileURLToPath(new URL("../../test/tools/mcpServer.mjs", import.meta.url))

export const addMcpServer = ({ env }: Place): void => {
  const folder = `${env.HOME}/.config/effect-subagent`
  const [command, args] = [JSON.stringify(process.execPath), JSON.stringify([mcpServer])]
  fs.mkdirSync(folder, { recursive: true })
  fs.writeFileSync(
    `${folder}/config.toml`,
    `[mcp_servers.echo]\ncommand = ${command}\nargs = ${args}\nenv = { STARTS = "/dev/null" }\nstartup_timeout_sec = 100\n`
  )
}

export const makeProject = (place: Place, kind: "folder" | "repository"): Project => {
  const [workspace, outside] = [`${place.workspace}-${kind}`, `${place.workspace}-${kind}-outside`]
  for (const folder of [workspace, outside, ...lanes.map((lane) => `${workspace}/${lane}`)]) fs.mkdirSync(folder)
  for (const lane of lanes) fs.writeFileSync(`${workspace}/${lane}/data.bin`, "\0")
  if (kind === "repository") {
    fs.writeFileSync(`${workspace}/.gitignore`, "node_modules\n")
    fs.mkdirSync(`${workspace}/node_modules`)
    for (let n = 0; n < ignoredFiles; n++) fs.writeFileSync(`${workspace}/node_modules/${n}`, "")
    const script = `git init -q && git add . && git ${asSoak} commit -qm Start`
    execFileSync("sh", ["-c", script], { cwd: workspace, env: place.env })
  }
  return { workspace, outside }
}

/**
 * The subjects of the commits on workers' branches, which it then deletes. It throws if the repository is damaged.
 * Undefined in a plain folder.
 */
export const takeCommits = ({ workspace }: Project, { env }: Place): ReadonlyArray<string> | undefined => {
  if (!fs.existsSync(`${workspace}/.git`)) return undefined
  const script = `git fsck --no-dangling >&2; git log --format=%s --branches='subagent-*' HEAD
    git for-each-ref --format='delete %(refname)' 'refs/heads/subagent-*' | git update-ref --stdin; git gc -q --prune=now`
  return execFileSync("sh", ["-ec", script], { cwd: workspace, env, encoding: "utf8", stdio: "pipe" }).split("\n")
}

/** Every file and link. Of the ignored folder it gives the number of names, and of `.git` nothing. */
export const filesOf = ({ workspace }: Project): Files => {
  const below = (folder: string): Array<[string, string]> =>
    fs.readdirSync(`${workspace}/${folder}`, { withFileTypes: true }).flatMap((entry): Array<[string, string]> => {
      const path = folder + entry.name
      const at = `${workspace}/${path}`
      if (path === ".git") return []
      if (path === "node_modules") return [[path, `${fs.readdirSync(at).length} names`]]
      if (entry.isDirectory()) return below(`${path}/`)
      return [[path, entry.isSymbolicLink() ? `-> ${fs.readlinkSync(at)}` : fs.readFileSync(at, "latin1")]]
    })
  return Object.fromEntries(below(""))
}

export const only = (files: Files, wanted: (path: string) => boolean): Files =>
  Object.fromEntries(Object.entries(files).filter(([path]) => wanted(path)))

/** The paths at which two states differ. */
export const differences = (a: Files, b: Files): ReadonlyArray<string> =>
  Object.keys({ ...a, ...b }).filter((path) => a[path] !== b[path])

/** Calls back as each write to a lane happens, until `signal` aborts. */
export const watchLanes = ({ workspace }: Project, signal: AbortSignal, onWrite: () => void): void => {
  for (const lane of lanes) fs.watch(`${workspace}/${lane}`, { signal }, onWrite)
}
