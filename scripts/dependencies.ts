// The rule for what is installed with the package and what is bundled into it. docs/contributing.md gives the reasons.
import { cpSync, readFileSync, writeFileSync } from "node:fs"
import { isBuiltin } from "node:module"
import { dirname, join, relative } from "node:path"
import manifest from "../package.json" with { type: "json" }

interface Locked {
  readonly dev?: boolean
  readonly hasInstallScript?: boolean
  readonly deprecated?: string
  readonly peerDependencies?: Readonly<Record<string, string>>
}

const packageOf = (specifier: string): string => specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/")

export const isInstalled = (specifier: string): boolean =>
  isBuiltin(specifier) || packageOf(specifier) in { ...manifest.dependencies, ...manifest.peerDependencies }

const schemaTypes = "dist/schema-types"
const importInTypes = /(?<=^(?:import|export) [^"\n]*from "|import\(")[^"]+/gm

/** Where a declaration file finds the types of a package that is bundled. */
const relinked = (file: string, specifier: string): string => {
  if (specifier === "fast-check") return "effect/FastCheck"
  const [, module] = /^@effect\/schema\/(\w+)$/.exec(specifier) ?? []
  return module === undefined ? specifier : `./${relative(dirname(file), `${schemaTypes}/${module}.js`)}`
}

/** Gives the entry points' declarations a copy of those of `@effect/schema`. Returns each package that they import, with a file that does. */
export const shipTypes = (): ReadonlyMap<string, string> => {
  cpSync("node_modules/@effect/schema/dist/dts", schemaTypes, {
    recursive: true,
    filter: (path) => !path.endsWith(".map")
  })
  const packages = new Map<string, string>()
  const files = new Set(Object.values(manifest.exports).flatMap((to) => (typeof to === "string" ? [] : join(to.types))))
  for (const file of files) {
    const text = readFileSync(file, "utf8").replace(importInTypes, (specifier) => relinked(file, specifier))
    writeFileSync(file, text)
    for (const [specifier] of text.matchAll(importInTypes)) {
      if (specifier.startsWith(".")) files.add(join(dirname(file), specifier.replace(/\.[jt]s$/, ".d.ts")))
      else packages.set(specifier, file)
    }
  }
  return packages
}

/** Why installing a package would warn, or fail beside another version of Effect. */
const objectionTo = ({ hasInstallScript, deprecated, peerDependencies }: Locked): string | undefined => {
  if (hasInstallScript) return "has an install script"
  if (deprecated !== undefined) return "is deprecated"
  return peerDependencies?.effect === undefined ? undefined : "has effect as a peer"
}

export const dependencyProblems = (
  importedByCode: ReadonlyArray<{ readonly path: string; readonly kind: string }>,
  importedByTypes: ReadonlyMap<string, string>
): ReadonlyArray<string> => {
  const lock: { readonly packages: Record<string, Locked> } = JSON.parse(readFileSync("package-lock.json", "utf8"))
  const used = new Set([...importedByCode.map(({ path }) => path), ...importedByTypes.keys()].map(packageOf))
  return [
    ...Object.entries(lock.packages).flatMap(([path, locked]) => {
      const objection = locked.dev ? undefined : objectionTo(locked)
      return objection === undefined
        ? []
        : `${path} ${objection}, so users must not install it. Move it, or what needs it, to devDependencies, and it is bundled.`
    }),
    ...Object.keys(manifest.dependencies)
      .filter((name) => !used.has(name) && !name.startsWith("@types/"))
      .map((name) => `The library does not import ${name}. Move it to devDependencies: the command bundles it.`),
    ...importedByCode
      .filter(({ kind }) => kind === "require-call")
      .map(({ path }) => `A bundled CommonJS package requires ${path}, which fails in a module. Make it a dependency.`),
    ...[...importedByTypes]
      .filter(([specifier]) => !isInstalled(specifier))
      .map(([specifier, file]) => `${file} imports ${specifier}, which users lack. Keep it out of the exported types.`)
  ]
}
