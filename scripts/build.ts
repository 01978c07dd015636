// Builds the library and the command as bundles: module by module, each takes several times as long to load.
import { execFileSync } from "node:child_process"
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { type BuildOptions, build, type Metafile, type Plugin } from "esbuild"
import manifest from "../package.json" with { type: "json" }
import { dependencyProblems, isInstalled, shipTypes } from "./dependencies.ts"

rmSync("dist", { recursive: true, force: true })

execFileSync("node_modules/.bin/tsc", ["--project", "scripts/tsconfig.build.json"], { stdio: "inherit" })

/** The library imports what is installed with it, and takes in everything else. */
const importInstalled: Plugin = {
  name: "import-installed",
  setup: (bundler) =>
    bundler.onResolve({ filter: /^[^.]/ }, ({ path }) =>
      isInstalled(path) ? { external: true, sideEffects: false } : undefined
    )
}

const shared = {
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node26",
  legalComments: "none",
  metafile: true,
  logLevel: "warning"
} satisfies BuildOptions

const library = await build({
  ...shared,
  entryPoints: Object.values(manifest.exports).flatMap((to) =>
    typeof to === "string" ? [] : to.default.replace(/^\.\/dist(.*)js$/, "./src$1ts")
  ),
  outdir: "dist",
  plugins: [importInstalled]
})

const imported = Object.values(library.metafile.outputs).flatMap(({ imports }) => imports)
const problems = dependencyProblems(imported, shipTypes())
if (problems.length > 0) {
  console.error(`${problems.join("\n")}\nSee "Dependencies" in docs/contributing.md.`)
  process.exit(1)
}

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

const page = await build({
  ...shared,
  entryPoints: ["page.tsx", "page.css", "icon.svg"].map((name) => `src/web/page/${name}`),
  outdir: "dist/bin/page",
  platform: "browser",
  target: "es2023",
  minify: true,
  loader: { ".svg": "copy" }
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
writeNotices("dist/bin/page/NOTICES.txt", "The page", page.metafile)
