import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { availableParallelism, cpus, loadavg, tmpdir } from "node:os"
import { join } from "node:path"
import { library } from "../contestants.ts"
import { now } from "../host/Driver.ts"
import { type Stage, stopHosts } from "./Host.ts"
import { layOut } from "./install.ts"
import { jobs } from "./Job.ts"
import { serveModel } from "./model.ts"
import type { Options } from "./options.ts"
import { type Result, type RowResult, resultTable, targetTable } from "./report.ts"
import type { Figures, Row, Workload } from "./Workload.ts"

/** A row gets no further round once its rounds have taken this long. */
const rowBudgetMs = 6000

/** Gives each row one turn in each round, and rotates who goes first. A row that fails drops out. */
const interleave = async (workload: Workload, rounds: number, stageOf: (row: Row) => Stage): Promise<Result> => {
  const players = workload.rows.map((row) => {
    const result: RowResult = { label: row.label, rounds: [] }
    let play: (() => Promise<Figures>) | undefined
    let spentMs = 0
    const turn = async (): Promise<void> => {
      if (result.error !== undefined || spentMs > rowBudgetMs) return
      try {
        play ??= await row.measure(stageOf(row))
        const startAt = now()
        result.rounds.push(await play())
        spentMs += now() - startAt
      } catch (error) {
        result.error = String(error)
        console.error(`${workload.name}: ${row.label} failed. ${result.error}`)
      }
      jobs.clear()
    }
    return { result, turn }
  })
  for (let round = 0; round < rounds; round++) {
    const first = round % players.length
    for (const { turn } of [...players.slice(first), ...players.slice(0, first)]) await turn()
  }
  await stopHosts()
  return { workload, rows: players.map(({ result }) => result) }
}

/** Runs the workloads, prints their tables, and exits with 1 if a row failed. */
export const runBench = async (
  { workloads, rounds, scale, json, profile }: Options,
  summary?: (results: ReadonlyArray<Result>) => string
): Promise<never> => {
  const scratch = mkdtempSync(join(tmpdir(), "subagent-bench-"))
  const finish = async (code: number): Promise<never> => {
    await stopHosts()
    rmSync(scratch, { recursive: true, force: true, maxRetries: 3 })
    process.exit(code)
  }
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void finish(130))
  // The library also prepares state for other contestants.
  layOut(scratch, new Set([library, ...workloads.flatMap(({ rows }) => rows.map(({ contestant }) => contestant))]))
  if (profile) mkdirSync(profile, { recursive: true })
  const model = await serveModel()
  const machine = `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}, load ${loadavg()[0]} at the start`
  console.log(`${machine}. Scripted model.${scale === 1 ? "" : ` All counts are scaled by ${scale}.`}`)

  const results: Array<Result> = []
  for (const workload of workloads) {
    const startAt = now()
    const result = await interleave(workload, rounds, ({ label, contestant }) => {
      const file = `${workload.name}-${label.replace(/\W+/g, "-")}.cpuprofile`
      const size = (count: number): number => Math.ceil(count * scale * (contestant.share ?? 1))
      return {
        contestant,
        model,
        scratch,
        scale,
        size,
        profile: profile && !contestant.packages ? join(profile, file) : undefined
      }
    })
    results.push(result)
    console.log(resultTable(result))
    console.error(`${workload.name} took ${Math.round((now() - startAt) / 1000)} s`)
    const byName = Object.fromEntries(results.map(({ workload, rows }) => [workload.name, rows]))
    if (json) writeFileSync(json, `${JSON.stringify({ machine, scale, workloads: byName }, null, 2)}\n`)
  }
  if (summary) console.log(summary(results))
  console.log(targetTable(results))
  return finish(results.some(({ rows }) => rows.some(({ error }) => error !== undefined)) ? 1 : 0)
}
