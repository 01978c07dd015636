// A whole job in a large repository, beside the coding agents: its time, and what a provider would bill for it.
import { realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { claudeCode, codex, library, messages, opencode, responses } from "../contestants.ts"
import { billOf, type Sent } from "../harness/cache.ts"
import { perform } from "../harness/drive.ts"
import { boot, newFolder, type Stage } from "../harness/Host.ts"
import { demand, Job, type Script } from "../harness/Job.ts"
import { cpuMs } from "../harness/proc.ts"
import { median, textOfSize, times } from "../harness/util.ts"
import { atMost, beats, type Measure, rowsOf, type Workload } from "../harness/Workload.ts"
import type { Call } from "../host/Driver.ts"
import { dialectOf } from "./dialects.ts"
import { sourceFile } from "./growth.ts"
import { committedRepository } from "./snapshots.ts"

const [files, children, rounds] = [20_000, 6, 15]
const kinds = ["search", "read", "edit", "command"]

interface Repository {
  readonly project: string
  /** The number of a file that no child has had. They are spread over the repository. */
  readonly nextFile: () => number
}

/** All contestants take turns in one. */
let repository: Promise<Repository> | undefined

const makeRepository = async (stage: Stage): Promise<Repository> => {
  const project = realpathSync(join((await committedRepository(stage)).folder, "project"))
  writeFileSync(join(project, "AGENTS.md"), textOfSize(3000))
  symlinkSync("AGENTS.md", join(project, "CLAUDE.md"))
  let serial = 0
  return { project, nextFile: () => (++serial * 7919) % stage.size(files) }
}

/** Finds a file by a name in it, reads it, changes a line, and has git confirm that. */
function* oneFile(child: Job, { project, nextFile }: Repository): Generator<readonly [Call, string]> {
  const { search, read, edit, command } = dialectOf(child)
  const { path, symbol, line } = sourceFile(nextFile())
  yield [search(`${symbol}\\b`), path]
  yield [read(join(project, path)), line]
  yield [edit(join(project, path), line, `${line} // Checked.`), ""]
  yield [command(`git diff --stat -- ${path}`), "1 file changed"]
}

const replyOf = ({ answer }: Job): string => answer.replace("ANSWER", "REPLY")

function* work(child: Job, repository: Repository): Script {
  const steps = times(Math.ceil(rounds / kinds.length), () => [...oneFile(child, repository)]).flat()
  for (const [call, expected] of steps.slice(0, rounds)) demand(yield { call }, expected)
  yield { text: [child.answer] }
  yield { text: [replyOf(child)] }
}

function* lead(root: Job, count: number, repository: Repository): Script {
  for (let made = 0; made < count; made++) {
    const child = new Job(root.contestant, { promptBytes: 500, script: (job) => work(job, repository) })
    root.children.push(child)
    yield* dialectOf(root).delegate(root, child, "Is anything left to do?", replyOf(child))
  }
  yield { text: [root.answer] }
}

const roundsOf = (root: Job, kind: string): ReadonlyArray<number> =>
  root.children.flatMap(({ roundsMs }) => roundsMs.filter((_, at) => at < rounds && kinds[at % kinds.length] === kind))

const measure: Measure = async (peerStage) => {
  // Every contestant does the whole job.
  const stage = { ...peerStage, size: (count: number) => Math.ceil(count * peerStage.scale) }
  repository ??= makeRepository(stage)
  const shared = await repository
  const folder = newFolder(stage)
  rmSync(join(folder, "project"), { recursive: true })
  symlinkSync(shared.project, join(folder, "project"))
  const host = await boot(stage, { folder })
  const run = async (count: number) => {
    const root = new Job(stage.contestant, { script: (job) => lead(job, count, shared) })
    const before = cpuMs(host.pid)
    const sent: Array<Sent> = []
    await stage.model.billing(sent, () => perform(host, [[root.prompt, root.answer]]))
    const endAt = Math.max(root.requests.at(-1)?.repliedAt ?? NaN, stage.model.traffic.lastAt)
    const { total, uncached, limit } = billOf(sent)
    return {
      "wall ms": endAt - root.firstAt,
      "CPU ms": cpuMs(host.pid) - before,
      requests: sent.length,
      "input KB": total / 1000,
      "uncached KB": uncached / 1000,
      "uncached over limit": uncached / limit,
      ...Object.fromEntries(kinds.map((kind) => [`${kind} ms`, median(roundsOf(root, kind))]))
    }
  }
  await run(1)
  await host.beginMeasuring()
  return () => run(stage.size(children))
}

const ours = [library, responses, messages]
const agents = [opencode, codex, claudeCode]

export const realistic: Workload = {
  name: "realistic",
  title: "Six children, each with 15 rounds of search, read, edit and a command in 20,000 files, and then a follow-up",
  rows: rowsOf([...ours, ...agents], measure),
  targets: ours.flatMap((each) => [
    beats(each, agents, "wall ms", 2),
    beats(each, agents, "uncached KB", 1),
    atMost(each.name, "uncached over limit", 1.1)
  ])
}
