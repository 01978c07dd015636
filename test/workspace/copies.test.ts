import { existsSync, readdirSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Tier } from "../../src/index.ts"
import { Reply } from "../../src/testing/index.ts"
import { describeFenced, enforcer } from "../sandbox/enforcer.ts"
import { answer, delegate, makeIsolated } from "./isolation.ts"
import { usedRepository } from "./project.ts"

/** Too many files to duplicate. */
const dependencies = "mkdir -p node_modules/dep && (cd node_modules/dep && echo one > index.js && touch $(seq 1100))"

const read = (path: string) => Reply.call("read", { path })
const write = (path: string, content = "text\n") => Reply.call("write", { path, content })

const underTier = (tier: Tier) => {
  it.scopedLive("does not blame the sandbox for a file that was deleted in it", () =>
    Effect.gen(function* () {
      const { isolated, heard } = yield* makeIsolated("echo a > a.txt")
      const { evidence } = yield* isolated(["rm a.txt; cat a.txt"], {}, tier)
      expect(heard[0]).toContain("No such file")
      expect(evidence.refusals).toEqual([])
    })
  )

  it.scopedLive("has the uncommitted work, and reaches the user's files only with the answer", () =>
    Effect.gen(function* () {
      const { isolated, sh, files, heard, workspace, undo } = yield* makeIsolated(usedRepository)
      const [before, status] = [files(), sh("git status --short")]
      let during = {}
      const result = yield* isolated(
        [
          "pwd; git status --short; cat .env; stat -c %a .env run.sh",
          "echo more >> src/a.txt; rm data.csv; chmod 644 run.sh",
          write(`${workspace}/new/b.txt`),
          Reply.call("grep", { pattern: "^(more|text)$" }),
          () => (during = files())
        ],
        {},
        tier
      )
      expect(heard[0]).toBe(`${workspace}\n${status}KEY=1\n600\n755\n[exit code 0]`)
      expect(heard[2]).toBe("Wrote 5 bytes to new/b.txt.")
      expect(heard[3]).toMatch(/^new\/b.txt:1:text\nsrc\/a.txt:22:more/)
      expect(during).toEqual(before)
      expect(result.merge).toEqual({ status: "applied", conflicts: [] })
      expect(sh("tail -1 src/a.txt; cat new/b.txt; stat -c %a run.sh; test ! -e data.csv")).toBe("more\ntext\n644\n")
      expect(yield* undo(result.id)).toMatchObject({ status: "undone" })
      expect(files()).toEqual(before)
    })
  )

  it.scopedLive("has git state of its own, and its commits are kept on a branch", () =>
    Effect.gen(function* () {
      const { isolated, sh, history, heard } = yield* makeIsolated(usedRepository)
      const before = history()
      const as = "git -c user.name=W -c user.email=w@example.com"
      const work = `git branch -D idea; git tag -d v1; git stash clear; echo b > b.txt; git add -A; ${as} commit -qm Work`
      const { merge, evidence } = yield* isolated([`${work}; git gc -q --prune=now`], {}, tier)
      expect(heard[0]).toContain("[exit code 0]")
      expect(evidence.files_edited).toEqual(["b.txt"])
      expect(merge).toMatchObject({ status: "applied", branch: expect.stringMatching(/^subagent-sa-1-/) })
      expect(sh(`git log --format=%s ${merge.branch}; git show ${merge.branch}:b.txt`)).toBe("Work\nStart\nb\n")
      expect(history().replace(/^.*subagent-sa.*\n/m, "")).toBe(before)
    })
  )

  it.scopedLive("can use and change ignored folders for its turn, and the user's stay as they were", () =>
    Effect.gen(function* () {
      const setup = `${usedRepository}\n${dependencies}; echo dist/ >> .gitignore; mkdir dist; echo old > dist/out`
      const { isolated, files, heard } = yield* makeIsolated(setup)
      const before = files()
      const look = "cat node_modules/dep/index.js dist/out; ls node_modules"
      const install = "echo two > node_modules/dep/index.js; mkdir node_modules/added; rm -r dist; mkdir dist"
      const moves = [look, `${install}; echo new > dist/out`, look, read("node_modules/dep/index.js")]
      const result = yield* isolated([...moves, write("node_modules/x"), write("dist/x")], {}, tier)
      expect(heard[0]).toBe("one\nold\ndep\n[exit code 0]")
      expect(heard[2]).toBe("two\nnew\nadded\ndep\n[exit code 0]")
      expect(heard[3]).toContain("two")
      for (const refusal of heard.slice(4, 6)) expect(refusal).toContain("not merged")
      expect(result.merge.status).toBe("nothing")
      expect(files()).toEqual(before)
      yield* isolated([look], {}, tier)
      expect(heard[0]).toBe("one\nold\ndep\n[exit code 0]")
    })
  )
}

