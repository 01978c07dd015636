// A real client with an empty home and a fresh project, and a scripted model for it and for its children.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { type Script, ScriptedModel } from "../../src/testing/index.ts"
import { install } from "../bench/harness/install.ts"
import type { Program } from "../bench/host/connect.ts"
import { type Client, type Place, recipeOf } from "./clients.ts"
import { type Call, type Move, serveParent } from "./parent.ts"

export const binaryOf = ({ command, packages, binary }: Client): string => join(install(command, packages), binary)

/** Makes `moves`, then waits for each worker that it has heard of, and reports the answers. A child answers `answer-ID`. */
const playing = (client: Client, moves: ReadonlyArray<ReadonlyArray<Call>>): ((body: string) => Move) => {
  const left = [...(client.first ? [[client.first]] : []), ...moves]
  let polls = 0
  return (body) => {
    const found = (pattern: RegExp): Array<string> => [...new Set(body.match(pattern))]
    const answers = found(/answer-\d+/g)
    const id = found(/sa-\d+-[\da-f]{8}/g)[answers.length]
    const isLost = id === undefined || ++polls > 12
    return left.shift() ?? (isLost ? `Report: ${answers.sort().join()}.` : [client.call("subagent_result", { id })])
  }
}

export const makeStage = Effect.fnUntraced(function* (
  client: Client,
  moves: ReadonlyArray<ReadonlyArray<Call>>,
  child: Script
) {
  const base = yield* Effect.acquireRelease(
    // Codex refuses a home under /tmp.
    Effect.sync(() => realpathSync(mkdtempSync("/var/tmp/subagent-clients-"))),
    (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }))
  )
  const [home, project, bin] = [join(base, "home"), join(base, "project"), join(base, "bin")]
  for (const folder of [home, project, bin]) mkdirSync(folder)
  symlinkSync(resolve("dist/bin/subagent.js"), join(bin, "subagent"))
  symlinkSync(binaryOf(client), join(bin, client.command))
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
  execFileSync("git", ["init", "-q"], { cwd: project })
  execFileSync("git", [...identity, "commit", "-q", "--allow-empty", "-m", "Start"], { cwd: project })

  const model = yield* ScriptedModel.serve(child)
  const play = playing(client, moves)
  let [printed, heard] = ["", ""]
  const { origin } = yield* Effect.acquireRelease(
    Effect.promise(() => serveParent((body) => play((heard = body)))),
    ({ server }) => Effect.sync(() => server.close().closeAllConnections())
  )
  const env = { PATH: `${bin}:${process.env.PATH}`, HOME: home, PWD: project, ...client.env(origin) }
  const programs: Array<Program> = []
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      // Each leads a process group of its own.
      for (const { pid, exitCode } of programs) if (pid && exitCode === null) process.kill(-pid, "SIGKILL")
    })
  )
  const place: Place = {
    origin,
    project,
    write: (path, text) => {
      mkdirSync(dirname(join(home, path)), { recursive: true })
      writeFileSync(join(home, path), text)
    },
    start: (file, args) => {
      const program = spawn(file, args, { cwd: project, env, detached: true })
      for (const stream of [program.stdout, program.stderr]) stream.on("data", (chunk) => (printed += chunk))
      programs.push(program as unknown as Program)
      return program as unknown as Program
    }
  }
  place.write(
    ".config/effect-subagent/config.toml",
    `model = "scripted"\nbase_url = "${model.url}"\nmemory = false\nparallel = 3\nstall_s = 900\n`
  )
  yield* Effect.promise(async () => client.setUp(place, recipeOf(client)))

  return {
    place,
    model,
    /** What the client printed, and the end of what its model last heard. */
    log: () => `${printed.slice(-2000)}\n${heard.replace(/"tools":.*/s, "").slice(-1500)}`,
    /** Works the prompt, and gives the model's report as the client printed it. */
    run: Effect.promise(async () => {
      const program = place.start(client.command, client.once("Delegate."))
      program.stdin.end()
      await once(program, "close")
      return /Report: (.*)\./.exec(printed)?.[1]
    }),
    /** As `subagent ls` shows them in a second terminal. */
    workers: () => execFileSync("subagent", ["ls", "--json"], { env, encoding: "utf8" })
  }
})
