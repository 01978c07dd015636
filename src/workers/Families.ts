import * as Effect from "effect/Effect"
import { lookUp } from "../delegation/delegate.ts"
import type { ChildFailed, StorageFailed, UnknownSession } from "../delegation/errors.ts"
import { Parent } from "../delegation/Parent.ts"
import { Turnstile } from "../delegation/Turnstile.ts"
import { together } from "../delegation/together.ts"
import { type Family, makeFamily, type Runtime, refuseRequests } from "./Family.ts"
import { Ledger } from "./Ledger.ts"
import { recover } from "./outcomes.ts"
import { Registry } from "./Registry.ts"

export type OpenError = UnknownSession | ChildFailed | StorageFailed

/** The open families, by session id. A root's opens on first use and stays open until it is closed. */
export interface Families {
  readonly get: (sessionId: string) => Effect.Effect<Family, OpenError>
  /** Without an id, every root. */
  readonly drain: (sessionId?: string) => Effect.Effect<void>
  readonly isBusy: (sessionId: string) => Effect.Effect<boolean>
  readonly close: (sessionId: string) => Effect.Effect<void>
  readonly closeAll: Effect.Effect<void>
}

export const makeFamilies = (runtime: Runtime, parallel: number): Families => {
  const roots = new Map<string, Family>()
  /** One opening or closing at a time for each id. */
  const changes = new Turnstile<string>()

  const load = Effect.fnUntraced(function* (id: string) {
    const known = roots.get(id)
    if (known !== undefined) return known
    const session = yield* lookUp(runtime.host, id)
    const store = runtime.newStore()
    const registry = yield* Registry.load(store, session.dir)
    const ledger = yield* Ledger.load(store, session.dir)
    const parent = new Parent(id, parallel)
    const family = makeFamily({ runtime, session, parent, store, registry, ledger, seat: undefined })
    yield* recover(family)
    roots.set(id, family)
    return family
  })

  const shut = Effect.fnUntraced(function* (id: string) {
    const family = roots.get(id)
    if (family === undefined) return
    yield* refuseRequests(family)
    yield* family.parent.close()
    roots.delete(id)
  })

  const find = (id: string): Family | undefined => runtime.children.get(id) ?? roots.get(id)

  /** Without opening it, but waiting for an opening that is under way. */
  const ifOpen = (id: string): Effect.Effect<Family | undefined> =>
    Effect.suspend(() =>
      find(id) === undefined && changes.isBusy(id)
        ? changes.pass(id, () => Effect.succeed(find(id)))
        : Effect.succeed(find(id))
    )

  const drain = (id: string): Effect.Effect<void> =>
    Effect.flatMap(ifOpen(id), (family) => family?.parent.drain() ?? Effect.void)

  const close = (id: string): Effect.Effect<void> =>
    Effect.suspend(() =>
      roots.has(id) || changes.isBusy(id) ? Effect.uninterruptible(changes.pass(id, () => shut(id))) : Effect.void
    )

  const rootIds = (): Iterable<string> => new Set([...roots.keys(), ...changes.busyKeys])

  return {
    get: (id) =>
      Effect.suspend(() => {
        const family = find(id)
        return family === undefined ? changes.pass(id, () => load(id)) : Effect.succeed(family)
      }),
    drain: (id) => Effect.suspend(() => Effect.forEach(id === undefined ? rootIds() : [id], drain, { discard: true })),
    isBusy: (id) => Effect.map(ifOpen(id), (family) => family?.parent.isBusy ?? false),
    close,
    closeAll: Effect.suspend(() => together(Array.from(rootIds(), close)))
  }
}
