import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import type * as Tracer from "effect/Tracer"

/** Ends a span as an error that says only what kind it was. An error's own words can quote a prompt. */
export const failSpan = (span: Tracer.Span, kind: string): Effect.Effect<void> =>
  Effect.clockWith((clock) =>
    Effect.sync(() => {
      if (span.status._tag === "Ended") return
      span.attribute("error.type", kind)
      span.end(clock.unsafeCurrentTimeNanos(), Exit.fail(kind))
    })
  )

const kindOf = (cause: Cause.Cause<{ readonly _tag: string }>): string =>
  Option.getOrUndefined(Cause.failureOption(cause))?._tag ?? (Cause.isDie(cause) ? "Defect" : "Interrupted")

/** Runs `work` in a span that every log line inside it names, with or without a tracer. */
export const inSpan = <A, E extends { readonly _tag: string }, R>(
  name: string,
  attributes: Record<string, unknown>,
  work: (span: Tracer.Span) => Effect.Effect<A, E, R>,
  annotations?: Record<string, unknown>
): Effect.Effect<A, E, R> =>
  Effect.useSpan(name, { attributes, captureStackTrace: false }, (span) =>
    work(span).pipe(
      Effect.onError((cause) => failSpan(span, kindOf(cause))),
      Effect.annotateLogs({ ...annotations, trace: span.traceId, span: name, span_id: span.spanId }),
      Effect.withParentSpan(span)
    )
  )
