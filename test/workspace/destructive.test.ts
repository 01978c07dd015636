import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Tier } from "../../src/index.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { makeProject, usedRepository } from "./project.ts"

const nested = `${usedRepository}
  mkdir pkg && echo 'export A=1' > pkg/.envrc
  git init -q -b main lib && cd lib && echo lib > lib.txt && git add -A && git commit -qm Lib && echo more >> lib.txt`

const cases: ReadonlyArray<readonly [command: string, listed: ReadonlyArray<string>, tier?: Tier]> = [
  ["git checkout .", ["src/a.txt"]],
  ["git clean -fdx", [".env", "data.csv"]],
  ["git reset --hard", ["src/a.txt", "staged.txt"]],
  ["rm -rf .git", [".git"]],
  ["rm -rf .git; rm data.csv", [".git", "data.csv"], "danger-full-access"],
  ["mkdir -p ~/.cache; mv data.csv ~/.cache/", ["data.csv"]],
  ["mv data.csv /tmp/", ["data.csv"]],
  ["git stash drop", [".git/refs/stash"]],
  ["git branch -D idea; git tag -d v1", [".git/refs/heads/idea", ".git/refs/tags/v1"]],
  ["git branch -D idea; git reflog expire --expire=now --all; git gc --prune=now", [".git/refs/heads/idea"]],
  ["git branch -f idea main", [".git/refs/heads/idea"]],
  ["rm -rf lib", ["lib/.git", "lib/lib.txt"]],
  ["git -C lib checkout .", ["lib/lib.txt"]],
  ["rm data.csv; mkdir data.csv; echo x > data.csv/x", ["data.csv", "data.csv/x"]],
  ["rm .env; mkdir -p .env/bin; echo x > .env/bin/python", [".env", ".env/bin/python"]],
  ["mv pkg moved", ["moved/.envrc", "pkg/.envrc"]],
  ["rm -r src; echo x > src", ["src", "src/a.txt"]],
  ["rm -r src; ln -s lib src", ["src", "src/a.txt"]],
  ["ln -sf dos.txt data.csv; rm link; echo x > link", ["data.csv", "link"]],
  ["printf 'data.csv\\nsrc/\\n' >> .gitignore; rm -r data.csv src", [".gitignore", "data.csv", "src/a.txt"]],
  ["chmod 644 .env run.sh; sed -i 's/\\r//' dos.txt", [".env", "dos.txt", "run.sh"]],
  ["cp -p data.csv /tmp/was; echo 3,4 > data.csv; touch -r /tmp/was data.csv", ["data.csv"]],
  ["find . -type f -exec sed -i 1s/^/X/ {} ';'", [".env", "data.csv", "lib/lib.txt"]]
]

describeFenced("what a command destroys is listed, and undo brings it back", () => {
  for (const [command, listed, tier] of cases) {
    it.scopedLive(command, () =>
      Effect.gen(function* () {
        const { child, undo, files, history, workspace } = yield* makeProject(nested)
        const state = () => [files(), history(), history("lib")]
        const before = state()
        const result = yield* child([command], tier)
        expect(result.workspace).toBe(workspace)
        expect(result.evidence.files_edited).toEqual(expect.arrayContaining([...listed]))
        expect((yield* undo(result.id)).status).toBe("undone")
        expect(state()).toEqual(before)
      })
    )
  }

  it.scopedLive("in a folder that is no repository, and for a root", () =>
    Effect.gen(function* () {
      const { root, undo, diff, files, sh } = yield* makeProject("mkdir -p a/empty; echo 1 > a/b; echo 2 > .env")
      const before = files()
      yield* root(["rm -rf a .env; echo 3 > c"])
      expect((yield* diff()).files).toEqual([".env", "a/b", "c"])
      yield* undo()
      expect(files()).toEqual(before)
      expect(sh("ls -A")).toBe(".env\na\n")
    })
  )

  it.scopedLive("when the workspace is a linked worktree, or a folder of a repository", () =>
    Effect.gen(function* () {
      for (const layout of ["git worktree add -q ../project; cd ../project", "cd ..; mv main/.git .; cd project"]) {
        const setup = `mkdir ../main; cd ../main; ${usedRepository} ${layout}; echo mine > mine.txt`
        const { child, undo, files, history } = yield* makeProject(setup)
        const before = [files(), history()]
        const { evidence } = yield* child(["git branch -D idea; rm mine.txt"])
        expect(evidence.files_edited).toEqual([expect.stringMatching(/\.git\/refs\/heads\/idea$/), "mine.txt"])
        yield* undo()
        expect([files(), history()]).toEqual(before)
      }
    })
  )

  it.scopedLive("but for an ignored folder or a large ignored file, which undo names", () =>
    Effect.gen(function* () {
      const setup = `${usedRepository} mkdir node_modules; echo big >> .gitignore; truncate -s 9M big`
      const { child, undo } = yield* makeProject(setup)
      const { evidence } = yield* child(["git clean -fdx"])
      expect(evidence.files_edited).toEqual([".env", "big", "data.csv", "node_modules"])
      expect(yield* undo()).toMatchObject({ files: [".env", "data.csv"], unrestored: ["big", "node_modules"] })
    })
  )

  it.scopedLive.each(["sha1", "sha256"])("and no commit goes that the turn added or rewrote, with %s", (hash) =>
    Effect.gen(function* () {
      const { child, undo, sh } = yield* makeProject(`export GIT_DEFAULT_HASH=${hash}; ${usedRepository}`)
      yield* child(["echo x > x.txt; git add x.txt; git commit -qm Added x.txt"])
      yield* undo()
      expect(sh("git log --format=%s; ls x.txt 2>&1 || true")).toMatch(/^Added\nStart\n.*No such file/)

      yield* child(["git commit -q --amend --only -m Reworded"])
      yield* undo()
      expect(sh("git log -1 --format=%s; git log -1 --format=%s --branches='undone-*'")).toBe("Added\nReworded\n")
    })
  )
})
