import { mkdirSync, rmSync } from "node:fs"
import { hostname } from "node:os"
import { dirname } from "node:path"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Scope from "effect/Scope"
import type { StorageFailed } from "../delegation/errors.ts"
import { recordParser, recordText } from "../delegation/Log.ts"
import { exists, onDisk, privateFolder, readText, replaceFile } from "../sessions/disk.ts"
import type { Home } from "../sessions/Home.ts"
import { lockOwner, releaseLock, takeLock } from "../sessions/lock.ts"
import { DaemonRunning } from "./errors.ts"

/** What `daemon.json` holds, or the file of a node. That names its `machine` if no other can reach the `url`. */
const Address = Schema.Struct({
  url: Schema.String,
  token: Schema.String,
  pid: Schema.Number,
  machine: Schema.optional(Schema.String)
})
export type Address = typeof Address.Type

const parse = recordParser(Address)

const fileOf = (home: Home, node?: string): string =>
  node === undefined ? `${home.path}/daemon.json` : `${home.path}/nodes/${node.replaceAll(":", "_")}.json`

export const daemonLock = (home: Home): string => `${home.path}/daemon.lock`

const takeOver = Effect.fnUntraced(function* (home: Home) {
  const locked = yield* onDisk(home.path, () => {
    home.prepare()
    return takeLock(daemonLock(home))
  })
  if (locked._tag === "Held") return yield* new DaemonRunning({ home: home.path, pid: locked.pid })
  if (!(yield* onDisk(home.path, () => exists(fileOf(home))))) return
  yield* onDisk(home.path, () => rmSync(fileOf(home)))
  yield* Effect.logWarning(
    "daemon recovering: the last one did not stop cleanly. Each session is mended when it is next opened"
  )
})

/** Makes this process the home's one daemon until the scope closes. */
export const claimHome = (home: Home): Effect.Effect<void, DaemonRunning | StorageFailed, Scope.Scope> =>
  Effect.acquireRelease(takeOver(home), () => Effect.ignore(onDisk(home.path, () => releaseLock(daemonLock(home)))))

/** Keeps the address in a private file until the scope closes, and returns the file's path. */
export const publishAddress = (
  home: Home,
  address: Address,
  node?: string
): Effect.Effect<string, StorageFailed, Scope.Scope> => {
  const file = fileOf(home, node)
  return Effect.acquireRelease(
    onDisk(file, () => {
      mkdirSync(dirname(file), { ...privateFolder, recursive: true })
      replaceFile(file, `${recordText(address)}\n`)
    }),
    () => Effect.ignore(onDisk(file, () => rmSync(file)))
  ).pipe(Effect.as(file))
}

/** A file counts only while its writer holds the lock, since anyone may have taken a dead daemon's port. */
export const liveAddress = (home: Home): Effect.Effect<Address | undefined, StorageFailed> =>
  onDisk(fileOf(home), () => {
    const address = Either.getOrUndefined(parse(readText(fileOf(home)) ?? ""))
    return address !== undefined && address.pid === lockOwner(daemonLock(home)) ? address : undefined
  })

/** Nothing if this machine cannot reach it. */
export const nodeAddress = (home: Home, node: string): Effect.Effect<Address | undefined, StorageFailed> =>
  onDisk(fileOf(home, node), () => {
    const address = Either.getOrUndefined(parse(readText(fileOf(home, node)) ?? ""))
    return (address?.machine ?? hostname()) === hostname() ? address : undefined
  })
