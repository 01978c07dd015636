import { existsSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { systemFolders } from "../../src/sandbox/programs.ts"
import { Reply } from "../../src/testing/index.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { makeIsolated } from "./isolation.ts"
import { makeProject, usedRepository } from "./project.ts"

describeFenced("a snapshot", () => {
  it.scopedLive("leaves the repository's files as they are, and runs nothing that it names", () =>
    Effect.gen(function* () {
      const traps = `git config filter.x.clean 'touch ../ran'; git config core.fsmonitor 'touch ../ran'
        git config --global diff.external 'touch ../ran'; echo '* filter=x' > .gitattributes`
      const { child, diff, sh, base } = yield* makeProject(`${usedRepository} ${traps}`)
      const inGit = () => sh("find .git -type f -size +0 ! -name commondir -exec sha1sum {} + | sort")
      const before = inGit()
      yield* child(["echo x > x", "rm run.sh"])
      expect((yield* diff()).files).toEqual(["run.sh", "x"])
      expect([inGit(), existsSync(`${base}/ran`)]).toEqual([before, false])
    })
  )

  it.scopedLive("is not taken for reading, and holds only the one file for a write", () =>
    Effect.gen(function* () {
      const { child, home, sh } = yield* makeProject(usedRepository)
      const store = `${home}/sessions/s/snapshots`
      yield* child([Reply.call("read", { path: "data.csv" }), Reply.call("grep", { pattern: "1" })])
      yield* child(["cat data.csv"], "read-only")
      expect(existsSync(store)).toBe(false)
      yield* child([Reply.call("write", { path: "x", content: "x" })], "workspace-write")
      expect(sh(`find ${store}/objects -type f | wc -l`)).toBe("1\n")
    })
  )

  it.scopedLive("sees a change among so many settled files that git watches them", () =>
    Effect.gen(function* () {
      const { child, undo, files } = yield* makeProject("seq 1100 | split -l 1 -a 4 -d; sleep 2.1")
      const before = files()
      const { evidence } = yield* child(["true", "echo 9 > x0000; touch -r x0001 x0000; chmod 600 x0002; rm x0003"])
      expect(evidence.files_edited).toEqual(["x0000", "x0002", "x0003"])
      yield* undo()
      expect(files()).toEqual(before)
    })
  )

  it.scopedLive("leaves out a folder that git once watched, and that has come back ignored", () =>
    Effect.gen(function* () {
      const build = "mkdir out; seq 1100 | split -l 1 -a 4 -d - out/"
      const { child, isolated } = yield* makeIsolated(`${build}; touch stays; sleep 2.1`)
      yield* child(["true", "rm -r out; echo out > .gitignore"])
      expect((yield* child([build])).evidence.files_edited).toEqual([])
      expect(yield* isolated(["cat out/0000 > first"])).toMatchObject({ merge: { status: "applied" } })
    })
  )
})

describeFenced("a call that no snapshot could cover is refused with the fix", () => {
  it.scopedLive("for a file past the limit, until it is ignored", () =>
    Effect.gen(function* () {
      const { child, heard, sh } = yield* makeProject("truncate -s 101M big; echo 1 > a")
      yield* child([
        "rm big",
        Reply.call("write", { path: "b", content: "" }),
        () => sh("echo big > .gitignore"),
        "rm a"
      ])
      expect(heard[0]).toMatch(/big.+ is over the 100 MiB.*\.gitignore/)
      expect(sh("ls")).toBe("b\nbig\n")
    })
  )

  it.scopedLive("on a full disk, until there is room", () =>
    Effect.gen(function* () {
      const { child, heard, sh, home, undo } = yield* makeProject("echo 1 > a; echo 2 > b")
      const fill = () => sh(`ln -s /dev/full ${home}/sessions/s/snapshots/open.json.${process.pid}.new`)
      const write = Reply.call("write", { path: "c", content: "" })
      yield* child(["true", fill, "rm a", fill, write, "rm b"])
      for (const text of heard.slice(1, 3)) expect(text).toMatch(/disk is too full.*Free some space/)
      expect(sh("ls")).toBe("a\n")
      expect((yield* undo()).files).toEqual(["b"])
    })
  )

  it.scopedLive("without git", () =>
    Effect.gen(function* () {
      const { child, heard, sh } = yield* makeProject("echo 1 > a")
      const folders = systemFolders as Array<string>
      yield* Effect.acquireUseRelease(
        Effect.sync(() => folders.splice(0)),
        () => child(["rm a", Reply.call("write", { path: "b", content: "" })], "danger-full-access"),
        (all) => Effect.sync(() => folders.push(...all))
      )
      expect(heard).toEqual(Array(2).fill(expect.stringMatching(/Install git.*snapshots = false/)))
      expect(sh("ls")).toBe("a\n")
    })
  )

  it.scopedLive("and when the disk fills during a command, its changes are found later, without the user's", () =>
    Effect.gen(function* () {
      const { child, sh, home, undo } = yield* makeProject("echo 1 > a")
      const steps = `${home}/sessions/s/snapshots/steps.jsonl`
      yield* child([`rm a; ln -s /dev/full ${steps}`], "danger-full-access")
      sh(`rm ${steps}; sleep 0.3; echo user > b`)
      expect((yield* undo()).files).toEqual(["a"])
    })
  )

  it.scopedLive("unless the operator has turned snapshots off", () =>
    Effect.gen(function* () {
      const { child, model, sh, home } = yield* makeProject("truncate -s 101M big", { SUBAGENT_SNAPSHOTS: "false" })
      yield* child(["rm big"])
      expect([sh("ls"), existsSync(`${home}/sessions/s/snapshots`)]).toEqual(["", false])
      expect(model.requests[0]?.body).not.toContain("subagent_changes")
    })
  )
})
