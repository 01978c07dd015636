import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import type { Store } from "../../src/delegation/WorkerStore.ts"
import { Delegation, type DelegationOptions, SessionHost, type Turn, WorkerStore, Workspace } from "../../src/index.ts"
import { type HostScript, ScriptedHost } from "../../src/testing/index.ts"

/** A `Delegation` over a scripted host, for as long as the scope lasts. */
export const delegating = Effect.fnUntraced(function* (
  script: HostScript,
  options: DelegationOptions = {},
  store?: Store,
  workspace?: Workspace["Type"]
) {
  const host = ScriptedHost.make(script)
  const needs = Layer.mergeAll(
    Layer.succeed(SessionHost, host.host),
    store ? Layer.succeed(WorkerStore, store) : Layer.empty,
    workspace ? Layer.succeed(Workspace, workspace) : Layer.empty
  )
  const delegation = Context.get(yield* Layer.build(Layer.provide(Delegation.layerWith(options), needs)), Delegation)
  return { host, delegation }
})

/** Turns that wait for the test to answer them. */
export const makePuppets = Effect.gen(function* () {
  const arrivals = yield* Queue.unbounded<{ turn: Turn; answer: (text: string) => Effect.Effect<boolean> }>()
  const stopped: Array<string> = []
  const turn = (turn: Turn) =>
    Effect.gen(function* () {
      const reply = yield* Deferred.make<string>()
      yield* Queue.offer(arrivals, { turn, answer: (text) => Deferred.succeed(reply, text) })
      return yield* Deferred.await(reply)
    }).pipe(Effect.onInterrupt(() => Effect.sync(() => stopped.push(turn.prompt))))
  return { turn, next: Queue.take(arrivals), stopped }
})

/** Calls one of a turn's own subagent tools, as its model would. */
export const call = (turn: Turn, name: string, args: unknown = {}) =>
  turn.tools.find((tool) => tool.definition.name === name)!.call(args)

/** Lets every fiber that can run without the clock or I/O run until it blocks. */
export const quiesce = Effect.promise(() => new Promise((resolve) => setImmediate(resolve)))

export const slotOf = (result: { readonly session_id: string }) => Number(result.session_id.at(-1))

export const echo = (turn: Turn) => Effect.succeed(`did ${turn.prompt}`)