for (const tier of ["workspace-write", "danger-full-access"] as const)
  describeFenced(`a private copy under ${tier}`, () => underTier(tier))

describeFenced("a private copy", () => {
  it.scopedLive.skipIf(!enforcer?.hasOverlays)("says why a folder that is lent cannot be removed", () =>
    Effect.gen(function* () {
      const { isolated, heard, sh } = yield* makeIsolated(`echo node_modules > .gitignore; ${dependencies}`)
      yield* isolated(["rm -rf node_modules"])
      expect(heard[0]).toMatch(/busy\n\[[^\n]*node_modules can be emptied but not removed/)
      expect(sh("cat node_modules/dep/index.js")).toBe("one\n")
    })
  )

  it.scopedLive("refuses a write to what was ignored when it was made, and to a large ignored file", () =>
    Effect.gen(function* () {
      const setup = "printf 'lib/\\nbig\\n' > .gitignore; mkdir lib; echo old > lib/a; seq 1500000 > big"
      const { isolated, heard } = yield* makeIsolated(setup)
      const edit = Reply.call("edit", { path: "big", old: "1500000", new: "last" })
      yield* isolated(["echo big > .gitignore", write("lib/b"), read("big"), edit])
      expect([heard[1], heard[3]]).toEqual(Array(2).fill(expect.stringContaining("not merged")))
    })
  )

  it.scopedLive("leaves the user's branch alone that is named after an earlier worker", () =>
    Effect.gen(function* () {
      const { isolated, sh } = yield* makeIsolated(`${usedRepository} git branch subagent-sa-1-0 idea`)
      const reword = "git -c user.name=W -c user.email=w@example.com commit -q --amend -m Reworded"
      const { merge } = yield* isolated([`git stash -q; git switch -q subagent-sa-1-0; ${reword}; git switch -q main`])
      expect(sh(`git log -1 --format=%s subagent-sa-1-0; git log -1 --format=%s ${merge.branch}`)).toBe(
        "Idea\nReworded\n"
      )
    })
  )

  it.scopedLive("merges a tracked file in an ignored folder, also when git keeps its index in two files", () =>
    Effect.gen(function* () {
      const setup = "git init -q; mkdir out; echo old > out/a; git add out; echo out > .gitignore"
      const { isolated, sh } = yield* makeIsolated(`${setup}; git update-index --split-index`)
      yield* isolated(["echo new > out/a"])
      expect(sh("cat out/a")).toBe("new\n")
    })
  )

  it.scopedLive("can be of a repository that names its objects by SHA-256", () =>
    Effect.gen(function* () {
      const setup =
        "git init -q --object-format=sha256; mkdir out; echo old > out/a; git add out; echo out > .gitignore"
      const { isolated, sh } = yield* makeIsolated(`${setup}; git commit -qm Start`)
      const { merge } = yield* isolated(["echo new > out/a; git commit -qam Work"])
      expect(sh(`cat out/a; git fsck; git log --format=%s ${merge.branch}`)).toBe("new\nWork\nStart\n")
    })
  )

  it.scopedLive("needs no repository", () =>
    Effect.gen(function* () {
      const { isolated, sh } = yield* makeIsolated("echo a > a; echo b > $'caf\\xe9'")
      expect((yield* isolated(["cat caf* >> a; ln -s a link"])).merge.status).toBe("applied")
      expect(sh("cat link; ls -A | wc -l")).toBe("a\nb\n3\n")
    })
  )

  it.scopedLive.each([
    ["a subfolder", "cd ..; git init -q -b main; printf 'state\\nuser\\nout/\\n' > .gitignore; echo a > project/a"],
    ["a linked worktree", "mkdir ../main; cd ../main; git init -q -b main; echo out/ > .gitignore; echo a > a"]
  ])("can be of %s", ([kind, start]) =>
    Effect.gen(function* () {
      const link = kind === "a subfolder" ? "" : "git worktree add -q ../project"
      const { isolated, sh, heard } = yield* makeIsolated(`${start}; git add -A; git commit -qm Start; ${link}`)
      const commit = "git -c user.name=W -c user.email=w@example.com commit -qam Work"
      const { merge } = yield* isolated([`git status --short; echo b >> a; mkdir out; touch out/x; ${commit}`])
      expect(heard[0]).toBe("[exit code 0]")
      expect(sh(`git log --format=%s; git status --short; git log -1 --format=%s ${merge.branch}; ls`)).toBe(
        "Start\n M a\nWork\na\n"
      )
    })
  )

  it.scopedLive("nests: a worker's own workers share its copy or copy it, and none reaches the user first", () =>
    Effect.gen(function* () {
      const { isolated, sh, heard, patch, undo } = yield* makeIsolated(`${usedRepository}\n${dependencies}`)
      let during = ""
      const commit = "git add three; git -c user.name=W -c user.email=w@example.com commit -qm Three"
      const result = yield* isolated([
        "echo 1 > one; echo top > node_modules/dep/index.js",
        delegate({ isolation: "none" }),
        "cat one > two",
        answer,
        delegate(),
        `cat two node_modules/dep/index.js > three; rm node_modules/dep/*; ${commit}`,
        answer,
        "cat three node_modules/dep/index.js",
        () => (during = sh("ls"))
      ])
      const [shared, copied] = [JSON.parse(heard[2]!), JSON.parse(heard[4]!)]
      expect(heard[5]).toBe("1\ntop\ntop\n[exit code 0]")
      expect(during).not.toMatch(/one|two|three/)
      expect(result.merge.status).toBe("applied")
      expect(sh(`cat one two three; git show ${copied.merge.branch}:three`)).toBe("1\n1\n1\ntop\n1\ntop\n")
      expect(yield* patch(shared.id)).toMatch(/^diff --git a\/two[^]*\+1\n$/)
      expect(yield* patch(copied.id)).toMatch(/^diff --git a\/three/)
      expect((yield* Effect.flip(undo(shared.id))).message).toContain(`Undo ${result.id} instead`)
    })
  )

  it.scopedLive(
    "is reused by other sessions with nothing of the last worker in it, and goes with the last session",
    () =>
      Effect.gen(function* () {
        const { isolated, sh, heard, home, agent } = yield* makeIsolated(usedRepository)
        const look = "find . -path ./.git -prune -o -printf '%p %m\\n' | sort; cat src/a.txt; git status -s; git branch"
        const litter =
          "echo LEAK | tee x src/a.txt .git/x.lock; mkdir node_modules; echo LEAK > node_modules/x; mkfifo f"
        const first = yield* isolated([look, `${litter}; chmod 700 src; git branch leak; rm link`], { verify: "false" })
        const [seen] = heard
        expect(first.merge.status).toBe("held")
        yield* isolated([look, "grep -rl LEAK ."], {}, undefined, "other")
        expect(heard).toEqual([seen, "[exit code 1]"])
        expect(sh(`ls -d ${home}/copies/*/[0-9]* | wc -l`)).toBe("1\n")
        yield* agent.remove("s")
        expect(readdirSync(`${home}/copies`)).toHaveLength(1)
        yield* agent.remove("other")
        expect(readdirSync(`${home}/copies`)).toEqual([])
      })
  )

  it.scopedLive("leaves out a state home that is in the workspace, whose scratch folders stay shared", () =>
    Effect.gen(function* () {
      const { start, workspace, moves, sh } = yield* makeIsolated("echo a > a")
      const agent = yield* start({ home: `${workspace}/state`, sandbox: "danger-full-access" })
      moves.push("echo b > b; cd state/sessions/s/workers/*/scratch; echo report > report")
      const args = { prompt: "job", isolation: "worktree" } as const
      yield* agent.use({ sessionId: "s", cwd: workspace }, (_, it) => it.subagent("s", args))
      expect(sh("cat b state/sessions/s/workers/*/scratch/report")).toBe("b\nreport\n")
    })
  )

  it.scopedLive("takes a person's grant, and its merge still obeys the parent's fence", () =>
    Effect.gen(function* () {
      const { isolated, agent, sh, heard, apply, workspace } = yield* makeIsolated("mkdir src; echo a > src/a")
      yield* agent.attend("s", { mayWiden: true })
      yield* agent.listen("s", (event) => {
        if (event.type === "question") Effect.runFork(agent.answer("s", { ...event, allow: true }))
      })
      const ask = Reply.call("ask", { question: "May I?", grant: `write:${workspace}/src` })
      const result = yield* isolated([ask, "echo b >> src/a", write("src/c")], {}, "read-only")
      expect(heard.slice(1, 3)).toEqual(["[exit code 0]", "Wrote 5 bytes to src/c."])
      expect(result).toMatchObject({ message: expect.stringContaining("parent's sandbox"), merge: { status: "held" } })
      expect(sh("cat src/*")).toBe("a\n")
      yield* apply()
      expect(sh("cat src/*")).toBe("a\nb\ntext\n")
    })
  )

  it.scopedLive("does not take a cleaned disk for the worker's change", () =>
    Effect.gen(function* () {
      const { isolated, sh, files, home } = yield* makeIsolated(usedRepository)
      const before = files()
      for (const cleaning of ["-name '*.txt'", "-name manifest.jsonl", "-type f"]) {
        expect((yield* isolated([])).merge.status).toBe("nothing")
        sh(`find ${home}/copies ${cleaning} -delete`)
      }
      expect((yield* isolated([])).merge.status).toBe("nothing")
      expect(files()).toEqual(before)
    })
  )

  it.scopedLive("keeps the fence: guarded files, write_paths in the workspace, and what is planted in its .git", () =>
    Effect.gen(function* () {
      const setup = `${usedRepository}\necho safe > .envrc; git init -q inner`
      const { isolated, sh, heard, base, start, workspace, moves } = yield* makeIsolated(setup)
      const plant = `git init -q made; git -C made config core.fsmonitor 'touch ${base}/ran'; echo x > made/x`
      const result = yield* isolated([
        "echo bad > .envrc; mkdir .claude; echo bad > .claude/settings.json; echo bad > .git/hooks/pre-commit",
        write(".mcp.json"),
        `${plant}; echo bad > inner/.git/hooks/post-commit; mkdir src/deep; echo 'gitdir: ../../made' > src/deep/.git`
      ])
      expect(heard[0]).toContain(".claude decides what runs outside the sandbox")
      expect(heard[1]).toContain("AccessRefused")
      expect(result.merge.status).toBe("applied")
      expect(sh("cat .envrc; ls -A made src/deep; git status > /dev/null; grep -rlx bad .git inner || :")).toBe(
        "safe\nmade:\nx\n\nsrc/deep:\n"
      )
      expect([`${base}/ran`, `${workspace}/.claude`].filter(existsSync)).toEqual([])

      const agent = yield* start({ writePaths: [`${workspace}/src`, `${workspace}/data.csv`] })
      let during = ""
      moves.push("echo x > src/x; echo x > data.csv", write("src/y"), () => (during = sh("ls src; cat data.csv")))
      yield* agent.use({ cwd: workspace }, ({ id }, it) => it.subagent(id, { prompt: "job", isolation: "worktree" }))
      expect([during, sh("cat src/x src/y data.csv")]).toEqual(["a.txt\ndeep\n1,2\n", "x\ntext\nx\n"])
    })
  )
})
