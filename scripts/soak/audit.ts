// Compares the home with what the daemon has said. It reads the files itself, so that it shares no bug with the product.
import { existsSync, readdirSync, readFileSync } from "node:fs"
import type { Message } from "../../src/delegation/Message.ts"
import { type Entry, type Work } from "../../src/delegation/records.ts"
import { isActive, type Worker } from "../../src/delegation/Worker.ts"
import type { Findings } from "./Findings.ts"

/** What the daemon has told a client about one root session and that session's own workers. */
export interface Told {
  readonly id: string
  /** The latest row of each worker, by id. */
  readonly workers: Map<string, Worker>
  /** The rows of the turns that have answered. */
  readonly finished: Array<Worker>
  /** The acknowledged messages. */
  readonly messages: Array<string>
  /** The answers of its tasks. */
  readonly answers: Array<string>
  /** The ids and names of the workers that someone has asked to delete. */
  readonly doomed: Set<string>
}

const recordsIn = <A>(path: string): Array<A> =>
  (existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : []).map((line) => JSON.parse(line))

const messagesIn = (path: string): Array<Message> =>
  recordsIn<{ message?: Message }>(path).flatMap(({ message }) => message ?? [])

const rowsOf = (entries: ReadonlyArray<Entry>): Map<string, Worker> => {
  const rows = new Map<string, Worker>()
  for (const entry of entries) {
    if (entry.type === "worker" && entry.line.length === 0) rows.set(entry.row.id, entry.row)
    if (entry.type === "deleted" && entry.line.length === 1) rows.delete(entry.line.join())
  }
  return rows
}

export const storedWorkers = (home: string, id: string): ReadonlyArray<Worker> => [
  ...rowsOf(recordsIn(`${home}/sessions/${id}/journal.jsonl`)).values()
]

/** Checks a session that has no turn running. */
export const auditSession = (home: string, told: Told, findings: Findings): void => {
  const dir = `${home}/sessions/${told.id}`
  const check = (holds: boolean, violation: string): void => findings.check(holds, `${told.id}: ${violation}`)
  const entries = recordsIn<Entry>(`${dir}/journal.jsonl`)
  const rows = rowsOf(entries)
  const mail = entries.flatMap((entry) =>
    entry.type === "mail" && entry.line.length <= 1 ? [{ ...entry.mail, to: entry.line[0] ?? "parent" }] : []
  )
  const everyRow = entries.flatMap((entry) => (entry.type === "worker" && entry.line.length === 0 ? [entry.row] : []))
  const wasCancelled = (id: string, turn: number | undefined): boolean =>
    everyRow.some((row) => row.id === id && row.turn === turn && row.status === "cancelled")
  const delivered = new Set(entries.flatMap((entry) => (entry.type === "delivered" ? entry.mail : [])))
  const history = messagesIn(`${dir}/transcript.jsonl`)

  // A kill can keep the model's delete from reaching the client, but the call is in the history before it runs.
  const deletes = history
    .flatMap((message) => (message.role === "assistant" ? message.calls : []))
    .filter((call) => call.name === "subagent_delete")
  const doomed = new Set([...told.doomed, ...deletes.map((call): string => JSON.parse(call.arguments).id)])
  for (const { id, name = id } of told.workers.values()) {
    check(rows.has(id) || doomed.has(id) || doomed.has(name), `worker ${id} has no row`)
  }
  for (const row of rows.values()) check(!isActive(row), `worker ${row.id} is still ${row.status}`)

  for (const answer of told.answers)
    check(
      history.some(({ text }) => text === answer),
      `lost "${answer}"`
    )
  for (const { id, turn } of told.finished.filter(({ id }) => rows.has(id))) {
    const outcome = recordsIn<Work>(`${dir}/${id}.work.jsonl`).findLast(
      (work) => work.type === "outcome" && work.turn === turn
    )
    check(
      outcome?.type === "outcome" && outcome.outcome.answer?.startsWith("Answer to") === true,
      `lost the answer of ${id}, turn ${turn}`
    )
  }

  for (const message of told.messages)
    check(
      mail.some(({ text }) => text === message),
      `lost "${message}"`
    )
  for (const { n, to, from, turn } of mail.filter(({ to }) => to === "parent" || rows.get(to)?.retained)) {
    // Deleting a worker takes back the news that it was cancelled.
    if (to === "parent" && !rows.has(from) && wasCancelled(from, turn)) continue
    const heard = to === "parent" ? history : messagesIn(`${dir}/${to}.transcript.jsonl`)
    const times = heard.filter((message) => message.role === "user" && message.mail === n).length
    check(delivered.has(n) ? times === 1 : times <= 1, `message ${n} is in the history of ${to} ${times} times`)
  }

  for (const { id, turn } of everyRow.filter(({ status }) => status === "interrupted")) {
    const times = mail.filter((mail) => mail.from === id && mail.turn === turn).length
    check(times === 1, `the parent was told ${times} times that ${id} was interrupted`)
  }
}

const namesIn = (folder: string): Array<string> => (existsSync(folder) ? readdirSync(folder) : [])

/** Checks a home in which nothing is running. */
export const auditHome = (home: string, findings: Findings): void => {
  for (const id of namesIn(`${home}/sessions`)) {
    const entries = recordsIn<Entry>(`${home}/sessions/${id}/journal.jsonl`)
    const rows = rowsOf(entries)
    for (const name of namesIn(`${home}/sessions/${id}`).filter((name) => name.startsWith("sa-"))) {
      findings.check(rows.has(name.split(".")[0] ?? ""), `${id}: ${name} has outlived its worker`)
    }
  }
  findings.check(namesIn(`${home}/trash`).length === 0, "a deleted session is still on disk")

  for (const pool of namesIn(`${home}/copies`).filter((name) => !name.includes("."))) {
    const open = namesIn(`${home}/copies/${pool}`).filter((name) => name.endsWith(".json") || name === "merging")
    findings.check(open.length === 0, `copies/${pool} is still in use: ${open.join(" ")}`)
  }

  for (const name of namesIn(`${home}/logs`)) {
    const error = /^.*level=(error|fatal).*$/im.exec(readFileSync(`${home}/logs/${name}`, "utf8"))
    findings.check(error === null, `the daemon logged ${error?.[0]}`)
  }
}

/** Whether a merge or an undo has been begun and not finished. */
export const isHalfWritten = (home: string): boolean =>
  namesIn(`${home}/sessions`)
    .map((id) => `${home}/sessions/${id}/snapshots/open.json`)
    .some((file) => existsSync(file) && "decided" in JSON.parse(readFileSync(file, "utf8")))

export const isEmpty = (home: string): boolean =>
  ["sessions", "copies"].every((folder) => namesIn(`${home}/${folder}`).length === 0)
