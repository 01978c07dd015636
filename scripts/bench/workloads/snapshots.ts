// What snapshots add to a round, beside the same rounds with them turned off.
import { execFileSync } from "node:child_process"
import { setTimeout as sleep } from "node:timers/promises"
import { type Contestant, library, readCall } from "../contestants.ts"
import { delegate, warmed } from "../harness/drive.ts"
import type { Stage } from "../harness/Host.ts"
import { median } from "../harness/util.ts"
import { adds, type Measure, type Workload } from "../harness/Workload.ts"
import type { Call } from "../host/Driver.ts"
import { folderWithRepository } from "./growth.ts"
import { needle, notesFile } from "./shapes.ts"

const off: Contestant = { ...library, name: "subagent-no-snapshots", env: () => ({ SUBAGENT_SNAPSHOTS: "false" }) }

const command: Call = { name: "bash", args: { command: `echo ${needle} | tee -a changed.txt` } }
const write: Call = { name: "write", args: { path: `${needle}.txt`, content: needle } }

/** A host's folder whose project is a packed repository of 20,000 files, and the way to run git there. */
export const committedRepository = async (stage: Stage) => {
  const folder = folderWithRepository(stage, 20_000)
  const git = (...args: Array<string>) => execFileSync("git", args, { cwd: `${folder}/project`, env: {} })
  // Files that were written in the last moments are compared by content, which is not the usual case.
  await sleep(2000)
  git("add", "--all")
  git("-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0", "commit", "-qm", "Start")
  git("gc", "--quiet")
  return { folder, git }
}

/** Each delegation has a session of its own, so its first command takes a first snapshot. */
const measure: Measure = async (stage) => {
  const { folder } = await committedRepository(stage)
  const loadOf = (call: Call) => ({ count: 1, work: { call, rounds: 10, expect: needle } })
  const host = await warmed(stage, loadOf(command), { folder })
  const roundsOf = async (call: Call) => (await delegate(host, loadOf(call))).children.flatMap((job) => job.roundsMs)
  return async () => {
    const [first = NaN, ...later] = await roundsOf(command)
    return {
      "bash ms": median(later),
      "slowest bash ms": Math.max(...later),
      "first bash ms": first,
      "write ms": median(await roundsOf(write)),
      "read ms": median(await roundsOf(readCall(notesFile)))
    }
  }
}

export const snapshots: Workload = {
  name: "snapshots",
  title: "A child's round in a repository of 20,000 committed files, with snapshots and without",
  rows: [
    { label: "on", contestant: library, measure },
    { label: "off", contestant: off, measure }
  ],
  targets: [
    adds("on", "off", "bash ms", 80),
    adds("on", "off", "first bash ms", 300),
    adds("on", "off", "read ms", 0.5)
  ]
}
