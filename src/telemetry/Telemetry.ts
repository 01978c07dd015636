import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as HashSet from "effect/HashSet"
import * as Logger from "effect/Logger"
import * as Level from "effect/LogLevel"
import type * as Scope from "effect/Scope"
import type * as Tracer from "effect/Tracer"
import { isDefaultTracer } from "../delegation/span.ts"
import { formatLine, type LogFormat, type LogLevel, type LogPlace } from "./line.ts"
import { logDirectory, makeLogWriter } from "./logFiles.ts"

export interface TelemetryOptions {
  readonly home: string
  readonly log?: LogPlace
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
}

const levels: Record<LogLevel, Level.LogLevel> = {
  debug: Level.Debug,
  info: Level.Info,
  warn: Level.Warning,
  error: Level.Error,
  off: Level.None
}

type AnyLogger = Logger.Logger<unknown, unknown>

/** The second is what `runMain` installs in place of the first. */
const consoleLoggers: ReadonlyArray<AnyLogger> = [Logger.defaultLogger, Logger.prettyLoggerDefault]

const observing =
  (logger: AnyLogger, level: Level.LogLevel, exporter?: Tracer.Tracer): Telemetry["observe"] =>
  (effect) =>
    Effect.tracerWith((tracer) =>
      FiberRef.getWith(FiberRef.currentMinimumLogLevel, (theirLevel) => {
        const hasNoTracer = isDefaultTracer(tracer)
        // Effect also copies each entry into the current span, which only a tracer would read.
        const unread = hasNoTracer && exporter === undefined ? Logger.tracerLogger : undefined
        const isLower = level.ordinal < theirLevel.ordinal
        const withOurs = (loggers: HashSet.HashSet<AnyLogger>): HashSet.HashSet<AnyLogger> => {
          const theirs = [...loggers].filter(
            (each) => each !== logger && each !== unread && !consoleLoggers.includes(each)
          )
          const kept = isLower ? theirs.map(Logger.filterLogLevel(Level.greaterThanEqual(theirLevel))) : theirs
          return HashSet.make<Array<AnyLogger>>(...kept, logger)
        }
        const traced = hasNoTracer && exporter !== undefined ? Effect.withTracer(effect, exporter) : effect
        const levelled = isLower ? Logger.withMinimumLogLevel(traced, level) : traced
        return Effect.locallyWith(levelled, FiberRef.currentLoggers, withOurs)
      })
    )

/** Closing the scope flushes the log and the exporters. */
export const makeTelemetry: (options: TelemetryOptions) => Effect.Effect<Telemetry, never, Scope.Scope> =
  Effect.fnUntraced(function* ({ home, log, logFormat, logLevel, env }) {
    const writer = makeLogWriter(logDirectory(home))
    yield* Effect.addFinalizer(() => Effect.sync(writer.close))
    const append = log === "stderr" ? (line: string) => process.stderr.write(line) : writer.append
    const level = levels[logLevel]
    const logger = Logger.make((entry) => {
      if (entry.logLevel.ordinal >= level.ordinal) append(formatLine(logFormat, entry))
    })
    const logged = observing(logger, level)
    const hasEndpoint = ["", "TRACES_", "METRICS_"].some((signal) =>
      env[`OTEL_EXPORTER_OTLP_${signal}ENDPOINT`]?.trim()
    )
    if (!hasEndpoint || env.OTEL_SDK_DISABLED?.trim().toLowerCase() === "true") return { observe: logged }
    const { exportTo } = yield* Effect.promise(() => import("./otlp.ts"))
    return { observe: observing(logger, level, yield* logged(exportTo(env))) }
  })
