import { existsSync, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply } from "../../src/testing/index.ts"
import { eventually } from "../agent/stage.ts"
import { addressIn, logIn } from "../daemon/peer.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { makeProject, usedRepository } from "./project.ts"

describeFenced("undo", () => {
  it.scopedLive("keeps the user's edits between calls and after them, and the evidence has none of them", () =>
    Effect.gen(function* () {
      const { child, undo, diff, sh } = yield* makeProject("seq 20 > a; echo 1 > b")
      const { evidence } = yield* child([
        "sed -i s/^1$/child/ a",
        () => sh("sed -i s/^10$/user/ a; echo user > b; echo user > c"),
        Reply.call("write", { path: "new/d", content: "child" }),
        () => sh("echo user > new/e"),
        "sed -i s/^5$/child/ a"
      ])
      expect(evidence.files_edited.toSorted()).toEqual(["a", "new/d"])
      expect((yield* diff()).patch).not.toMatch(/^[-+]user/m)
      sh("echo later >> a")
      expect(yield* undo()).toMatchObject({ status: "undone", files: ["a", "new/d"] })
      expect(sh("cat a b c; ls new")).toBe(`${sh("seq 20 | sed s/^10$/user/")}later\nuser\nuser\ne\n`)
    })
  )

  it.scopedLive("changes nothing on a clash, and names the files", () =>
    Effect.gen(function* () {
      const { child, undo, sh, files, history } = yield* makeProject(usedRepository)
      yield* child(["echo child > data.csv; rm .env run.sh; echo child > made; git branch -D idea; rm -r src"])
      sh("echo user > data.csv; echo user > .env; echo user >> made; ln -s /nowhere src")
      const before = [files(), history()]
      const clash = yield* Effect.flip(undo())
      expect(clash).toMatchObject({ _tag: "ChangesClash", files: [".env", "data.csv", "made", "src", "src/a.txt"] })
      expect([files(), history()]).toEqual(before)
    })
  )

  it.scopedLive("can itself be undone, any number of times, and reaches an earlier turn", () =>
    Effect.gen(function* () {
      const { root, undo, files, sh } = yield* makeProject(usedRepository)
      const before = files()
      yield* root(["git clean -fdx; echo x > x; chmod 700 src"])
      const after = files()
      for (const [status, state] of [
        ["undone", before],
        ["redone", after],
        ["undone", before],
        ["redone", after]
      ]) {
        expect([(yield* undo()).status, files()]).toEqual([status, state])
      }
      yield* root(["echo y > y"])
      yield* root(["true"])
      expect((yield* undo()).status).toBe("nothing")
      yield* undo(undefined, 1)
      expect(sh("cat y; rm y")).toBe("y\n")
      expect(files()).toEqual(before)
    })
  )

  it.scopedLive(
    "brings back a file that a tool overwrote in an ignored folder, which a command's snapshot leaves out",
    () =>
      Effect.gen(function* () {
        const setup = `${usedRepository} mkdir node_modules; echo old > node_modules/a; echo old > node_modules/b`
        const { child, undo, sh } = yield* makeProject(setup)
        const path = "node_modules/a"
        const edit = Reply.call("edit", { path, old: "old", new: "new" })
        const { evidence } = yield* child([Reply.call("read", { path }), edit, "echo new > node_modules/b"])
        expect(evidence.files_edited).toEqual([path])
        yield* undo()
        expect(sh("cat node_modules/*")).toBe("old\nnew\n")
      })
  )

  it.scopedLive("takes back what it has written when it cannot write the rest", () =>
    Effect.gen(function* () {
      const { child, undo, sh, files, home } = yield* makeProject("echo first > a; echo second > b")
      const blob = sh("git hash-object b").trim().replace(/^../, "$&/")
      yield* child(["rm a b; mkdir made; echo x > made/x"])
      const after = files()
      sh(`rm ${home}/sessions/s/snapshots/objects/${blob}`)
      expect((yield* Effect.flip(undo())).message).toContain("damaged")
      expect(files()).toEqual(after)
    })
  )
})

