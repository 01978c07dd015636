import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import type * as Tracer from "effect/Tracer"

/** Ends a span. One that has failed says only what kind of error it was, whose own words can quote a prompt. */
export const endSpan = (span: Tracer.Span, errorKind: string | undefined): Effect.Effect<void> =>
  Effect.clockWith((clock) => {
    if (span.status._tag === "Ended") return Effect.void
    if (errorKind !== undefined) span.attribute("error.type", errorKind)
    span.end(clock.unsafeCurrentTimeNanos(), errorKind === undefined ? Exit.void : Exit.fail(errorKind))
    return Effect.void
  })

const kindOf = (cause: Cause.Cause<{ readonly _tag: string }>): string =>
  Option.getOrUndefined(Cause.failureOption(cause))?._tag ?? (Cause.isDie(cause) ? "Defect" : "Interrupted")

/** `Effect.withSpan` would hand the exporter the words of an error. */
export const inSpan = <A, E extends { readonly _tag: string }, R>(
  name: string,
  attributes: Record<string, unknown>,
  work: (span: Tracer.Span) => Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.flatMap(Effect.makeSpan(name, { attributes, captureStackTrace: false }), (span) =>
    Effect.onExit(Effect.withParentSpan(work(span), span), (exit) =>
      endSpan(span, Exit.isFailure(exit) ? kindOf(exit.cause) : undefined)
    )
  )

/** What every log line of a turn says of that turn's span, with or without a tracer. */
export const spanFields = (span: Tracer.Span): Record<string, string> => ({
  trace: span.traceId,
  span: span.name,
  span_id: span.spanId
})
