import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Session } from "../delegation/SessionHost.ts"
import { type Copies, type Merged, SnapshotFailed, type TurnId } from "../delegation/Workspace.ts"
import { canOverlay } from "../sandbox/Enforcer.ts"
import { fenceOf } from "../sandbox/Fence.ts"
import { isFenced } from "../sandbox/Policy.ts"
import type { Loan } from "../sandbox/privateCopy.ts"
import type { Sandbox } from "../sandbox/Sandbox.ts"
import { canRedirect } from "../sandbox/zones.ts"
import type { Home } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import { attempt } from "../workspace/disk.ts"
import { type Held, isWaiting, readHeld, recordsOf, saveHeld, summaryOf } from "../workspace/Held.ts"
import { type Landing, land } from "../workspace/land.ts"
import { openCopy, recoverPool } from "../workspace/openCopy.ts"
import { Pool } from "../workspace/Pool.ts"
import type { FencedSnapshots } from "./changes.ts"

const nothing: Merged = { status: "nothing", conflicts: [], files: [] }

const unreadable = (file: string) =>
  new SnapshotFailed({
    problem: `The record of the held change, ${file}, is missing or damaged`,
    fix: "Restore that file, or delegate the job again"
  })

const noPlace = new SnapshotFailed({
  problem: "The workspace is only a part of its repository, and without bubblewrap a copy cannot stand in its place",
  fix: 'Delegate with isolation "none", or have the user start at the top of the repository'
})

/** The bundled host's private copies: which session is shown which, and under whose fence a change is merged. */
export const makeCopies = (
  fenced: FencedSnapshots,
  home: Home,
  sandbox: Sandbox["Type"],
  metaOf: (session: Session) => Effect.Effect<Meta, SnapshotFailed>
): Copies => {
  const { snapshots } = fenced
  const bubblewrap = Effect.map(
    Effect.option(sandbox.enforcer),
    Option.filter(({ name }) => name === "bubblewrap")
  )

  /** By the paths that were lent. Trying takes a run of bubblewrap. */
  const lendable = new Set<string>()
  const canLend = Effect.fnUntraced(function* (loans: ReadonlyArray<Loan>) {
    const [enforcer, key] = [yield* bubblewrap, loans.map(({ path }) => path).join("\0")]
    const overlays = loans.flatMap((loan) => (loan.layers.length > 0 ? [{ ...loan, access: "write" as const }] : []))
    const works = lendable.has(key) || (Option.isSome(enforcer) && (yield* canOverlay(enforcer.value, overlays)))
    if (works) lendable.add(key)
    return works
  })

  const landingIn = Effect.fnUntraced(function* (session: Session, by: ReadonlyArray<TurnId>) {
    const meta = yield* metaOf(session)
    const landing: Landing = { parent: yield* fenced.siteOf(meta), mayWrite: yield* fenced.writable(meta, fenceOf), by }
    return landing
  })

  return {
    open: Effect.fnUntraced(function* (session, child, turn) {
      const meta = yield* metaOf(session)
      const [origin, above] = [yield* fenced.originOf(meta), fenced.copyOf(meta)]
      // Under a fence the file tools follow the copy themselves, and no command runs without bubblewrap.
      const isBound = above?.view.isBound ?? (canRedirect && (isFenced(child) || Option.isSome(yield* bubblewrap)))
      if (!isBound && (origin.repository?.top ?? origin.workspace) !== origin.workspace) return yield* noPlace
      const pool = Pool.of(home, meta.workspace)
      const copy = yield* openCopy(snapshots, pool, {
        origin,
        parent: above?.working.site() ?? origin,
        loans: above?.view.loans ?? [],
        canLend: isBound ? canLend : () => Effect.succeed(false),
        home: home.path,
        turn,
        isBound,
        keepsCommits: session.tier !== "read-only"
      })
      yield* fenced.enter(meta.root, turn.line, copy)
      const { working, ready } = copy
      return {
        workspace: isBound ? meta.workspace : working.site().workspace,
        update: Effect.zipRight(ready, working.update),
        merge: ({ exact, by }) => Effect.zipRight(ready, working.merge(pool, landingIn(session, by), exact)),
        hold: Effect.zipRight(ready, working.hold)
      }
    }),

    apply: Effect.fnUntraced(function* (caller, { line }, by) {
      const meta = yield* metaOf(caller)
      const origin = yield* fenced.originOf(meta)
      const held = yield* attempt(() => readHeld(origin, line))
      if (held === undefined) return yield* unreadable(`${recordsOf(origin.store, line)}/change.json`)
      if (!isWaiting(held)) return summaryOf(held)
      const landed = yield* land(snapshots, Pool.of(home, meta.workspace), held, yield* landingIn(caller, by))
      const conflicts = typeof landed === "string" ? [] : landed
      const outcome: Held = { ...held, status: landed === "merged" ? "applied" : "conflict", conflicts }
      yield* attempt(() => saveHeld(origin, line, outcome))
      return summaryOf(outcome)
    }),

    reclaim: Effect.fnUntraced(function* (root, { line, turn }) {
      const meta = yield* metaOf(root)
      const origin = yield* fenced.originOf(meta)
      yield* recoverPool(snapshots, Pool.of(home, meta.workspace))
      const held = yield* attempt(() => readHeld(origin, line))
      return held !== undefined && (held.turn === turn || isWaiting(held)) ? summaryOf(held) : nothing
    })
  }
}
