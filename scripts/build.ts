// Builds the library and the command as bundles: module by module, each takes several times as long to load.
import { execFileSync } from "node:child_process"
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { type BuildOptions, build, type Metafile, type Plugin } from "esbuild"

rmSync("dist", { recursive: true, force: true })

execFileSync("node_modules/.bin/tsc", ["--project", "scripts/tsconfig.build.json"], { stdio: "inherit" })

/**
 * Leaves every package as an import, but for the part of `@effect/schema` that we use. The whole of it loads
 * fast-check and much of Effect, which takes longer than all the rest of the library.
 */
const onlySchema: Plugin = {
  name: "only-schema",
  setup: (bundler) =>
    bundler.onResolve({ filter: /^[^.]/ }, ({ path }) =>
      path.startsWith("@effect/schema/") ? undefined : { external: true, sideEffects: false }
    )
}

const shared = {
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  legalComments: "none",
  metafile: true,
  logLevel: "warning"
} satisfies BuildOptions

const library = await build({
  ...shared,
  entryPoints: ["./src/index.ts", "./src/node.ts", "./src/postgres.ts", "./src/promise.ts", "./src/testing/index.ts"],
  outdir: "dist",
  plugins: [onlySchema]
})

const command = await build({
  ...shared,
  entryPoints: { subagent: "src/cli/main.ts" },
  outdir: "dist/bin",
  minify: true,
  // It finds its binary relative to its own location.
  external: ["@vscode/ripgrep"],
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);'
  }
})

const noticeOf = (folder: string): string => {
  const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"))
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file))
  const texts = files.map((file) => readFileSync(`${folder}/${file}`, "utf8").trim())
  return [`${name} ${version} (${license})`, ...texts].join("\n\n")
}

const writeNotices = (path: string, what: string, { outputs }: Metafile): void => {
  const bundled = Object.values(outputs)
    .flatMap(({ inputs }) => Object.keys(inputs))
    .flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? [])
  const notices = [...new Set(bundled)].sort().map(noticeOf)
  writeFileSync(path, `${what} bundles these packages.\n\n${notices.join("\n\n-----\n\n")}\n`)
}

writeNotices("dist/NOTICES.txt", "The library", library.metafile)
writeNotices("dist/bin/NOTICES.txt", "The command", command.metafile)
