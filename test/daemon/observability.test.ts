import { execFileSync } from "node:child_process"
import { once } from "node:events"
import { readdirSync, readFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { vi } from "vitest"
import { serve } from "../../src/daemon/Daemon.ts"
import { Agent } from "../../src/node.ts"
import { parseLine } from "../../src/telemetry/line.ts"
import { Reply, type Script } from "../../src/testing/index.ts"
import { makeStage } from "../agent/stage.ts"
import { addressIn, delegate, logIn, obedient } from "./peer.ts"

/** Runs the prompts at once through a daemon, and stops it after `beforeStop`, which flushes the log. */
const served = Effect.fnUntraced(function* (
  script: Script,
  prompts: Array<string>,
  env: Record<string, string> = {},
  beforeStop: Effect.Effect<void> = Effect.void
) {
  const { home, workspace, start } = yield* makeStage(script, env)
  const answers = yield* Effect.gen(function* () {
    yield* Effect.provideServiceEffect(serve({}), Agent, start())
    const peer = yield* logIn(addressIn(home))
    for (const [id, prompt] of prompts.entries()) peer.send({ type: "task", id, cwd: workspace, prompt })
    return yield* Effect.forEach(prompts, (_, id) => Effect.map(peer.take({ type: "done", id }), (done) => done.answer))
  }).pipe(Effect.zipLeft(beforeStop), Effect.scoped)
  const files = readdirSync(`${home}/logs`).map((name) => `${home}/logs/${name}`)
  const grep = (word: string) =>
    execFileSync("grep", ["-hF", word, ...files], { encoding: "utf8" })
      .trimEnd()
      .split("\n")
  return { answers, grep, log: files.map((file) => readFileSync(file, "utf8")).join("") }
})

describe("the log", () => {
  it.scopedLive("gives exactly one of twenty interleaved delegations to one grep, teardown included", () =>
    Effect.gen(function* () {
      const allStarted = yield* Effect.makeLatch()
      let started = 0
      const script: Script = (request) => {
        if (!request.prompt.startsWith("job") || request.results.length > 0) return obedient(request)
        if (++started === 20) allStarted.unsafeOpen()
        return Effect.as(allStarted.await, Reply.call("glob", { pattern: "*" }))
      }
      const prompts = Array.from({ length: 20 }, (_, n) => delegate(`job ${n}`, { intent: `intent ${n}` }))
      const { answers, grep } = yield* served(script, prompts)

      for (const [n, answer] of answers.entries()) {
        const { id, session_id } = JSON.parse(answer)
        const lines = grep(id).map(parseLine)
        expect(lines.map(({ msg }) => msg)).toEqual([
          `started at depth 1, workspace-write: intent ${n}`,
          "asking the model",
          "calling glob",
          "asking the model",
          expect.stringMatching(/^ended: answered, 2 rounds/),
          "slot closed"
        ])
        const same = { label: "[sub-1]", worker: id, session: session_id, trace: lines[0]!.trace }
        for (const line of lines) expect(line).toMatchObject(same)
      }
      expect(grep("[sub-1]").length).toBe(20 * 6)
    })
  )

  it.scopedLive.each(["logfmt", "json"])("in %s cannot be forged by a model, and holds no text or key", (format) =>
    Effect.gen(function* () {
      const forged = '"\r\ntime=0 level=error label=[sub-7]\u001b[2J\u009b\u2028'
      let failures = 0
      const script: Script = (request) => {
        if (request.prompt !== "private-prompt") return obedient(request)
        if (failures++ === 0) return Reply.error(429, "private-prompt private-key", { "retry-after": "0" })
        return request.results.length === 0
          ? Reply.call(forged, { path: "private-path" })
          : Reply.text("private-answer")
      }
      const env = { SUBAGENT_API_KEY: "private-key", SUBAGENT_LOG_LEVEL: "debug", SUBAGENT_LOG_FORMAT: format }
      const { answers, log } = yield* served(script, [delegate("private-prompt", { intent: forged })], env)

      expect(answers[0]).toContain("private-answer")
      const lines = log.trimEnd().split("\n").map(parseLine)
      expect(lines.filter(({ msg }) => String(msg).endsWith(forged)).length).toBe(2)
      expect(new Set(lines.map(({ level }) => level))).toEqual(new Set(["info", "warn"]))
      expect(log).not.toMatch(/private-|\[sub-7/)
      expect(log.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u2028]/u)
    })
  )

  it.scopedLive("holds none of a provider's words when a child's or a root's turn fails, even at debug level", () =>
    Effect.gen(function* () {
      const script: Script = (request) =>
        request.prompt.startsWith("private") ? Reply.error(400, `cannot read ${request.prompt}`) : obedient(request)
      const prompts = [delegate("private-job"), "private-task"]
      const { answers, log } = yield* served(script, prompts, { SUBAGENT_LOG_LEVEL: "debug" })
      expect(answers[0]).toContain("cannot read private-job")
      expect(log).toContain("ended: ChildFailed")
      expect(log).not.toContain("private-")
    })
  )

  it.scopedLive("warns of a provider's refusal with its kind and status, and gives every line of a turn its span", () =>
    Effect.gen(function* () {
      const script: Script = (request) => (request.prompt === "job" ? Reply.error(401, "no") : obedient(request))
      const lines = (yield* served(script, [delegate("job"), "job"])).log.trimEnd().split("\n").map(parseLine)
      const failure = { level: "warn", kind: expect.any(String), status: "failed", http_status: "401" }
      for (const error of ["ChildFailed", "TurnFailed"]) {
        expect(lines.find(({ msg }) => String(msg).startsWith(`ended: ${error}`))).toMatchObject(failure)
      }
      expect(lines.filter(({ msg }) => String(msg).startsWith("started turn 1"))).toHaveLength(2)
      expect(lines.filter((line) => !(line.trace && line.span && line.span_id)).map(({ msg }) => msg)).toEqual([
        expect.stringMatching(/^daemon started on ws:/),
        "daemon stopping, with 0 tasks running and 0 queued",
        "daemon stopped"
      ])
    })
  )
})

type Span = Record<"name" | "traceId" | "spanId" | "parentSpanId", string>

describe("a collector", () => {
  it.scopedLive("receives a depth-3 delegation as one trace, and the metrics", () =>
    Effect.gen(function* () {
      const bodies: Array<string> = []
      const collector = createServer((request, response) => {
        void text(request).then((body) => {
          bodies.push(body)
          response.end("{}")
        })
      })
      yield* Effect.addFinalizer(() => Effect.sync(() => collector.close().closeAllConnections()))
      yield* Effect.promise(() => once(collector.listen(0, "127.0.0.1"), "listening"))
      const env = {
        OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(collector.address() as AddressInfo).port}`,
        OTEL_BSP_SCHEDULE_DELAY: "100",
        OTEL_METRIC_EXPORT_INTERVAL: "100"
      }

      const expectAll = () => {
        const spans: Array<Span> = bodies.flatMap(
          (body) => JSON.parse(body).resourceSpans?.[0].scopeSpans[0].spans ?? []
        )
        const lineage = (span: Span): Array<string> =>
          span.parentSpanId
            ? [...lineage(spans.find(({ spanId }) => spanId === span.parentSpanId)!), span.name]
            : [span.name]
        const level = ["invoke_agent", "round", "execute_tool subagent", "subagent"]
        expect(new Set(spans.map(({ traceId }) => traceId)).size).toBe(1)
        expect(spans.map(lineage)).toContainEqual([
          ...level,
          ...level,
          ...level,
          "invoke_agent",
          "round",
          "chat scripted"
        ])

        const metrics = bodies.flatMap((body) => JSON.parse(body).resourceMetrics?.[0].scopeMetrics[0].metrics ?? [])
        expect(metrics.map(({ name }) => name)).toEqual(
          expect.arrayContaining(["subagent.slot_wait", "subagent.duration", "subagent.outcomes", "subagent.tokens"])
        )
        expect(metrics.map(({ name }) => name)).toEqual(
          expect.arrayContaining(["turns.running", "tasks.running", "tasks.queued"].map((name) => `subagent.${name}`))
        )
      }
      // A daemon that stops gives its collector only a second.
      const received = Effect.promise(() => vi.waitFor(expectAll, 30_000))
      yield* served(obedient, [delegate(delegate(delegate("private-prompt")))], env, received)
      expect(bodies.join()).not.toContain("private-prompt")
    })
  )
})
