import { messageOf } from "../../src/delegation/text.ts"
import { isActive, type Worker } from "../../src/delegation/Worker.ts"
import { auditSession, storedWorkers, type Told } from "./audit.ts"
import { type Daemon, type Frame, Gone, type Place } from "./Daemon.ts"
import type { Findings } from "./Findings.ts"
import { answerOf, type Dice, type Job, plainJob, promptOf, rootJob, slotCheck } from "./jobs.ts"
import { eventually } from "./waiting.ts"

interface Session extends Told {
  tasksLeft: number
  isCancelling?: boolean
  isDeleting?: boolean
  /** The message of the `subagent_send` call that is under way. */
  sending?: string
}

/** A client that works one root session after another, meddles with their workers, and remembers what it was told. */
export interface Parent {
  /** Runs one task. `commands` is the percentage of children that run a fenced command. */
  readonly work: (daemon: Daemon, commands: number) => Promise<void>
  /** Continues its session and the interrupted workers after a kill, and checks that nothing was lost. */
  readonly recover: (daemon: Daemon) => Promise<void>
  /** Checks the session that it is working on, and starts another next time. */
  readonly finish: (daemon: Daemon) => Promise<void>
  /** Deletes the sessions that it has finished. */
  readonly clear: (daemon: Daemon) => Promise<void>
  /** Takes any frame, and ignores those of other parents. */
  readonly hear: (daemon: Daemon, frame: Frame) => void
}

/** What a request about a worker may meet, since the worker runs on while the request is on its way. */
const races = ["UnknownWorker", "NotRetained", "UnknownSession"]

export const makeParent = ({ home, workspace }: Place, dice: Dice, findings: Findings): Parent => {
  let session: Session | undefined
  let mayMeddle = false
  const finished: Array<Session> = []
  /** Requests that were made on hearing an event. The task that is running collects their failures. */
  const meddling: Array<Promise<unknown>> = []

  const ask = async (daemon: Daemon, { id }: Session, request: Record<string, unknown>): Promise<Frame> => {
    const reply = await daemon.ask({ ...request, session_id: id })
    const lostRace = races.includes(reply.error ?? "") || /^The parent of \S+ has finished/.test(reply.message ?? "")
    findings.check(reply.type !== "error" || lostRace, `${id}: ${JSON.stringify(reply)}`)
    return reply
  }

  const send = async (daemon: Daemon, to: Session, worker: string, trigger: boolean): Promise<void> => {
    const message = dice.message()
    const reply = await ask(daemon, to, { type: "send", to: worker, message, trigger })
    if (reply.type !== "sent" || !to.workers.has(worker)) return
    to.messages.push(message)
    findings.count("messages")
  }

  const erase = async (daemon: Daemon, doomed: Session): Promise<void> => {
    doomed.isDeleting = true
    await ask(daemon, doomed, { type: "delete" })
    findings.count("deletes")
  }

  const meddle = (daemon: Daemon, within: Session, worker: string): Promise<unknown> | undefined => {
    switch (dice.among({ nothing: 880, steer: 80, cancel: 20, delete: 10, cancelTask: 8, deleteSession: 2 })) {
      case "nothing":
        return undefined
      case "steer":
        return send(daemon, within, worker, false)
      case "cancel":
        return ask(daemon, within, { type: "cancel", worker })
      case "delete":
        within.doomed.add(worker)
        return ask(daemon, within, { type: "delete", worker })
      case "cancelTask":
        within.isCancelling = true
        return ask(daemon, within, { type: "cancel" })
      case "deleteSession":
        return erase(daemon, within)
    }
  }

  const hearRow = (within: Session, row: Worker, depth: number): void => {
    const { status } = row
    if (status === "waiting") findings.count(row.turn === 1 ? "delegations" : "follow-ups")
    if (status === "waiting" && row.turn === 1 && depth > 1) findings.count("nested")
    if (status === "waiting" && row.turn === 1 && row.isolation) findings.count("isolated")
    if (status === "timed_out" || status === "cancelled" || status === "failed" || status === "interrupted")
      findings.count(status)
    if (depth > 1) return
    if ((status === "done" || status === "idle") && within.workers.get(row.id)?.status !== status) {
      within.finished.push(row)
      findings.count("answers")
    }
    within.workers.set(row.id, row)
  }

  const hear: Parent["hear"] = (daemon, frame) => {
    if (session === undefined || frame.session_id !== session.id) return
    const { type, row, path = [], tool } = frame
    if (row !== undefined) hearRow(session, row, path.length)
    if (row?.status === "running" && mayMeddle && !session.isDeleting) {
      const request = meddle(daemon, session, row.id)
      if (request !== undefined) meddling.push(request.catch((error: unknown) => error))
    }
    const args = type === "tool_start" && tool?.startsWith("subagent_") ? JSON.parse(frame.arguments ?? "") : {}
    session.sending = args.message ?? session.sending
    if (type === "tool_end" && tool === "subagent_send" && !frame.failed) {
      session.messages.push(session.sending ?? "")
      findings.count("messages")
    }
  }

  const run = async (daemon: Daemon, within: Session, job: Job): Promise<void> => {
    within.isCancelling = false
    const done = await ask(daemon, within, { type: "task", cwd: workspace, prompt: promptOf(job) }).finally(() => {
      mayMeddle = false
    })
    for (const outcome of await Promise.all(meddling.splice(0))) if (outcome instanceof Error) throw outcome
    if (done.status === "cancelled" && (within.isCancelling || within.isDeleting)) return
    findings.check(done.answer === answerOf(job), `${within.id}: job ${job.tag} gave ${JSON.stringify(done)}`)
    within.answers.push(answerOf(job))
    findings.count("answers")
  }

  const audit = async (daemon: Daemon, within: Session): Promise<void> => {
    await eventually(async () => {
      // This throws if the daemon has been killed, and then its workers will never end.
      await ask(daemon, within, { type: "status" })
      return !storedWorkers(home, within.id).some(isActive)
    })
    auditSession(home, within, findings)
  }

  const finish: Parent["finish"] = async (daemon) => {
    if (session === undefined) return
    await run(daemon, session, slotCheck(dice)).catch((error: unknown) => {
      throw error instanceof Gone ? error : new Error(`a slot has leaked: ${messageOf(error)}`)
    })
    findings.count("slot checks")
    await audit(daemon, session)
    finished.push(session)
    session = undefined
  }

  return {
    hear,
    finish,
    work: async (daemon, commands) => {
      const told = { workers: new Map(), finished: [], messages: [], answers: [], doomed: new Set<string>() }
      const current: Session = (session ??= { ...told, id: dice.tag(), tasksLeft: 4 + dice.below(20) })
      const idle = [...current.workers.values()].findLast((worker) => worker.retained)
      if (idle !== undefined && dice.chance(20)) await send(daemon, current, idle.id, true)
      mayMeddle = true
      await run(daemon, current, rootJob(dice, commands))
      if (current.isDeleting) session = undefined
      else if (--current.tasksLeft <= 0) await finish(daemon)
    },
    recover: async (daemon) => {
      meddling.length = 0
      if (session?.isDeleting) {
        await erase(daemon, session)
        session = undefined
      }
      if (session === undefined) return
      await run(daemon, session, plainJob(dice))
      await audit(daemon, session)
      for (const { id, status, retained } of storedWorkers(home, session.id)) {
        if (status === "interrupted" && retained) await send(daemon, session, id, true)
      }
      await audit(daemon, session)
      findings.count("continued")
    },
    clear: async (daemon) => {
      for (const old of finished.splice(0)) await erase(daemon, old)
    }
  }
}
