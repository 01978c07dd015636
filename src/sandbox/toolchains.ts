import { existsSync } from "node:fs"
import { basename, dirname, isAbsolute, join, resolve } from "node:path"
import { entriesOf, isWithin, realOrSame } from "./paths.ts"
import { settingsText } from "./secrets.ts"

/** What of the machine ordinary work needs. The paths need not exist, and may hold links. */
export interface Needs {
  /** Programs, libraries and certificates. */
  readonly programs: ReadonlyArray<string>
  /** Files that say who the user is and which registry to use. They can hold logins. */
  readonly settings: ReadonlyArray<string>
  /** Downloaded packages and build results, which tools also write to. */
  readonly caches: ReadonlyArray<string>
  /** Folders that tools must write in, but whose other contents are not for commands to see. */
  readonly toolHomes: ReadonlyArray<string>
  /** Files directly in one of `toolHomes` that list its caches. Commands get a copy to write to. */
  readonly indexes: ReadonlyArray<string>
}

const words = (text: string): Array<string> => text.trim().split(/\s+/)

const under = (folder: string, names: string): Array<string> => words(names).map((name) => join(folder, name))

const childrenOf = (folder: string, pattern: RegExp): Array<string> =>
  entriesOf(folder).flatMap(({ name }) => (pattern.test(name) ? [join(folder, name)] : []))

/** `/opt` and `/var` are not here as a whole, because people keep projects and data in them. */
const system = [
  ...words("/usr /bin /sbin /etc /nix/store /nix/var/nix/profiles /run/current-system"),
  ...under("/opt", "homebrew local conda google microsoft rh hostedtoolcache"),
  ...(process.platform === "darwin"
    ? words(`/System/Library /System/Cryptexes /System/Volumes/Preboot /Library /Applications
        /var/db/timezone /var/db/dyld /var/db/xcode_select_link /var/select`)
    : words(`/lib /lib32 /lib64 /sys /gnu/store /snap /home/linuxbrew/.linuxbrew
        /var/lib/dpkg /var/lib/rpm /var/lib/gems /var/lib/texmf /var/lib/ca-certificates /var/cache/fontconfig`))
]

/** The parts of the system's folders where projects, databases and sockets are kept. */
export const notSystem: ReadonlyArray<string> = words(
  "/usr/src /usr/local/src /usr/local/var /usr/home /opt/homebrew/var /home/linuxbrew/.linuxbrew/var /Library/Keychains"
)

const managersInHome = `.nvm .fnm .volta .nodenv .bun/bin .deno/bin .pyenv .rye .pixi .conda/envs miniconda3 miniforge3
  anaconda3 micromamba .rustup sdk .goenv .asdf .rbenv .rvm .gem/ruby .sdkman .jdks .dotnet .ghcup .opam .nix-profile
  .local/bin .local/lib .local/pipx Library/pnpm Library/Python`

const programVariables = `NVM_DIR FNM_DIR VOLTA_HOME PNPM_HOME PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX MAMBA_ROOT_PREFIX
  RUSTUP_HOME GOROOT JAVA_HOME MAVEN_HOME ANDROID_HOME SDKMAN_DIR DOTNET_ROOT GEM_HOME RBENV_ROOT ASDF_DIR ASDF_DATA_DIR
  MISE_DATA_DIR CUDA_HOME PLAYWRIGHT_BROWSERS_PATH LD_LIBRARY_PATH GIT_EXEC_PATH
  SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT`

/** The absolute paths in these variables. */
const pathsIn = (env: NodeJS.ProcessEnv, variables: string): Array<string> =>
  words(variables)
    .flatMap((name) => env[name]?.split(":") ?? [])
    .filter(isAbsolute)
    .map((path) => resolve(path))

const holds = (folder: string, names: string): boolean => under(folder, names).some(existsSync)

/** The installation that a folder of programs belongs to, unless that is a project or holds the user's other files. */
const installationOf = (folder: string, home: string): string | undefined => {
  const prefix = dirname(folder)
  if (basename(folder) !== "bin" || isWithin(home, prefix) || basename(prefix) === ".local") return undefined
  return holds(prefix, "lib libexec") && !holds(prefix, ".git .env") ? prefix : undefined
}

/** Installers put a link on `PATH`, and the program somewhere else. */
const linkedFrom = (folder: string, home: string): Array<string> =>
  entriesOf(folder).flatMap((entry) => {
    if (!entry.isSymbolicLink()) return []
    const link = join(folder, entry.name)
    const target = realOrSame(link)
    if (system.some((path) => isWithin(target, path))) return []
    return [link, installationOf(dirname(target), home) ?? link]
  })

const onPath = (env: NodeJS.ProcessEnv, home: string, isTrusted: (path: string) => boolean): Array<string> =>
  [...new Set([dirname(process.execPath), ...pathsIn(env, "PATH")])].flatMap((folder) => {
    // The last two are another project's programs, and the Windows folders of WSL, which hold nothing for Linux.
    const isSkipped = /^(\/usr)?\/s?bin$|^\/opt\/homebrew\/|\/node_modules\/\.bin$|^\/mnt\/[a-z]\//.test(folder)
    if (isSkipped || !existsSync(folder) || !isTrusted(folder) || holds(folder, ".env")) return []
    const installation = folder.startsWith("/usr/local/") ? undefined : installationOf(realOrSame(folder), home)
    return installation === undefined ? [folder, ...linkedFrom(folder, home)] : [folder, installation]
  })

const namedByGit = /^\s*(?:\[.*\]\s*)?(path|excludesfile|attributesfile|template|hookspath)\s*=\s*"?([^"#;\r\n]*)/gim

