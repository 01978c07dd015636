// Fails when a folder of src/ imports from its own row or one above it, or when the core imports more than Effect.
import { readdirSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"

/** Top to bottom. Files directly in src/ are entry points and may import any folder. */
const rows = [
  ["cli"],
  ["web"],
  ["cluster"],
  ["daemon", "mcp", "testing", "promise", "ai"],
  ["agent"],
  ["tools", "workspace"],
  ["config"],
  ["sessions", "postgres", "model", "sandbox", "telemetry"],
  ["delegation"]
]
const core = new Set(["delegation", "index.ts"])

/** In imports and exports as the formatter lays them out, also those of types alone. */
const specifiers = /(?<=^(?:import|export|\}) [^"=\n]*from "|^import "|\bimport\(")[^"]+/gm

const topOf = (file: string): string => file.split("/")[0] ?? file
const rowOf = (top: string): number => rows.findIndex((row) => row.includes(top))

const objection = (file: string, specifier: string): string | undefined => {
  const from = topOf(file)
  if (!specifier.startsWith(".")) {
    if (specifier === "effect" || specifier === "@effect/schema") return "import one module, as the index loads slowly"
    const isEffect = /^(effect|@effect\/schema)\//.test(specifier)
    return core.has(from) && !isEffect ? "the core imports only effect and @effect/schema" : undefined
  }
  const to = topOf(join(dirname(file), specifier))
  if (to === from || to === "..") return undefined
  if (core.has(from) && !core.has(to)) return "the core imports only the core"
  return rowOf(to) > rowOf(from) ? undefined : `${from}/ may import only from the rows below it`
}

const problems = readdirSync("src", { recursive: true, encoding: "utf8" })
  .filter((file) => /\.tsx?$/.test(file))
  .flatMap((file) => {
    if (file.includes("/") && rowOf(topOf(file)) < 0)
      return [`src/${file}: its folder has no row in scripts/layering.ts`]
    return (readFileSync(join("src", file), "utf8").match(specifiers) ?? []).flatMap((fileName) => {
      const reason = objection(file, fileName)
      return reason === undefined ? [] : [`src/${file} imports ${fileName}: ${reason}`]
    })
  })

for (const problem of problems) console.error(problem)
process.exitCode = problems.length === 0 ? 0 : 1
