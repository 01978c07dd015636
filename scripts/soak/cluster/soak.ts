// Three nodes, each on a machine of its own, under load while one fault follows another.
import { writeFileSync } from "node:fs"
import { setTimeout as delay } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { Pool } from "pg"
import { leaseSeconds } from "../../../src/cluster/database.ts"
import { messageOf } from "../../../src/delegation/text.ts"
import { type Postgres, startPostgres } from "../../postgres.ts"
import { type Daemon, startDaemon } from "../Daemon.ts"
import type { Figures, Trial } from "../load.ts"
import { audit, recordWrites } from "./audit.ts"
import { Clients } from "./clients.ts"
import { addMachine, databaseHost, expose, type Machine } from "./Network.ts"
import { commandsSeen } from "./plans.ts"

const lanes = 24

interface Node {
  readonly machine: Machine
  daemon: Daemon
}

/** Long enough for the others to take over. */
const outlastLease = (): Promise<void> => delay((leaseSeconds + 3) * 1000)

const faultsOf = (nodes: ReadonlyArray<Node>, postgres: Postgres, start: (machine: Machine) => Promise<Daemon>) => {
  const restart = async (node: Node, signal: NodeJS.Signals, pause?: () => Promise<void>): Promise<void> => {
    if (node.daemon.hasExited()) throw new Error(`the node at ${node.machine.host} died by itself`)
    await node.daemon.stop(signal)
    await pause?.()
    node.daemon = await start(node.machine)
  }
  const during = (mend: () => unknown): Promise<unknown> => outlastLease().then(mend)
  const peersOf = (node: Node) => nodes.filter((other) => other !== node).map(({ machine }) => machine.host)
  return Object.entries<(node: Node) => Promise<unknown>>({
    "Kills, with the node away for a whole lease": (node) => restart(node, "SIGKILL", outlastLease),
    Freezes: ({ daemon: { pid } }) => during(process.kill(pid, "SIGSTOP") && (() => process.kill(pid, "SIGCONT"))),
    "Crashes of the database": () =>
      postgres
        .crash()
        .then(() => delay(3000))
        .then(postgres.start),
    "Partitions from everything": ({ machine }) => during(machine.unplug()),
    "Rolling restarts of all three": async () => {
      for (const node of nodes) await restart(node, "SIGTERM").then(() => delay(1500))
    },
    "Partitions from the database": ({ machine }) => during(machine.block([databaseHost])),
    "Kills, with the node back at once": (node) => restart(node, "SIGKILL"),
    "Partitions from the other nodes": (node) => during(node.machine.block(peersOf(node)))
  })
}

/** Goes on until it has made `delegations`, and every fault has come at least once. */
export const soakCluster = async ({ place, seed, findings }: Trial, delegations: number): Promise<Figures> => {
  const dice = Random.make(seed)
  const random = (): number => Effect.runSync(dice.next)
  const postgres = await startPostgres({ host: databaseHost })
  const machines = await Promise.all([1, 2, 3].map(addMachine))
  const nodes: Array<Node> = []
  const anyNode = (): Node => nodes[Math.floor(random() * nodes.length)] as Node
  const clients = new Clients(findings, place.workspace, random, () => anyNode().daemon)
  const url = await postgres.newDatabase()
  const pool = new Pool({ connectionString: url }).on("error", () => {})
  try {
    const token = `${place.home}.token`
    writeFileSync(token, "soak")
    // One child at a time works in the workspace itself, so all commands share one ledger.
    const env = {
      ...place.env,
      SUBAGENT_PARALLEL: "1",
      SUBAGENT_DATABASE_URL: url,
      SUBAGENT_BASE_URL: await expose(place.modelUrl)
    }
    const start = async ({ host, inside }: Machine): Promise<Daemon> => {
      const flags = ["--host", host, "--token-file", token]
      const daemon = await startDaemon(
        { ...place, env },
        { node: [...inside, process.execPath], flags, cluster: `${host}:7400` }
      )
      daemon.listen(clients.hear)
      return daemon
    }
    await Promise.all(machines.map(async (machine) => nodes.push({ machine, daemon: await start(machine) })))
    await recordWrites(pool)

    const faults = faultsOf(nodes, postgres, start)
    const counts = new Map<string, number>()
    let isOver = false
    const lane = async (): Promise<void> => {
      while (!isOver) await clients.runOne().catch((error: unknown) => findings.check(false, messageOf(error)))
    }
    const load = Promise.all(Array.from({ length: lanes }, lane))
    try {
      while (findings.isClean && (counts.size < faults.length || findings.total("delegations") < delegations)) {
        const turn = [...counts.values()].reduce((sum, count) => sum + count, 0)
        const [name, inflict] = faults[turn % faults.length] as (typeof faults)[number]
        await delay(3000 + random() * 3000)
        console.error(`${new Date().toISOString()} ${findings.total("delegations")} delegations. Next: ${name}`)
        await inflict(anyNode())
        counts.set(name, (counts.get(name) ?? 0) + 1)
      }
    } finally {
      isOver = true
    }
    await load
    for (const { machine, daemon } of nodes)
      findings.check(!daemon.hasExited(), `the node at ${machine.host} died by itself`)
    const moved = await audit(pool, place.workspace, findings, clients)
    findings.check(moved > 0, "no session was ever continued")
    const figures: ReadonlyArray<readonly [string, number]> = [
      ["Tasks", findings.total("answers")],
      ["Delegations", findings.total("delegations")],
      ["Commands", commandsSeen.size],
      ["Commands reported as interrupted", [...commandsSeen.values()].filter((end) => end === "interrupted").length],
      ["Messages acknowledged", findings.total("messages")],
      ["Cancels acknowledged", findings.total("cancelled")],
      ["Sessions continued under a new claim", moved],
      ...counts
    ]
    return figures.map(([name, value]) => [name, value.toLocaleString("en")])
  } finally {
    await Promise.all(nodes.map(({ daemon }) => daemon.stop("SIGKILL")))
    for (const machine of machines) machine.remove()
    await pool.end()
    await postgres.remove()
  }
}