/** Git's files, and those that they name. */
const gitSettings = (
  files: ReadonlyArray<string>,
  home: string,
  isTrusted: (path: string) => boolean
): Array<string> => {
  const found = new Set(files)
  // A set's iterator reaches what is added on the way, and a file that includes itself is added only once.
  for (const file of found) {
    const text = isTrusted(file) ? Buffer.from(settingsText(file) ?? "", "latin1").toString() : ""
    for (const [, key = "", value = ""] of text.matchAll(namedByGit)) {
      const path = value.trim().replace(/^~(?=\/)/, () => home)
      if (isAbsolute(path) || (path !== "" && key.toLowerCase() === "path")) found.add(resolve(dirname(file), path))
    }
  }
  return [...found]
}

const placeIn = (env: NodeJS.ProcessEnv, home: string, variable: string, usual: string): string =>
  pathsIn(env, variable)[0] ?? resolve(home, usual)

const configIn = (env: NodeJS.ProcessEnv, home: string): string => placeIn(env, home, "XDG_CONFIG_HOME", ".config")

const pnpmHome = (env: NodeJS.ProcessEnv, home: string): string =>
  placeIn(env, home, "PNPM_HOME", join(placeIn(env, home, "XDG_DATA_HOME", ".local/share"), "pnpm"))

/**
 * The store that the user's own pnpm has. Left to choose, it cannot link across the sandbox's mounts and starts one in
 * the workspace, and theirs then refuses that `node_modules`. Undefined when the workspace names one itself.
 */
export const pnpmStore = (env: NodeJS.ProcessEnv, home: string, workspace: string): string | undefined => {
  const storeIn = (file: string) => /^storeDir: *["']?([^"'\r\n]+)/m.exec(settingsText(file) ?? "")?.[1]
  if (env.pnpm_config_store_dir || storeIn(join(workspace, "pnpm-workspace.yaml"))) return env.pnpm_config_store_dir
  return storeIn(join(configIn(env, home), "pnpm/config.yaml")) ?? join(pnpmHome(env, home), "store")
}

/** The user's flags for Go, and one more: it makes its downloads read-only, which would stop a session's deletion. */
export const goFlags = (env: NodeJS.ProcessEnv, home: string): string => {
  const settings = settingsText(join(configIn(env, home), "go/env"))
  return `${env.GOFLAGS || /^GOFLAGS=(.*)/m.exec(settings ?? "")?.[1] || ""} -modcacherw`.trim()
}

/** Finds them from the environment that commands get. Nothing is taken from a path that fails `isTrusted`. */
export const needsOf = (env: NodeJS.ProcessEnv, home: string, isTrusted: (path: string) => boolean): Needs => {
  const place = (variable: string, usual: string): string => placeIn(env, home, variable, usual)
  const config = configIn(env, home)
  const data = place("XDG_DATA_HOME", ".local/share")
  const cache = place("XDG_CACHE_HOME", ".cache")
  const npm = place("npm_config_cache NPM_CONFIG_CACHE", ".npm")
  const cargo = place("CARGO_HOME", ".cargo")
  const go = place("GOPATH", "go")
  const gradle = place("GRADLE_USER_HOME", ".gradle")
  const pnpm = pnpmHome(env, home)
  const preCommit = place("PRE_COMMIT_HOME", join(cache, "pre-commit"))
  const pythons = place("UV_PYTHON_INSTALL_DIR", join(data, "uv/python"))
  const git = [
    place("GIT_CONFIG_GLOBAL", ".gitconfig"),
    "/etc/gitconfig",
    ...under(config, "git/config git/ignore git/attributes")
  ]
  return {
    programs: [
      ...system,
      ...under(home, managersInHome),
      ...under(data, "fnm mise pipx virtualenvs uv/tools"),
      ...childrenOf(pythons, /^[^.]/),
      ...[cargo, go].map((folder) => join(folder, "bin")),
      ...pathsIn(env, programVariables),
      ...onPath(env, home, isTrusted)
    ],
    settings: [
      ...gitSettings(git, home, isTrusted),
      ...under(home, ".npmrc .yarnrc .yarnrc.yml .pip/pip.conf .m2/settings.xml .tool-versions"),
      ...under(config, "pnpm/rc pip/pip.conf uv/uv.toml go/env"),
      ...under(cargo, "config config.toml"),
      ...under("/etc", "npmrc pip.conf uv/uv.toml"),
      resolve(process.execPath, "../../etc/npmrc"),
      ...pathsIn(env, "npm_config_userconfig NPM_CONFIG_USERCONFIG PIP_CONFIG_FILE UV_CONFIG_FILE")
    ],
    caches: [
      ...under(npm, "_cacache _npx"),
      ...under(cache, "pnpm yarn node node-gyp deno ms-playwright puppeteer Cypress pip uv pypoetry go-build"),
      // Beside its hooks, pre-commit keeps the unstaged edits of every project.
      ...childrenOf(preCommit, /^repo/),
      ...under(cargo, "registry git"),
      ...under(go, "pkg"),
      ...under(gradle, "caches wrapper jdks"),
      ...under(pnpm, "store"),
      ...under(home, ".m2/repository .m2/wrapper .yarn/berry .bun/install .pnpm-store"),
      ...under(home, "Library/pnpm/store Library/Caches/ms-playwright Library/Caches/node"),
      ...pathsIn(env, "GOMODCACHE GOCACHE UV_CACHE_DIR PIP_CACHE_DIR YARN_CACHE_FOLDER COREPACK_HOME DENO_DIR")
    ],
    toolHomes: [
      cache,
      npm,
      cargo,
      go,
      gradle,
      pnpm,
      preCommit,
      pythons,
      join(data, "uv"),
      ...under(home, ".m2 .yarn .bun")
    ],
    indexes: [join(preCommit, "db.db")]
  }
}
