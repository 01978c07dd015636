// How cost follows the size of a job.
import { execFileSync } from "node:child_process"
import { mkdirSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { library, readCall } from "../contestants.ts"
import { delegate, type Load, warmed } from "../harness/drive.ts"
import type { Stage } from "../harness/Host.ts"
import { median, textOfSize } from "../harness/util.ts"
import { grows, type Measure, type Row, type Workload } from "../harness/Workload.ts"
import type { Call } from "../host/Driver.ts"
import { folderWithNotes, needle, notesFile } from "./shapes.ts"
import { spawnAndSend } from "./workers.ts"

/** Each has `needle` in its result. */
const toolCalls: ReadonlyArray<Call> = [
  { name: "grep", args: { pattern: needle } },
  readCall(notesFile),
  { name: "write", args: { path: `${needle}.txt`, content: textOfSize(4000) } },
  { name: "bash", args: { command: `echo ${needle}` } }
]

/** The `n`th file of a generated repository, and the one line that only it has. */
export const sourceFile = (n: number) => ({
  path: `src/module-${Math.floor(n / 50)}/file-${n}.ts`,
  symbol: `limit${n}`,
  line: `export const limit${n} = 0`
})

/** A host's folder, whose workspace is a repository of 4 KB files that are not yet committed. */
export const folderWithRepository = (stage: Stage, files: number): string => {
  const folder = folderWithNotes(stage, 4000)
  const project = join(folder, "project")
  execFileSync("git", ["init", "--quiet", project])
  for (let n = 0; n < stage.size(files); n++) {
    const { path, line } = sourceFile(n)
    mkdirSync(dirname(join(project, path)), { recursive: true })
    writeFileSync(join(project, path), `${line}\n${textOfSize(4000)}`)
  }
  return folder
}

const repositoryOf =
  (files: number): Measure =>
  async (stage) => {
    const folder = folderWithRepository(stage, files)
    const loadOf = (call: Call): Load => ({ count: 1, work: { call, rounds: stage.size(5), expect: needle } })
    const host = await warmed(stage, { ...loadOf(readCall(notesFile)), count: stage.size(20) }, { folder })
    return async () => {
      const figures: Record<string, number> = {}
      for (const call of toolCalls) {
        const { children } = await delegate(host, loadOf(call))
        figures[`${call.name} ms`] = median(children.flatMap((job) => job.roundsMs))
      }
      return figures
    }
  }

export const repository: Workload = {
  name: "repository",
  title: "A child's round with one tool call, in a repository of 4 KB files",
  rows: [
    { label: "100 files", contestant: library, measure: repositoryOf(100) },
    { label: "20,000 files", contestant: library, measure: repositoryOf(20_000) }
  ]
}

/** Of a turn in which each round adds 2 KB to the history. */
const roundsFrom =
  (first: number): Measure =>
  async (stage) => {
    const load = { count: stage.size(2), work: { call: readCall(notesFile), rounds: 100, expect: needle } }
    const host = await warmed(stage, load, { need: "long turns", folder: folderWithNotes(stage, 2000) })
    const ten = <A>(all: ReadonlyArray<A>): ReadonlyArray<A> => all.slice(first - 1, first + 9)
    return async () => {
      const { children } = await delegate(host, load)
      const ms = median(children.flatMap((job) => ten(job.roundsMs)))
      const kb = median(children.flatMap((job) => ten(job.requests.slice(1)).map(({ bytes }) => bytes / 1000)))
      return { "ms a round": ms, "request KB": kb, "µs per KB": (ms * 1000) / kb }
    }
  }

const span = (first: number): string => `rounds ${first} to ${first + 9}`

export const history: Workload = {
  name: "history",
  title: "The cost of a round against its request, over a turn of 100 rounds",
  rows: [1, 46, 91].map((first) => ({ label: span(first), contestant: library, measure: roundsFrom(first) })),
  targets: [grows(span(91), span(1), "µs per KB", 1), grows(span(91), span(46), "µs per KB", 1)]
}

const delegationWith =
  (plan: Omit<Load, "count">, fileBytes = 0): Measure =>
  async (stage) => {
    const load = { ...plan, count: stage.size(50) }
    const host = await warmed(stage, load, { folder: folderWithNotes(stage, fileBytes) })
    return async () => ({ ms: (await delegate(host, load)).medianMs })
  }

/** Reads only the end, because a page is bounded and the scan up to it is not. */
const readingTheEnd = (bytes: number): Measure => {
  const call = { name: "read", args: { path: notesFile, offset: textOfSize(bytes).split("\n").length } }
  return delegationWith({ work: { call, rounds: 1, expect: needle } }, bytes)
}

const sending =
  (bytes: number): Measure =>
  async (stage) => {
    const host = await warmed(stage, { count: stage.size(50), session: "bench" }, { need: "long turns" })
    return async () => ({ ms: (await spawnAndSend(host, "bench", bytes))["send ms"] ?? NaN })
  }

const inputs: ReadonlyArray<readonly [name: string, usualBytes: number, measure: (bytes: number) => Measure]> = [
  ["prompt", 4000, (promptBytes) => delegationWith({ promptBytes })],
  ["answer", 4000, (answerBytes) => delegationWith({ answerBytes })],
  ["message", 1500, sending],
  ["file", 50_000, readingTheEnd]
]

const labelOf = (name: string, bytes: number): string => `${name}, ${bytes / 1000} KB`

export const sizes: Workload = {
  name: "sizes",
  title: "A delegation, or for a message one send, at the usual size and at ten times that",
  rows: inputs.flatMap(([name, usual, measureAt]) =>
    [usual, usual * 10].map(
      (bytes): Row => ({ label: labelOf(name, bytes), contestant: library, measure: measureAt(bytes) })
    )
  ),
  targets: inputs.map(([name, usual]) => grows(labelOf(name, usual * 10), labelOf(name, usual), "ms", 10))
}
