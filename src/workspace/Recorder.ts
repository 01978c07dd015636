import { randomUUID } from "node:crypto"
import { existsSync, rmSync, writeFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { SnapshotFailed } from "../delegation/Workspace.ts"
import { isDeadDraft } from "../sessions/drafts.ts"
import { isAlive, me } from "../sessions/lock.ts"
import { write, writeWhole } from "./apply.ts"
import { markOf, silentSince } from "./deathwatch.ts"
import { attempt, inPlace, inSlices, moved, namesIn, statAt, unless, unreadable } from "./disk.ts"
import { type Change, differs, entryOf, type Site } from "./Entry.ts"
import { packedRefsFor } from "./history.ts"
import { Manifest, unstamped } from "./Manifest.ts"
import { reversed } from "./merge.ts"
import { captureNow, maxFileBytes, mebibyte } from "./objects.ts"
import { absolute, byPath, foldersAbove, parentOf, toText } from "./paths.ts"
import { addStep, type Command, keyOf, readOpen, type Step, stepOf, updateOpen } from "./Steps.ts"
import { type Found, ignoreIt, scan } from "./scan.ts"

const tooLarge = (path: string): SnapshotFailed =>
  new SnapshotFailed({
    problem: `Nothing was run, because ${JSON.stringify(toText(path))} is over the ${maxFileBytes / mebibyte} MiB that a snapshot keeps of one file`,
    fix: ignoreIt("it")
  })

/** Holds what changed between a kill and the next use, in case that hides something which the killed command did. */
const afterKill = keyOf({ line: [], turn: 0 })

/**
 * Records the steps of one root session. Run one operation at a time, with the store locked, and `recover` first.
 * Each writes down what it is about to do, so that a kill at any moment leaves enough for `recover` to finish it.
 */
export class Recorder {
  private cached: Manifest | undefined
  /** The changes so far of each command that is running in this process. */
  private readonly running = new Map<string, Array<ReadonlyArray<Change>>>()

  /** Takes a snapshot. What it finds is the work of the commands that are running, or of nobody. */
  readonly look = Effect.fnUntraced(function* (this: Recorder, site: Site) {
    const { commands } = yield* attempt(() => readOpen(site))
    yield* this.snapshot(site, (changes) => [stepOf(commands, changes)])
    const manifest = yield* attempt(() => this.manifest(site))
    const left = manifest.unkept().filter(([, { kind }]) => manifest.hasNewRules || kind === "oversize")
    const paths = left.map(([path]) => path)
    const found = yield* scan(site, manifest, paths, true)
    yield* attempt(() => manifest.update(found))
    manifest.hasNewRules = false
    return manifest
  })

  /** Takes the snapshot before a command, which must have every file that is not ignored. */
  prepare(site: Site): Effect.Effect<Manifest, SnapshotFailed> {
    return Effect.tap(this.look(site), (manifest) => {
      const [path] = manifest.unkept().find(([, { kind }]) => kind === "oversize") ?? []
      return path === undefined ? Effect.void : tooLarge(path)
    })
  }

  /** From now on, what changes counts for `turns`. */
  begin(site: Site, turns: ReadonlyArray<string>): Effect.Effect<Command, SnapshotFailed> {
    return attempt(() => {
      const command: Command = { id: randomUUID(), holder: me, turns }
      updateOpen(site, ({ commands }) => ({ commands: [...commands, command] }))
      this.running.set(command.id, [])
      return command
    })
  }

  /** Takes the snapshot after a command, and gives the changes of each of its steps. */
  end(site: Site, { id }: Command): Effect.Effect<ReadonlyArray<ReadonlyArray<Change>>, SnapshotFailed> {
    const steps = this.running.get(id) ?? []
    return attempt(() => readOpen(site)).pipe(
      Effect.flatMap(({ commands }) => this.close(site, commands, [id], Infinity)),
      Effect.as(steps)
    )
  }

  /** Leaves the snapshot after a command to the next use. */
  abandon(site: Site, { id }: Command): Effect.Effect<void> {
    this.running.delete(id)
    return Effect.ignore(attempt(() => writeFileSync(markOf(site, id), "")))
  }

  /** Keeps one file as it is, before it is written. */
  beginWrite(site: Site, turns: ReadonlyArray<string>, file: string): Effect.Effect<void, SnapshotFailed> {
    return attempt(() => {
      const before = captureNow(site, file)
      if (before?.kind === "oversize") throw tooLarge(file)
      const made = foldersAbove(file).filter((folder) => statAt(absolute(site, folder)) === undefined)
      updateOpen(site, () => ({
        write: { turns, changes: [...made.map((path) => ({ path })), { path: file, before }] }
      }))
    })
  }

  endWrite(site: Site): Effect.Effect<void, SnapshotFailed> {
    return attempt(() => {
      const { write } = readOpen(site)
      if (write === undefined) return
      const changes = write.changes.map((change) => ({ ...change, after: captureNow(site, change.path) }))
      this.addOwn(site, { ...write, changes: changes.filter(differs) })
      updateOpen(site, () => ({ write: undefined }))
    })
  }

  /** Writes an undo or a merge, all or nothing. Gives the paths at which an edit came first and stopped a merge. */
  carryOut(site: Site, decided: Step): Effect.Effect<ReadonlyArray<string>, SnapshotFailed> {
    const { changes, merges } = decided
    const forget = attempt(() => updateOpen(site, () => ({ decided: undefined })))
    const takeBack = Effect.zipRight(write(site, reversed(changes)), forget)
    const writing = merges === undefined ? Effect.as(write(site, changes), []) : writeWhole(site, changes)
    return attempt(() => updateOpen(site, () => ({ decided }))).pipe(
      Effect.zipRight(Effect.tapError(writing, () => takeBack)),
      Effect.tap((clashes) => attempt(() => clashes.length === 0 && this.addOwn(site, decided))),
      Effect.zipLeft(forget),
      Effect.uninterruptible
    )
  }

  /** Finishes what a kill cut short. Only if `mayWrite` does that include an undo or a merge, which is then returned. */
  readonly recover = Effect.fnUntraced(function* (this: Recorder, site: Site, mayWrite: boolean) {
    const { commands, write, decided } = yield* attempt(() => readOpen(site))
    if (write !== undefined) yield* Effect.zipRight(removeDrafts(site, write), this.endWrite(site))
    if (decided !== undefined && mayWrite)
      yield* Effect.zipRight(removeDrafts(site, decided), this.carryOut(site, decided))
    const isOver = ({ id, holder }: Command): boolean => existsSync(markOf(site, id)) || !isAlive(holder)
    const over = commands.filter(isOver)
    if (over.length > 0) {
      const since = yield* attempt(() => Math.max(...commands.map(({ id }) => silentSince(site, id))))
      const ids = over.map(({ id }) => id)
      yield* this.close(site, commands, ids, since)
    }
    return mayWrite ? decided : undefined
  })

  private close(site: Site, running: ReadonlyArray<Command>, ids: ReadonlyArray<string>, silentSince: number) {
    const isLater = ({ path, after }: Change): boolean =>
      silentSince < Infinity &&
      after !== undefined &&
      after.kind !== "folder" &&
      (statAt(absolute(site, path))?.ctimeMs ?? 0) > silentSince
    const stepsOf = (changes: ReadonlyArray<Change>): ReadonlyArray<Step> => [
      stepOf(
        running,
        changes.filter((change) => !isLater(change))
      ),
      { turns: [afterKill], changes: changes.filter(isLater) }
    ]
    const forget = attempt(() => {
      updateOpen(site, () => ({ commands: running.filter(({ id }) => !ids.includes(id)) }))
      for (const id of ids) this.running.delete(id)
    })
    return Effect.zipRight(this.snapshot(site, stepsOf), forget)
  }

  manifest(site: Site): Manifest {
    if (!this.cached?.isCurrent) this.cached = new Manifest(site)
    return this.cached
  }

  private readonly snapshot = Effect.fnUntraced(function* (
    this: Recorder,
    site: Site,
    stepsOf: (changes: ReadonlyArray<Change>) => ReadonlyArray<Step>
  ) {
    const manifest = yield* attempt(() => this.manifest(site))
    const found = yield* scan(site, manifest, yield* manifest.suspects(site))
    yield* attempt(() => {
      const changes = manifest.entries.size === 0 ? [] : changesIn(manifest, found)
      for (const step of stepsOf(changes)) addStep(site, step)
      for (const steps of this.running.values()) steps.push(changes)
      manifest.update(found)
      if (changes.some(({ path }) => /(^|\/)(\.gitignore|info\/exclude)$/.test(path))) manifest.hasNewRules = true
    })
  })

  /** Adds a step that we made ourselves, and keeps the commands that are running from being taken for its maker. */
  private addOwn(site: Site, step: Step): void {
    const { commands } = readOpen(site)
    if (commands.length === 0) return addStep(site, step)
    const manifest = this.manifest(site)
    const found: Found = new Map()
    const earlier: Array<Change> = []
    for (const { path, before, after } of step.changes.toSorted(byPath)) {
      if ((found.get(parentOf(path)) ?? manifest.entries.get(parentOf(path)))?.kind !== "folder" && after) continue
      const known = entryOf(manifest.entries.get(path))
      if (differs({ path, before: known, after })) earlier.push({ path, before: known, after: before })
      found.set(path, after && unstamped(after))
    }
    addStep(site, stepOf(commands, earlier.filter(differs)))
    for (const steps of this.running.values()) steps.push(earlier.filter(differs))
    addStep(site, step)
    manifest.update(found)
  }
}

/** Left in place, half a file would pass for the user's own, or in a copy for a part of its worker's change. */
const removeDrafts = (site: Site, { changes }: Step): Effect.Effect<void, SnapshotFailed> =>
  inSlices(new Set(changes.map(({ path }) => absolute(site, parentOf(path)))), (folder) => {
    for (const name of namesIn(folder).filter(isDeadDraft))
      unless([...moved, ...unreadable], () => inPlace(`${folder}/${name}`, (draft) => rmSync(draft)))
  })

const changesIn = ({ entries }: Manifest, found: Found): ReadonlyArray<Change> => {
  const changeAt = (path: string): Change => {
    const before = entryOf(entries.get(path))
    return { path, before, after: found.has(path) ? entryOf(found.get(path)) : before }
  }
  const changes = Array.from(found.keys(), changeAt).filter(differs)
  const context = Array.from(packedRefsFor(changes), changeAt).filter((change) => change.before && !differs(change))
  return [...changes, ...context]
}
