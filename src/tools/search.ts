import { existsSync, lstatSync } from "node:fs"
import { basename, dirname, join, relative } from "node:path"
import * as Effect from "effect/Effect"
import { InvalidArguments } from "../delegation/Arguments.ts"
import { clip } from "../delegation/text.ts"
import type { Fence } from "../sandbox/Fence.ts"
import type { Policy } from "../sandbox/Policy.ts"
import { ancestors, isWithin } from "../sandbox/paths.ts"
import { type Captured, capture, sandboxFailed } from "../sandbox/programs.ts"
import { readable, shown } from "./access.ts"
import type { ToolError } from "./errors.ts"
import { onFile, requireFile } from "./files.ts"

const maxResults = 200
const maxBytes = 30_000
const seconds = 60

export const maxPatternLength = 4096

/** Links are not followed. */
const always = ["--no-config", "--no-messages", "--hidden"]

/** Sorting lets a search stop at its limit with the same results each time, but leaves ripgrep one thread. */
const inOrder = ["--sort=path", "--line-buffered"]

/** With several threads, it holds back each file's results until it has them all. */
const inParallel = [`--max-count=${maxResults + 1}`]
const maxParallelBytes = 256 * 1024

/** Puts whole output in ripgrep's own order, which is by the bytes of each name. Undefined if a line has no path. */
const sorted = ({ stdout, ...rest }: Captured): Captured | undefined => {
  const lines = stdout.split("\n").slice(0, -1)
  if (rest.end === "bytes" || !lines.every((line) => line.includes("\0"))) return undefined
  const keyed = lines.map((line) => ({ line, key: Buffer.from(line.replace(/\0.*/s, "").replaceAll("/", "\0")) }))
  keyed.sort((a, b) => Buffer.compare(a.key, b.key))
  return { ...rest, stdout: keyed.map(({ line }) => `${line}\n`).join("") }
}

const ripgrep = Effect.tryPromise({ try: () => import("@vscode/ripgrep"), catch: sandboxFailed })

/** Globs that keep a search of `folder` out of what is hidden. They come last, so no other glob can undo them. */
const exclusions = ({ zones }: Fence, folder: string): Array<string> =>
  zones
    .filter(({ path, access, source }) => (access === "hidden" || source) && path !== folder && isWithin(path, folder))
    .map(({ path }) => `--glob=!/${relative(folder, path).replace(/[^\w/]/gu, "\\$&")}`)

/** Outside a repository, .gitignore holds too, but none above the workspace does. Inside one, git's rules decide. */
const ignoreRules = ({ workspace }: Policy, folder: string): Array<string> => {
  const anyHas = (folders: ReadonlyArray<string>, name: string) => folders.some((at) => existsSync(join(at, name)))
  if (anyHas([folder, ...ancestors(folder)], ".git")) return []
  return ["--no-require-git", ...(anyHas(ancestors(workspace), ".gitignore") ? ["--no-ignore-parent"] : [])]
}

export interface Found {
  /** Each starts with a path from `folder`. */
  readonly lines: ReadonlyArray<string>
  /** The real path of the folder that was searched, or that holds the file. */
  readonly folder: string
  /** What makes a path from `folder` one that the session can use. */
  readonly prefix: string
  readonly end: Captured["end"]
}

export interface Effort {
  readonly bytes?: number | undefined
  /** Tries all cores first, which is quicker unless the results are many. Each line must have a NUL after its path. */
  readonly isParallel?: boolean
}

/** Runs ripgrep on a file or folder that the session may read. */
export const search: (
  policy: Policy,
  path: string,
  args: ReadonlyArray<string>,
  effort?: Effort
) => Effect.Effect<Found, ToolError> = Effect.fnUntraced(function* (policy, path, args, effort = {}) {
  const place = yield* readable(policy, path)
  const entry = yield* onFile(path, () => lstatSync(place.real))
  const isFolder = entry.isDirectory()
  if (!isFolder) yield* onFile(path, () => requireFile(entry))
  const { rgPath } = yield* ripgrep
  const [folder, target] = isFolder ? [place.real, "./"] : [dirname(place.real), `./${basename(place.real)}`]
  const rest = [...ignoreRules(policy, folder), ...args, "--glob=!.git", ...exclusions(place.fence, place.path), target]
  const run = (manner: ReadonlyArray<string>, bytes: number) =>
    capture(rgPath, [...always, ...manner, ...rest], { bytes, seconds, cwd: folder })
  const quick = effort.isParallel && isFolder ? sorted(yield* run(inParallel, maxParallelBytes)) : undefined
  const { end, stdout, stderr } = quick ?? (yield* run(inOrder, effort.bytes ?? maxBytes))
  if (end === 2 && stderr !== "") {
    return yield* new InvalidArguments({ field: "pattern", problem: clip(stderr.replace(/^rg: /, "").trim(), 500) })
  }
  const name = shown(policy, isFolder ? place.path : dirname(place.path))
  // What follows the last newline is empty, or a line that the limit cut.
  const lines = stdout.split("\n").slice(0, -1)
  return {
    lines: lines.map((line) => line.replace(/^\.\/|\r$/g, "")),
    folder,
    prefix: name === "." ? "" : join(name, "/"),
    end
  }
})

/** As many results as may be shown, and a note if there are more. Empty if there are none. */
export const report = (
  { lines, prefix, end }: Found,
  render = (line: string): string => line,
  limit = maxResults
): string => {
  const kept: Array<string> = []
  let bytes = 0
  for (const line of lines.slice(0, Math.min(limit, maxResults))) {
    const result = prefix + render(line)
    bytes += Buffer.byteLength(result)
    if (bytes > maxBytes) break
    kept.push(result)
  }
  if (end === "seconds") kept.push(`[Stopped after ${seconds}s. Search a smaller folder.]`)
  else if (end === "bytes" || lines.length > kept.length) kept.push("[More results follow. Narrow the search.]")
  return kept.join("\n")
}

/** Splits off a glob's leading folders that have no wildcard. The search starts there, so they may lead anywhere. */
export const splitGlob = (base: string | undefined, pattern: string): readonly [folder: string, rest: string] => {
  const folder = /^[^*?[{\\]*\//.exec(pattern)?.[0] ?? ""
  const start = base === undefined || /^~?\//.test(folder) ? folder : folder === "" ? base : `${base}/${folder}`
  return [start || ".", pattern.slice(folder.length) || "*"]
}
