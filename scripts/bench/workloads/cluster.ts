// Nodes on loopback, over a PostgreSQL server of their own with its default settings.
import { randomUUID } from "node:crypto"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import * as Effect from "effect/Effect"
import { Pool } from "pg"
import { Reply, type Script, ScriptedModel } from "../../../src/testing/index.ts"
import { freePort, startPostgres } from "../../postgres.ts"
import { type Daemon, startDaemon } from "../../soak/Daemon.ts"
import { eventually } from "../../soak/waiting.ts"
import { serve } from "../contestants.ts"
import { newFolder, type Stage } from "../harness/Host.ts"
import { demand } from "../harness/Job.ts"
import { median, times } from "../harness/util.ts"
import { adds, atMost, type Figures, type Row, type Workload } from "../harness/Workload.ts"
import { now } from "../host/Driver.ts"

interface Rig {
  readonly stage: Stage
  readonly nodes: readonly [Daemon, ...Array<Daemon>]
  /** Runs a task through the first node, and checks that its child's answer came back. */
  readonly run: () => Promise<void>
  /** The model's part: a child answers once this has resolved. */
  readonly hooks: { child: () => Promise<unknown> }
}

const scriptFor =
  (hooks: Rig["hooks"]): Script =>
  ({ prompt, results: [result] }) => {
    if (prompt === "child") return Effect.as(Effect.promise(hooks.child), Reply.text("the answer"))
    return result === undefined ? Reply.call("subagent", { prompt: "child" }) : Reply.text(result.text)
  }

const evenly = "SELECT FROM subagent_locks GROUP BY address HAVING count(*) = 300 / $1"

/** With no nodes, it is a single machine's daemon. */
const measureOn = async (
  stage: Stage,
  count: number,
  settings: object,
  url: string,
  hooks: Rig["hooks"],
  measure: (rig: Rig) => Promise<Figures>
) => {
  const folder = newFolder(stage)
  const [home, workspace] = [join(folder, "state"), join(folder, "project")]
  const postgres = await startPostgres()
  const database = await postgres.newDatabase()
  const pool = new Pool({ connectionString: database })
  const model = { SUBAGENT_BASE_URL: url, SUBAGENT_MODEL: "scripted", SUBAGENT_MEMORY: "off" }
  const paths = { PATH: process.env.PATH, HOME: join(folder, "home"), SUBAGENT_HOME: home }
  const place = {
    home,
    workspace,
    modelUrl: url,
    env: { ...model, ...paths, ...settings, SUBAGENT_DATABASE_URL: database }
  }
  const nodes: Array<Daemon> = []
  try {
    if (count === 0) nodes.push(await startDaemon(place, { node: [process.execPath] }))
    while (nodes.length < count)
      nodes.push(await startDaemon(place, { node: [process.execPath], cluster: `127.0.0.1:${await freePort()}` }))
    await eventually(async () => count === 0 || (await pool.query(evenly, [count])).rows.length === count)
    const [first, ...others] = nodes as [Daemon]
    const run = async (): Promise<void> => {
      const done = await first.ask({ type: "task", session_id: randomUUID(), cwd: workspace, prompt: "root" })
      demand(JSON.stringify(done), "the answer")
    }
    return await measure({ stage, nodes: [first, ...others], run, hooks })
  } finally {
    await Promise.all([pool.end(), ...nodes.map((node) => node.stop("SIGKILL"))])
    await postgres.remove()
  }
}

const row = (label: string, nodes: number, measure: (rig: Rig) => Promise<Figures>, settings: object = {}): Row => ({
  label,
  contestant: serve,
  measure: async (stage) => () => {
    const hooks = { child: (): Promise<unknown> => Promise.resolve() }
    return ScriptedModel.serve(scriptFor(hooks), { record: false }).pipe(
      Effect.flatMap(({ url }) => Effect.promise(() => measureOn(stage, nodes, settings, url, hooks, measure))),
      Effect.scoped,
      Effect.runPromise
    )
  }
})

/** From a signal to one of three nodes until the last of 30 tasks, whose children were all in mid-request, is done. */
const recovery =
  (signal: NodeJS.Signals) =>
  async ({ nodes, run, hooks }: Rig): Promise<Figures> => {
    const held: Array<(value?: unknown) => void> = []
    hooks.child = () => new Promise((release) => held.push(release))
    const tasks = Promise.all(times(30, run))
    await eventually(() => held.length === 30)
    const startAt = now()
    process.kill((nodes.at(-1) as Daemon).pid, signal)
    await sleep(100)
    hooks.child = () => Promise.resolve()
    for (const release of held) release()
    await tasks
    return { s: (now() - startAt) / 1000 }
  }

const latency = async ({ stage, run }: Rig): Promise<Figures> => {
  const samples: Array<number> = []
  for (let n = 0; n < 2 * stage.size(400); n++) {
    const startAt = now()
    await run()
    samples.push(now() - startAt)
  }
  return { ms: median(samples.slice(samples.length / 2)) }
}

const maxTasks = 8

/** Enough clients that every node has a queue. */
const throughput = async ({ stage, nodes, run, hooks }: Rig): Promise<Figures> => {
  const seconds = Math.max(4, stage.size(15))
  let [finished, isOver] = [0, false]
  hooks.child = () => sleep(isOver ? 0 : 1000)
  const clients = Promise.all(
    times(8 * maxTasks * nodes.length, async () => {
      for (; !isOver; finished++) await run()
    })
  )
  await sleep(3500)
  const before = finished
  await sleep(seconds * 1000)
  const rate = (finished - before) / seconds
  isOver = true
  await clients
  return { "tasks/s": rate }
}

export const cluster: ReadonlyArray<Workload> = [
  {
    name: "failover",
    title: "One of three nodes goes: until all its tasks are done elsewhere",
    rows: [
      row("killed", 3, recovery("SIGKILL")),
      row("frozen", 3, recovery("SIGSTOP")),
      row("stopped", 3, recovery("SIGTERM"))
    ],
    targets: [atMost("killed", "s", 12), atMost("frozen", "s", 12), atMost("stopped", "s", 3)]
  },
  {
    name: "cluster",
    title: "A task with one delegation, from its frame to its `done`",
    rows: [row("daemon", 0, latency), row("one node", 1, latency), row("three nodes", 3, latency)],
    targets: [adds("three nodes", "daemon", "ms", 15)]
  },
  {
    name: "nodes",
    title: `Tasks whose child takes a second, with max_tasks at ${maxTasks}`,
    rows: [1, 3].map((count) =>
      row(count === 1 ? "one node" : "three nodes", count, throughput, { SUBAGENT_MAX_TASKS: `${maxTasks}` })
    ),
    targets: [
      {
        claim: "three nodes over one: tasks/s",
        value: (figure) => figure("three nodes", "tasks/s") / figure("one node", "tasks/s"),
        bound: ["at least", 2.7]
      }
    ]
  }
]
