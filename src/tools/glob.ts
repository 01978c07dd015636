import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { maxPatternLength, report, search, splitGlob } from "./search.ts"
import { folderAliases, Path, SystemText, type WorkTool, workTool } from "./WorkTool.ts"

/** Enough for the names of about a million files. */
const listingBytes = 64 * 1024 * 1024

export const glob: WorkTool = workTool(
  "glob",
  "List files whose path matches a pattern, such as src/**/*.ts.",
  Schema.Struct({ pattern: SystemText(maxPatternLength), path: Schema.optional(Path) }),
  { unlisted: ["path"], aliases: { pattern: ["glob", "glob_pattern"], path: folderAliases } },
  Effect.fnUntraced(function* ({ pattern, path }, { policy }) {
    const [folder, rest] = splitGlob(path, pattern)
    const list = (filters: ReadonlyArray<string>, bytes?: number) =>
      search(policy, folder, ["--files", ...filters], { bytes })
    if (rest === "**" || rest === "**/*") return report(yield* list([])) || "[No files match.]"

    const depth = rest.includes("**") ? [] : [`--max-depth=${rest.split("/").length}`]
    const matching = yield* list([`--glob=/${rest}`, ...depth], listingBytes)
    const hint = depth.length === 0 ? "" : " Use **/ to look in subfolders."
    if (matching.lines.length === 0 || !/[*?[{]/.test(rest)) return report(matching) || `[No files match.${hint}]`

    // To ripgrep a glob outranks .gitignore, so a listing without the glob says which matches to keep.
    const all = yield* list([...depth, "--sort=none"], listingBytes)
    const kept = new Set(all.lines)
    const lines = matching.lines.filter((line) => kept.has(line))
    const end = typeof all.end === "string" ? all.end : matching.end
    return (
      report({ ...matching, lines, end }) || "[No files match, except ones that git ignores. List those with bash.]"
    )
  })
)
