// How soon an isolated child starts, beside `git worktree add` in the same repository.
import { execFileSync } from "node:child_process"
import { rmSync } from "node:fs"
import { type Contestant, library } from "../contestants.ts"
import { delegate, warmed } from "../harness/drive.ts"
import type { Job } from "../harness/Job.ts"
import { median } from "../harness/util.ts"
import { atMost, type Measure, type Target, type Workload } from "../harness/Workload.ts"
import { now } from "../host/Driver.ts"
import { needle } from "./shapes.ts"
import { committedRepository } from "./snapshots.ts"

const isolating: Contestant = {
  ...library,
  name: "subagent-isolated",
  delegate: [(prompt) => ({ name: "subagent", args: { prompt, isolation: "worktree" } })]
}

const call = { name: "bash", args: { command: `echo ${needle} | tee -a changed.txt` } }

/** One new session, whose children each change a file and are merged, one after another. */
const loadOf = (breadth: number) => ({ count: 1, breadth, work: { call, rounds: 1, expect: needle } })

/** The files are written while the model thinks, and the scripted one takes no time, so this waits for all of it. */
const toFirstResult = ({ spawnMs, roundsMs: [round = NaN] }: Job): number => spawnMs + round

const measure: Measure = async (stage) => {
  const { folder, git } = await committedRepository(stage)
  const [copies, worktree] = [`${folder}/state/copies`, `${folder}/worktree`]
  const host = await warmed(stage, loadOf(1), { folder })
  const mebibytes = (): number => Number.parseInt(execFileSync("du", ["-sk", copies]).toString(), 10) / 1024
  /** The disk is still writing what was done before, which would slow whatever is timed next. */
  const settle = () => execFileSync("sync")
  return async () => {
    settle()
    const began = now()
    git("worktree", "add", "--quiet", "--detach", worktree)
    const worktreeMs = now() - began
    git("worktree", "remove", "--force", worktree)
    rmSync(copies, { recursive: true })
    settle()
    const [first] = (await delegate(host, loadOf(3))).children
    const before = mebibytes()
    settle()
    const [inNewSession, ...reused] = (await delegate(host, loadOf(20))).children
    return {
      "reused ms": median(reused.map(({ spawnMs }) => spawnMs)),
      "reused by a new session ms": inNewSession?.spawnMs ?? NaN,
      "first copy ms": first?.spawnMs ?? NaN,
      "git worktree add ms": worktreeMs,
      "reused, to first result ms": median(reused.map(toFirstResult)),
      "first copy, to first result ms": first ? toFirstResult(first) : NaN,
      "merge ms": median(reused.map(({ returnMs }) => returnMs)),
      "copies MiB": before,
      "MiB more after 20": mebibytes() - before
    }
  }
}

const sooner = (column: string, ratio: number): Target => ({
  claim: `times sooner than git worktree add: ${column}`,
  value: (figure) => figure("isolated", "git worktree add ms") / figure("isolated", column),
  bound: ["at least", ratio]
})

export const copies: Workload = {
  name: "copies",
  title: "From the call to an isolated child's first request, in a repository of 20,000 committed files",
  rows: [{ label: "isolated", contestant: isolating, measure }],
  targets: [sooner("reused ms", 5), sooner("first copy ms", 1), atMost("isolated", "MiB more after 20", 3)]
}
