// Retained workers, called directly as their parent would call them.
import { library, readCall, subagentCall } from "../contestants.ts"
import { type Batch, delegate, perform, warmed } from "../harness/drive.ts"
import { boot, type Host } from "../harness/Host.ts"
import { Job } from "../harness/Job.ts"
import { median, textOfSize, times } from "../harness/util.ts"
import { atMost, type Figures, grows, type Measure, type Workload } from "../harness/Workload.ts"
import { liveChildren } from "./delegation.ts"
import { folderWithNotes, needle, notesFile } from "./shapes.ts"

const to = "keeper"

const retain = ({ prompt, answer }: Job, session: string) => {
  const call = subagentCall(prompt)
  return [{ ...call, args: { ...call.args, retained: true, name: to }, session }, answer] as const
}

const medianOf = ({ outcomes }: Batch, isWanted: (index: number) => boolean): number =>
  median(outcomes.filter((_, index) => isWanted(index)).map(({ startAt, endAt }) => endAt - startAt))

/** Spawns a worker, sends to it and deletes it, over and over, so that the registry keeps its size. */
export const spawnAndSend = async (host: Host, session: string, messageBytes: number): Promise<Figures> => {
  const message = textOfSize(messageBytes)
  const tasks = times(host.stage.size(50), () => [
    retain(new Job(library, { depth: 0 }), session),
    [{ name: "subagent_send", args: { to, message }, session }, '"pending":1'] as const,
    [{ name: "subagent_delete", args: { id: to }, session }, '"deleted"'] as const
  ])
  const batch = await perform(host, tasks.flat())
  return { "spawn ms": medianOf(batch, (n) => n % 3 === 0), "send ms": medianOf(batch, (n) => n % 3 === 1) }
}

/** Both sizes have the same warm-up, in another session. */
const registryOf =
  (workers: number): Measure =>
  async (stage) => {
    const host = await boot(stage, { need: "long turns" })
    await delegate(host, { count: stage.size(2000), session: "warm-up" })
    await delegate(host, { count: stage.size(workers), session: "bench" })
    await spawnAndSend(host, "warm-up", 100)
    await host.beginMeasuring()
    return () => spawnAndSend(host, "bench", 100)
  }

export const registry: Workload = {
  name: "registry",
  title: "Calls against the size of the registry",
  rows: [
    { label: "10 workers", contestant: library, measure: registryOf(10) },
    { label: "10,000 workers", contestant: library, measure: registryOf(10_000) }
  ],
  targets: ["spawn ms", "send ms"].map((column) => grows("10,000 workers", "10 workers", column, 1.25))
}

/** Each round is a new process, so that the transcript comes from disk. */
const resumeLarge: Measure = async (stage) => {
  const options = { need: "long turns", folder: folderWithNotes(stage, 47_000) } as const
  const writer = await boot(stage, options)
  const work = { call: readCall(notesFile), rounds: stage.size(100), expect: needle }
  await perform(writer, [retain(new Job(library, { depth: 0, work }), "bench")])
  await writer.stop()
  return async () => {
    const host = await warmed(stage, { count: stage.size(20), session: "bench" }, options)
    const job = new Job(library, { depth: 0 })
    const { outcomes } = await perform(host, [
      [{ name: "subagent_send", args: { to, message: job.prompt, trigger: true } }, '"triggered":true'],
      [{ name: "subagent_result", args: { id: to, wait_s: 60 } }, job.answer]
    ])
    await host.stop()
    return { ms: job.firstAt - (outcomes[0]?.startAt ?? NaN), "request MB": (job.requests[0]?.bytes ?? NaN) / 1e6 }
  }
}

export const resume: Workload = {
  name: "resume",
  title: "From triggering an idle worker, after a restart, until the model has its whole request",
  rows: [{ label: "5 MB transcript", contestant: library, measure: resumeLarge }],
  targets: [atMost("5 MB transcript", "ms", 100)]
}

export const crowd: Workload = {
  name: "crowd",
  title: "Cost per live child against their number",
  rows: [
    { label: "500 children", contestant: library, measure: liveChildren(500) },
    { label: "5,000 children", contestant: library, measure: liveChildren(5000) }
  ],
  targets: ["RSS KB each", "CPU ms each"].map((column) => grows("5,000 children", "500 children", column, 1.25))
}
