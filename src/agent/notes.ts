import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { childPlace, slotNumbers } from "../delegation/Slots.ts"
import { exists, privateFile, unlessGone } from "../sessions/disk.ts"
import { pathOf } from "../sessions/fileStore.ts"
import { metaPath, readMeta } from "../sessions/Meta.ts"
import { registryId } from "../workers/Registry.ts"

// Where the notes of one session and its workers are on disk, and how they are taken out.

export const notesFile = (dir: string): string => `${dir}/memory/notes.md`

const marker = (dir: string): string => `${dir}/forgotten`

/** The worker in this slot has been deleted, so a reflection that is still under way must keep nothing. */
export const isForgotten = (dir: string): boolean => exists(marker(dir))

const slotsOf = (dir: string): ReadonlyArray<string> =>
  slotNumbers.map((slot) => childPlace({ id: "", dir }, slot).dir).filter((slot) => exists(metaPath(slot)))

/** Writes spaces over the notes in a registry's rows. No line moves, so its owner can go on appending. */
const blankRows = (dir: string, workerId?: string): void => {
  const file = pathOf(registryId(dir))
  const text = unlessGone(() => readFileSync(file, "latin1")) ?? ""
  const blanked = text
    .split("\n")
    .map((row) =>
      workerId === undefined || row.includes(`"id":"${workerId}"`)
        ? row.replace(/,"notes":"(?:[^"\\]|\\.)*"/, (field) => " ".repeat(field.length))
        : row
    )
    .join("\n")
  if (blanked !== text) writeFileSync(file, blanked, { encoding: "latin1", flag: "r+" })
}

/** Removes the notes of a session and of all its workers. */
export const eraseNotes = (dir: string): void => {
  rmSync(notesFile(dir), { force: true })
  blankRows(dir)
  slotsOf(dir).forEach(eraseNotes)
}

const markForgotten = (dir: string): void => {
  writeFileSync(marker(dir), "", privateFile)
  slotsOf(dir).forEach(markForgotten)
}

/** Removes the notes of the worker that `line` leads to from the session in `dir`, and those of its descendants. */
export const forgetNotes = (dir: string, [id, ...below]: ReadonlyArray<string>): void => {
  // A retained worker has run in several slots.
  for (const slot of slotsOf(dir).filter((slot) => readMeta(slot).line.at(-1) === id)) {
    if (below.length > 0) forgetNotes(slot, below)
    else {
      markForgotten(slot)
      eraseNotes(slot)
    }
  }
  if (below.length === 0) blankRows(dir, id)
}
