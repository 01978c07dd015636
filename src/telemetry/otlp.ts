import { unescape } from "node:querystring"
import * as OtlpMetrics from "@effect/opentelemetry/OtlpMetrics"
import * as OtlpSerialization from "@effect/opentelemetry/OtlpSerialization"
import * as OtlpTracer from "@effect/opentelemetry/OtlpTracer"
import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as HttpClient from "@effect/platform/HttpClient"
import { RequestError } from "@effect/platform/HttpClientError"
import * as Clock from "effect/Clock"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { within } from "../delegation/within.ts"

type Env = Readonly<Record<string, string | undefined>>

/** The longest that a collector which accepts a connection and never answers can delay a close. */
const shutdownTimeout = "1 second"

const samplers = ["always_on", "always_off", "traceidratio"].flatMap((name) => [`parentbased_${name}`, name])

/** Reads `OTEL_` variables as the specification asks: an empty one is unset, and a bad one is reported and ignored. */
const readerOf = (env: Env) => {
  const problems = new Set<string>()
  const text = (name: string): string | undefined => env[`OTEL_${name}`]?.trim() || undefined
  const checked = (name: string, isValid: (value: string) => boolean, takes: string): string | undefined => {
    const value = text(name)?.toLowerCase()
    if (value === undefined || isValid(value)) return value
    problems.add(`OTEL_${name}=${value} is not supported, and is ignored. It takes ${takes}.`)
    return undefined
  }
  const number = (name: string, least: number, most = 2 ** 31 - 1): number | undefined => {
    const value = checked(name, (value) => +value >= least && +value <= most, `a number from ${least} to ${most}`)
    return value === undefined ? undefined : Number(value)
  }
  /** `key=value` pairs between commas, percent-encoded. */
  const pairs = (name: string): Record<string, string> =>
    Object.fromEntries(
      (text(name) ?? "").split(",").flatMap((pair) => {
        const [key = "", ...value] = pair.split("=")
        return value.length === 0 ? [] : [[key.trim(), unescape(value.join("=").trim())]]
      })
    )
  return { problems, text, checked, number, pairs }
}

type Reader = ReturnType<typeof readerOf>

