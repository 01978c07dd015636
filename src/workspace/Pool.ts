// The copies of one workspace, which all sessions and processes share, and the lock on its merges.

import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { SnapshotFailed, TurnId } from "../delegation/Workspace.ts"
import { replaceFile, unlessGone } from "../sessions/disk.ts"
import type { Home } from "../sessions/Home.ts"
import { isAlive, me } from "../sessions/lock.ts"
import type { Conflict } from "./conflicts.ts"
import { appendRecord, attempt, readRecords, remove, unless } from "./disk.ts"
import type { Site } from "./Entry.ts"
import { locked } from "./locked.ts"
import { digest } from "./mirror.ts"

/** Says that a copy is in use, and all that it takes to save its change should its holder die. */
export interface Lease {
  readonly holder: string
  readonly turn: TurnId
  /** The user's own checkout, whose store has the copy's objects. */
  readonly origin: Site
  /** The copy. */
  readonly site: Site
  /** The commits that it began with. Without them, none that it makes is kept. */
  readonly tips?: ReadonlyArray<string> | undefined
  /** The length of its manifest when it last matched its parent. Absent while there is nothing in it to save. */
  readonly base?: number | undefined
  readonly conflicts: ReadonlyArray<Conflict>
}

const poolsIn = (home: Home): string => `${home.path}/copies`

const listed = (folder: string): Array<string> => (existsSync(folder) && unlessGone(() => readdirSync(folder))) || []

export const writeLease = (slot: string, lease: Lease): void => replaceFile(`${slot}.json`, JSON.stringify(lease))

/** The last whole record counts. Renaming a file over the lease would make ext4 write it to the disk each time. */
export const amendLease = (slot: string, lease: Lease): void => appendRecord(`${slot}.json`, lease)

const leaseOf = (slot: string): Array<Lease> => readRecords(`${slot}.json`).slice(-1) as Array<Lease>

/** False once another process has found its holder gone and saved its change, as of a node that was frozen. */
export const hasLease = (slot: string, { holder, turn, origin }: Lease): boolean =>
  leaseOf(slot).some(
    (found) =>
      found.holder === holder && found.origin.store === origin.store && found.turn.line.join() === turn.line.join()
  )

export const endLease = (slot: string): void => rmSync(`${slot}.json`, { force: true })

/** A slot is a numbered folder with one copy in it. */
export class Pool {
  private readonly folder: string
  /** Names the site of a merge for as long as it is being written. */
  readonly merging: string

  private constructor(folder: string) {
    this.folder = folder
    this.merging = `${folder}/merging`
  }

  static of(home: Home, workspace: string): Pool {
    return new Pool(`${poolsIn(home)}/${digest(workspace)}`)
  }

  /** Hold it to merge, to take a slot, and to deal with what a dead process left. */
  locked<A, E>(work: Effect.Effect<A, E>): Effect.Effect<A, E | SnapshotFailed> {
    const prepare = () => mkdirSync(this.folder, { recursive: true, mode: 0o700 })
    return locked(`${this.folder}.lock`, prepare, work)
  }

  /** The lowest slot that is free, so that few are ever made. */
  freeSlot(): string {
    let slot = 1
    while (existsSync(`${this.folder}/${slot}.json`)) slot++
    return `${this.folder}/${slot}`
  }

  private leases(): Array<readonly [slot: string, lease: Lease]> {
    return listed(this.folder)
      .flatMap((name) => (name.endsWith(".json") ? `${this.folder}/${name.slice(0, -".json".length)}` : []))
      .flatMap((slot) => leaseOf(slot).map((lease) => [slot, lease] as const))
  }

  /** Those whose holders have died. */
  abandoned(): Array<readonly [slot: string, lease: Lease]> {
    return this.leases().filter(([, { holder }]) => holder !== me && !isAlive(holder))
  }

  /** The copies stay for as long as the session with this site exists. */
  addUser({ store }: Site): void {
    mkdirSync(`${this.folder}/users`, { recursive: true })
    unless(["EEXIST"], () => symlinkSync(store, `${this.folder}/users/${digest(store)}`))
  }

  private isUsed(): boolean {
    return listed(`${this.folder}/users`).some((name) => {
      const link = `${this.folder}/users/${name}`
      if (existsSync(link)) return true
      rmSync(link, { force: true })
      return false
    })
  }

  /** Deletes the copies of each workspace once every session that used them has been deleted. */
  static readonly sweep = Effect.fnUntraced(function* (home: Home) {
    for (const name of (yield* attempt(() => listed(poolsIn(home)))).filter((name) => !name.includes("."))) {
      const pool = new Pool(`${poolsIn(home)}/${name}`)
      const isUsed = attempt(() => pool.isUsed())
      yield* pool.locked(Effect.unlessEffect(remove(pool.folder), isUsed))
    }
  })
}
