import { hash } from "node:crypto"
import {
  appendFileSync,
  closeSync,
  mkdirSync,
  openSync,
  readSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync
} from "node:fs"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { decodeText, readSmallFile } from "../config/files.ts"
import { StorageFailed } from "../delegation/errors.ts"
import { boundary, clip } from "../delegation/text.ts"
import { listSessions } from "../sessions/browse.ts"
import { exists, onDisk, privateFile, privateFolder, readText, replaceFile } from "../sessions/disk.ts"
import { type Home, isRootId, rootDir } from "../sessions/Home.ts"
import { type Meta, metaPath, metaText, readMeta } from "../sessions/Meta.ts"
import { eraseNotes, notesFile } from "./notes.ts"
import { withoutSecrets } from "./secrets.ts"

// A workspace's memory is the user's own file, and the notes of its root sessions. Those are kept nowhere but in the
// session, so they go when it does. An index lists the sessions in the order in which they wrote.

const shownBytes = 2000
const ownLimit = 32_000
const maxOwnBytes = 16 * 2 ** 20
/** How much of the index a turn looks at: about 400 entries. */
const indexBytes = 8192

/** Which memory a session has: its workspace's, of which each tenant has a separate one. No path holds a NUL. */
export const memoryKey = ({ workspace, tenant }: Pick<Meta, "workspace" | "tenant">): string =>
  tenant === undefined ? workspace : `${workspace}\0${tenant}`

const stemOf = (home: Home, key: string): string => `${home.path}/memory/${hash("sha256", key).slice(0, 16)}`

export const ownFile = (home: Home, key: string): string => `${stemOf(home, key)}.md`

const indexFile = (home: Home, key: string): string => `${stemOf(home, key)}.sessions`

const linesOf = (text: string): Array<string> => text.split(/\r?\n/).filter((line) => line.trim() !== "")

const textOf = (lines: ReadonlyArray<string>): string => lines.map((line) => `${line}\n`).join("")

const addTo = (file: string, lines: ReadonlyArray<string>): void => {
  if (!exists(dirname(file))) mkdirSync(dirname(file), { ...privateFolder, recursive: true })
  appendFileSync(file, textOf(lines), privateFile)
}

const readOwn = (path: string): Buffer =>
  Either.getOrThrowWith(
    readSmallFile(path, maxOwnBytes),
    (problem) => new StorageFailed({ path, reason: `${problem}. Save your notes there as a short UTF-8 text file.` })
  )

const sizeOf = (file: string): number => statSync(file, { throwIfNoEntry: false })?.size ?? 0

/** The whole lines among a file's last `bytes`, as it was when it had the size `upTo`, if a line still ends there. */
const lastLines = (file: string, bytes: number, upTo = Infinity): Array<string> => {
  const size = Math.min(sizeOf(file), upTo)
  if (size === 0) return []
  const end = Buffer.allocUnsafe(Math.min(size, bytes))
  const fd = openSync(file, "r")
  try {
    const text = decodeText(end.subarray(0, readSync(fd, end, 0, end.length, size - end.length)))
    if (size === upTo && !text.endsWith("\n")) return lastLines(file, bytes)
    return linesOf(size > bytes ? text.slice(text.indexOf("\n") + 1) : text)
  } finally {
    closeSync(fd)
  }
}

/** An id can be used again in another workspace, once its session is deleted. */
const worksIn = (dir: string, key: string): boolean =>
  Either.getOrUndefined(Either.try(() => memoryKey(readMeta(dir)))) === key

/** Every root session of a workspace, least recently active first. It reads them all, so it is not for each turn. */
const sessionsOf = (home: Home, key: string): Effect.Effect<ReadonlyArray<string>, StorageFailed> =>
  Effect.map(listSessions(home), (all) =>
    all
      .map(({ id }) => id)
      .filter((id) => worksIn(rootDir(home, id), key))
      .reverse()
  )

/**
 * Version 0.1.0 had no index, and copied each session's notes into the user's file. This gives the lines that a
 * session wrote back to it, once. The rest count as the user's, and a note that the user had removed stays removed.
 */
export const separateNotes = (home: Home, key: string): Effect.Effect<void, StorageFailed> => {
  const [own, index] = [ownFile(home, key), indexFile(home, key)]
  const separate = (ids: ReadonlyArray<string>): void => {
    // As Latin-1, which gives back each byte of the lines that stay.
    const lines = readOwn(own)
      .toString("latin1")
      .split(/(?<=\n)/)
    const noteIn = (line: string): string => decodeText(Buffer.from(line, "latin1")).trim()
    const present = new Set(lines.map(noteIn))
    const noted = new Set<string>()
    const authors = ids.filter((id) => {
      const file = notesFile(rootDir(home, id))
      const written = linesOf(readText(file) ?? "")
      const kept = written.filter((line) => present.has(line.trim()))
      if (kept.length > 0 && kept.length < written.length) replaceFile(file, textOf(kept))
      for (const line of kept) noted.add(line.trim())
      return kept.length > 0
    })
    addTo(index, authors)
    const rest = lines.filter((line) => !noted.has(noteIn(line)))
    if (noted.size > 0) replaceFile(realpathSync(own), Buffer.from(rest.join(""), "latin1"))
  }
  return Effect.flatMap(
    onDisk(own, () => exists(own) && !exists(index)),
    (isMixed) =>
      isMixed ? Effect.flatMap(sessionsOf(home, key), (ids) => onDisk(own, () => separate(ids))) : Effect.void
  )
}

