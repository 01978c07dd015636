import { setTimeout as delay } from "node:timers/promises"
import { isHalfWritten } from "./audit.ts"
import { type Daemon, Gone } from "./Daemon.ts"
import { Dice } from "./jobs.ts"
import {
  auditMachine,
  changeFigures,
  connect,
  type Figures,
  makeEditors,
  makeParents,
  makeProjects,
  type Trial,
  windDown
} from "./load.ts"
import { commandsAlive } from "./machine.ts"
import { type Project, watchLanes } from "./project.ts"
import { eventually } from "./waiting.ts"

const parentCount = 8

/** Counted in frames and not in time, so that a slow machine gets as far. Some kills land during recovery. */
const randomMoment = (daemon: Daemon, dice: Dice): Promise<void> =>
  new Promise<void>((resolve) => {
    let frames = 1 + dice.below(dice.chance(20) ? 20 : 1000)
    daemon.listen(() => {
      if (--frames === 0) resolve()
    })
  }).then(() => delay(dice.below(10)))

/** Comes as a merge, an undo or a command is writing to a project. */
const midWrite = (projects: ReadonlyArray<Project>, dice: Dice, signal: AbortSignal): Promise<void> =>
  new Promise<void>((resolve) => {
    let writes = 1 + dice.below(40)
    for (const project of projects) watchLanes(project, signal, () => --writes === 0 && resolve())
  })

/** Kills a working daemon again and again. Each of the next continues the same sessions. */
export const soakKills = async (trial: Trial, kills: number): Promise<Figures> => {
  const { findings, seed } = trial
  const projects = makeProjects(trial)
  const [plain, editors] = [makeParents(trial, parentCount), makeEditors(trial, projects)]
  const parents = [...plain, ...editors]
  const dice = new Dice(seed, 0)
  let [killed, duringCommand, duringWrite] = [0, 0, 0]

  for (; killed < kills && findings.isClean; killed++) {
    const daemon = await connect(trial, parents)
    const isMidWrite = killed % 2 === 1
    const watching = new AbortController()
    // The editors are slow, and the others would keep them from getting as far as a write.
    const working = (isMidWrite ? editors : parents).map(async (parent) => {
      await parent.recover(daemon)
      while (findings.isClean) await parent.work(daemon, 10)
    })
    try {
      const moment = isMidWrite ? midWrite(projects, dice, watching.signal) : randomMoment(daemon, dice)
      await Promise.race([moment, ...working])
      if (killed % 4 === 0 && findings.isClean) {
        const hasStarted = eventually(() => commandsAlive().length > 0)
        findings.check((await Promise.race([hasStarted, ...working])) !== false, "no fenced command starts any more")
      }
      if (!isMidWrite && commandsAlive().length > 0) duringCommand++
    } finally {
      await daemon.stop("SIGKILL")
      watching.abort()
    }
    for (const ending of await Promise.allSettled(working)) {
      if (ending.status === "rejected" && !(ending.reason instanceof Gone)) throw ending.reason
    }
    await auditMachine(trial)
    if (isMidWrite && isHalfWritten(trial.place.home)) duringWrite++
  }

  const daemon = await connect(trial, parents)
  try {
    await Promise.all(parents.map((parent) => parent.recover(daemon)))
    await windDown(trial, daemon, parents)
  } finally {
    await daemon.stop("SIGKILL")
  }
  const total = findings.total.bind(findings)
  return [
    ["Kills (with a fenced command running)", `${killed} (${duringCommand})`],
    ["Kills in the middle of a merge or an undo", `${duringWrite}`],
    ["Delegations, workers found interrupted", `${total("delegations")}, ${total("interrupted")}`],
    ["Acknowledged messages, finished answers", `${total("messages")}, ${total("answers")}`],
    ["Sessions continued after a kill", `${total("continued")}`],
    ...changeFigures(findings)
  ]
}
