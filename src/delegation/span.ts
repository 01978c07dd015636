import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"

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

/** Effect's own tracer keeps no span and sends none anywhere. */
export const isDefaultTracer = (tracer: Tracer.Tracer): boolean =>
  tracer === Context.get(DefaultServices.liveServices, Tracer.Tracer)

/** A span inside a turn. No log line names it, so it is of use only to a tracer. */
export const inInnerSpan = <A, E extends { readonly _tag: string }, R>(
  name: string,
  attributes: Record<string, unknown>,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.tracerWith((tracer) => (isDefaultTracer(tracer) ? work : inSpan(name, attributes, () => work)))

/** What every log line of a turn says of that turn's span, with or without a tracer. */
export const spanFields = (span: Tracer.Span): Record<string, string> => ({
  trace: span.traceId,
  span: span.name,
  span_id: span.spanId
})