/** `separateNotes` for a session that is about to be deleted, after which its lines could not be told from the user's. */
export const claimNotes = (home: Home, id: string): Effect.Effect<void, StorageFailed> =>
  Effect.flatMap(
    onDisk(home.path, () => readMeta(rootDir(home, id))),
    (session) => separateNotes(home, memoryKey(session))
  )

/** Notes go to the session's own `memory/`, and a root's thereby join the workspace's memory. */
export const keepNotes = (home: Home, session: Meta, notes: string): Effect.Effect<void, StorageFailed> =>
  onDisk(session.dir, () => {
    if (session.depth === 0) addTo(indexFile(home, memoryKey(session)), [session.id])
    // Says whose notes the slot holds, for when that worker is deleted.
    else replaceFile(metaPath(session.dir), metaText(session))
    addTo(notesFile(session.dir), [notes])
  })

/** What the user wrote, whole. */
export const ownNotes = (home: Home, key: string): Effect.Effect<string, StorageFailed> => {
  const path = ownFile(home, key)
  return onDisk(path, () => (exists(path) ? decodeText(readOwn(path)).trim() : ""))
}

/** People add to a file at either end, so it is the middle that goes. */
const fitted = (own: string): string =>
  own.length <= ownLimit
    ? own
    : `${clip(own, ownLimit / 2)}\n(Too long: the middle is left out.)\n${own.slice(boundary(own, own.length - ownLimit / 2))}`

/** A session, and the size of its notes. */
type Source = readonly [id: string, size: number]

/** The sessions' latest lines, each once, oldest first, and where they came from. */
const latestNotes = (home: Home, key: string, among: ReadonlyArray<Source>) => {
  const sources: Array<Source> = []
  const shown = new Set<string>()
  let room = shownBytes
  for (const [id, size] of among) {
    const dir = rootDir(home, id)
    const lines = isRootId(id) ? lastLines(notesFile(dir), 2 * shownBytes, size) : []
    if (lines.length === 0 || !worksIn(dir, key)) continue
    sources.push([id, Math.min(size, sizeOf(notesFile(dir)))])
    for (const line of lines.reverse()) {
      if (shown.has(line)) continue
      room -= Buffer.byteLength(line) + 1
      if (room < 0 && shown.size > 0) break
      shown.add(line)
    }
    if (room < 0) break
  }
  // Version 0.1.0 stored notes unfiltered.
  return { sources, notes: withoutSecrets([...shown].reverse().join("\n"), []) }
}

/** Longer than a provider keeps a prompt in its cache. */
const heldMillis = 3_600_000

/**
 * A new note would change the instructions, and a root would pay for its whole history again. So it is shown the same
 * notes until it has been idle for an hour. Only their places are stored, and a note that is deleted goes at once.
 */
const heldNotes = (home: Home, key: string, dir: string): string => {
  const file = `${dir}/recalled`
  const isHeld = Date.now() - (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) < heldMillis
  const entries = new Set(
    isHeld ? linesOf(readText(file) ?? "") : lastLines(indexFile(home, key), indexBytes).reverse()
  )
  const among = [...entries].map((entry): Source => {
    const [id = "", size] = entry.split(" ")
    return [id, Number(size) || Infinity]
  })
  const { sources, notes } = latestNotes(home, key, among)
  writeFileSync(file, textOf(sources.map((source) => source.join(" "))), privateFile)
  return notes
}

export interface Recalled {
  readonly own: string
  readonly learned: string
}

export const nothingRecalled: Recalled = { own: "", learned: "" }

/** What a turn is shown. Memory that cannot be read never fails a turn. */
export const recall: (home: Home, root: Meta) => Effect.Effect<Recalled> = Effect.fnUntraced(function* (home, root) {
  const key = memoryKey(root)
  const orNone = Effect.catchAll((error: StorageFailed) => Effect.as(Effect.logWarning(error.message), ""))
  yield* orNone(separateNotes(home, key))
  return {
    own: fitted(yield* orNone(ownNotes(home, key))),
    learned: yield* orNone(onDisk(home.path, () => heldNotes(home, key, root.dir)))
  }
})

export interface SessionNotes {
  readonly session_id: string
  readonly notes: string
}

/** All that the root sessions of a workspace have noted, oldest first. */
export const sessionNotes = (home: Home, key: string): Effect.Effect<ReadonlyArray<SessionNotes>, StorageFailed> =>
  Effect.flatMap(sessionsOf(home, key), (ids) =>
    onDisk(home.path, () =>
      ids
        .map((id) => ({ session_id: id, notes: readText(notesFile(rootDir(home, id)))?.trim() ?? "" }))
        .filter(({ notes }) => notes !== "")
    )
  )

/** Removes every note on a workspace: the user's, its sessions' and their workers'. */
export const clearMemory = (home: Home, key: string): Effect.Effect<void, StorageFailed> =>
  Effect.flatMap(sessionsOf(home, key), (ids) =>
    onDisk(home.path, () => {
      for (const id of ids) eraseNotes(rootDir(home, id))
      for (const file of [ownFile, indexFile]) rmSync(file(home, key), { force: true })
    }).pipe(Effect.zipRight(Effect.forEach(ids, (id) => home.shared?.eraseNotes(id) ?? Effect.void, { discard: true })))
  )
