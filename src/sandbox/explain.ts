import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { basename, relative, resolve } from "node:path"
import { clip } from "../delegation/text.ts"
import { passedEnv } from "./environment.ts"
import { type Fence, isGuarded, locate, type Place } from "./Fence.ts"
import { hasNetwork, type Policy, shown } from "./Policy.ts"
import { entryAt, isWithin, orUndefined } from "./paths.ts"
import { inCopy } from "./privateCopy.ts"
import { kernelFolders } from "./zones.ts"

/** A fenced command that has ended. */
export interface Ended {
  readonly policy: Policy
  readonly fence: Fence
  readonly script: string
  readonly cwd: string
  /** The start and the end of what it wrote. */
  readonly output: string
  /** False also for a command that was stopped. */
  readonly hasSucceeded: boolean
}

const keptBytes = 16_384

/** Keeps enough of a command's output to explain it. */
export const makeExcerpt = (): { readonly add: (chunk: Buffer) => void; readonly text: () => string } => {
  let start: Buffer = Buffer.alloc(0)
  let end: Buffer = Buffer.alloc(0)
  return {
    add: (chunk) => {
      const room = keptBytes - start.length
      if (room > 0) start = Buffer.concat([start, chunk.subarray(0, room)])
      end = Buffer.concat([end, chunk.subarray(room).subarray(-keptBytes)]).subarray(-keptBytes)
    },
    text: () => Buffer.concat([start, end]).toString()
  }
}

