// Measures the built package beside its peers. docs/performance.md has the method and the flags.
import { spawnSync } from "node:child_process"
import { networkInterfaces } from "node:os"
import { byProtocol, library, noReflection, peers, serve } from "./contestants.ts"
import { install } from "./harness/install.ts"
import { readOptions } from "./harness/options.ts"
import { summaryTable } from "./harness/report.ts"
import { runBench } from "./harness/run.ts"
import { contests } from "./workloads/contests.ts"
import { realistic } from "./workloads/realistic.ts"

const options = readOptions([...contests([library, noReflection, serve, ...peers], byProtocol.flat()), realistic], 5)

if (process.env.BENCH_ISOLATED === undefined) {
  for (const { contestant } of options.workloads.flatMap(({ rows }) => rows)) {
    if (contestant.packages) install(contestant.name, contestant.packages)
  }
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)]
  const { status, error } = spawnSync(
    "unshare",
    [process.getuid?.() === 0 ? "-n" : "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...again],
    { stdio: "inherit", env: { ...process.env, BENCH_ISOLATED: "1" } }
  )
  if (error) console.error(`The peers run in a network namespace, which needs unshare and ip: ${error.message}`)
  process.exit(status ?? 1)
}

if (Object.keys(networkInterfaces()).join() !== "lo")
  throw new Error("The peers run only where loopback is all there is.")
await runBench(options, summaryTable)
