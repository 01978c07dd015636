import { existsSync, mkdirSync, realpathSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import * as Schema from "@effect/schema/Schema"
import type * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { StorageFailed } from "../delegation/errors.ts"
import { recordParser, recordText } from "../delegation/Log.ts"
import { exists, onDisk, privateFolder, readText, replaceFile } from "./disk.ts"

/** The folder that holds all state. Several processes can share one. */
export interface Home {
  /** A real path. */
  readonly path: string
  /** Makes the folder on first use. Throws when it cannot. */
  readonly prepare: () => void
  /** Marks a home from an older release with this format version, so that the older release refuses it from now on. */
  readonly markCurrent: () => void
}

const parseFormat = recordParser(Schema.Struct({}))

const realPath = (path: string): string =>
  exists(path) ? realpathSync.native(path) : join(realPath(dirname(path)), basename(path))

/** Writes nothing, so that a home from a newer release is refused untouched. */
export const openHome = (location: string): Effect.Effect<Home, StorageFailed> =>
  onDisk(location, () => {
    const path = realPath(location)
    const format = `${path}/format.json`
    const marker = readText(format)
    const checked = marker === undefined ? undefined : parseFormat(marker)
    if (checked !== undefined && Either.isLeft(checked))
      throw new StorageFailed({ path: format, reason: `it ${checked.left}` })
    const current = `${recordText({})}\n`
    let isOlder = marker !== undefined && marker !== current
    return {
      path,
      prepare: () => {
        if (existsSync(format) && existsSync(`${path}/sessions`)) return
        // The trash is made now, because a full disk is when it is needed.
        for (const folder of ["sessions", "trash"])
          mkdirSync(`${path}/${folder}`, { ...privateFolder, recursive: true })
        if (!exists(format)) replaceFile(format, current)
      },
      markCurrent: () => {
        if (isOlder) replaceFile(format, current)
        isOlder = false
      }
    }
  })

export const sessionsFolder = (home: Home): string => `${home.path}/sessions`

export const rootDir = (home: Home, id: string): string => `${sessionsFolder(home)}/${id}`

export const lockPath = (dir: string): string => `${dir}/owner`

/** One safe path segment, which no child's id can equal. */
export const isRootId = (id: string): boolean => /^(?!sub-)[a-z0-9][\w.-]{0,99}$/i.test(id)
