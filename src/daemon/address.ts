import { rmSync } from "node:fs"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Scope from "effect/Scope"
import type { StorageFailed } from "../delegation/errors.ts"
import { recordParser, recordText } from "../delegation/Log.ts"
import { exists, onDisk, readText, replaceFile } from "../sessions/disk.ts"
import type { Home } from "../sessions/Home.ts"
import { lockOwner, releaseLock, takeLock } from "../sessions/lock.ts"
import { DaemonRunning } from "./errors.ts"

/** What `daemon.json` holds. */
const Address = Schema.Struct({ url: Schema.String, token: Schema.String, pid: Schema.Number })
export type Address = typeof Address.Type

const parse = recordParser(Address)

const fileOf = (home: Home): string => `${home.path}/daemon.json`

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
export const publishAddress = (home: Home, address: Address): Effect.Effect<string, StorageFailed, Scope.Scope> => {
  const file = fileOf(home)
  return Effect.acquireRelease(
    onDisk(file, () => replaceFile(file, `${recordText(address)}\n`)),
    () => Effect.ignore(onDisk(file, () => rmSync(file)))
  ).pipe(Effect.as(file))
}

/** A file counts only while its writer holds the lock, since anyone may have taken a dead daemon's port. */
export const liveAddress = (home: Home): Effect.Effect<Address | undefined, StorageFailed> =>
  onDisk(fileOf(home), () => {
    const address = Either.getOrUndefined(parse(readText(fileOf(home)) ?? ""))
    return address !== undefined && address.pid === lockOwner(daemonLock(home)) ? address : undefined
  })
