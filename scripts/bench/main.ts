// Measures the built package alone, on the current Node. docs/performance.md has the method and the flags.

import { hasPostgres } from "../postgres.ts"
import { library, noReflection, responses, serve } from "./contestants.ts"
import { readOptions } from "./harness/options.ts"
import { runBench } from "./harness/run.ts"
import { cluster } from "./workloads/cluster.ts"
import { contests } from "./workloads/contests.ts"
import { copies } from "./workloads/copies.ts"
import { history, repository, sizes } from "./workloads/growth.ts"
import { commands, interfaces } from "./workloads/interfaces.ts"
import { page } from "./workloads/page.ts"
import { snapshots } from "./workloads/snapshots.ts"
import { crowd, registry, resume } from "./workloads/workers.ts"

const alone = [
  interfaces,
  commands,
  page,
  repository,
  snapshots,
  copies,
  registry,
  resume,
  history,
  crowd,
  sizes,
  ...(hasPostgres() ? cluster : [])
]
if (!hasPostgres()) console.error("The workloads of a cluster are left out, as PostgreSQL is not installed.")

await runBench(readOptions([...contests([library, noReflection, responses, serve]), ...alone], 3))
