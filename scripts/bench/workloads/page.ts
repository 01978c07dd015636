// `subagent ui` in Chromium.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { Reply, type Script, ScriptedModel } from "../../../src/testing/index.ts"
import { launchChromium, startUi } from "../../browser.ts"
import { command, library } from "../contestants.ts"
import { delegate } from "../harness/drive.ts"
import { boot, newFolder, type Stage, stopLater } from "../harness/Host.ts"
import { median, times, until } from "../harness/util.ts"
import { atMost, type Measure, type Workload } from "../harness/Workload.ts"
import { now } from "../host/Driver.ts"

const binOf = ({ scratch }: Stage): string => join(scratch, "node_modules/effect-subagent/dist/bin/subagent.js")

const envOf = (folder: string) => ({ HOME: join(folder, "home"), SUBAGENT_HOME: join(folder, "state") })

const newBrowser = async () => {
  const browser = await launchChromium()
  stopLater(() => browser.close())
  return browser
}

/** Looks at every frame, where a locator would back off. */
const untilDrawn = (selector: string): string => `(async () => {
  while (!document.querySelector('${selector}')) {
    if ((await new Promise(requestAnimationFrame)) > 30000) throw new Error("it was never drawn")
  }
})()`

/** Each round has a new server and a new tab, so neither has anything cached. */
const opening: Measure = async (stage) => {
  const filler = await boot({ ...stage, contestant: library })
  await delegate(filler, { count: stage.size(10_000), concurrency: 16, depth: 0 })
  await filler.stop()
  const browser = await newBrowser()
  return async () => {
    const [ui, tab] = [await startUi(binOf(stage), envOf(filler.folder)), await browser.newPage()]
    stopLater(ui.stop)
    const startAt = now()
    await tab.goto(ui.address, { waitUntil: "commit" })
    await tab.evaluate(untilDrawn(".app:has(.sessions a) #tree"))
    const ms = now() - startAt
    await Promise.all([tab.close(), ui.stop()])
    return { "open ms": ms }
  }
}

/** A prompt is the numbers of children at each level below it. */
const fanOut: Script = ({ prompt }) => {
  const [count, ...below] = JSON.parse(prompt) as Array<number>
  if (count === undefined) return Reply.drip("200 millis")
  return Reply.calls(times(count, () => ({ name: "subagent", args: { prompt: JSON.stringify(below) } })))
}

const scrollAndTimeFrames = `(async () => {
  const [tree, gaps, frame] = [document.getElementById("tree"), [], () => new Promise(requestAnimationFrame)]
  tree.scrollTop = 0
  for (let last = await frame(), end = last + 3000; last < end; last += gaps.at(-1)) {
    tree.scrollTop += 40
    gaps.push((await frame()) - last)
  }
  return gaps
})()`

const watching: Measure = async (stage) => {
  const [folder, scope, leaves] = [newFolder(stage), Effect.runSync(Scope.make()), stage.size(7)]
  const model = await Effect.runPromise(Scope.extend(ScriptedModel.serve(fanOut, { record: false }), scope))
  stopLater(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const env = {
    ...envOf(folder),
    SUBAGENT_BASE_URL: model.url,
    SUBAGENT_MODEL: "scripted",
    SUBAGENT_MAX_REQUESTS: "10000"
  }
  const args = [binOf(stage), "run", "--parallel=8", "--sandbox=read-only", `[8,8,${leaves}]`]
  const owner = spawn(process.execPath, args, { env, cwd: join(folder, "project"), stdio: "ignore" })
  const exited = once(owner, "exit")
  stopLater(() => (owner.kill(), exited))
  await until(60_000, () => model.open() === 64 * leaves)
  const [ui, tab] = [await startUi(binOf(stage), env), await (await newBrowser()).newPage()]
  stopLater(ui.stop)
  return async () => {
    await tab.goto("about:blank")
    const startAt = now()
    await tab.goto(ui.address, { waitUntil: "commit" })
    await tab.evaluate(untilDrawn(`#tree[aria-rowcount="${2 + 8 + 64 + 64 * leaves}"]`))
    const ms = now() - startAt
    const gaps = (await tab.evaluate<Array<number>>(scrollAndTimeFrames)).sort((a, b) => a - b)
    if (model.open() !== 64 * leaves) throw new Error(`only ${model.open()} workers were writing`)
    return { "open ms": ms, "frame ms": median(gaps), "p95 frame ms": gaps[Math.floor(gaps.length * 0.95)] ?? NaN }
  }
}

const [sessions, workers] = ["10,000 sessions", "520 live workers"]

export const page: Workload = {
  name: "page",
  title: "The page, in headless Chromium",
  rows: [
    { label: sessions, contestant: command, measure: opening },
    { label: workers, contestant: command, measure: watching }
  ],
  targets: [atMost(sessions, "open ms", 1000), atMost(workers, "p95 frame ms", 34)]
}
