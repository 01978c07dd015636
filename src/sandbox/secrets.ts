import { createHash, randomUUID } from "node:crypto"
import { existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import { entriesOf, entryAt, orUndefined } from "./paths.ts"

/** In the home. They stay hidden when the operator opens a folder around them. */
export const credentials: ReadonlyArray<string> = [
  ".aws",
  ".azure",
  ".cache/huggingface/token",
  ".cargo/credentials",
  ".cargo/credentials.toml",
  ".claude.json",
  ".claude/.credentials.json",
  ".codex/auth.json",
  ".config/gcloud",
  ".config/gh",
  ".config/git/credentials",
  ".docker",
  ".dotnet/corefx",
  ".git-credentials",
  ".gnupg",
  ".kube",
  ".local/share/keyrings",
  ".local/share/opencode/auth.json",
  ".netrc",
  ".password-store",
  ".pgpass",
  ".pypirc",
  ".ssh",
  ".terraform.d/credentials.tfrc.json",
  ".vault-token",
  "Library/Keychains"
]

/** What only its owner may read in `folder`, at any depth. Empty files, such as locks, tell nothing. */
const ownersOnly = (folder: string): Array<string> =>
  entriesOf(folder).flatMap((child) => {
    const path = join(folder, child.name)
    const entry = child.isSymbolicLink() ? undefined : entryAt(path)
    if (entry === undefined || entry.size === 0) return []
    return (entry.mode & 0o004) === 0 ? [path] : entry.isDirectory() ? ownersOnly(path) : []
  })

let ofRoot: ReadonlyArray<string> | undefined

/** The secrets of `/etc`. Its permissions keep most from everyone but root, for whom it is searched, once. */
export const systemSecrets = (): ReadonlyArray<string> => {
  ofRoot ??= process.getuid?.() === 0 ? ownersOnly("/etc") : []
  return ["/etc/environment", ...ofRoot]
}

const maxSettingsBytes = 1 << 20

/** The bytes of a settings file, one to a character. Anything but a small plain file that we may read has none. */
export const settingsText = (path: string): string | undefined =>
  orUndefined(() => {
    const entry = statSync(path)
    return entry.isFile() && entry.size <= maxSettingsBytes ? readFileSync(path, "latin1") : undefined
  })

const secretEntry =
  /(_auth|authident|authorization|token|password|passwd|passphrase|pass|secret|api[_-]?key|extraheader|\bkey)["']?\s*[=:]/i

/** Takes the logins out of settings in git's, npm's, pip's, cargo's or Maven's format, and leaves them valid. */
export const withoutLogins = (text: string): string =>
  text
    .replace(/<(password|passphrase|httpHeaders)>[^\0]{0,4096}?<\/\1>/g, "")
    .replace(/(https?:\/\/|socks\w{0,2}:\/\/)[^/\s"']+@/gi, "$1")
    // A line that ends in a backslash goes on in the next.
    .split(/(?<=(?<!\\\r?)\n)/)
    .filter((line) => !secretEntry.test(line))
    .join("")

/** If the settings file at `path` holds a login, the path of a copy that does not, kept in `folder`. */
export const cleanCopy = (path: string, folder: string): string | undefined => {
  const text = settingsText(path) ?? ""
  const clean = withoutLogins(text)
  if (clean === text) return undefined
  const copy = join(folder, createHash("sha256").update(clean).digest("hex").slice(0, 16), basename(path))
  if (!existsSync(copy)) {
    const draft = `${copy}.${randomUUID()}`
    mkdirSync(dirname(copy), { recursive: true, mode: 0o700 })
    writeFileSync(draft, clean, "latin1")
    renameSync(draft, copy)
  }
  return copy
}
