// One plain delegation, looked at from every side.
import { setTimeout as sleep } from "node:timers/promises"
import {
  byProtocol,
  type Contestant,
  codex,
  command,
  deepagents,
  library,
  openaiAgents,
  opencode,
  serve,
  vercel
} from "../contestants.ts"
import { delegate, hang, warmed } from "../harness/drive.ts"
import { boot, type Host, newFolder, type Stage } from "../harness/Host.ts"
import { rssKB } from "../harness/proc.ts"
import { median, quantile, until } from "../harness/util.ts"
import { atMost, beats, type Measure, rowsOf, type Target, type Workload } from "../harness/Workload.ts"

export type Contest = (contestants: ReadonlyArray<Contestant>) => Workload

export const inMemoryPeers: ReadonlyArray<Contestant> = [vercel, openaiAgents]
const onEachProtocol = (column: string, better?: "higher"): ReadonlyArray<Target> =>
  [[library, ...inMemoryPeers] as const, ...byProtocol].map(([ours, ...peers]) => beats(ours, peers, column, 2, better))
const storingPeers = [opencode, codex]

export const latency: Contest = (contestants) => ({
  name: "latency",
  title: "Spawn and return, one delegation at a time",
  rows: rowsOf(contestants, async (stage) => {
    const host = await warmed(stage, { count: stage.size(200) })
    return async () => {
      const { children } = await delegate(host, { count: stage.size(100), settle: true })
      const both = children.map((child) => child.spawnMs + child.returnMs)
      return {
        "spawn + return ms": median(both),
        "spawn ms": median(children.map((child) => child.spawnMs)),
        "return ms": median(children.map((child) => child.returnMs)),
        "spawn + return p99 ms": quantile(both, 0.99)
      }
    }
  }),
  targets: [...onEachProtocol("spawn + return ms"), beats(serve, storingPeers, "spawn + return ms", 15)]
})

export const throughput: Contest = (contestants) => ({
  name: "throughput",
  title: "64 parents at once",
  rows: rowsOf(contestants, async (stage) => {
    const count = stage.size(640)
    const host = await warmed(stage, { count: Math.ceil(count / 2), concurrency: 64 })
    return async () => {
      const { totalMs, cpuMs, requests } = await delegate(host, { count, concurrency: 64 })
      return {
        "delegations/s": (count / totalMs) * 1000,
        "CPU ms each": cpuMs / count,
        "model requests each": requests / count
      }
    }
  }),
  targets: [...onEachProtocol("delegations/s", "higher"), beats(serve, storingPeers, "delegations/s", 15, "higher")]
})

/** Each round has a new process. Each child has a blocked parent of its own, so the figures are for the pair. */
export const liveChildren =
  (children: number): Measure =>
  async (stage) =>
  async () => {
    const count = stage.size(children)
    const host = await warmed(stage, { count: stage.size(50) })
    const sample = async () => {
      // A program cannot be told to collect its garbage, so it gets a moment to do so.
      if (stage.contestant.kind === "program") await sleep(500)
      const heap = await host.order("heapAfterCollection")
      await sleep(200)
      return { heapKB: heap / 1024, rssKB: rssKB(host.pid) }
    }
    const before = await sample()
    const cpuBefore = await host.cpuMs()
    await hang(host, count)
    const cpuMs = (await host.cpuMs()) - cpuBefore
    const after = await sample()
    await host.stop()
    return {
      "RSS KB each": (after.rssKB - before.rssKB) / count,
      "heap KB each": stage.contestant.kind === "library" ? (after.heapKB - before.heapKB) / count : NaN,
      "CPU ms each": cpuMs / count,
      "RSS MB before": before.rssKB / 1024,
      children: count
    }
  }

export const memory: Contest = (contestants) => ({
  name: "memory",
  title: "Memory per live child",
  rows: rowsOf(contestants, liveChildren(500)),
  targets: onEachProtocol("RSS KB each")
})

export const bytes: Contest = (contestants) => ({
  name: "bytes",
  title: "What the model is sent",
  rows: rowsOf(contestants, async (stage) => {
    const [parent] = (await delegate(await boot(stage), { count: 1 })).roots
    const figures = {
      "child's first request": parent?.children[0]?.requests[0]?.bytes ?? NaN,
      "delegation tool": parent?.toolBytes ?? NaN,
      "parent's first request": parent?.requests[0]?.bytes ?? NaN
    }
    return async () => figures
  }),
  targets: [atMost(library.name, "child's first request", 6000), atMost(library.name, "delegation tool", 1200)]
})

const cancelOnce = async (host: Host): Promise<number> => {
  const [child] = await hang(host, 1)
  const at = await host.order("abort")
  await until(1000, () => Number.isFinite(child?.closedAt))
  await sleep(20)
  return (child?.closedAt ?? NaN) - at
}

export const cancel: Contest = (contestants) => ({
  name: "cancel",
  title: "From cancelling the parent until the child's request closes",
  rows: rowsOf(contestants, async (stage) => {
    const host = await warmed(stage, { count: stage.size(50) })
    return async () => {
      const samples: Array<number> = []
      while (samples.length < stage.size(10)) samples.push(await cancelOnce(host))
      return {
        ms: median(samples),
        "% closed within 1 s": (samples.filter(Number.isFinite).length / samples.length) * 100
      }
    }
  }),
  targets: [beats(library, [...inMemoryPeers, deepagents, ...storingPeers], "ms", 1)]
})

/** A first start, which sets up the home, is not counted. */
export const coldStart = async (stage: Stage, folder = newFolder(stage)): ReturnType<Measure> => {
  const start = async () => {
    const host = await boot(stage, { folder })
    const { roots, children, outcomes } = await delegate(host, { count: 1 })
    await host.stop()
    // Starting the product, and then the task. The harness's own pause between the two is left out.
    const ms = host.readyAt - host.startAt + (roots[0]?.firstAt ?? NaN) - (outcomes[0]?.startAt ?? NaN)
    return { ms, "first spawn ms": children[0]?.spawnMs ?? NaN }
  }
  await start()
  return start
}

export const cold: Contest = (contestants) => ({
  name: "cold",
  title: "From starting the process to its first model request",
  rows: rowsOf([...contestants, command], coldStart),
  targets: [atMost(command.name, "ms", 200)]
})
