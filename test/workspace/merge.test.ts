import { readFileSync, watch, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { Reply } from "../../src/testing/index.ts"
import { sample } from "../sample.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { answer, delegate, makeIsolated } from "./isolation.ts"

const start = String.raw`git init -q; seq 20 > a; printf '\0one' > bin; mkdir d; echo x > d/x; echo '*.log' > .gitignore`

describeFenced("a merge", () => {
  it.scopedLive("keeps what the user did meanwhile, in the same file too", () =>
    Effect.gen(function* () {
      const { isolated, sh, remarks } = yield* makeIsolated(start)
      const user = () => sh("sed -i 20s/.*/user/ a; echo user > d/y; echo user > test.log")
      const result = yield* isolated(["sed -i 1s/.*/child/ a; rm -r d; echo child > test.log", user])
      expect(result.merge).toEqual({ status: "applied", conflicts: [] })
      expect(sh("sed -n '1p;20p' a; ls d; cat test.log")).toBe("child\nuser\ny\nuser\n")
      expect(remarks()).toEqual([])
    })
  )

  it.scopedLive("sends a conflict back, and applies the resolution", () =>
    Effect.gen(function* () {
      const { isolated, sh, heard, remarks } = yield* makeIsolated(start)
      const result = yield* isolated([
        "sed -i 1s/.*/child/ a; echo b > b",
        () => sh("sed -i 1s/.*/user/ a"),
        answer,
        "head -5 a; sed -i '/^[<=>]/d' a"
      ])
      expect(remarks()).toEqual([expect.stringContaining("conflict with yours:\na\n")])
      expect(heard[1]).toContain("<<<<<<< your version\nchild\n=======\nuser\n>>>>>>> their version\n")
      expect(result.merge.status).toBe("applied")
      expect(sh("head -3 a; cat b")).toBe("child\nuser\n2\nb\n")
    })
  )

  const edit = "sed -i 1s/.*/user/ a"
  it.scopedLive.each([
    ["claims to have resolved", "sed -i 1s/.*/child/ a", edit, "true", "a"],
    ["leaves one marker", "sed -i 1s/.*/child/ a", edit, "sed -i '/^[<>]/d' a", "a"],
    ["renames the file with its markers", "sed -i 1s/.*/child/ a", edit, "mv a c", "a"],
    ["ignores a binary conflict", String.raw`printf '\0child' > bin`, String.raw`printf '\0user' > bin`, "true", "bin"],
    ["deleted what the user changed", "rm a", edit, "true", "a"],
    ["changed what the user deleted", "echo child >> a", "rm a", "true", "a"],
    ["renamed what the user changed", "mv a c", edit, "true", "a"],
    ["renamed what the user renamed", "mv a c", "mv a e", "true", "a c"],
    ["added what the user added", "echo child > n", "echo user > n", "true", "n"],
    ["made a folder where the user made a file", "mkdir n; echo child > n/x", "echo user > n", "true", "n n/x"],
    ["made a file where the user added to a folder", "rm -r d; echo child > d", "echo user > d/y", "true", "d"]
  ])("applies nothing of a child that %s, and holds its change as it made it", ([, change, user, careless, paths]) =>
    Effect.gen(function* () {
      const { isolated, sh, files, patch, apply } = yield* makeIsolated(`${start}; git add -A; git commit -qm Start`)
      let before = {}
      const meanwhile = () => (sh(user!), (before = files()))
      const { id, merge } = yield* isolated([`${change}; echo b > b`, meanwhile, answer, careless!])
      expect(merge).toEqual({ status: "conflict", conflicts: paths!.split(" ") })
      expect(yield* patch(id)).not.toMatch(/<<<<|====|yours/)
      expect(yield* apply(id)).toMatchObject({ status: "conflict" })
      expect(files()).toEqual(before)

      const reset = "git reset -q --hard; git clean -fdq"
      sh(`${reset}; ${change}; echo b > b`)
      const wanted = files()
      sh(reset)
      expect(yield* apply(id)).toMatchObject({ status: "applied" })
      expect(files()).toEqual(wanted)
    })
  )

  it.scopedLive("that a kill cut short is finished before its session is deleted", () =>
    Effect.gen(function* () {
      const { moves, spawned, subagent, workspace, sh } = yield* makeIsolated("mkdir parts")
      moves.push(delegate(), "cd parts; touch $(seq 500)")
      const { child, ended } = yield* spawned(["run", "--session", "s", "go"], { input: "" })
      const watcher = watch(`${workspace}/parts`, (_, name) => /^\d/.test(name ?? "") && child.kill("SIGKILL"))
      yield* Effect.ensuring(
        ended,
        Effect.sync(() => watcher.close())
      )
      yield* subagent(["rm", "s"])
      expect(sh("ls -A parts | wc -l")).toBe("500\n")
    })
  )

  it.scopedLive("takes the child's choice between two binary versions", () =>
    Effect.gen(function* () {
      const { isolated, sh } = yield* makeIsolated(start)
      const user = () => sh(String.raw`printf '\0user' > bin`)
      const result = yield* isolated([
        String.raw`printf '\0child' > bin`,
        user,
        answer,
        "cat bin.yours >> bin; rm bin.yours"
      ])
      expect(result.merge.status).toBe("applied")
      expect(sh("cat bin*")).toBe("\0user\0child")
    })
  )

  it.scopedLive("applies what passed: a change that the user's edit breaks is checked again, and held", () =>
    Effect.gen(function* () {
      const { isolated, sh, agent } = yield* makeIsolated(start)
      let checks = 0
      yield* agent.listen("s", (event) => {
        if (event.type === "tool_end" && checks++ === 1) sh("touch user")
      })
      const result = yield* isolated(["touch child"], { verify: "! test -e child -a -e user" })
      expect(result).toMatchObject({ error: "VerifyFailed", merge: { status: "held" } })
      expect(sh("ls")).not.toContain("child")
    })
  )
})

describeFenced("a held change", () => {
  it.scopedLive("whose record is damaged is refused with a reason, and applies once it is repaired", () =>
    Effect.gen(function* () {
      const { isolated, sh, agent, apply, patch, files } = yield* makeIsolated(start)
      const { id } = yield* isolated(["echo half > b", Reply.error(400)])
      const file = `${agent.settings.home}/sessions/s/snapshots/workers/${id}/change.json`
      const [whole, before] = [readFileSync(file, "utf8"), files()]
      const harm = fc.tuple(fc.nat(whole.length - 1), fc.constantFrom("", "\0", '"', "}", "null"))
      for (const [at, text] of yield* sample(harm, { seed: 17, numRuns: 25 })) {
        writeFileSync(file, whole.slice(0, at) + text)
        yield* Effect.either(patch(id))
        expect((yield* Effect.flip(apply(id)))._tag).toBe("SnapshotFailed")
      }
      writeFileSync(file, '{"status":"held"}')
      expect((yield* Effect.flip(apply(id))).message).toBe(
        `${file} is damaged. Restore it from a backup, or delete it and lose what it records.`
      )
      expect(files()).toEqual(before)
      writeFileSync(file, whole)
      yield* apply(id)
      expect(sh("cat b")).toBe("half\n")
    })
  )

  it.scopedLive("survives a cancel, reuse of its slot and copy, and a restart, and the commands reach it", () =>
    Effect.gen(function* () {
      const { isolated, sh, agent, subagent } = yield* makeIsolated(start)
      const cancel = () => Effect.runFork(agent.cancel("sub-s-1"))
      const held = yield* isolated(["echo half > b", cancel, Reply.hang()], { name: "w" })
      expect(held).toMatchObject({ error: "ChildCancelled", merge: { status: "held" } })
      for (let slot = 0; slot < 9; slot++) yield* isolated([])
      yield* agent.close("s")
      expect(sh("ls")).not.toMatch(/^b$/m)
      expect((yield* subagent(["diff", "w"])).stdout).toContain("+half")
      sh("echo user > b")
      expect(yield* subagent(["apply", "w"])).toMatchObject({ code: 1, stderr: expect.stringContaining("edits in: b") })
      sh("rm b")
      expect((yield* subagent(["apply", "s"])).stdout).toContain(`Applied the change of ${held.id}, in 1 file`)
      expect(sh("cat b")).toBe("half\n")
      expect((yield* subagent(["apply", "w"])).stderr).toContain("it has been applied")
      yield* subagent(["undo", "w"])
      expect(sh("ls")).not.toMatch(/^b$/m)
    })
  )

  it.scopedLive("is there when a retained worker resumes, on the workspace as it is then", () =>
    Effect.gen(function* () {
      const { isolated, sh, agent, moves, heard } = yield* makeIsolated(start)
      const { id } = yield* isolated(["sed -i 1s/.*/child/ a"], { retained: true, verify: "test -e done" })
      sh("sed -i 20s/.*/user/ a")
      moves.push("sed -n '1p;20p' a; touch done")
      yield* agent.use({ sessionId: "s" }, (_, it) => it.send("s", { to: id, message: "finish", trigger: true }))
      yield* agent.drain
      expect(heard.at(-1)).toBe("child\nuser\n[exit code 0]")
      expect(sh("sed -n '1p;20p' a; ls done")).toBe("child\nuser\ndone\n")
    })
  )

  it.scopedLive("goes with its worker", () =>
    Effect.gen(function* () {
      const { isolated, sh, agent, home } = yield* makeIsolated(start)
      const { id } = yield* isolated(["touch unfinished"], { verify: "false" })
      const kept = () => sh(`find ${home} -name change.json -o -name unfinished`)
      expect(kept()).toContain(id)
      yield* agent.use({ sessionId: "s" }, (_, it) => it.delete("s", id))
      expect(kept()).toBe("")
    })
  )
})
