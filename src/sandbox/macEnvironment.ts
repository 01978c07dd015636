import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { hasNetwork, type Policy } from "./Policy.ts"
import { cleanCopy } from "./secrets.ts"

/** Apple's `mktemp` ignores `TMPDIR` unless it is given a template, and its own folder holds other programs' files. */
const mktemp = `#!/bin/sh
prefix=tmp flags=
while getopts :dqut: flag; do
  case $flag in t) prefix=$OPTARG ;; [dqu]) flags="$flags -$flag" ;; *) exec /usr/bin/mktemp "$@" ;; esac
done
shift $((OPTIND - 1))
[ $# -gt 0 ] || set -- "$TMPDIR/$prefix.XXXXXXXXXX"
exec /usr/bin/mktemp $flags "$@"
`

/** macOS cannot show one folder under another's name, so variables lead programs to the folders that they can use. */
export const macEnvironment = (policy: Policy): NodeJS.ProcessEnv => {
  const [homes, settings] = [join(policy.caches, "homes"), join(policy.caches, "settings")]
  const bin = join(settings, "bin")
  for (const folder of [homes, bin]) mkdirSync(folder, { recursive: true, mode: 0o700 })
  if (!existsSync(join(bin, "mktemp"))) writeFileSync(join(bin, "mktemp"), mktemp, { mode: 0o700 })
  const own = (names: string) => names.split(" ").map((name) => [name, join(homes, name)] as const)
  const cleaned = Object.entries({ GIT_CONFIG_GLOBAL: ".gitconfig", npm_config_userconfig: ".npmrc" }).flatMap(
    ([variable, name]) => {
      const copy = cleanCopy(process.env[variable] ?? join(homedir(), name), settings)
      return copy === undefined ? [] : [[variable, copy] as const]
    }
  )
  return {
    PATH: `${bin}:${process.env.PATH}`,
    TMPDIR: policy.scratch,
    ...Object.fromEntries([
      ...own("XDG_CACHE_HOME GOCACHE UV_CACHE_DIR PIP_CACHE_DIR"),
      // Offline, the user's own downloads are the only ones to be had.
      ...(hasNetwork(policy) ? own("npm_config_cache PNPM_HOME GOPATH CARGO_HOME") : []),
      ...cleaned
    ])
  }
}
