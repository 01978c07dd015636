import { execFileSync } from "node:child_process"
import { mkdirSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Policy } from "../../src/sandbox/Policy.ts"
import { makeWorld, type World, withEnv } from "../tools/world.ts"
import { describeFenced } from "./enforcer.ts"
import { describeWith } from "./programs.ts"
import { makeRegistry } from "./registry.ts"

/** Runs a command, and gives its refusals. Each must be in the result too. */
const refusalsOf = Effect.fnUntraced(function* ({ bash, facts }: World, command: string, changes?: Partial<Policy>) {
  const output = yield* bash(command, changes)
  const reasons = facts.splice(0).flatMap((fact) => (fact.kind === "refusal" ? [fact.reason] : []))
  for (const reason of reasons) expect(output).toContain(reason)
  return reasons.join("\n")
})

describeFenced("the fence names itself", () => {
  const cases: ReadonlyArray<readonly [string, RegExp, Partial<Policy>?]> = [
    ["git switch topic", /config read-only, so no setting, remote or branch tracking was saved/],
    ["git remote add other ../other", /config read-only/],
    ["git config --global a.b c", /config read-only/],
    ["touch .git/hooks/pre-push", /write to .git\/hooks\/pre-push.*only the user/],
    ["touch ~/new", /write to .*home\/new.*write_paths/],
    ["touch new.txt | cat", /write to new.txt: read-only allows/, { tier: "read-only" }],
    ["git commit --allow-empty -m b", /read-only allows/, { tier: "read-only" }],
    ["grep KEY ~/.bashrc", /hides .*\.bashrc.*read_paths/],
    ["cd ../other; true", /hides .*other.*read_paths/],
    ["node -e 'require(\"../other/a.js\")'", /hides .*other\/a.js/],
    ["git ls-remote $(cat url)", /no network.*--network/],
    [
      "echo fatal: Could not resolve host: a; false",
      /no network.*say in your answer/,
      { tier: "read-only", network: true }
    ],
    ['test -n "$DATABASE_URL"', /withholds DATABASE_URL.*pass_env/],
    ["sh needs-url", /withholds DATABASE_URL/]
  ]

  for (const [command, reason, changes] of cases) {
    it.scopedLive(`when it stops ${command}${changes ? " under read-only" : ""}`, () =>
      Effect.gen(function* () {
        const world = yield* makeWorld()
        const { put, git, repository, home } = world
        yield* withEnv({ DATABASE_URL: "postgres://db" })
        for (const path of [`${home}/.bashrc`, "../other/a.js"]) put(path, "")
        put("needs-url", "set -u; : $DATABASE_URL")
        put("url", (yield* makeRegistry(world)).url)
        repository()
        git(".", "remote", "add", "origin", "../other")
        git(".", "update-ref", "refs/remotes/origin/topic", "HEAD")
        expect(yield* refusalsOf(world, command, changes)).toMatch(reason)
      })
    )
  }

  it.scopedLive("for no failure that is the command's own, nor for text that only quotes one", () =>
    Effect.gen(function* () {
      const world = yield* makeWorld()
      world.put("log", "touch: cannot touch '/x': Read-only file system\nError: getaddrinfo EAI_AGAIN\n")
      world.repository()
      const commands = [
        "false",
        "cat absent ~/absent",
        "nosuchprogram",
        "echo $UNSET; exit 1",
        "grep -Hn : log",
        "cat log"
      ]
      for (const command of commands) assert.strictEqual(yield* refusalsOf(world, command), "", command)
    })
  )
})

describeWith(["ssh-keygen", "gpg"], "a signed commit", () => {
  for (const format of ["ssh", "openpgp"]) {
    it.scopedLive(`fails with the fence named, and what it advises works, for ${format}`, () =>
      Effect.gen(function* () {
        const world = yield* makeWorld()
        const { git, home, repository, bash } = world
        repository()
        mkdirSync(`${home}/.ssh`)
        execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", `${home}/.ssh/id`])
        git(".", "config", "commit.gpgsign", "true")
        git(".", "config", "gpg.format", format)
        if (format === "ssh") git(".", "config", "user.signingkey", `${home}/.ssh/id.pub`)
        expect(yield* refusalsOf(world, "git commit --allow-empty -m b")).toMatch(/hides signing keys.*--no-gpg-sign/)
        assert.strictEqual(yield* bash("git commit -q --no-gpg-sign --allow-empty -m b"), "[exit code 0]")
      })
    )
  }
})
