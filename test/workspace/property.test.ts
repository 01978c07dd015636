import { existsSync, readdirSync, readFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as FastCheck from "effect/FastCheck"
import { eventually } from "../agent/stage.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { makeIsolated } from "./isolation.ts"
import { makeProject, usedRepository } from "./project.ts"

/** As bash spells them. */
const odd = ["'a b'", "./-rf", "':(glob)*'", "$'new\\nline'", "$'caf\\xe9'", "'日本'", "'back\\slash'", "'\"q\"'"]
const plain = "dos.txt run.sh link src src/a.txt .env data.csv .gitignore lib lib/lib.txt deep/er".split(" ")

const setup = String.raw`${usedRepository}
  for name in ${odd.join(" ")}; do printf '%s\r\n\0\xff' "$name" > "$name"; done
  git add ./-rf 'a b'; git commit -qm Odd ./-rf 'a b'; ln -s nowhere dangling; mkdir -m 750 empty
  git init -q -b main lib; cd lib; echo lib > lib.txt; git add -A; git commit -qm Lib; echo more >> lib.txt`

const name = FastCheck.constantFrom(...plain, ...odd)

const command = FastCheck.oneof(
  FastCheck.tuple(name, name, FastCheck.nat(99)).chain(([a, b, n]) =>
    FastCheck.constantFrom(
      `printf '${n}\\r\\n' >> ${a}`,
      `echo ${n} > ${a}`,
      `rm -rf ${a}`,
      `mv -T ${a} ${b}`,
      `rm -rf ${a}; ln -s ${b} ${a}`,
      `rm -rf ${a}; mkdir -p ${a}; echo ${n} > ${a}/${n}`,
      `chmod 7${n % 8}0 ${a}`,
      `sed -i 's/\\r//' ${a}`,
      `echo ${a} >> .gitignore`
    )
  ),
  FastCheck.constantFrom(
    ...["checkout .", "clean -ffdx", "reset --hard", "stash drop", "branch -D idea", "add -A", "gc --prune=now"].map(
      (rest) => `git ${rest}`
    ),
    "rm -rf .git",
    "rm -rf lib/.git"
  )
)

/** Each command is followed by an edit of the user's, or by none. */
const turns = FastCheck.array(
  FastCheck.tuple(FastCheck.array(command, { minLength: 1, maxLength: 3 }), FastCheck.boolean()),
  {
    minLength: 3,
    maxLength: 6
  }
)

const [seed, count] = [Number(process.env.SEED ?? 11), Number(process.env.RUNS ?? 9)]

describeFenced(`random commands are undone to the byte (seed ${seed})`, () => {
  for (const [run, turn] of FastCheck.sample(turns, { seed, numRuns: count }).entries()) {
    const commands = turn.map(([parts]) => parts.join("; "))

    it.scopedLive(`${run}: around the user's edits`, () =>
      Effect.gen(function* () {
        const { child, undo, files, history, sh } = yield* makeProject(setup)
        const [before, histories] = [files(), [history(), history("lib")]]
        const edits: Record<string, string> = {}
        // Each is to a file of its own, which a later command may well destroy.
        const edit = () => {
          const name = `user-${Object.keys(edits).length}`
          sh(`echo ${name} > ${name}`)
          edits[name] = `644 ${name}\n`
        }
        yield* child(commands.flatMap((command, at) => (turn[at]?.[1] ? [command, edit] : [command])))
        const after = files()
        yield* undo()
        expect([files(), history(), history("lib")], commands.join("\n")).toEqual([
          { ...before, ...edits },
          ...histories
        ])
        // The second undo removes no commit either, so the folder of the nested repository stays.
        const redone = yield* Effect.either(undo())
        if (Either.isLeft(redone)) expect(redone.left).toMatchObject({ files: ["lib"] })
        else expect({ ...files(), lib: "" }, commands.join("\n")).toEqual({ ...after, lib: "" })
      })
    )

    if (run % 8 > 0) continue
    it.scopedLive(`${run}: after a SIGKILL in the middle of one`, () =>
      Effect.gen(function* () {
        const { moves, spawned, json, files, history, workspace, home, sh } = yield* makeProject(setup)
        const before = [files(), history(), history("lib")]
        moves.push(...commands.slice(0, -1), `${commands.at(-1)}; echo half > half; sleep 600`)
        const { child, ended } = yield* spawned(["run", "--session", "s", "delegate"])
        yield* eventually(() => existsSync(`${workspace}/half`) && readFileSync(`${workspace}/half`).length > 0)
        child.kill("SIGKILL")
        yield* ended
        // An edit within 250 ms of the mark that the kill leaves could still be the command's.
        yield* eventually(() => readdirSync(`${home}/sessions/s/snapshots`).some((name) => name.startsWith("ended-")))
        sh("sleep 0.3; echo later > later")
        expect(yield* json("undo", "s")).toMatchObject({ status: "undone", files: expect.arrayContaining(["half"]) })
        expect(sh("cat later; rm later")).toBe("later\n")
        expect([files(), history(), history("lib")], commands.join("\n")).toEqual(before)
      })
    )
  }
})

describeFenced(`random commands in a private copy are merged to the byte (seed ${seed})`, () => {
  const digest = String.raw`find . -name .git -prune -o -name 'user-*' -o -type l -printf '%p %l\n' -o -type f -printf '%m ' -exec md5sum {} \; | sort | md5sum`
  const isCarried = (command: string) => !/gitignore|lib/.test(command)
  const sessions = FastCheck.array(FastCheck.array(command.filter(isCarried), { maxLength: 8, size: "max" }), {
    minLength: 3,
    maxLength: 3
  })

  for (const [run, turns] of FastCheck.sample(sessions, { seed, numRuns: Math.ceil(count / 5) }).entries()) {
    it.scopedLive(`${run}: by one worker after another, each brought up to date first`, () =>
      Effect.gen(function* () {
        const { isolated, heard, sh } = yield* makeIsolated(setup)
        const now = () => `${sh(digest)}[exit code 0]`
        for (const [turn, commands] of turns.entries()) {
          const [before, script] = [now(), commands.join("; ") || ":"]
          const result = yield* isolated([digest, script, digest, () => sh(`touch user-${turn}`)], { verify: "true" })
          expect(result.merge.status, script).toMatch(/applied|nothing/)
          expect([heard[0], heard[2]], script).toEqual([before, now()])
        }
      })
    )
  }
})
