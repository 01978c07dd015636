import { execFile } from "node:child_process"
import { mkdirSync, writeFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { SnapshotFailed } from "../delegation/Workspace.ts"
import { findProgram } from "../sandbox/programs.ts"
import { orTurnOff } from "./disk.ts"
import type { Site } from "./Entry.ts"

export const findGit: Effect.Effect<string, SnapshotFailed> = Effect.suspend(() => {
  const program = findProgram("git")
  return program === undefined
    ? new SnapshotFailed({ problem: "Snapshots need git, which is not installed", fix: `Install git, ${orTurnOff}` })
    : Effect.succeed(program)
})

interface Options {
  /** Text has one character for each byte. */
  readonly input?: string
  readonly cwd?: string
  readonly env?: Readonly<Record<string, string | undefined>>
  /** Exit codes up to this one are answers, not failures. */
  readonly maxCode?: number
  /** Output past this is cut off, and is no failure. */
  readonly cutAt?: number
}

export interface Ran {
  readonly code: number
  readonly stdout: Buffer
}

/** For the commands that must know the user's own ignore and attribute files. None of them runs a filter. */
export const userSettings = (): Options["env"] => {
  const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = process.env
  return { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL }
}

/** The environment in which git reads the index or objects of a repository that names them by SHA-256, as ours does not. */
export const readingSha256 = ({ store }: Site): Options["env"] => {
  const GIT_DIR = `${store}/sha256`
  for (const folder of ["objects", "refs"]) mkdirSync(`${GIT_DIR}/${folder}`, { recursive: true })
  writeFileSync(`${GIT_DIR}/HEAD`, "ref: refs/heads/none\n")
  writeFileSync(`${GIT_DIR}/config`, "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n")
  return { GIT_DIR }
}

/** What git needs in its environment to know an id of the user's repository. */
export const knowing = (site: Site, oid = ""): Options["env"] => (oid.length === 64 ? readingSha256(site) : {})

const limits = { encoding: "buffer", timeout: 120_000, killSignal: "SIGKILL" } as const

/**
 * Runs git in our own directory. It reads none of the repository's settings and inherits no environment,
 * so nothing in the workspace can make it run a program. An interrupt kills it and waits for it to go.
 */
export const git = (
  { store }: Site,
  args: ReadonlyArray<string>,
  { input = "", cwd = store, env, maxCode = 0, cutAt }: Options = {}
): Effect.Effect<Ran, SnapshotFailed> =>
  Effect.flatMap(findGit, (program) =>
    Effect.async<Ran, SnapshotFailed>((resume) => {
      const ended = Effect.unsafeMakeLatch()
      const options = {
        ...limits,
        maxBuffer: cutAt ?? 2 ** 30,
        cwd,
        env: { GIT_DIR: store, GIT_CONFIG_NOSYSTEM: "1", ...env }
      }
      const child = execFile(program, ["-c", "core.fsmonitor=", ...args], options, (error, stdout, stderr) => {
        ended.unsafeOpen()
        const isCut = cutAt !== undefined && stdout.length >= cutAt
        const code = error === null || isCut ? 0 : error.code
        if (typeof code === "number" && code <= maxCode) return resume(Effect.succeed({ code, stdout }))
        const problem = `git ${args[0]} failed on the snapshots: ${stderr.toString().trim() || error?.message}`
        resume(new SnapshotFailed({ problem, fix: `Put that right, ${orTurnOff}` }))
      })
      child.stdin?.on("error", () => {}).end(input, "latin1")
      return Effect.suspend(() => (child.kill("SIGKILL") ? ended.await : Effect.void))
    })
  )

/** The records that a command prints with `-z`. */
export const records = ({ stdout }: Ran): Array<string> => stdout.toString("latin1").split("\0").slice(0, -1)
