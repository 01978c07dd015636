import { existsSync, readdirSync } from "node:fs"
import { basename, dirname, join, parse } from "node:path"
import * as Effect from "effect/Effect"
import { nearest } from "../delegation/nearest.ts"
import { within } from "../delegation/within.ts"
import { type Policy, shown } from "../sandbox/Policy.ts"
import { readable } from "./access.ts"
import { FileFailed, type ToolError } from "./errors.ts"
import { notThere, onFile } from "./files.ts"
import { search } from "./search.ts"

const maxSuggestions = 3
const searchMs = 2000

/** `path` with each name that is not there replaced by a similar one that is. It looks only where the session may. */
const respelled: (policy: Policy, path: string) => Effect.Effect<string | undefined, ToolError> = Effect.fnUntraced(
  function* (policy, path) {
    if (existsSync((yield* readable(policy, path)).real)) return path
    const folder = dirname(path) === path ? undefined : yield* respelled(policy, dirname(path))
    if (folder === undefined) return undefined
    const { real } = yield* readable(policy, folder)
    const names = yield* onFile(folder, () => readdirSync(real))
    const name = nearest(basename(path), names) ?? names.find((other) => parse(other).name === parse(path).name)
    return name && shown(policy, (yield* readable(policy, join(folder, name))).path)
  }
)

const namesakes = (policy: Policy, path: string): Effect.Effect<ReadonlyArray<string>, unknown> => {
  const type = `--type-add=named:${basename(path).replace(/[^\w.-]/gu, "?")}`
  return Effect.map(
    within(search(policy, ".", ["--files", type, "--type=named"]), searchMs, () => "late"),
    ({ lines }) => lines.filter((line) => basename(line) === basename(path))
  )
}

/** If the error is that a path does not exist, it names those that were probably meant. */
export const withSimilarPath: (policy: Policy, error: FileFailed) => Effect.Effect<FileFailed> = Effect.fnUntraced(
  function* (policy, error) {
    const { path, problem } = error
    if (problem !== notThere) return error
    const near = yield* Effect.orElseSucceed(respelled(policy, path), () => undefined)
    const elsewhere = yield* Effect.orElseSucceed(namesakes(policy, path), () => [])
    const similar = [...new Set([...(near === undefined ? [] : [near]), ...elsewhere])].slice(0, maxSuggestions)
    if (similar.length === 0) return error
    return new FileFailed({ path, problem: `no such file or folder. You may mean ${similar.join(" or ")}` })
  }
)
