import { existsSync, lstatSync } from "node:fs"
import { basename, dirname, join, relative } from "node:path"
import * as Effect from "effect/Effect"
import { InvalidArguments } from "../delegation/Arguments.ts"
import { clip } from "../delegation/text.ts"
import type { Fence, Place } from "../sandbox/Fence.ts"
import { type Policy, shown } from "../sandbox/Policy.ts"
import { ancestors, isWithin } from "../sandbox/paths.ts"
import { inCopy } from "../sandbox/privateCopy.ts"
import { type Captured, capture, sandboxFailed } from "../sandbox/programs.ts"
import { readable } from "./access.ts"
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

const literal = (path: string): string => path.replace(/[^\w/]/gu, "\\$&")

/** Globs that keep a search of `folder` out of what is hidden. They come last, so no other glob can undo them. */
const exclusions = ({ zones }: Fence, folder: string): Array<string> =>
  zones
    .filter(({ path, access, source }) => (access === "hidden" || source) && path !== folder && isWithin(path, folder))
    .map(({ path }) => `--glob=!/${literal(relative(folder, path))}`)

const isRepository = (folder: string): boolean => existsSync(join(folder, ".git"))

/** Outside a repository, .gitignore holds too, but none above the workspace does. Inside one, git's rules decide. */
const ignoreRules = ({ workspace }: Policy, folder: string): Array<string> => {
  if ([folder, ...ancestors(folder)].some(isRepository)) return []
  const hasRulesAbove = ancestors(workspace).some((above) => existsSync(join(above, ".gitignore")))
  return ["--no-require-git", ...(hasRulesAbove ? ["--no-ignore-parent"] : [])]
}

/** Globs that leave out whatever strays from the way to a folder. One that named the folder would outrank .gitignore. */
const onlyTowards = (way: string): Array<string> =>
  Array.from(
    way.slice(0, 200).matchAll(/[\w./]/g),
    ({ 0: next, index }) => `--glob=!/${literal(way.slice(0, index))}[!${next}]*`
  )

/**
 * Whether a folder of the workspace is ignored: a listing from the top has none of its files. Rules such as `dist` or
 * `*` would otherwise go on hiding what is in `node_modules/x` or `.venv` from a search that starts there.
 */
const isIgnored = Effect.fnUntraced(function* (rgPath: string, policy: Policy, { path, real }: Place) {
  const tops = [inCopy(policy.copy, policy.workspace), policy.workspace]
  const top = [real, ...ancestors(real)].find((folder) => tops.includes(folder) || isRepository(folder))
  if (top === undefined || top === real || !isWithin(path, policy.workspace)) return false
  const way = `${relative(top, real)}/`
  const args = [...always, "--files", ...ignoreRules(policy, top), ...onlyTowards(way), "./"]
  const { end, stdout } = yield* capture(rgPath, args, { bytes: maxBytes, seconds, cwd: top })
  return (end === 0 || end === 1) && !`\n${stdout}`.includes(`\n./${way}`)
})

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
  const rules = isFolder && (yield* isIgnored(rgPath, policy, place)) ? ["--no-ignore"] : ignoreRules(policy, folder)
  const rest = [...rules, ...args, "--glob=!.git", ...exclusions(place.fence, place.path), target]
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
