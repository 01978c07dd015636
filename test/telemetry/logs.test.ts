import { execFile } from "node:child_process"
import {
  appendFileSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync
} from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { promisify } from "node:util"
import { afterEach, assert, beforeEach, describe, expect, it } from "@effect/vitest"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as HashSet from "effect/HashSet"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as Queue from "effect/Queue"
import * as Redacted from "effect/Redacted"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/TestClock"
import * as fc from "fast-check"
import { logFormats, parseLine } from "../../src/telemetry/line.ts"
import { batchMillis, maxLogFileBytes, maxLogFiles } from "../../src/telemetry/logFiles.ts"
import { type LogFilter, readLogs } from "../../src/telemetry/readLogs.ts"
import { makeTelemetry, type TelemetryOptions } from "../../src/telemetry/Telemetry.ts"
import { sample } from "../sample.ts"

describe("logs", () => {
  let home: string
  beforeEach(() => {
    home = mkdtempSync(join(tmpdir(), "logs-"))
  })
  afterEach(() => rmSync(home, { recursive: true }))

  const file = (n: number) => join(home, "logs", `${String(n).padStart(8, "0")}.log`)
  const open = (options: Partial<TelemetryOptions> = {}) =>
    makeTelemetry({ home, logFormat: "logfmt", logLevel: "info", env: {}, ...options })
  const observed = <A>(effect: Effect.Effect<A>, options?: Partial<TelemetryOptions>) =>
    Effect.scoped(Effect.flatMap(open(options), ({ observe }) => observe(effect)))
  const stored = (filter: LogFilter = {}) =>
    Effect.map(Stream.runCollect(readLogs({ home, filter, follow: false })), (lines) => Array.from(lines))
  const messages = (filter?: LogFilter) =>
    Effect.map(stored(filter), (lines) => lines.map((line) => parseLine(line).msg))
  /** Timers fire in order, so this one follows the flush. */
  const nextBatch = Effect.promise(() => setTimeout(batchMillis + 1))

  it.effect("an entry is one private line with its label in plain sight", () =>
    Effect.gen(function* () {
      const entry = Effect.annotateLogs(Effect.logWarning("slot taken"), { label: "[sub-1]", slot: 1 })
      yield* observed(entry)
      yield* observed(entry, { logFormat: "json" })
      assert.deepStrictEqual(yield* stored(), [
        'time=1970-01-01T00:00:00.000Z level=warn label=[sub-1] msg="slot taken" slot=1',
        '{"time":"1970-01-01T00:00:00.000Z","level":"warn","label":"[sub-1]","msg":"slot taken","slot":1}'
      ])
      assert.deepStrictEqual(
        [statSync(join(home, "logs")).mode & 0o777, statSync(file(1)).mode & 0o777],
        [0o700, 0o600]
      )
    })
  )

  it.effect.each(logFormats)("no text forges a line, a field or a label, or drives a terminal (%s)", (logFormat) =>
    Effect.gen(function* () {
      const pieces = [
        "\n",
        "\r",
        '"',
        "\\",
        "\u001b[2J",
        "\u009b",
        "\u202e",
        "\u2028",
        " worker=x ",
        "[sub-2]",
        "é",
        "a",
        "\ud800"
      ]
      const texts = yield* sample(fc.string({ unit: fc.constantFrom(...pieces) }), { seed: 1, numRuns: 300 })
      const log = (text: string) =>
        Effect.annotateLogs(Effect.log(text), { intent: text, [`k${text}`]: 1, level: "fatal", worker: "w" })
      yield* observed(Effect.forEach(texts, log), { logFormat })
      const lines = yield* stored()
      expect(lines.map(parseLine)).toMatchObject(texts.map((msg) => ({ msg, intent: msg, level: "info", worker: "w" })))
      assert.notMatch(lines.join(""), /[\p{Cc}\p{Bidi_Control}\p{Zl}]|\[sub-2\]/u)
    })
  )

  it.effect("a cause is kept, a huge value is cut and a redacted one is hidden", () =>
    Effect.gen(function* () {
      const entry = Effect.logError("x".repeat(1e6), Cause.die(new Error("boom")))
      yield* observed(Effect.annotateLogs(entry, "key", Redacted.make("hunter2")))
      const [line, ...others] = yield* stored()
      assert.isEmpty(others)
      assert.isBelow(line!.length, 10_000)
      assert.include(line, "boom")
      assert.notInclude(line, "hunter2")
    })
  )

  it.effect("the console logger is replaced only inside, and the caller's logger keeps its own level", () =>
    Effect.gen(function* () {
      const seen: Array<unknown> = []
      const theirs = Logger.add(Logger.make(({ message }) => seen.push(String(message))))
      const both = (name: string) => Effect.zipRight(Effect.logDebug(`${name} debug`), Effect.log(`${name} info`))
      yield* observed(both("a"), { logLevel: "debug" }).pipe(Effect.provide(theirs))
      yield* observed(both("b"), { logLevel: "off" }).pipe(
        Effect.provide(theirs),
        Logger.withMinimumLogLevel(LogLevel.Debug)
      )
      assert.deepStrictEqual(seen, ["a info", "b debug", "b info"])
      assert.deepStrictEqual(yield* messages(), ["a debug", "a info"])

      const hasConsole = Effect.map(FiberRef.get(FiberRef.currentLoggers), HashSet.has<unknown>(Logger.defaultLogger))
      const insideThenOutside = Effect.all([observed(hasConsole), hasConsole])
      assert.deepStrictEqual(yield* Effect.provide(insideThenOutside, Logger.add(Logger.defaultLogger)), [false, true])
    })
  )

  it.scoped("an unwritable home costs only its lines, and logging resumes when it is mended", () =>
    Effect.gen(function* () {
      writeFileSync(join(home, "logs"), "")
      const { observe } = yield* open()
      yield* Effect.zipRight(observe(Effect.log("lost")), nextBatch)
      assert.include((yield* Effect.flip(stored())).message, "cannot be read")
      rmSync(join(home, "logs"))
      yield* Effect.zipRight(observe(Effect.log("kept")), nextBatch)
      assert.deepStrictEqual(yield* messages(), ["kept"])
    })
  )

  it.effect("a filter matches fields, not text, in both formats", () =>
    Effect.gen(function* () {
      const log = (msg: string, fields: Record<string, string>) => Effect.annotateLogs(Effect.log(msg), fields)
      yield* observed(log("child", { worker: "sa-1", path: "sa-1", session: "sub-r-1", root: "r" }))
      yield* observed(log("grandchild", { worker: "sa-2", path: "sa-1/sa-2", root: "r" }), { logFormat: "json" })
      yield* observed(log("x worker=sa-1 root=r ", { worker: "sa-11", path: "sa-11", root: "r2" }))
      assert.deepStrictEqual(yield* messages({ worker: "sa-1" }), ["child", "grandchild"])
      assert.deepStrictEqual(yield* messages({ session: "r" }), ["child", "grandchild"])
      assert.deepStrictEqual(yield* messages({ session: "sub-r-1" }), ["child"])
      assert.deepStrictEqual(yield* messages({ session: "r", worker: "sa-2" }), ["grandchild"])
    })
  )

  it.effect("a full file starts the next and drops the oldest", () =>
    Effect.gen(function* () {
      mkdirSync(join(home, "logs"))
      for (let n = 1; n <= maxLogFiles; n++) writeFileSync(file(n), `msg=${n}\n`)
      truncateSync(file(maxLogFiles), maxLogFileBytes)
      yield* observed(Effect.log(maxLogFiles + 1))
      assert.deepStrictEqual(
        yield* messages(),
        Array.from({ length: maxLogFiles }, (_, n) => String(n + 2))
      )
    })
  )

  it.scoped("following gives each whole line once, across rotation and a deleted folder", () =>
    Effect.gen(function* () {
      const lines = yield* Queue.unbounded<string>()
      yield* Effect.forkScoped(
        Stream.runForEach(readLogs({ home, filter: {}, follow: true }), (line) => lines.offer(line))
      )
      const arrived = Effect.zipRight(nextBatch, TestClock.adjust("1 second")).pipe(
        Effect.zipRight(lines.takeAll),
        Effect.map((taken) => Array.from(taken, (line) => parseLine(line).msg))
      )
      const { observe } = yield* open()
      assert.deepStrictEqual(yield* arrived, [])
      yield* observe(Effect.log("one"))
      assert.deepStrictEqual(yield* arrived, ["one"])
      appendFileSync(file(1), "msg=tw")
      assert.deepStrictEqual(yield* arrived, [])
      appendFileSync(file(1), "o\n")
      truncateSync(file(1), maxLogFileBytes)
      yield* observe(Effect.log("three"))
      assert.deepStrictEqual(yield* arrived, ["two", "three"])
      assert.include(readFileSync(file(2), "utf8"), "three")
      rmSync(join(home, "logs"), { recursive: true })
      yield* observe(Effect.log("four"))
      assert.deepStrictEqual(yield* arrived, ["four"])
    })
  )

  it("processes that share a home lose and mix no line while it rotates", async () => {
    const writer = `
      import { makeLogWriter } from ${JSON.stringify(new URL("../../src/telemetry/logFiles.ts", import.meta.url))}
      const [directory, name] = process.argv.slice(1)
      const { append } = makeLogWriter(directory)
      for (let n = 0; n < 4000; n++) append(name + n + " " + "x".repeat(1000) + "\\n")`
    const run = (name: string) =>
      promisify(execFile)(process.execPath, ["--input-type=module", "-e", writer, join(home, "logs"), name])
    await Promise.all(["a", "b", "c"].map(run))
    const lines = await Effect.runPromise(stored())
    assert.isAbove(readdirSync(join(home, "logs")).length, 2)
    assert.strictEqual(lines.length, 12_000)
    assert.strictEqual(new Set(lines.filter((line) => /^[abc]\d+ x{1000}$/.test(line))).size, 12_000)
  })
})
