import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { afterAll, assert, describe, expect, it, vi } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Stream from "effect/Stream"
import * as Tracer from "effect/Tracer"
import { readLogs } from "../../src/telemetry/readLogs.ts"
import { makeTelemetry } from "../../src/telemetry/Telemetry.ts"

const collector = (reply: (response: ServerResponse) => void = (response) => response.end("{}")) =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const received: Array<{ url: string; headers: IncomingHttpHeaders; body: string }> = []
      const server = createServer((request, response) => {
        void text(request).then((body) => {
          received.push({ url: request.url!, headers: request.headers, body })
          reply(response)
        })
      })
      await once(server.listen(0, "127.0.0.1"), "listening")
      const at = (url: string) => received.filter((request) => request.url === url)
      return { server, at, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }
    }),
    ({ server }) => Effect.sync(() => server.close().closeAllConnections())
  )

describe("OTLP export", () => {
  const home = mkdtempSync(join(tmpdir(), "otlp-"))
  afterAll(() => rmSync(home, { recursive: true }))

  const work = Metric.increment(Metric.counter("otlp_test_total")).pipe(
    Effect.as("done"),
    Effect.withSpan("child"),
    Effect.withSpan("turn")
  )
  const observed = (env: Record<string, string>, effect: Effect.Effect<unknown> = work) =>
    makeTelemetry({ home, logFormat: "logfmt", logLevel: "info", env }).pipe(
      Effect.tap(() => Effect.withSpan(Effect.void, "outside")),
      Effect.flatMap(({ observe }) => observe(effect)),
      Effect.scoped
    )

  it.scoped("closing sends one trace and the metrics, with the given headers and service name", () =>
    Effect.gen(function* () {
      const { at, url } = yield* collector()
      yield* observed({
        OTEL_EXPORTER_OTLP_ENDPOINT: `${url}/base/`,
        OTEL_EXPORTER_OTLP_HEADERS: "Authorization=Basic%20YQ==, x-team = blue",
        OTEL_SERVICE_NAME: "my-daemon"
      })
      const [traces] = at("/base/v1/traces")
      expect(traces!.headers).toMatchObject({ authorization: "Basic YQ==", "x-team": "blue" })
      assert.include(traces!.body, "my-daemon")
      const spans = JSON.parse(traces!.body).resourceSpans[0].scopeSpans[0].spans
      expect(spans).toMatchObject([
        { name: "child", parentSpanId: spans[1].spanId, traceId: spans[1].traceId },
        { name: "turn" }
      ])
      assert.include(at("/base/v1/metrics")[0]!.body, "otlp_test_total")
    })
  )

  const logs = Stream.mkString(readLogs({ home, filter: {}, follow: false }))

  it.scoped("a signal's own endpoint, headers and protocol replace the general ones", () =>
    Effect.gen(function* () {
      const { at, url } = yield* collector()
      yield* observed({
        OTEL_EXPORTER_OTLP_ENDPOINT: url,
        OTEL_EXPORTER_OTLP_HEADERS: "x-general=1",
        OTEL_EXPORTER_OTLP_METRICS_HEADERS: " ",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/mine`,
        OTEL_EXPORTER_OTLP_TRACES_HEADERS: "x-own=2",
        OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "HTTP/Protobuf"
      })
      expect(at("/mine")[0]!.headers).toMatchObject({ "x-own": "2", "content-type": "application/x-protobuf" })
      assert.notProperty(at("/mine")[0]!.headers, "x-general")
      expect(at("/v1/metrics")[0]!.headers).toMatchObject({ "x-general": "1", "content-type": "application/json" })
    })
  )

  it.scoped.each([
    [{ OTEL_SDK_DISABLED: "TRUE" }, [0, 0]],
    [{ OTEL_SDK_DISABLED: "false" }, [1, 1]],
    [{ OTEL_TRACES_EXPORTER: "none" }, [0, 1]],
    [{ OTEL_METRICS_EXPORTER: "none" }, [1, 0]],
    [{ OTEL_TRACES_SAMPLER: "always_off" }, [0, 1]],
    [{ OTEL_TRACES_SAMPLER: "parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG: "0" }, [0, 1]],
    [{ OTEL_TRACES_SAMPLER_ARG: "0" }, [1, 1]]
  ] as const)("what is switched off is not sent: %j", ([env, sent]) =>
    Effect.gen(function* () {
      const { at, url } = yield* collector()
      yield* observed({ OTEL_EXPORTER_OTLP_ENDPOINT: url, ...env })
      expect([at("/v1/traces").length, at("/v1/metrics").length]).toEqual(sent)
    })
  )

  it.scoped.each(["traceidratio", "parentbased_traceidratio"])("%s keeps a share of traces, each whole", (sampler) =>
    Effect.gen(function* () {
      const { at, url } = yield* collector()
      const env = {
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: url,
        OTEL_TRACES_SAMPLER: sampler,
        OTEL_TRACES_SAMPLER_ARG: "0.25"
      }
      yield* observed(env, Effect.replicateEffect(work, 800))
      const spans: Array<{ traceId: string }> = JSON.parse(at("/")[0]!.body).resourceSpans[0].scopeSpans[0].spans
      const traces = new Set(spans.map(({ traceId }) => traceId)).size
      // Eight standard deviations.
      assert.closeTo(traces, 200, 100)
      assert.lengthOf(spans, traces * 2)
    })
  )

  it.scoped("resource attributes are decoded, and may name the service", () =>
    Effect.gen(function* () {
      const { at, url } = yield* collector()
      yield* observed({ OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_RESOURCE_ATTRIBUTES: "team=a%2Cb, service.name=mine" })
      assert.deepStrictEqual(JSON.parse(at("/v1/traces")[0]!.body).resourceSpans[0].resource.attributes, [
        { key: "team", value: { stringValue: "a,b" } },
        { key: "service.name", value: { stringValue: "mine" } }
      ])
    })
  )

  it.scoped("grpc and a bad number are each reported once, and the export goes on", () =>
    Effect.gen(function* () {
      const { at, url } = yield* collector()
      const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {})
      yield* Effect.addFinalizer(() => Effect.sync(() => warn.mockRestore()))
      yield* observed({
        OTEL_EXPORTER_OTLP_ENDPOINT: url,
        OTEL_EXPORTER_OTLP_PROTOCOL: "grpc",
        OTEL_BSP_SCHEDULE_DELAY: "5s"
      })
      assert.lengthOf(warn.mock.calls, 2)
      assert.match(yield* logs, /PROTOCOL=grpc is not supported.*4318.*SCHEDULE_DELAY=5s is not supported/s)
      assert.lengthOf(at("/v1/traces"), 1)
    })
  )

  it.scoped.each([
    { OTEL_BSP_SCHEDULE_DELAY: "1", OTEL_EXPORTER_OTLP_TIMEOUT: "200" },
    { OTEL_METRIC_EXPORT_INTERVAL: "1", OTEL_METRIC_EXPORT_TIMEOUT: "200" }
  ])("an export starts at its interval and is given up at its timeout: %j", (env) =>
    Effect.gen(function* () {
      const givenUp = yield* Effect.makeLatch()
      const { server, url } = yield* collector((response) => {
        response.on("close", () => givenUp.unsafeOpen())
      })
      const untilGivenUp = Effect.all([work, givenUp.await, Effect.sync(() => server.close())])
      yield* observed({ OTEL_EXPORTER_OTLP_ENDPOINT: url, ...(env as Record<string, string>) }, untilGivenUp)
      assert.include(yield* logs, "reason=timeout")
    })
  )

  it.scoped("protobuf is sent when asked for", () =>
    Effect.gen(function* () {
      const { at, url } = yield* collector()
      yield* observed({ OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: "http/protobuf" })
      assert.strictEqual(at("/v1/traces")[0]!.headers["content-type"], "application/x-protobuf")
    })
  )

  it.scoped("the caller's own tracer keeps its spans", () =>
    Effect.gen(function* () {
      const { at, url } = yield* collector()
      const native = yield* Effect.tracer
      const names: Array<string> = []
      const theirs = Tracer.make({
        context: (run) => run(),
        span: (name, ...rest) => {
          names.push(name)
          return native.span(name, ...rest)
        }
      })
      yield* Effect.withTracer(observed({ OTEL_EXPORTER_OTLP_ENDPOINT: url }), theirs)
      assert.deepStrictEqual(names, ["outside", "turn", "child"])
      assert.isEmpty(at("/v1/traces"))
    })
  )

  it.scoped("a failing collector is logged, and a close does not retry it", () =>
    Effect.gen(function* () {
      const { at, url } = yield* collector((response) => response.writeHead(429, { "retry-after": "0" }).end())
      assert.strictEqual(yield* observed({ OTEL_EXPORTER_OTLP_ENDPOINT: url }), "done")
      assert.lengthOf(at("/v1/traces"), 1)
      assert.include(yield* logs, "reason=429")
    })
  )

  it.scoped("a collector that never answers, or a malformed endpoint, does not hold up the close", () =>
    Effect.gen(function* () {
      const { url } = yield* collector(() => {})
      assert.strictEqual(yield* observed({ OTEL_EXPORTER_OTLP_ENDPOINT: url }), "done")
      assert.strictEqual(yield* observed({ OTEL_EXPORTER_OTLP_ENDPOINT: "not a url" }), "done")
    })
  )
})