/** Where and how one signal goes, unless it goes nowhere. */
const signalOf = ({ text, checked, number, pairs }: Reader, signal: "TRACES" | "METRICS", timeoutName: string) => {
  const option = (name: string): string =>
    `EXPORTER_OTLP_${text(`EXPORTER_OTLP_${signal}_${name}`) === undefined ? "" : `${signal}_`}${name}`
  const base = text("EXPORTER_OTLP_ENDPOINT")?.replace(/\/*$/, `/v1/${signal.toLowerCase()}`)
  const url = text(`EXPORTER_OTLP_${signal}_ENDPOINT`) ?? base
  const exporter = checked(`${signal}_EXPORTER`, (value) => /^none$|\botlp\b/.test(value), "otlp or none")
  if (url === undefined || exporter === "none") return undefined
  const protocol = checked(
    option("PROTOCOL"),
    (value) => value === "http/json" || value === "http/protobuf",
    "http/json, which is sent instead, or http/protobuf. Both need the collector's HTTP port, usually 4318"
  )
  const timeouts = [number(option("TIMEOUT"), 0) ?? 10_000, number(timeoutName, 0) ?? 30_000]
  return {
    url,
    headers: pairs(option("HEADERS")),
    // Zero means no limit.
    timeout: Math.min(...timeouts.map((millis) => millis || Infinity)),
    serialization: protocol === "http/protobuf" ? OtlpSerialization.layerProtobuf : OtlpSerialization.layerJson
  }
}

/** A span that is left out keeps its ids, which the log lines carry. */
const samplerOf = ({ checked, number }: Reader): ((tracer: Tracer.Tracer) => Tracer.Tracer) => {
  const name = checked("TRACES_SAMPLER", (name) => samplers.includes(name), samplers.join(", ")) ?? "parentbased_"
  const ratio = name.endsWith("ratio") ? (number("TRACES_SAMPLER_ARG", 0, 1) ?? 1) : name.endsWith("off") ? 0 : 1
  return (tracer) =>
    Tracer.make({
      context: (run) => run(),
      span(spanName, parent, ...rest) {
        const span = tracer.span(spanName, parent, ...rest)
        const isFollower = name.startsWith("parentbased_") && Option.isSome(parent)
        const sampled = isFollower
          ? parent.value.sampled
          : Number.parseInt(span.traceId.slice(-8), 16) < ratio * 2 ** 32
        return sampled ? span : Object.assign(span, { sampled, end() {} })
      }
    })
}

/** Exports spans and Effect's metrics over OTLP/HTTP until the scope closes, and flushes both then. */
export const exportTo = (env: Env): Effect.Effect<Tracer.Tracer | undefined, never, Scope.Scope> =>
  Effect.gen(function* () {
    const read = readerOf(env)
    const { "service.name": name, "service.version": serviceVersion, ...attributes } = read.pairs("RESOURCE_ATTRIBUTES")
    const serviceName = read.text("SERVICE_NAME") ?? (name || "effect-subagent")
    const shared = { resource: { serviceName, serviceVersion, attributes }, shutdownTimeout } as const

    let isClosing = false
    const exporters = yield* Effect.acquireRelease(Scope.make(ExecutionStrategy.parallel), (scope, exit) => {
      isClosing = true
      return Scope.close(scope, exit)
    })
    const client = HttpClient.filterStatusOk(yield* HttpClient.HttpClient)
    const clientWithin = (timeout: number): HttpClient.HttpClient =>
      HttpClient.transform(client, (response, request) =>
        within(
          response,
          timeout,
          () => new RequestError({ request, reason: "Transport", description: "timeout" })
        ).pipe(
          Effect.tapError((error) => {
            const reason = error._tag === "ResponseError" ? error.response.status : error.description
            return Effect.annotateLogs(Effect.logWarning("OTLP export failed"), "reason", reason ?? "no connection")
          }),
          // The exporter retries a failure but not a defect, and a close should not wait for retries.
          Effect.catchAll((error) => (isClosing ? Effect.die(error) : Effect.fail(error)))
        )
      )
    const sendingTo =
      ({ timeout, serialization }: NonNullable<ReturnType<typeof signalOf>>) =>
      <A>(
        exporter: Effect.Effect<A, never, HttpClient.HttpClient | OtlpSerialization.OtlpSerialization | Scope.Scope>
      ) =>
        exporter.pipe(
          Scope.extend(exporters),
          Effect.provideService(HttpClient.HttpClient, clientWithin(timeout)),
          Effect.provide(serialization)
        )

    const metrics = signalOf(read, "METRICS", "METRIC_EXPORT_TIMEOUT")
    if (metrics !== undefined) {
      const exportInterval = read.number("METRIC_EXPORT_INTERVAL", 1)
      yield* sendingTo(metrics)(OtlpMetrics.make({ ...shared, ...metrics, exportInterval }))
    }
    const traces = signalOf(read, "TRACES", "BSP_EXPORT_TIMEOUT")
    const batches = {
      exportInterval: read.number("BSP_SCHEDULE_DELAY", 1),
      maxBatchSize: read.number("BSP_MAX_EXPORT_BATCH_SIZE", 1)
    }
    const tracer =
      traces && samplerOf(read)(yield* sendingTo(traces)(OtlpTracer.make({ ...shared, ...traces, ...batches })))
    for (const problem of read.problems) {
      // Also on standard error, since whoever waits for traces does not think of the log files.
      process.emitWarning(problem)
      yield* Effect.logWarning(problem)
    }
    return tracer
  }).pipe(
    Effect.provide(FetchHttpClient.layer),
    // The exporters would otherwise read `process.env` beside `env`.
    Effect.withConfigProvider(ConfigProvider.fromMap(new Map())),
    // A collector lives in real time, also when the caller runs under a TestClock.
    Effect.withClock(Clock.make())
  )
