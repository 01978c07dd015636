import * as fs from "node:fs"
import { basename, dirname } from "node:path"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { codeOf, messageOf } from "../delegation/text.ts"
import { entryAt } from "../sandbox/paths.ts"
import { draftName } from "../sessions/drafts.ts"
import { FileFailed } from "./errors.ts"

const notAFolder = "part of the path is a file, not a folder"

export const notThere = "no such file or folder. Find the right path with glob"

const problems: Record<string, string> = {
  ENOENT: notThere,
  ENOTDIR: notAFolder,
  EEXIST: notAFolder,
  EACCES: "its permissions forbid this",
  ENOSPC: "the disk is full, and nothing was changed"
}

export const fileFailed = (path: string, error: unknown): FileFailed =>
  new FileFailed({ path, problem: problems[codeOf(error) ?? ""] ?? messageOf(error) })

/** Runs calls on the file that the model named `path`. What they throw becomes the problem that it reads. */
export const onFile = <A>(path: string, work: () => A): Effect.Effect<A, FileFailed> =>
  Effect.try({ try: work, catch: (error) => fileFailed(path, error) })

const hasProc = process.platform === "linux"

/** Opens a path that was free of links when it was checked, unless another session's command has put one in since. */
const openChecked = (real: string, flags: number): number => {
  const fd = fs.openSync(real, flags | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK)
  if (!hasProc || fs.readlinkSync(`/proc/self/fd/${fd}`).replace(/ \(deleted\)$/, "") === real) return fd
  fs.closeSync(fd)
  throw new Error("it moved while it was being opened. Try again")
}

/** Opening a FIFO can hang and a device may never end, so only plain files pass. */
export const requireFile = (entry: fs.Stats): void => {
  if (entry.isDirectory()) throw new Error("it is a folder. List it with glob")
  if (!entry.isFile()) throw new Error("it is a pipe, socket or device, not a file")
}

export const requireFolder = (real: string): void => {
  if (!fs.lstatSync(real).isDirectory()) throw new Error("it is not a folder")
}

export const requireText = (start: Buffer): void => {
  if (start.subarray(0, 8192).includes(0)) {
    throw new Error("it is binary or UTF-16, not UTF-8 text. Inspect or convert it with bash (file, xxd, iconv)")
  }
}

/** Opens a plain file to read. The caller closes it. */
export const openFile = (real: string): { readonly fd: number; readonly size: number } => {
  const entry = fs.lstatSync(real)
  requireFile(entry)
  return { fd: openChecked(real, fs.constants.O_RDONLY), size: entry.size }
}

/** Up to `length` bytes of an open file. */
export const readAt = (fd: number, position: number, length: number): Buffer => {
  const buffer = Buffer.allocUnsafe(length)
  return buffer.subarray(0, fs.readSync(fd, buffer, 0, length, position))
}

/** The nearest position at or before `index` that is not inside a UTF-8 character. */
export const startOfCharacter = (bytes: Buffer, index: number): number => {
  let at = index
  while (at > Math.max(0, index - 3) && ((bytes[at] ?? 0) & 0xc0) === 0x80) at--
  return at
}

export const maxFileBytes = 16 * 1024 * 1024

/** The whole of a text file that `tool` is about to change. */
export const loadText = (real: string, tool: string): Buffer => {
  const { fd, size } = openFile(real)
  try {
    if (size > maxFileBytes) throw new Error(`it has ${size} bytes and ${tool} takes up to ${maxFileBytes}. Use bash`)
    const file = fs.readFileSync(fd)
    requireText(file)
    return file
  } finally {
    fs.closeSync(fd)
  }
}

const replaceIn = (folder: string, name: string, content: Buffer): void => {
  const [target, draft] = [`${folder}/${name}`, `${folder}/${draftName()}`]
  const old = entryAt(target)
  if (old !== undefined) {
    requireFile(old)
    fs.accessSync(target, fs.constants.W_OK)
  }
  const fd = fs.openSync(draft, "wx", old === undefined ? 0o666 : 0o600)
  try {
    fs.writeFileSync(fd, content)
    if (old !== undefined) {
      // Only root may give a file away. Anyone else becomes its owner, as with most editors.
      Either.try(() => fs.fchownSync(fd, old.uid, old.gid))
      fs.fchmodSync(fd, old.mode)
    }
    fs.renameSync(draft, target)
  } finally {
    fs.closeSync(fd)
    fs.rmSync(draft, { force: true })
  }
}

/** Replaces a file in one step, keeping its mode, so a failure leaves the old content. Missing folders are made. */
export const replaceFile = (real: string, content: Buffer): void => {
  const folder = dirname(real)
  fs.mkdirSync(folder, { recursive: true })
  const fd = openChecked(folder, fs.constants.O_RDONLY | fs.constants.O_DIRECTORY)
  try {
    replaceIn(hasProc ? `/proc/self/fd/${fd}` : folder, basename(real), content)
  } finally {
    fs.closeSync(fd)
  }
}
