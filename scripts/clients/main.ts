// Runs the recipes of docs/mcp.md in the real clients, with only the models scripted. Arguments choose among them by name.
import assert from "node:assert/strict"
import { spawnSync } from "node:child_process"
import { existsSync } from "node:fs"
import { networkInterfaces } from "node:os"
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Reply, type Script } from "../../src/testing/index.ts"
import { type Client, claude, clients } from "./clients.ts"
import type { Call } from "./parent.ts"
import { binaryOf, makeStage } from "./stage.ts"

type Stage = Effect.Effect.Success<ReturnType<typeof makeStage>>
type Scenario = (client: Client) => Effect.Effect<string | undefined, never, Scope.Scope>

/** A failure comes with what the client printed. */
const staged = (
  client: Client,
  moves: ReadonlyArray<ReadonlyArray<Call>>,
  child: Script,
  check: (stage: Stage) => Effect.Effect<string | undefined>
): ReturnType<Scenario> =>
  Effect.flatMap(makeStage(client, moves, child), (stage) =>
    check(stage).pipe(
      Effect.timeout("6 minutes"),
      Effect.catchAllCause((cause) => Effect.dieMessage(`${Cause.pretty(cause)}\n${stage.log()}`))
    )
  )

const reports = (expected: string, after?: (stage: Stage) => void) => (stage: Stage) =>
  Effect.map(stage.run, (report) => {
    assert.equal(report, expected)
    after?.(stage)
    return undefined
  })

const job = (client: Client, more: object = {}): Call => client.call("subagent", { prompt: "1", ...more })

const writes: Script = ({ results }) =>
  results.length === 0 ? Reply.call("write", { path: "made", content: "x" }) : Reply.text("answer-1")

const delegation: Scenario = (client) =>
  staged(
    client,
    [[job(client)]],
    writes,
    reports("answer-1", ({ place }) => assert.ok(existsSync(`${place.project}/made`)))
  )

const worktree: Scenario = (client) =>
  staged(
    client,
    [[{ name: "EnterWorktree", args: { name: "side" } }], [job(client)]],
    writes,
    reports("answer-1", ({ place: { project } }) =>
      assert.deepEqual([`${project}/.claude/worktrees/side/made`, `${project}/made`].map(existsSync), [true, false])
    )
  )

/** It outlasts both `--wait` and the minute after which clients give up on a call. */
const long: Scenario = (client) =>
  staged(client, [[job(client)]], () => Reply.text(["answer", Effect.sleep("70 seconds"), "-1"]), reports("answer-1"))

/** A child gives its answer only if the other two have started within its first wait. */
const three: Scenario = (client) => {
  const all = Effect.unsafeMakeLatch()
  const jobs = ["1", "2", "3"].map((prompt) => job(client, { prompt, ...(client === claude && { background: true }) }))
  const child: Script = ({ index, prompt }) => {
    if (index === 2) all.unsafeOpen()
    return Effect.match(Effect.timeout(all.await, "40 seconds"), {
      onSuccess: () => Reply.text(`answer-${prompt.trim()[0]}`),
      onFailure: () => Reply.text("answer-0")
    })
  }
  return staged(client, [jobs], child, reports("answer-1,answer-2,answer-3"))
}

/** Esc comes at 56 s, when the call that started the job has long returned. The client stays open. */
const cancel: Scenario = (client) => {
  const [started, stopped] = [Effect.unsafeMakeLatch(), Effect.unsafeMakeLatch()]
  const child: Script = () => Effect.ensuring(Effect.zipRight(started.open, Effect.never), stopped.open)
  return staged(client, [[job(client)]], child, ({ place, workers }) =>
    Effect.gen(function* () {
      const esc = yield* Effect.promise(() => client.open(place, "Delegate."))
      yield* Effect.zipRight(started.await, Effect.sleep("56 seconds"))
      assert.match(workers(), /"status": ?"running"/)
      yield* Effect.promise(async () => esc())
      const [took] = yield* Effect.timed(stopped.await)
      yield* Effect.sleep("2 seconds")
      const [, by] = /"stopped_by": ?"(caller|unattended)"/.exec(workers()) ?? assert.fail(workers())
      return `stopped by ${by} after ${Math.round(Duration.toSeconds(took))} s`
    })
  )
}

const scenarios = Object.entries({ cancel, long, delegation, three, worktree })
const words = process.argv.slice(2)
const among = <A>(all: ReadonlyArray<A>, nameOf: (each: A) => string): ReadonlyArray<A> => {
  const named = all.filter((each) => words.includes(nameOf(each)))
  return named.length > 0 ? named : all
}
const chosen = among(clients, ({ command }) => command)

if (Object.keys(networkInterfaces()).join() !== "lo") {
  chosen.forEach(binaryOf)
  // Real clients call home, so they run where loopback is all there is.
  const again = ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", process.execPath, ...process.execArgv]
  const { status, error } = spawnSync("bwrap", [...again, ...process.argv.slice(1)], { stdio: "inherit" })
  if (error) console.error(`The clients run in a network namespace, which needs bubblewrap: ${error.message}`)
  process.exit(status ?? 1)
}

const runs = among(scenarios, ([name]) => name).flatMap(([name, scenario]) =>
  chosen
    .filter((client) => scenario !== worktree || client === claude)
    .map((client) =>
      Effect.matchCause(Effect.scoped(scenario(client)), {
        onSuccess: (note) => console.log(`ok      ${client.title}: ${name}${note ? `, ${note}` : ""}`),
        onFailure: (cause) => {
          console.log(`FAILED  ${client.title}: ${name}\n${Cause.pretty(cause)}`)
          process.exitCode = 1
        }
      })
    )
)
await Effect.runPromise(Effect.all(runs, { concurrency: 5 }))
