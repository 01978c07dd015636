import { closeSync } from "node:fs"
import { join } from "node:path"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { InvalidArguments, Whole } from "../delegation/Arguments.ts"
import type { Convert } from "../delegation/aliases.ts"
import { orUndefined } from "../sandbox/paths.ts"
import { openFile, readAt, requireText } from "./files.ts"
import { maxPatternLength, report, search, splitGlob } from "./search.ts"
import { fileAliases, folderAliases, Path, SystemText, type WorkTool, workTool } from "./WorkTool.ts"

const maxColumns = 300

/** With more lines around each match, one file's results could take much memory. */
const maxParallelContext = 200

const format = [
  "--with-filename",
  "--no-heading",
  "--null",
  "--line-number",
  "--column",
  "--byte-offset",
  "--crlf",
  `--max-columns=${maxColumns}`,
  "--max-columns-preview",
  "--no-context-separator"
]

/** What follows the path: line, column, offset of the line and text for a match, and no column for a line beside one. */
const match = /^(\d+):(\d+):(\d+):(.*)$/s
const neighbour = /^(\d+)-\d+-/
const cutNote = / \[\.\.\. (omitted end of long line|\d+ more match(es)?)\]$/

/** ripgrep shows the start of a long line, which need not hold the match. */
const textAround = (real: string, lineStart: number, column: number): string => {
  const skipped = Math.max(0, column - 1 - maxColumns / 3)
  const { fd } = openFile(real)
  try {
    const bytes = readAt(fd, lineStart + skipped, maxColumns)
    requireText(bytes)
    const text = bytes.toString().replace(/\r?\n.*/s, "")
    return (skipped > 0 ? "…" : "") + text.replace(/^[\uFFFD\uFEFF]+|\uFFFD$/g, "")
  } finally {
    closeSync(fd)
  }
}

const render = (folder: string, found: string): string => {
  const [path = "", rest] = found.split("\0", 2)
  if (rest === undefined) return path
  const [, line, column, offset, text] = match.exec(rest) ?? []
  if (text === undefined) return `${path}-${rest.replace(neighbour, "$1-")}`
  if (!cutNote.test(text)) return `${path}:${line}:${text}`
  const part = orUndefined(() => textAround(join(folder, path), Number(offset), Number(column)))
  if (part === undefined) return `${path}:${line}:${text}`
  return `${path}:${line}:${part} [rest of long line omitted; the match is at column ${column}]`
}

const Pattern = SystemText(maxPatternLength)

/** The options of other agents' grep tools. */
const options = {
  glob: Schema.optional(Pattern),
  exclude: Schema.optional(Pattern),
  type: Schema.optional(Pattern),
  ignore_case: Schema.optional(Schema.Boolean),
  literal: Schema.optional(Schema.Boolean),
  /** Lines are numbered either way. */
  line_numbers: Schema.optional(Schema.Boolean),
  context: Schema.optional(Whole(0)),
  before: Schema.optional(Whole(0)),
  after: Schema.optional(Whole(0)),
  output_mode: Schema.optional(Schema.Literal("content", "files_with_matches", "count")),
  limit: Schema.optional(Whole(0))
}

const negated: Convert = (value) => Either.right(typeof value === "boolean" ? !value : value)

const modes = { content: format, files_with_matches: ["--files-with-matches"], count: ["--count", "--with-filename"] }

const flag = (name: string, value: string | number | boolean | undefined): Array<string> =>
  value === undefined || value === false ? [] : [value === true ? `--${name}` : `--${name}=${value}`]

/** Where to search, and the flags that pick files by name. They define a file type, as a glob would outrank .gitignore. */
const scopeOf = (
  path: string | undefined,
  glob: string
): Either.Either<readonly [string, Array<string>], InvalidArguments> => {
  const [folder, rest] = splitGlob(path, glob)
  const name = rest.replace(/^\*\*\//, "")
  if (/[/:]|^!/.test(name)) {
    return Either.left(new InvalidArguments({ field: "glob", problem: "use a form such as *.ts or src/**/*.{ts,js}" }))
  }
  const isShallow = glob.includes("/") && !rest.startsWith("**")
  const names = name.includes("{") ? [name] : name.split(/, */)
  const types = names.map((each) => `--type-add=named:${each}`)
  return Either.right([folder, [...types, "--type=named", ...(isShallow ? ["--max-depth=1"] : [])]])
}

export const grep: WorkTool = workTool(
  "grep",
  "Search file contents, skipping git-ignored files.",
  Schema.Struct({
    pattern: SystemText(maxPatternLength, "Regex; start with (?i) to ignore case"),
    path: Schema.optional(Path),
    ...options
  }),
  {
    unlisted: Object.keys(options),
    aliases: {
      pattern: ["regex", "query"],
      path: [...fileAliases, ...folderAliases],
      glob: ["include", "include_pattern", "file_pattern"],
      exclude: ["exclude_pattern"],
      ignore_case: ["-i", "case_insensitive", ["case_sensitive", negated]],
      literal: ["fixed_strings"],
      line_numbers: ["-n"],
      context: ["-C"],
      before: ["-B"],
      after: ["-A"],
      limit: ["head_limit", "max_results", "total_max_matches"]
    }
  },
  Effect.fnUntraced(function* (args, { policy }) {
    if (args.glob !== undefined && args.type !== undefined) {
      return yield* new InvalidArguments({ field: "glob, type", problem: "give only one of them" })
    }
    const [path, files] =
      args.glob === undefined ? [args.path ?? ".", flag("type", args.type)] : yield* scopeOf(args.path, args.glob)
    const { output_mode: mode = "content", context = 0, before = context, after = context } = args
    const flags = [
      ...modes[mode],
      ...files,
      ...flag("glob", args.exclude && `!${args.exclude}`),
      ...flag("ignore-case", args.ignore_case),
      ...flag("fixed-strings", args.literal),
      ...flag("before-context", before),
      ...flag("after-context", after),
      "--regexp",
      args.pattern
    ]
    const isParallel = mode === "content" && before + after <= maxParallelContext
    const found = yield* search(policy, path, flags, { isParallel })
    return report(found, (line) => render(found.folder, line), args.limit || undefined) || "[No matches.]"
  })
)