describeFenced("a parent's subagent_changes", () => {
  const changes = (id: string, action?: string) => Reply.call("subagent_changes", { id, action })

  it.scopedLive("only names binary and large files in a patch that is for reading, and cuts a long one", () =>
    Effect.gen(function* () {
      const { root, diff } = yield* makeProject("echo a > a")
      const lines = (size: string) => `yes $(printf %0999d) | head -c ${size}`
      yield* root([`printf '\\0' > b; ${lines("9M")} > c; ${lines("6M")} | tee d e > f`])
      const { patch } = yield* diff(undefined, "readable")
      expect(patch.match(/^Binary files .*/gm)).toEqual(
        ["b", "c"].map((name) => `Binary files /dev/null and b/${name} differ`)
      )
      expect(patch.slice(16 * 2 ** 20)).toBe("\n[The patch is cut at 16 MiB.]\n")
    })
  )

  it.scopedLive("shows a patch under read-only, and undoes only under a tier that writes", () =>
    Effect.gen(function* () {
      const { child, root, heard, sh, diff } = yield* makeProject("echo old > a")
      const { id } = yield* child(["echo new > a"])
      yield* root([changes(id), changes(id, "undo")], "read-only")
      const [shown, refused] = heard.slice(-2).map((text) => JSON.parse(text))
      expect(shown).toMatchObject({ files: ["a"], patch: expect.stringContaining("-old\n+new\n") })
      expect([refused.error, sh("cat a")]).toEqual(["NotPermitted", "new\n"])

      yield* root([changes(id, "undo")], "workspace-write")
      expect([JSON.parse(heard.at(-1)!).status, sh("cat a")]).toEqual(["undone", "old\n"])
      expect((yield* diff()).patch).toContain("-new\n+old\n")
    })
  )

  it.scopedLive("writes nothing when its fence guards one of the files", () =>
    Effect.gen(function* () {
      const setup = `${usedRepository} mkdir hooks; echo old > hooks/pre-commit; git config core.hooksPath hooks`
      const { child, root, heard, files, undo } = yield* makeProject(setup)
      const { id } = yield* child(["rm hooks/pre-commit data.csv"], "danger-full-access")
      const after = files()
      yield* root([changes(id, "undo")], "workspace-write")
      expect(heard.at(-1)).toContain("does not allow writing hooks/pre-commit")
      expect(files()).toEqual(after)
      expect((yield* undo(id)).files).toEqual(["data.csv", "hooks/pre-commit"])
    })
  )
})

describeFenced("the diff and undo commands", () => {
  it.scopedLive("print a patch that git applies, reverse it, and end with rm", () =>
    Effect.gen(function* () {
      const { child, agent, subagent, json, files, sh, home, base } = yield* makeProject(usedRepository)
      const before = files()
      const { id } = yield* child([
        String.raw`printf 'a\0b' > 'odd "é'; chmod +x data.csv; echo three >> dos.txt; rm link`
      ])
      const after = files()
      yield* agent.close("s")
      writeFileSync(`${base}/patch`, (yield* subagent(["diff", id])).stdout)
      expect(yield* subagent(["undo", id])).toMatchObject({ code: 0, stdout: expect.stringContaining("in 4 files") })
      expect(files()).toEqual(before)
      sh(`git -c core.attributesFile= apply ${base}/patch`)
      expect(files()).toEqual(after)

      expect(yield* json("diff", "s")).toMatchObject({ files: ["data.csv", "dos.txt", "link", 'odd "é'] })
      expect(sh(`find ${home} -name steps.jsonl`)).not.toBe("")
      yield* subagent(["rm", "s"])
      expect(sh(`find ${home} -name steps.jsonl -o -name objects`)).toBe("")
    })
  )

  it.scopedLive("print a patch that git applies in a subfolder of a repository", () =>
    Effect.gen(function* () {
      const { root, undo, diff, sh, base } = yield* makeProject("git init -q ..; echo old > a")
      yield* root(["echo new > a"])
      writeFileSync(`${base}/patch`, (yield* diff()).patch)
      yield* undo()
      expect(sh(`git apply ${base}/patch; cat a`)).toBe("new\n")
    })
  )

  it.scopedLive("go through the daemon when it owns the session", () =>
    Effect.gen(function* () {
      const { child, agent, spawned, json, sh, home } = yield* makeProject("echo old > a")
      const { id } = yield* child(["echo new > a"])
      yield* agent.close("s")
      const daemon = yield* spawned(["serve", "--port", "0"])
      yield* daemon.prints("stdout", "ws://")
      yield* (yield* logIn(addressIn(home))).ask({ type: "cancel", session_id: "s", worker: id })
      expect(yield* json("undo", id)).toMatchObject({ status: "undone", files: ["a"] })
      expect(sh(`cat a; readlink ${home}/sessions/s/owner`)).toContain(`old\n${daemon.child.pid}-`)
    })
  )

  it.scopedLive("finish an undo that a kill cut short", () =>
    Effect.gen(function* () {
      const { child, agent, spawned, json, sh, files, home, workspace } = yield* makeProject("echo old > a")
      const before = files()
      const blob = `${home}/sessions/s/snapshots/objects/${sh("git hash-object a").trim().replace(/^../, "$&/")}`
      const { id } = yield* child(["rm a; echo x > made"])
      yield* agent.close("s")
      // It hangs at this pipe, between taking one file away and bringing the other back.
      sh(`mv ${blob} ../blob; mkfifo ${blob}`)
      const undoing = yield* spawned(["undo", id])
      yield* eventually(() => !existsSync(`${workspace}/made`))
      undoing.child.kill("SIGKILL")
      yield* undoing.ended
      sh(`exec 3<>${blob}; mv ../blob ${blob}`)
      expect(files()).toEqual({})
      expect(yield* json("undo", id)).toMatchObject({ status: "undone", files: ["a", "made"] })
      expect(files()).toEqual(before)
    })
  )
})
