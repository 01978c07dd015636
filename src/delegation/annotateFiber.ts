import type * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as HashMap from "effect/HashMap"

export type Annotations = Readonly<Record<string, unknown>>

/** Annotates all that this fiber logs from now on, its finalizers included. Only for a fiber that we forked. */
export const annotateFiber = (annotations: Annotations): Effect.Effect<void> =>
  FiberRef.update(FiberRef.currentLogAnnotations, (before) => {
    let after = before
    for (const key in annotations) after = HashMap.set(after, key, annotations[key])
    return after
  })
