import { execFileSync } from "node:child_process"
import * as fs from "node:fs"
import { join } from "node:path"
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { childPlace } from "../../src/delegation/Slots.ts"
import { promiseHost } from "../../src/promise/host.ts"
import { lockPath, openHome, rootDir } from "../../src/sessions/Home.ts"
import { lockOwner } from "../../src/sessions/lock.ts"
import { newRootId } from "../../src/sessions/roots.ts"
import { makeSessions } from "../../src/sessions/Sessions.ts"
import { makeStage, temporaryFolder } from "../agent/stage.ts"
import { call, contents, housed, obedient } from "./home.ts"

const fresh = { workspace: "/project", tier: "read-only" } as const

const setUp = Effect.gen(function* () {
  const base = yield* temporaryFolder
  const home = yield* openHome(join(base, "state"))
  const stopped: Array<string> = []
  const sessions = makeSessions(home, (id) => stopped.push(id))
  const roots = yield* sessions.serve(promiseHost(sessions, { runTurn: () => "" }), {})
  const open = (id: string, how: typeof fresh | undefined) => roots.use(id, how, Effect.succeed)
  const root = yield* open("root", fresh)
  const childOf = (parent: { id: string; dir: string; depth: number }, slot: number) => ({
    ...childPlace(parent, slot),
    depth: parent.depth + 1,
    tier: fresh.tier,
    parentId: parent.id,
    workerId: "sa-1-00000000"
  })
  const child = childOf(root, 1)
  const grandchild = childOf(child, 4)
  const createAll = Effect.forEach([child, grandchild, childOf(grandchild, 9)], sessions.create)
  return { base, home, stopped, sessions, roots, open, root, child, grandchild, createAll }
})

describe("creating a child", () => {
  it.scoped("refuses a directory that exists, and leaves it alone", () =>
    Effect.gen(function* () {
      const { sessions, child } = yield* setUp
      fs.mkdirSync(child.dir, { recursive: true })
      fs.writeFileSync(`${child.dir}/kept`, "x")
      assert.include((yield* Effect.flip(sessions.create(child))).message, "already exists")
      assert.deepStrictEqual(contents(child.dir), { kept: "x" })
    })
  )

  it.scoped("never brings back a parent that has gone", () =>
    Effect.gen(function* () {
      const { home, sessions, root, child } = yield* setUp
      fs.rmSync(root.dir, { recursive: true })
      yield* Effect.flip(sessions.create(child))
      assert.deepStrictEqual(housed(home.path), [])
    })
  )
})

describe("deleting a child", () => {
  const states: Record<string, (dir: string, outside: string) => void> = {
    "is as it was left": () => {},
    "has vanished": (dir) => fs.rmSync(dir, { recursive: true }),
    "has lost its own slots": (dir) => fs.rmSync(`${dir}/sub-agent`, { recursive: true }),
    "has a damaged meta.json": (dir) => fs.writeFileSync(`${dir}/meta.json`, "{"),
    "holds links to the outside": (dir, outside) => {
      fs.mkdirSync(`${dir}/scratch`)
      for (const link of ["memory", "scratch/folder"]) fs.symlinkSync(outside, `${dir}/${link}`)
      fs.symlinkSync("nowhere", `${dir}/scratch/dangling`)
    },
    "has become a link to the outside": (dir, outside) => {
      fs.rmSync(dir, { recursive: true })
      fs.symlinkSync(outside, dir)
    },
    "holds a path past the length limit": (dir) => {
      const deep = `${"d".repeat(200)}/`.repeat(3)
      const nest = `mkdir a; for _ in 1 2 3 4 5 6 7 8; do mkdir -p b/${deep}; mv a b/${deep}; mv b a; done`
      execFileSync("/bin/sh", ["-ec", nest], { cwd: dir })
    }
  }
  for (const [state, spoil] of Object.entries(states)) {
    it.scoped(`removes it with its descendants when its slot ${state}`, () =>
      Effect.gen(function* () {
        const { base, home, sessions, child, grandchild, createAll } = yield* setUp
        const outside = join(base, "outside")
        fs.mkdirSync(outside)
        fs.writeFileSync(`${outside}/kept`, "x")
        yield* createAll
        assert.lengthOf(housed(home.path), 4)
        spoil(child.dir, outside)

        yield* Effect.repeatN(sessions.delete(child), 1)
        assert.deepStrictEqual(housed(home.path), ["root"])
        assert.isUndefined(yield* sessions.get(grandchild.id))
        assert.deepStrictEqual(contents(outside), { kept: "x" })
        yield* createAll
      })
    )
  }
})

