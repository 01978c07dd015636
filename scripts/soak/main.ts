// Drives the built daemon against a scripted model on loopback, and then kills it repeatedly. See docs/reliability.md.
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { parseArgs } from "node:util"
import * as Effect from "effect/Effect"
import { clip, messageOf } from "../../src/delegation/text.ts"
import { ScriptedModel } from "../../src/testing/index.ts"
import { enterOwnNetwork } from "./cluster/Network.ts"
import { playPlans } from "./cluster/plans.ts"
import { soakCluster } from "./cluster/soak.ts"
import type { Place } from "./Daemon.ts"
import { Findings } from "./Findings.ts"
import { soakKills } from "./kills.ts"
import { type Figures, soakLoad, type Trial } from "./load.ts"
import { playJobs } from "./script.ts"

const { values } = parseArgs({
  options: {
    cluster: { type: "boolean", default: false },
    delegations: { type: "string" },
    kills: { type: "string", default: "200" },
    seed: { type: "string", default: "1" }
  }
})

const whole = (flag: Exclude<keyof typeof values, "cluster">): number => {
  const given = values[flag] ?? (values.cluster ? "5000" : "100000")
  if (/^\d+$/.test(given)) return Number(given)
  console.error(`--${flag} takes a whole number, not ${JSON.stringify(given)}.`)
  return process.exit(2)
}

const [delegations, kills, seed] = [whole("delegations"), whole("kills"), whole("seed")]

const makePlace = (base: string, modelUrl: string): Place => {
  const [home, workspace, userHome] = [join(base, "state"), join(base, "project"), join(base, "user")]
  for (const folder of [workspace, userHome]) mkdirSync(folder)
  writeFileSync(join(workspace, "README"), "A project.\n")
  const model = { SUBAGENT_BASE_URL: modelUrl, SUBAGENT_MODEL: "scripted" }
  const env = { ...model, PATH: process.env.PATH, HOME: userHome, SUBAGENT_HOME: home, SUBAGENT_PARALLEL: "9" }
  return { home, workspace, modelUrl, env }
}

/** Runs one part in a home of its own, which is kept if anything went wrong. */
const part = Effect.fnUntraced(function* (title: string, run: (trial: Trial) => Promise<Figures>, script = playJobs) {
  const findings = new Findings()
  const model = yield* ScriptedModel.serve(script(findings), { record: false })
  const base = realpathSync(mkdtempSync(join(tmpdir(), "subagent-soak-")))
  const began = performance.now()
  const figures = yield* Effect.promise(() =>
    run({ place: makePlace(base, model.url), model, seed, findings }).catch((error): Figures => {
      findings.check(false, messageOf(error))
      return []
    })
  )
  for (const rejection of model.rejections) findings.check(false, `the model refused a request: ${rejection}`)

  console.log(`\n${title}, seed ${seed}, scripted model`)
  const seconds = ((performance.now() - began) / 1000).toFixed(0)
  const closing = [
    ["Model requests", model.usage().requests],
    ["Seconds", seconds],
    ["Violations", findings.violations.length]
  ] as const
  for (const [name, value] of [...figures, ...closing]) console.log(`  ${name.padEnd(46)}${value}`)
  if (findings.isClean) return rmSync(base, { recursive: true })
  for (const violation of findings.violations.slice(0, 10)) console.error(`  ! ${clip(violation, 600)}`)
  console.error(`  The home is kept in ${base}.`)
  process.exitCode = 1
}, Effect.scoped)

if (values.cluster) {
  enterOwnNetwork()
  await Effect.runPromise(part("Cluster", (trial) => soakCluster(trial, delegations), playPlans))
} else {
  if (delegations > 0) await Effect.runPromise(part("Load", (trial) => soakLoad(trial, delegations)))
  if (kills > 0) await Effect.runPromise(part("Kills", (trial) => soakKills(trial, kills)))
}
