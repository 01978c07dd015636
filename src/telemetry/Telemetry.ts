import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import { identity } from "effect/Function"
import * as HashSet from "effect/HashSet"
import * as Logger from "effect/Logger"
import * as Level from "effect/LogLevel"
import type * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { isRecording } from "../delegation/traced.ts"
import { formatLine, type LogFormat, type LogLevel } from "./line.ts"
import { logDirectory, makeLogWriter } from "./logFiles.ts"

export interface TelemetryOptions {
  readonly home: string
  readonly logFormat: LogFormat
  readonly logLevel: LogLevel
  /** Read for the `OTEL_` variables. */
  readonly env: Readonly<Record<string, string | undefined>>
}

export interface Telemetry {
  /**
   * Runs an effect with the log files in place of Effect's console logger, and exports its spans if OTLP is set up.
   * The caller's own loggers get what they would have got anyway, and a tracer of the caller's own keeps its spans.
   */
  readonly observe: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  /** The same for the rest of this fiber's life. Only for a fiber that we forked. */
  readonly observeFiber: Effect.Effect<void>
}

const levels: Record<LogLevel, Level.LogLevel> = {
  debug: Level.Debug,
  info: Level.Info,
  warn: Level.Warning,
  error: Level.Error,
  off: Level.None
}

type AnyLogger = Logger.Logger<unknown, unknown>

const currentLoggers: FiberRef.FiberRef<HashSet.HashSet<AnyLogger>> = FiberRef.currentLoggers

/** The second is what `runMain` installs in place of the first. */
const consoleLoggers = [Logger.defaultLogger, Logger.prettyLoggerDefault]

/** Effect also copies each entry into the current span, which only a tracer would read. */
const unreadLoggers = [...consoleLoggers, Logger.tracerLogger]

const loggingTo = (logger: AnyLogger, level: Level.LogLevel): Effect.Effect<void> =>
  Effect.withFiberRuntime((fiber) => {
    const dropped: ReadonlyArray<AnyLogger> = isRecording(fiber.currentTracer) ? consoleLoggers : unreadLoggers
    const theirs = [...fiber.getFiberRef(currentLoggers)].filter((each) => !dropped.includes(each))
    const theirLevel = fiber.getFiberRef(FiberRef.currentMinimumLogLevel)
    if (level.ordinal >= theirLevel.ordinal) return FiberRef.set(currentLoggers, HashSet.make(...theirs, logger))
    const filtered = theirs.map(Logger.filterLogLevel(Level.greaterThanEqual(theirLevel)))
    return Effect.zipRight(
      FiberRef.set(currentLoggers, HashSet.make<Array<AnyLogger>>(...filtered, logger)),
      FiberRef.set(FiberRef.currentMinimumLogLevel, level)
    )
  })

const tracingTo = (tracer: Tracer.Tracer): Effect.Effect<void> =>
  Effect.tracerWith((current) =>
    isRecording(current)
      ? Effect.void
      : FiberRef.update(DefaultServices.currentServices, Context.add(Tracer.Tracer, tracer))
  )

const telemetryOf = (observeFiber: Effect.Effect<void>): Telemetry => ({
  observeFiber,
  // Puts back each reference that `observeFiber` can set.
  observe: (effect) =>
    Effect.zipRight(observeFiber, effect).pipe(
      Effect.locallyWith(currentLoggers, identity),
      Effect.locallyWith(FiberRef.currentMinimumLogLevel, identity),
      Effect.locallyWith(DefaultServices.currentServices, identity)
    )
})

/** Closing the scope flushes the log and the exporters. */
export const makeTelemetry: (options: TelemetryOptions) => Effect.Effect<Telemetry, never, Scope.Scope> =
  Effect.fnUntraced(function* ({ home, logFormat, logLevel, env }) {
    const writer = makeLogWriter(logDirectory(home))
    yield* Effect.addFinalizer(() => Effect.sync(writer.close))
    const level = levels[logLevel]
    const logger = Logger.make((entry) => {
      if (entry.logLevel.ordinal >= level.ordinal) writer.append(formatLine(logFormat, entry))
    })
    const logged = loggingTo(logger, level)

    const endpoint = env.OTEL_EXPORTER_OTLP_ENDPOINT?.trim()
    if (!endpoint) return telemetryOf(logged)
    const { exportTo } = yield* Effect.promise(() => import("./otlp.ts"))
    const tracer = yield* telemetryOf(logged).observe(exportTo(endpoint, env))
    return telemetryOf(Effect.zipRight(tracingTo(tracer), logged))
  })