describe("a root session", () => {
  it.scoped("has an id that is one safe path segment and that no child can have", () =>
    Effect.gen(function* () {
      const { home, roots, open } = yield* setUp
      const bad = ["", ".", "..", "../x", "a/b", "a\\b", ".a", "-a", "a b", "a\n", "a\0", "sub-a-1", "SUB-a", "é"]
      for (const id of [...bad, "a".repeat(101)]) {
        assert.strictEqual((yield* Effect.flip(open(id, fresh)))._tag, "InvalidSessionId", id)
        assert.strictEqual((yield* Effect.flip(roots.remove(id)))._tag, "InvalidSessionId", id)
      }
      const good = ["A.b_c-1", "subway", "a".repeat(100), newRootId(), newRootId()]
      for (const id of good) yield* open(id, fresh)
      assert.deepStrictEqual(housed(home.path), [...good, "root"].sort())
    })
  )

  it.scoped("is stopped before it is deleted, and leaves nothing behind", () =>
    Effect.gen(function* () {
      const { home, roots, stopped, createAll } = yield* setUp
      yield* createAll
      yield* roots.remove("root")
      assert.deepStrictEqual(stopped, ["root"])
      assert.sameMembers(Object.keys(contents(home.path)), ["format.json", "sessions", "trash"])
      assert.strictEqual((yield* Effect.flip(roots.remove("root")))._tag, "UnknownSession")
    })
  )

  it.scoped("that a killed process was deleting goes with the next delete", () =>
    Effect.gen(function* () {
      const { home, roots } = yield* setUp
      fs.mkdirSync(`${home.path}/trash/${process.pid}-1.half/scratch`, { recursive: true })
      yield* roots.remove("root")
      assert.deepStrictEqual(contents(`${home.path}/trash`), {})
    })
  )

  it.scoped("is not ours any more once another process has made it anew", () =>
    Effect.gen(function* () {
      const { open, root } = yield* setUp
      const lock = lockPath(root.dir)
      const start = fs.readFileSync(`/proc/${process.ppid}/stat`, "utf8").split(") ").at(-1)?.split(" ")[19]
      fs.rmSync(lock)
      fs.symlinkSync(`${process.ppid}-${start}`, lock)
      assert.include(yield* Effect.flip(open("root", fresh)), { _tag: "SessionLocked", pid: process.ppid })
    }).pipe(Effect.when(() => process.platform === "linux"))
  )

  it.scoped("is given up when 64 others have been idle for less long, but never while it is held", () =>
    Effect.gen(function* () {
      const { home, roots, open, stopped } = yield* setUp
      const held = yield* Effect.makeLatch()
      yield* Effect.forkScoped(roots.use("root", fresh, () => Effect.zipRight(held.open, Effect.never)))
      yield* held.await
      const touch = (id: string) => open(id, fresh)
      for (let n = 0; n < 64; n++) yield* touch(`s${n}`)
      assert.isEmpty(stopped)
      yield* Effect.forEach(["s0", "s64", "s65"], touch)
      assert.deepStrictEqual(stopped, ["s1", "s2"])
      const owners = ["root", "s0", "s1"].map((id) => lockOwner(lockPath(rootDir(home, id))))
      assert.deepStrictEqual(owners, [process.pid, process.pid, undefined])
      assert.strictEqual((yield* open("s1", undefined)).tier, "read-only")
    })
  )
})

describe("a home", () => {
  it.scopedLive("is private to its user, and puts nothing in the workspace", () =>
    Effect.gen(function* () {
      const { home, workspace, start } = yield* makeStage(obedient, { SUBAGENT_MEMORY: "on" })
      const prompt = call("subagent", { prompt: call("subagent_list", {}), retained: true })
      yield* Effect.scoped(Effect.flatMap(start(), (agent) => agent.run({ prompt, cwd: workspace })))
      const paths = ["", ...Object.keys(contents(home))]
      assert.isTrue(paths.some((path) => path.endsWith("sub1/memory/notes.md")))
      assert.isEmpty(paths.filter((path) => fs.statSync(join(home, path)).mode & 0o077))
      assert.isEmpty(contents(workspace))
    })
  )

  it.scopedLive("from a newer version is refused untouched", () =>
    Effect.gen(function* () {
      const { home, start } = yield* makeStage(obedient)
      fs.mkdirSync(home)
      fs.writeFileSync(`${home}/format.json`, '{"v":3}\n')
      assert.include((yield* Effect.flip(Effect.scoped(start()))).message, "format version 3. Upgrade")
      assert.deepStrictEqual(contents(home), { "format.json": '{"v":3}\n' })
    })
  )

  it.scopedLive("can be moved", () =>
    Effect.gen(function* () {
      const { home, workspace, start } = yield* makeStage(obedient)
      const turn = { sessionId: "a", prompt: call("subagent", { prompt: "job" }), cwd: workspace }
      yield* Effect.scoped(Effect.flatMap(start(), (agent) => agent.run(turn)))
      fs.renameSync(home, `${home}2`)
      const { answer } = yield* (yield* start({ home: `${home}2` })).run(turn)
      assert.include(JSON.parse(answer), { answer: "Heard: job", cwd: `${home}2/sessions/a/sub-agent/sub1` })
      assert.isFalse(fs.existsSync(home))
    })
  )

  it.scopedLive("that is a file is refused, with what to set", () =>
    Effect.gen(function* () {
      const { home, workspace, start } = yield* makeStage(obedient)
      fs.writeFileSync(home, "mine")
      const error = yield* Effect.flip(Effect.flatMap(start(), (agent) => agent.run({ prompt: "x", cwd: workspace })))
      assert.include(error.message, "SUBAGENT_HOME")
      assert.strictEqual(fs.readFileSync(home, "utf8"), "mine")
    })
  )
})