const signs = {
  write: /Read-only file system|resource busy|\bEROFS\b|\bEBUSY\b|Operation not permitted/i,
  gitConfig: /(could not|unable to) (write|lock|set) .*config/i,
  signing: /failed to sign|Couldn't (load|find|get) .*(key|agent)|No private key found|gpg.* No secret key/i,
  network:
    /ENOTCACHED|EAI_AGAIN|ENETUNREACH|ERR_PNPM_NO_OFFLINE|in package mirror|Could(n't| not) resolve (host|proxy)|failure in name resolution|Network is unreachable|failed to lookup address|dial (tcp|udp)|unable to resolve host|nodename nor servname/i,
  loopback: /ECONNREFUSED|Connection refused|Could(n't| not) connect to server/i,
  login:
    /Permission denied \(publickey|Host key verification failed|could not read Username|\bE401\b|401 Unauthorized|407 Proxy/i,
  missing:
    /No such file|ENOENT|not found|does not exist|cannot (access|find|open|connect)|can't open|Permission denied|EACCES|linked from the store/i
}

const onlyShows = /^(cat|head|tail|sed|grep|rg|git (log|show|diff|grep)) [^;|&\n]*$/

/** A pipe or a `;` hides a failure from the exit code, so lines that read like one count too. Quoted ones do not. */
const complaints = ({ script, output, hasSucceeded }: Ended): Array<string> =>
  (hasSucceeded && onlyShows.test(script.trim()) ? "" : output)
    .split("\n")
    .map((line) => line.slice(0, 1000))
    .filter(
      (line) => !hasSucceeded || (/^(\S+: |npm (error|ERR|warn)|\s*ERR_)/.test(line) && !/^\S+:\d+[:-]/.test(line))
    )

const maxWords = 200

/** The places that some words might name. */
const placesIn = ({ fence, cwd }: Ended, text: string): Array<Place> =>
  [...new Set(text.split(/:\/\/|[\s'"`‘’“”:;,=()<>|&]+/))]
    .filter((word) => /[./]/.test(word))
    .slice(0, maxWords)
    .flatMap((word) => {
      const path = word.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, homedir).replace(/(?<=\w)\.$/, "")
      return orUndefined(() => locate(fence, resolve(cwd, path))) ?? []
    })

const nameOf = ({ policy }: Ended, { path }: Place): string => clip(shown(policy, path), 200)

/** Why a session may not write at a place that it can see, and what to do. */
export const whyReadOnly = (policy: Policy, fence: Fence, path: string): string => {
  if (isGuarded(fence, path)) return "it decides what runs outside the sandbox, so only the user can change it"
  if (policy.copy?.isBound === false && policy.copy.folders.some((folder) => isWithin(path, folder)))
    return `others share that checkout. Your private copy is at ${policy.workspace}`
  if (policy.copy?.loans.some((loan) => loan.path === path))
    return "it is large and ignored, so your private copy can only read it"
  return policy.tier === "read-only"
    ? "read-only allows writes only in your scratch folder"
    : "workspace-write allows writes only in the workspace and your scratch folder, unless the user adds to write_paths"
}

const refusedWrites = (ended: Ended, lines: ReadonlyArray<string>): Array<string> => {
  const { policy, fence } = ended
  const refused = lines.filter((line) => signs.write.test(line))
  if (refused.length === 0) return []
  if (policy.tier === "workspace-write" && refused.some((line) => signs.gitConfig.test(line))) {
    return [
      "The sandbox keeps git's config read-only, so no setting, remote or branch tracking was saved. " +
        "Use git -c or --no-track, and tell the user what to set"
    ]
  }
  const places = placesIn(ended, refused.join("\n")).filter(({ access }) => access !== "write")
  const guarded = places.filter(({ path }) => isGuarded(fence, path))
  // The line often starts with the path of the program that complains.
  const named = guarded.length > 0 ? guarded.slice(0, 3) : places.slice(-1)
  if (named.length === 0 && !refused.some((line) => /read-only|EROFS/i.test(line))) return []
  if (named.length === 0) return [`The sandbox refused a write: ${whyReadOnly(policy, fence, "/")}`]
  return named.map(
    (place) => `The sandbox refused a write to ${nameOf(ended, place)}: ${whyReadOnly(policy, fence, place.path)}`
  )
}

/** An overlay is a mount, so `rm -r` empties it and then fails. */
const heldInPlace = ({ policy: { copy, workspace }, output }: Ended): Array<string> => {
  const busy = output.split("\n").filter((line) => /resource busy|EBUSY/.test(line))
  return (copy?.loans ?? [])
    .filter(({ path }) => busy.some((line) => line.includes(basename(path))))
    .slice(0, 3)
    .map(
      ({ path }) =>
        `In your private copy, ${relative(workspace, path)} can be emptied but not removed or renamed. Go on with the folder in place`
    )
}

const outOfReach = (ended: Ended, lines: ReadonlyArray<string>): Array<string> => {
  const failed = lines.filter((line) => signs.missing.test(line) || signs.loopback.test(line))
  if (failed.length === 0 && ended.hasSucceeded) return []
  const { policy, fence, script } = ended
  return placesIn(ended, [...failed, script].join("\n"))
    .filter(({ path }) => existsSync(path) && !kernelFolders.some((folder) => isWithin(path, folder)))
    .flatMap((place) => {
      if (entryAt(place.path)?.isSocket() && !isWithin(place.path, policy.scratch)) {
        return [
          `The sandbox keeps the socket ${nameOf(ended, place)} out of reach. Start your own server, or ask the user to add it to write_paths`
        ]
      }
      // A folder on the way to something visible is there, though with little in it.
      // What a private copy lacks was deleted in it, or made in the checkout since.
      const isMissing =
        place.access === "hidden"
          ? !fence.zones.some(({ path }) => path !== place.path && isWithin(path, place.path))
          : inCopy(policy.copy, place.path) === place.path && !existsSync(place.real)
      return isMissing
        ? [`The sandbox hides ${nameOf(ended, place)}. Do without it, or ask the user to add it to read_paths`]
        : []
    })
    .slice(0, 3)
}

/** Variables that the shell or the fence sets anew. */
const replaced = /^(PWD|OLDPWD|SHLVL|TMPDIR|HOSTNAME|_|GIT_EDITOR)$/

const withheld = ({ policy, script, output, hasSucceeded }: Ended, isAboutNetwork: boolean): Array<string> => {
  const passed = passedEnv(policy)
  const used = script.match(/(?<=\$\{?|printenv )\w+/g) ?? []
  const mentioned = new Set([...used, ...(hasSucceeded ? [] : (output.match(/\b[A-Z][A-Z\d]*_\w+|\bPG[A-Z]+/g) ?? []))])
  const names = Object.keys(process.env).filter(
    (name) =>
      !(name in passed || replaced.test(name) || script.includes(`${name}=`)) &&
      (mentioned.has(name) || (isAboutNetwork && /^(https?|all)_proxy$/i.test(name)))
  )
  if (names.length === 0) return []
  return [
    `The sandbox withholds ${names.slice(0, 5).join(", ")} from commands. Do without, or ask the user to add to pass_env`
  ]
}

/** Reads in a command's output whether the fence stood in its way. Each reason says what to do. */
export const explain = (ended: Ended): ReadonlyArray<string> => {
  const lines = complaints(ended)
  const shows = (sign: RegExp): boolean => lines.some((line) => sign.test(line))
  const isOnline = hasNetwork(ended.policy)
  const remedy =
    ended.policy.tier === "read-only"
      ? "say in your answer that you need it"
      : "ask the user to turn on network (--network)"
  const mounts = heldInPlace(ended)
  const reasons = [
    ...(mounts.length > 0 ? mounts : refusedWrites(ended, lines)),
    ...(shows(signs.signing)
      ? [
          "The sandbox hides signing keys. Leave the commit or tag to the user, or use --no-gpg-sign and say that it is unsigned"
        ]
      : outOfReach(ended, lines)),
    ...(!isOnline && shows(signs.network)
      ? [`The sandbox gives commands no network. Use what is installed, or ${remedy}`]
      : []),
    ...(!isOnline && !shows(signs.network) && shows(signs.loopback)
      ? [
          `The sandbox gives commands no network, so they reach only a server that the same command starts, or bash with background: true. Do that, or ${remedy}`
        ]
      : []),
    ...(isOnline && shows(signs.login)
      ? ["The sandbox hides the user's logins. Leave this step to the user, and say so"]
      : []),
    ...withheld(ended, isOnline && (shows(signs.network) || shows(signs.login)))
  ]
  return [...new Set(reasons)]
}
