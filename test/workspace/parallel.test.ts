import { existsSync, readdirSync, readFileSync, watch, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as FastCheck from "effect/FastCheck"
import { applyChange, diffTurn } from "../../src/agent/review.ts"
import { Reply, type Script } from "../../src/testing/index.ts"
import { eventually } from "../agent/stage.ts"
import { makeCli } from "../cli/command.ts"
import { describeFenced } from "../sandbox/enforcer.ts"
import { shellIn } from "./project.ts"

const bash = (command: string) => Reply.call("bash", { command })
const parallel = { SUBAGENT_PARALLEL: "9" }

/** Its dependency is one of this package's own, with too many files to be duplicated. */
const library = String.raw`
  git init -q -b main; printf 'node_modules/\n*.log\n' > .gitignore
  mkdir node_modules; cp -r ${process.cwd()}/node_modules/smol-toml node_modules/; (cd node_modules; touch $(seq 1000))
  for n in $(seq 9) user; do printf '[part_%s]\nvalue = 0\n\n\n' $n; done > parts.toml; : > names
  cat > test.mjs <<'END'
import assert from "node:assert"
import fs from "node:fs"
import { parse } from "smol-toml"
fs.writeFileSync("test.log", String(Math.random()))
fs.writeFileSync("node_modules/.cache", "")
const changed = Object.entries(parse(fs.readFileSync("parts.toml", "utf8"))).filter(([, { value }]) => value > 0)
for (const [name] of changed) assert(fs.existsSync(name), name)
assert(!/^[<=>]/m.test(fs.readFileSync("names", "utf8")))
END
  git add -A; git commit -qm Start`

describeFenced("children side by side", () => {
  it.scopedLive("nine edit the same files and run the tests while the user edits, and every change arrives", () =>
    Effect.gen(function* () {
      const editPart = (n: string) => `touch part_${n}; sed -i '/part_${n}/{n;s/0/1/}' parts.toml`
      const allAtWork = yield* Effect.makeLatch()
      let started = 0
      const script: Script = ({ prompt, latest, results, messages }) => {
        const verify = `${process.execPath} test.mjs`
        const calls = "123456789".split("").map((n) => ({ name: "subagent", args: { prompt: n, verify } }))
        if (prompt === "go") return results.length === 0 ? Reply.calls(calls) : Reply.text("All done.")
        if (results.length === 0) {
          if (++started === 9) {
            sh(editPart("user"))
            allAtWork.unsafeOpen()
          }
          // The first two clash at the end of one file, and the third forgets half of its job.
          const more = { 1: "echo 1 >> names", 2: "echo 2 >> names", 3: "rm part_3" }[prompt] ?? "true"
          return allAtWork.whenOpen(Effect.succeed(bash(`${editPart(prompt)}; ${more}`)))
        }
        if (messages.at(-1)?.role === "tool") return Reply.text("Done.")
        return bash(latest.includes("conflict") ? "sed -i '/^[<=>]/d' names" : `touch part_${prompt}`)
      }
      const stage = yield* makeCli(script, parallel)
      const sh = shellIn(stage)
      sh(library)
      const agent = yield* stage.start()
      yield* agent.run({ sessionId: "s", prompt: "go", cwd: stage.workspace })

      const results = stage.model.requests.at(-1)!.results.map(({ text }) => JSON.parse(text))
      const passed = { merge: { status: "applied" }, verify: { exit_code: 0 } }
      expect(results).toMatchObject(Array(9).fill(passed))
      expect(results[2].verify.attempts).toBeGreaterThan(1)
      expect(sh("grep -c 'value = 1' parts.toml; sort names; ls node_modules/.cache 2>&- || :")).toBe("10\n1\n2\n")
      expect(sh(`${process.execPath} test.mjs; git log --format=%s; git diff --cached`)).toBe("Start\n")
    })
  )

  const child = FastCheck.record({
    line: FastCheck.constantFrom(1, 10, 20),
    fate: FastCheck.constantFrom("answers", "answers", "answers", "answers", "hangs", "fails its check")
  })
  const round = FastCheck.record({
    children: FastCheck.array(child, { minLength: 2, maxLength: 4 }),
    user: FastCheck.constantFrom(10, 30),
    delay: FastCheck.nat(150)
  })
  const endings = ["runs out", "SIGINT", "SIGKILL", "SIGKILL in a merge", "SIGKILL in a merge", "SIGKILL"]
  const seed = Number(process.env.SEED ?? 13)
  const rounds = FastCheck.sample(round, { seed, numRuns: Number(process.env.RUNS ?? endings.length) })
  const parts = 150

  it.scopedLive.each(rounds.map((round, at) => ({ ...round, ending: endings[at % endings.length]! })))(
    "the workspace holds only whole changes, and none is lost: round %#, $ending",
    ({ children, user, delay, ending }) =>
      Effect.gen(function* () {
        const edited = new Set<number>()
        const script: Script = ({ prompt, results }) => {
          if (prompt === "go") {
            const calls = children.map(({ fate }, n) => ({
              name: "subagent",
              args: {
                prompt: String(n),
                name: `w${n}`,
                ...(fate === "fails its check" && { verify: "false" }),
                ...(fate === "hangs" && { timeout_s: 2 })
              }
            }))
            return results.length === 0 ? Reply.calls(calls) : Reply.text("Over.")
          }
          const n = Number(prompt)
          const { line, fate } = children[n]!
          const edit = `for p in $(seq ${parts}); do echo ${n} > parts/${n}-$p; done; sed -i '${line}s/.*/w${n}/' shared`
          if (results.length === 0) return bash(`${edit}; rm old-${n}`)
          if (edited.size === 0) sh(`sed -i '${user}s/.*/user/' shared`)
          edited.add(n)
          return fate === "hangs" ? Reply.hang() : Reply.text("Done, and any conflict is resolved.")
        }
        const stage = yield* makeCli(script, parallel)
        const { workspace } = stage
        const sh = shellIn(stage)
        sh("mkdir parts; seq 30 > shared; touch old-{0,1,2,3}")
        const { child, ended } = yield* stage.spawned(["run", "--session", "s", "go"], { input: "" })
        if (ending === "SIGKILL in a merge") {
          const watcher = watch(`${workspace}/parts`, (_, name) => /^\d/.test(name ?? "") && child.kill("SIGKILL"))
          yield* Effect.addFinalizer(() => Effect.sync(() => watcher.close()))
        } else if (ending !== "runs out") {
          yield* eventually(() => edited.size > 0)
          yield* Effect.sleep(delay)
          child.kill(ending as NodeJS.Signals)
        }
        yield* ended

        const traceOf = (n: number) => [
          readdirSync(`${workspace}/parts`).filter((name) => name.startsWith(`${n}-`)).length,
          readFileSync(`${workspace}/shared`, "utf8").includes(`w${n}`),
          !existsSync(`${workspace}/old-${n}`)
        ]
        const [whole, none] = [
          [parts, true, true],
          [0, false, false]
        ]
        // The next start need not be of the same session.
        const agent = yield* stage.start()
        yield* agent.use({ cwd: workspace }, () => Effect.void)
        for (const n of children.keys()) expect([whole, none]).toContainEqual(traceOf(n))
        expect(sh("cat shared; ls -A . parts")).not.toMatch(/^[<=>]|yours|\.tmp$/m)
        expect(sh("grep -c user shared")).toBe("1\n")

        const { workers } = yield* agent.use({ sessionId: "s" }, (_, delegation) => delegation.list("s"))
        for (const n of children.keys()) {
          const subject = { sessionId: "s", worker: `w${n}` }
          const isHeld = workers.find(({ name }) => name === subject.worker)?.merge !== undefined
          if (!edited.has(n)) continue
          expect(traceOf(n)).toEqual(isHeld ? none : whole)
          expect((yield* diffTurn(agent.settings, agent.home, subject)).files).toHaveLength(parts + 2)
          if (!isHeld) continue
          const kept = readFileSync(`${workspace}/shared`)
          sh("seq 30 > shared")
          expect(yield* applyChange(agent, subject)).toMatchObject({ status: "applied" })
          expect(traceOf(n)).toEqual(whole)
          writeFileSync(`${workspace}/shared`, kept)
        }
      })
  )
})
