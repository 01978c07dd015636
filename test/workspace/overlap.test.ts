import { mkdirSync, readdirSync, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { draftName } from "../../src/sessions/drafts.ts"
import { me } from "../../src/sessions/lock.ts"
import { makeSnapshots } from "../../src/workspace/Snapshots.ts"
import { updateOpen } from "../../src/workspace/Steps.ts"
import { temporaryFolder } from "../agent/stage.ts"

const [slow, quick, writer] = ["slow", "quick", "writer"].map((id) => ({ line: [id], turn: 1 }))

it.scopedLive("a change counts for each command that ran beside it, and a tool's write only for its own turn", () =>
  Effect.gen(function* () {
    const base = yield* temporaryFolder
    const site = { store: `${base}/store`, workspace: `${base}/project`, repository: undefined, hidden: [] }
    mkdirSync(site.workspace)
    const snapshots = makeSnapshots()
    const make = (name: string) => Effect.sync(() => writeFileSync(`${site.workspace}/${name}`, name))
    const begun = yield* Deferred.make<void>()
    const heard: Array<string> = []
    const work = make("alone").pipe(Effect.zipRight(Deferred.succeed(begun, undefined)), Effect.zipRight(Effect.never))
    const running = yield* Effect.fork(
      snapshots.command(site, [slow!], work, (files) => Effect.sync(() => heard.push(...files)))
    )
    yield* Deferred.await(begun)
    yield* snapshots.write(site, [writer!], `${site.workspace}/written`, make("written"))
    yield* snapshots.command(site, [quick!], make("both"), () => Effect.void)
    yield* Fiber.interrupt(running)

    expect(heard).toEqual(["alone", "both"])
    expect(
      yield* Effect.forEach([slow!, quick!, writer!], (turn) => snapshots.diff(site, turn, () => true))
    ).toMatchObject([
      { files: ["alone", "both"], shared: ["both"] },
      { files: ["both"], shared: ["both"] },
      { files: ["written"], shared: [] }
    ])
    yield* snapshots.undo(site, slow!, [], () => true)
    expect(readdirSync(site.workspace)).toEqual(["written"])
  })
)

it.scopedLive("the draft of a write that a kill cut short is removed, and that of a living writer stays", () =>
  Effect.gen(function* () {
    const base = yield* temporaryFolder
    const site = { store: `${base}/store`, workspace: `${base}/project`, repository: undefined, hidden: [] }
    mkdirSync(site.workspace)
    const snapshots = makeSnapshots()
    const living = draftName()
    yield* snapshots.exclusively(site, (recorder) => recorder.beginWrite(site, ["#1"], "file"))
    for (const name of [living, living.replace(me, `${process.pid}-0`)])
      writeFileSync(`${site.workspace}/${name}`, "ha")

    yield* snapshots.undo(site, { line: [], turn: 1 }, [], () => true)
    expect(readdirSync(site.workspace)).toEqual([living])
  })
)

it.scopedLive("the drafts of an undo that a kill cut short are removed, in each of its folders", () =>
  Effect.gen(function* () {
    const base = yield* temporaryFolder
    const site = { store: `${base}/store`, workspace: `${base}/project`, repository: undefined, hidden: [] }
    const snapshots = makeSnapshots()
    for (const folder of ["a", "b"]) {
      mkdirSync(`${site.workspace}/${folder}`, { recursive: true })
      writeFileSync(`${site.workspace}/${folder}/${draftName().replace(me, `${process.pid}-0`)}`, "ha")
    }
    const decided = { turns: [], changes: [{ path: "a/file" }, { path: "b/file" }] }
    yield* snapshots.exclusively(site, () => Effect.sync(() => updateOpen(site, () => ({ decided }))))

    yield* snapshots.exclusively(site, () => Effect.void)
    expect(["a", "b"].flatMap((folder) => readdirSync(`${site.workspace}/${folder}`))).toEqual([])
  })
)
