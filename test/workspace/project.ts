import { execFileSync } from "node:child_process"
import { lstatSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { diffTurn, undoTurn } from "../../src/agent/review.ts"
import type { Tier } from "../../src/index.ts"
import { Reply } from "../../src/testing/index.ts"
import { makeCli } from "../cli/command.ts"

/** A command, any other call, or what the user does between two calls. */
export type Move = string | Reply | (() => unknown)

/** Uncommitted work of every kind, on top of two branches, a tag and a stash. */
export const usedRepository = String.raw`
  git init -q -b main
  mkdir src && seq 20 > src/a.txt && printf 'one\r\ntwo\r\n' > dos.txt && echo old > staged.txt
  printf '#!/bin/sh\n' > run.sh && chmod 755 run.sh && ln -s src/a.txt link
  printf '.env\nnode_modules/\n' > .gitignore && echo '* text=auto' > .gitattributes
  git add -A && git commit -qm Start && git tag v1
  git switch -qc idea && echo idea > idea.txt && git add -A && git commit -qm Idea && git switch -q main
  echo stashed >> run.sh && git stash -q
  echo new > staged.txt && git add staged.txt
  echo uncommitted >> src/a.txt && echo 1,2 > data.csv && echo KEY=1 > .env && chmod 600 .env
`

/** The mode and bytes of everything outside git directories. */
const filesIn = (folder: string, shown = ""): Array<[string, string]> =>
  readdirSync(Buffer.from(folder, "latin1"), "latin1").flatMap((name): Array<[string, string]> => {
    if (name === ".git") return []
    const path = Buffer.from(`${folder}/${name}`, "latin1")
    const stat = lstatSync(path)
    const mode = (stat.mode & 0o7777).toString(8)
    if (stat.isDirectory())
      return [[shown + name, `folder ${mode}`], ...filesIn(`${folder}/${name}`, `${shown}${name}/`)]
    const content = stat.isSymbolicLink() ? `-> ${readlinkSync(path, "latin1")}` : readFileSync(path, "latin1")
    return [[shown + name, `${mode} ${content}`]]
  })

/** Runs commands as the user. */
export const shellIn = ({
  workspace,
  userHome,
  env
}: {
  workspace: string
  userHome: string
  env: NodeJS.ProcessEnv
}) => {
  writeFileSync(`${userHome}/.gitconfig`, "[user]\nname = Test\nemail = test@example.com\n")
  return (script: string) => execFileSync("bash", ["-ec", script], { cwd: workspace, env, stdio: "pipe" }).toString()
}

/** A workspace that `setup` has filled, and a scripted model that makes whichever moves it is given. */
export const makeProject = Effect.fnUntraced(function* (setup: string, extraEnv: Record<string, string> = {}) {
  const moves: Array<Move> = []
  const heard: Array<string> = []
  const next = (): Reply => {
    const move = moves.shift() ?? Reply.text("Done.")
    if (typeof move === "string") return Reply.call("bash", { command: move })
    if (typeof move !== "function") return move
    move()
    return next()
  }
  const cli = yield* makeCli(({ latest, messages }) => {
    const last = messages.at(-1)
    const result = last?.role === "tool" ? last.text : undefined
    if (latest === "delegate") return result ? Reply.text(result) : Reply.call("subagent", { prompt: "job" })
    if (result !== undefined) heard.push(result)
    return next()
  }, extraEnv)
  const { workspace } = cli
  const sh = shellIn(cli)
  sh(setup)
  const agent = yield* cli.start()
  const run = (prompt: string, planned: ReadonlyArray<Move>, sandbox?: Tier) =>
    Effect.suspend(() => {
      moves.splice(0, Infinity, ...planned)
      return agent.run({ sessionId: "s", prompt, cwd: workspace, sandbox })
    })
  return {
    ...cli,
    agent,
    sh,
    moves,
    /** The result of each move. */
    heard,
    /** A turn in which the root makes the moves itself. */
    root: (planned: ReadonlyArray<Move>, sandbox?: Tier) => run("work", planned, sandbox),
    /** A turn in which a child makes them. Gives its result. */
    child: (planned: ReadonlyArray<Move>, sandbox?: Tier) =>
      Effect.map(run("delegate", planned, sandbox), ({ answer }) => JSON.parse(answer)),
    diff: (worker?: string, form: "exact" | "readable" = "exact") =>
      Effect.flatMap(diffTurn(agent.settings, agent.home, { sessionId: "s", worker }), (found) =>
        Effect.map(found.patch(form), (patch) => ({ ...found, patch: patch.toString() }))
      ),
    undo: (worker?: string, turn?: number) => undoTurn(agent, { sessionId: "s", worker, turn }),
    files: () => Object.fromEntries(filesIn(workspace)),
    /** All that git knows of a repository. It fails if an object is missing. */
    history: (folder = ".") =>
      sh(`cd ${folder}; git fsck --no-dangling; git symbolic-ref HEAD; git show-ref; git stash list; git ls-files -s`)
  }
})
