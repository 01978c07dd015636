import { existsSync, rmSync, writeFileSync } from "node:fs"
import { setTimeout as delay } from "node:timers/promises"
import { isActive, isUnapplied, type Worker } from "../../src/delegation/Worker.ts"
import { storedWorkers } from "./audit.ts"
import { type Change, jobOf, lanes, makeChange, replyTo, wholeLane } from "./changes.ts"
import type { Daemon, Frame, Place } from "./Daemon.ts"
import type { Findings } from "./Findings.ts"
import { answerOf, type Dice, type Job, plainJob, promptOf } from "./jobs.ts"
import type { Parent } from "./Parent.ts"
import { differences, type Files, filesOf, only, type Project, takeCommits } from "./project.ts"

const lingerMs = 400

/** One session: siblings change every lane, and the client undoes that, redoes it, and applies what was held. */
interface Round {
  readonly id: string
  readonly changes: ReadonlyArray<Change>
  readonly before: Files
  /** The tags of the changes that are known to have been made in full, in a copy or not. */
  readonly written: Set<string>
  /** What is left to do. A step is taken again if a kill cuts it short. */
  readonly steps: Array<(daemon: Daemon) => Promise<unknown>>
  wasInterrupted: boolean
}

/** A client with a project of its own, whose every byte it accounts for. */
export const makeEditor = (place: Place, project: Project, dice: Dice, findings: Findings): Parent => {
  let round: Round | undefined
  /** The last one stays until the next has ended, so that copies pass from session to session. */
  const finished: Array<string> = []

  const check = ({ id }: Round, holds: boolean, violation: string): void => findings.check(holds, `${id}: ${violation}`)

  const expectFiles = (within: Round, expected: Files, when: string): void => {
    const wrong = differences(expected, filesOf(project))
    check(within, wrong.length === 0, `${when}, these differ: ${wrong.join(" ")}`)
  }

  const runTask = async (daemon: Daemon, within: Round, job: Job): Promise<void> => {
    const task = { type: "task", task_id: job.tag, cwd: project.workspace, prompt: promptOf(job), interactive: true }
    const done = await daemon.ask({ ...task, session_id: within.id })
    if (done.error !== "TaskInterrupted")
      return check(within, done.answer === answerOf(job), `job ${job.tag} gave ${JSON.stringify(done)}`)
    within.wasInterrupted = true
    const next = plainJob(dice)
    within.steps.splice(1, 0, (daemon) => runTask(daemon, within, next))
  }

  /** Whether a change is in the files whole. If it is not, no part of it may be. */
  const isIn = (within: Round, change: Change, files: Files): boolean => {
    const isInLane = (path: string): boolean => path.startsWith(`${change.lane}/`)
    const lane = only(files, isInLane)
    const lines = (files["log.txt"] ?? "").split("\n").filter((line) => line === change.tag).length
    const isWhole = differences(lane, wholeLane(change)).length === 0 && lines === (change.log === "no" ? 0 : 1)
    const isAbsent = differences(lane, only(within.before, isInLane)).length === 0 && lines === 0
    const mayBePart = change.kind === "shared" && within.wasInterrupted
    check(within, isWhole || isAbsent || mayBePart, `a part of ${change.tag} is there: ${JSON.stringify(files)}`)
    return isWhole
  }

  const auditChange = (within: Round, change: Change, row: Worker | undefined, files: Files): void => {
    const { tag, kind, log, prelude } = change
    const say = (what: string): string => `${JSON.stringify(change)} ${what}: ${JSON.stringify(row)}`
    const [isWhole, isWritten] = [isIn(within, change, files), within.written.has(tag)]
    const isHeld = row !== undefined && isUnapplied(row)
    const mustWait = kind === "cancelled" || kind === "rejected"
    check(within, row === undefined || !isActive(row), say("has not ended"))
    check(within, kind === "shared" || isWhole === (row?.merge === "applied"), say("is not where its row says"))
    check(within, !isWritten || isWhole || isHeld, say("is lost"))
    check(within, !mustWait || !isWhole, say("was merged"))
    if (!within.wasInterrupted) {
      // A check can be overtaken too often, and a conflict can follow a conflict.
      const mayWait = mustWait || log !== "no" || row?.verify !== undefined
      check(within, isWhole || (isHeld && mayWait), say("was not merged"))
    }
    const wasOutside = existsSync(`${project.outside}/${tag}`)
    check(within, prelude === "granted" ? wasOutside || !isWritten : !wasOutside, say("had the wrong access"))
    rmSync(`${project.outside}/${tag}`, { force: true })
    findings.count("changes")
    if (row?.merge === "applied" || row?.merge === "held" || row?.merge === "conflict") findings.count(row.merge)
  }

  /** Each undo reverses the last, also one whose reply a kill has kept from us. */
  const undoAndRedo = async (daemon: Daemon, within: Round, after: Files): Promise<void> => {
    const reply = await daemon.ask({ type: "undo", session_id: within.id, turn: 1 })
    check(within, reply.type === "undone", `undo gave ${JSON.stringify(reply)}`)
    expectFiles(within, reply.status === "redone" ? after : within.before, `after undo said ${reply.status}`)
    findings.count("undos")
    if (reply.status === "undone") await undoAndRedo(daemon, within, after)
  }

  const applying = (within: Round, change: Change, worker: string) => {
    let before: Files | undefined
    return async (daemon: Daemon): Promise<void> => {
      const isRepeat = before !== undefined
      before ??= filesOf(project)
      const reply = await daemon.ask({ type: "apply", session_id: within.id, worker })
      const complaint = `applying ${change.tag} gave ${JSON.stringify(reply)}`
      findings.count("applies")
      const wasApplied = isRepeat && reply.message?.endsWith("it has been applied.")
      if (reply.status === "applied" || wasApplied)
        return check(within, isIn(within, change, filesOf(project)), complaint)
      const isKept = Object.keys(wholeLane(change)).every((path) => reply.files?.includes(path))
      check(within, reply.conflicts?.join() === "log.txt" && isKept, complaint)
      expectFiles(within, before, "after a conflict")
    }
  }

  const auditFiles = (within: Round): Files => {
    const files = filesOf(project)
    const tags = within.changes.map(({ tag }) => tag)
    const strangers = differences(within.before, files).filter((path) => !/^lane-|^log\.txt$/.test(path))
    const lines = (files["log.txt"] ?? "").split("\n").filter((line) => !tags.includes(line))
    check(within, strangers.length === 0, `no change was to reach ${strangers.join(" ")}`)
    check(within, lines.join("\n") === within.before["log.txt"], `log.txt is ${JSON.stringify(files["log.txt"])}`)
    for (const change of within.changes) isIn(within, change, files)
    return files
  }

  const auditCommits = (within: Round): void => {
    const kept = takeCommits(project, place)
    for (const { tag, kind } of within.changes) {
      if (kept === undefined || kind === "shared" || !within.written.has(tag)) continue
      check(within, kept.includes(tag), `the commit of ${tag} is on no branch`)
      findings.count("commits")
    }
  }

  const review = (within: Round): void => {
    const after = auditFiles(within)
    const rows = storedWorkers(place.home, within.id)
    auditCommits(within)
    within.steps.push((daemon) => undoAndRedo(daemon, within, after))
    for (const change of within.changes) {
      const row = rows.find(({ name }) => name === change.tag)
      auditChange(within, change, row, after)
      // What a worker had half made when it was stopped is held too, and is no whole change.
      if (row && isUnapplied(row) && within.written.has(change.tag)) within.steps.push(applying(within, change, row.id))
    }
    within.steps.push(async () => auditFiles(within), clear)
  }

  const begin = (): Round => {
    writeFileSync(`${project.workspace}/log.txt`, "Changes\n")
    const changes = lanes.map((lane) => makeChange(dice, lane))
    const job = jobOf(dice, changes, project.outside)
    const within: Round = {
      id: dice.tag(),
      changes,
      before: filesOf(project),
      written: new Set(),
      steps: [(daemon) => runTask(daemon, within, job), async () => review(within)],
      wasInterrupted: false
    }
    return within
  }

  const goOn = async (daemon: Daemon): Promise<void> => {
    if (round === undefined) return
    for (const { steps } = round; steps.length > 0; steps.shift()) await steps[0]?.(daemon)
    finished.push(round.id)
    round = undefined
  }

  const clear = async (daemon: Daemon): Promise<void> => {
    for (; finished.length > 0; finished.shift()) await daemon.ask({ type: "delete", session_id: finished[0] })
  }

  const requestOn = (within: Round, frame: Frame): Record<string, unknown> | undefined => {
    const { type, text, output = "", path, question_id } = frame
    const asking = type === "question" ? within.changes.find(({ tag }) => tag === text) : undefined
    if (asking !== undefined) {
      findings.count("questions")
      return { type: "answer", question_id, text: replyTo(asking.tag), allow: asking.prelude === "granted" }
    }
    if (type !== "worker_tool_end" || path?.length !== 1) return undefined
    const made = within.changes.find(
      ({ tag }) => output.includes(`ran ${tag}.`) || (output.includes(`to ${tag}."`) && frame.tool === "subagent")
    )
    if (made !== undefined) within.written.add(made.tag)
    return made?.kind === "cancelled" ? { type: "cancel", worker: frame.worker } : undefined
  }

  return {
    work: (daemon) => {
      round ??= begin()
      return goOn(daemon)
    },
    recover: goOn,
    finish: goOn,
    clear,
    hear: (daemon, frame) => {
      const request = round !== undefined && frame.session_id === round.id ? requestOn(round, frame) : undefined
      if (request === undefined) return
      // Meanwhile a kill can find the change in its copy and nowhere else.
      const pause = delay(request.type === "cancel" ? lingerMs : 0)
      // If the daemon has gone, the step that is under way hears of it too.
      pause.then(() => daemon.ask({ ...request, session_id: frame.session_id })).catch(() => {})
    }
  }
}
