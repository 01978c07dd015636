import type { Outcome } from "../delegation/Result.ts"
import type { Mail } from "../delegation/records.ts"
import type { Step } from "../delegation/Steps.ts"
import { clip } from "../delegation/text.ts"
import { isActive, isLive, type Worker } from "../delegation/Worker.ts"
import { cutShort } from "../delegation/wording.ts"
import type { SessionView, WorkerView } from "../sessions/browse.ts"
import { columns } from "./layout.ts"
import { counted, duration, inline, mergeWords, quoted, spending } from "./text.ts"

// What is stored, as `--json` gives it and as lines of safe text.

export const mailState = (row: Worker): "pending" | "undelivered" => (isLive(row) ? "pending" : "undelivered")

export const workerData = ({ row, unread, workers }: WorkerView): object => ({
  ...row,
  [mailState(row)]: unread.length,
  workers: workers.map(workerData)
})

export const sessionData = ({ meta, owner, usage, workers }: SessionView, activeAt: number): object => ({
  id: meta.id,
  workspace: meta.workspace,
  tier: meta.tier,
  created_at: meta.created_at,
  active_at: activeAt,
  owner: owner ?? null,
  usage,
  workers: workers.map(workerData)
})

export const sessionLine = ({ meta, owner, usage }: SessionView, activeAt: number): string =>
  inline(
    [
      meta.id,
      owner === undefined ? "closed" : `open ${typeof owner === "number" ? "in process" : "on node"} ${owner}`,
      `${duration((Date.now() - activeAt) / 1000)} ago`,
      spending(usage),
      meta.workspace
    ].join("  ")
  )

export const timeOf = (row: Worker): string => {
  const seconds = isActive(row) ? (Date.now() - row.started_at) / 1000 : row.elapsed_s
  return seconds === undefined ? "-" : duration(seconds)
}

const mergeMarks = { applied: "merged", conflict: "change conflicts", held: "change held", nothing: "no change" }

const treeRows = (workers: ReadonlyArray<WorkerView>, indent: string): ReadonlyArray<ReadonlyArray<string>> =>
  workers.flatMap(({ row, unread, workers: below }, index) => {
    const isLast = index === workers.length - 1
    const cells = [
      `${indent}${isLast ? "└" : "├"} ${row.id}${row.name === undefined ? "" : ` ${row.name}`}`,
      [
        row.status,
        row.background && isActive(row) && "in the background",
        row.stop && cutShort(row.stop),
        row.error === "VerifyFailed" && "check failed",
        row.merge && mergeMarks[row.merge],
        unread.length > 0 && `${unread.length} ${mailState(row)}`
      ]
        .filter(Boolean)
        .join(", "),
      timeOf(row),
      spending(row.usage),
      clip(row.intent ?? "", 80)
    ]
    return [cells, ...treeRows(below, `${indent}${isLast ? " " : "│"} `)]
  })

export const treeLines = (workers: ReadonlyArray<WorkerView>): ReadonlyArray<string> => columns(treeRows(workers, ""))

export const section = (title: string, lines: ReadonlyArray<string>): ReadonlyArray<string> =>
  lines.length === 0 ? [] : ["", title, ...lines]

export const mailLines = (mail: ReadonlyArray<Mail>): ReadonlyArray<string> =>
  mail.flatMap(({ from, text = "" }) => [`from ${inline(from)}:`, quoted(text)])

/** A step with no outcome is still running, unless its turn has ended. */
export const stepLines = (steps: ReadonlyArray<Step>, runningTurn: number | undefined): ReadonlyArray<string> =>
  columns(
    steps.flatMap(({ turn, tool, arguments: args, at, outcome, elapsed_s, evidence }) => [
      [
        new Date(at).toISOString(),
        `turn ${turn}`,
        outcome ?? (turn === runningTurn ? "running" : "interrupted"),
        elapsed_s === undefined ? "-" : duration(elapsed_s),
        `${tool} ${args}`
      ],
      ...(evidence?.files_edited ?? []).map((path) => ["", "", "", "", `edited ${path}`])
    ])
  )

/** How a worker's check and merge ended. */
export const transactionLines = ({ id, verify, merge }: Outcome): ReadonlyArray<string> => {
  const verdict =
    verify?.exit_code === 0 ? "passed" : verify?.exit_code ? `failed with exit code ${verify.exit_code}` : "was stopped"
  const isUnapplied = merge?.status === "held" || merge?.status === "conflict"
  return columns(
    [
      ["verify", verify && `${verify.command} ${verdict}, after ${counted(verify.attempts, "attempt")}`],
      ["merge", merge && mergeWords[merge.status]],
      ["conflicts", merge?.conflicts.join(", ")],
      ["branch", merge?.branch],
      ["next", isUnapplied && `subagent diff ${id}, then subagent apply ${id}`]
    ].flatMap(([name, value]) => (name && value ? [[name, value]] : []))
  )
}

export const outcomeLines = (outcome: Outcome): ReadonlyArray<string> => {
  const { files_edited = [], commands = [], calls = [], refusals = [], omitted } = outcome.evidence ?? {}
  const evidence = columns([
    ...files_edited.map((path) => ["edited", path]),
    ...commands.map(({ command, exit_code }) => [exit_code === null ? "stopped" : `exit ${exit_code}`, command]),
    ...calls.map(({ tool, input, ok }) => [ok ? "called" : "failed", `${tool} ${input}`]),
    ...refusals.map(({ tool, reason }) => ["refused", `${tool}: ${reason}`]),
    ...(omitted ? [["…", `and ${counted(omitted, "earlier one")}`]] : [])
  ])
  const limit = "stop" in outcome && outcome.stop !== "answered" ? ` (stopped: ${outcome.stop})` : ""
  return [
    ...section("Evidence", evidence),
    ...section("Change", transactionLines(outcome)),
    ...("error" in outcome ? section(inline(outcome.error), [quoted(outcome.message)]) : []),
    ...(outcome.answer === undefined ? [] : section(`Answer${limit}`, [quoted(outcome.answer)]))
  ]
}
