import { existsSync, mkdirSync, realpathSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import * as Schema from "@effect/schema/Schema"
import type * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { StorageFailed } from "../delegation/errors.ts"
import { recordParser, recordText } from "../delegation/Log.ts"
import type { Store } from "../delegation/WorkerStore.ts"
import { exists, onDisk, privateFolder, readText, replaceFile } from "./disk.ts"

/** What a cluster keeps in its database and not in its home: the logs of sessions, and who owns each. */
export interface Shared {
  readonly store: Store
  /** The address of the node that has a session open. */
  readonly ownerOf: (id: string) => Effect.Effect<string | undefined, StorageFailed>
  /** The addresses of the live nodes. */
  readonly nodes: Effect.Effect<ReadonlyArray<string>, StorageFailed>
  readonly drop: (dir: string) => Effect.Effect<void, StorageFailed>
  readonly eraseNotes: (id: string) => Effect.Effect<void, StorageFailed>
}

/** The folder that holds all state. Several processes can share one. */
export interface Home {
  /** A real path. */
  readonly path: string
  /** Makes the folder on first use. Throws when it cannot. */
  readonly prepare: () => void
  /** Marks a home from an older release with this format version, so that the older release refuses it from now on. */
  readonly markCurrent: () => void
  readonly shared?: Shared | undefined
}

const parseFormat = recordParser(Schema.Struct({}))

const realPath = (path: string): string =>
  exists(path) ? realpathSync.native(path) : join(realPath(dirname(path)), basename(path))

/** A file that only a cluster's home has. */
export const clusterMark = (location: string): string => `${location}/cluster.id`

const ofCluster = "it is a cluster's home. Send tasks to a node, or set SUBAGENT_HOME to another folder."

/** Writes nothing, so that a home from a newer release is refused untouched. */
export const openHome = (location: string, shared?: Shared): Effect.Effect<Home, StorageFailed> =>
  onDisk(location, () => {
    const path = realPath(location)
    if (shared === undefined && exists(clusterMark(path))) throw new StorageFailed({ path, reason: ofCluster })
    const format = `${path}/format.json`
    const marker = readText(format)
    const checked = marker === undefined ? undefined : parseFormat(marker)
    if (checked !== undefined && Either.isLeft(checked))
      throw new StorageFailed({ path: format, reason: `it ${checked.left}` })
    const current = `${recordText({})}\n`
    let isOlder = marker !== undefined && marker !== current
    return {
      path,
      shared,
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
