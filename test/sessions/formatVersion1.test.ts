import { createHash } from "node:crypto"
import { appendFileSync, cpSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { openJournal } from "../../src/delegation/migrate.ts"
import type { Store } from "../../src/delegation/WorkerStore.ts"
import { mailOf, notesOf, outcomeOf, readSession, type View } from "../../src/sessions/browse.ts"
import { fileStore, pathOf } from "../../src/sessions/fileStore.ts"
import { openHome } from "../../src/sessions/Home.ts"
import { me } from "../../src/sessions/lock.ts"
import { Reply } from "../../src/testing/index.ts"
import { makeStage } from "../agent/stage.ts"
import { contents } from "./home.ts"

const fixture = join(import.meta.dirname, "../fixtures/home-v1")

const memoryFile = (home: string, workspace: string) =>
  join(home, "memory", `${createHash("sha256").update(workspace).digest("hex").slice(0, 16)}.md`)

// The fixture was made with a scripted model, and its process ended with a worker running. Never edit it.
it.scopedLive("a home in format version 1 opens whole", () =>
  Effect.gen(function* () {
    const { start, home, workspace, model } = yield* makeStage(
      ({ prompt, results }) =>
        prompt === "Survey the project." && results.length === 2
          ? Reply.call("write", { path: "x", content: "x" })
          : Reply.text("Continued."),
      { SUBAGENT_MEMORY: "on" }
    )
    cpSync(fixture, home, { recursive: true })
    const meta = join(home, "sessions/survey/meta.json")
    writeFileSync(meta, readFileSync(meta, "utf8").replace("/project", workspace))
    renameSync(memoryFile(home, "/project"), memoryFile(home, workspace))
    const agent = yield* start()

    yield* agent.use({ sessionId: "survey" }, (_, delegation) =>
      Effect.gen(function* () {
        expect((yield* delegation.list("survey")).workers).toMatchObject([
          { name: "slow", status: "interrupted", retained: true },
          { name: "reader", status: "idle", intent: "learn the notes", pending: 1 },
          { name: "lead", status: "done", tokens: expect.toSatisfy((tokens) => tokens > 0) }
        ])
        expect(yield* delegation.result("survey", { id: "reader" })).toMatchObject({
          answer: "The notes say héllo 👋."
        })
        expect((yield* delegation.subagent("survey", { prompt: "Another." })).id).toMatch(/^sa-5-/)

        yield* delegation.send("survey", { to: "reader", message: "A new question.", trigger: true })
        yield* delegation.drain("survey")
        const { system, tools, body } = model.requests.findLast((request) => request.prompt === "Read the notes.")!
        expect([system, tools]).toEqual([
          expect.stringMatching(/The notes are in notes.txt\.[^]*Only read\./),
          ["read"]
        ])
        expect(body).toMatch(
          /It read notes.txt twice\..*I should read the file\..*A queued question\..*A new question\./
        )
      })
    )

    const { answer, evidence } = yield* agent.run({ prompt: "Go on.", sessionId: "survey" })
    expect([answer, evidence.refusals.length, model.rejections]).toEqual(["Continued.", 1, []])
    expect(model.requests.findLast((request) => request.latest === "Go on.")!.body).toMatch(
      /It counted 3\..*Surveyed\..*ChildInterrupted/
    )
  })
)

const copied = Effect.map(
  makeStage(() => Reply.text("Continued.")),
  (stage) => {
    cpSync(fixture, stage.home, { recursive: true })
    const dir = join(stage.home, "sessions/survey")
    writeFileSync(`${dir}/meta.json`, readFileSync(`${dir}/meta.json`, "utf8").replace("/project", stage.workspace))
    return { ...stage, dir }
  }
)

const everything = (view: View): Effect.Effect<unknown, unknown> =>
  Effect.all({
    usage: Effect.succeed(view.branch.usage),
    mail: mailOf(view),
    history: view.journal.history(view.branch.line).read,
    workers: Effect.forEach(view.workers, (worker) =>
      Effect.all([Effect.succeed(worker.row), outcomeOf(worker), notesOf(worker), everything(worker)])
    )
  })

const readAll = (home: string) =>
  Effect.flatMap(openHome(home), (opened) => Effect.flatMap(readSession(opened, "survey"), everything))

it.scopedLive("a reader sees all of it before the migration, and changes nothing", () =>
  Effect.gen(function* () {
    const { home } = yield* copied
    const before = contents(home)
    expect(JSON.stringify(yield* readAll(home))).toMatch(/A queued question.*héllo 👋.*sa-1-d230b36d.*"interrupted"/s)
    expect(contents(home)).toEqual(before)
  })
)

it.scopedLive("a migration that is cut off at any write loses nothing, and the next one ends it", () =>
  Effect.gen(function* () {
    const whole = yield* copied
    const expected = yield* readAll(whole.home)
    yield* openJournal(fileStore, { id: "survey", dir: whole.dir })
    expect(Object.keys(contents(whole.dir)).join()).not.toMatch(/registry|ledger|outcome/)

    for (let allowed = 0, isCut = true; isCut; allowed++) {
      const { home, dir } = yield* copied
      let left = allowed
      const dying: Store = {
        ...fileStore,
        sync: undefined,
        append: (log, lines) =>
          left-- > 0
            ? fileStore.append(log, lines)
            : Effect.suspend(() => {
                const text = lines.join("\n")
                appendFileSync(pathOf(log), text.slice(0, text.length / 2))
                return Effect.interrupt
              }),
        remove: (log) => (left-- > 0 ? fileStore.remove(log) : Effect.interrupt)
      }
      isCut = Exit.isFailure(yield* Effect.exit(openJournal(dying, { id: "survey", dir })))
      expect(yield* readAll(home)).toEqual(expected)
      yield* openJournal(fileStore, { id: "survey", dir })
      expect(contents(dir)["journal.jsonl"]).toEqual(contents(whole.dir)["journal.jsonl"])
      expect(Object.keys(contents(dir)).sort()).toEqual(Object.keys(contents(whole.dir)).sort())
      expect(yield* readAll(home)).toEqual(expected)
    }
  })
)

it.scopedLive("a session that an older process still owns is left as it is, and is marked before it is migrated", () =>
  Effect.gen(function* () {
    const { start, home, dir } = yield* copied
    symlinkSync(me, `${dir}/owner`)
    const before = contents(dir)
    const agent = yield* start()
    expect(yield* Effect.flip(agent.run({ sessionId: "survey", prompt: "x" }))).toMatchObject({ _tag: "SessionLocked" })
    expect(contents(dir)).toEqual(before)
    expect(readFileSync(`${home}/format.json`, "utf8")).toMatch(/^{"v":1/)

    rmSync(`${dir}/owner`)
    const statuses: Array<unknown> = []
    yield* agent.run({
      sessionId: "survey",
      prompt: "x",
      onEvent: (event) => "row" in event && statuses.push(event.row.status)
    })
    expect(statuses).toEqual(["interrupted"])
    for (const file of [`${dir}/meta.json`, `${home}/format.json`])
      expect(readFileSync(file, "utf8")).toMatch(/^{"v":2/)
    expect(contents(`${home}/index`)).toEqual({})
  })
)
