import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import * as Either from "effect/Either"
import { childPlace, slotNumbers } from "../delegation/Slots.ts"
import { exists, unlessGone } from "../sessions/disk.ts"
import { metaPath, readMeta } from "../sessions/Meta.ts"

// Where the notes of one session and its workers are on disk, and how they are taken out.

export const notesFile = (dir: string): string => `${dir}/memory/notes.md`

/** A session's directory, and the slots below it at any depth. */
const withSlots = (dir: string): ReadonlyArray<string> => [
  dir,
  ...slotNumbers
    .map((slot) => childPlace({ id: "", dir }, slot).dir)
    .filter(exists)
    .flatMap(withSlots)
]

/** A worker's own log has its notes. In format version 1, its row in a registry had them. */
const logWithNotes = /(\.work|^registry)\.jsonl$/
const notesField = /^(\{"v":\d+,"type":"(?:notes|worker)".*?,"notes":)("(?:[^"\\]|\\.)*")/gm

/** No line moves, so the log's owner can go on appending. */
const blank = (file: string): void => {
  const text = unlessGone(() => readFileSync(file, "latin1")) ?? ""
  const blanked = text.replace(notesField, (_, before: string, notes: string) => before + '""'.padEnd(notes.length))
  if (blanked !== text) writeFileSync(file, blanked, { encoding: "latin1", flag: "r+" })
}

/** Removes the notes of a root session and of all its workers. */
export const eraseNotes = (rootDir: string): void => {
  for (const dir of withSlots(rootDir)) {
    rmSync(notesFile(dir), { force: true })
    for (const name of unlessGone(() => readdirSync(dir)) ?? []) if (logWithNotes.test(name)) blank(`${dir}/${name}`)
  }
}

/** Removes from the slots the notes of the worker at the end of `line`, and those of its descendants. */
export const forgetNotes = (rootDir: string, line: ReadonlyArray<string>): void => {
  for (const dir of withSlots(rootDir).filter((dir) => dir !== rootDir && exists(metaPath(dir)))) {
    // A slot that is being emptied can lose the file at any moment. Notes that may be the worker's go too.
    const tenant = Either.getOrElse(
      Either.try(() => readMeta(dir).line),
      () => line
    )
    if (line.every((id, depth) => tenant[depth] === id)) rmSync(notesFile(dir), { force: true })
  }
}
