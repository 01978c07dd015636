// Makes the README's picture of `subagent ui`. The model and its prices are scripted. Sessions, tools and page are real.
// Given a folder, it writes the page there wide and narrow, light and dark, and leaves the README's alone.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import { beReachable } from "../src/daemon/privateSocket.ts"
import { Agent } from "../src/node.ts"
import { Reply, type Script, ScriptedModel } from "../src/testing/index.ts"
import { launchChromium, startUi } from "./browser.ts"

const cart = `export const total = (items, coupon) => {
  const sum = items.reduce((all, item) => all + item.price * item.count, 0)
  return sum - sum * coupon.rate
}
`
const inCents = `  const cents = items.reduce((all, item) => all + Math.round(item.price * 100) * item.count, 0)
  const discount = Math.round(cents * (coupon?.rate ?? 0))
  return (cents - discount) / 100`
const check = `import { equal } from "node:assert"
import { total } from "./cart.mjs"

equal(total([{ price: 0.1, count: 3 }]), 0.3)
`

const delegating = (...jobs: Array<{ name: string; intent: string; verify?: string; retained?: true }>): Reply =>
  Reply.calls(jobs.map((job) => ({ name: "subagent", args: { prompt: job.name, ...job } })))

const task = "Fix the rounding bug in checkout, and look for others like it"

/** By prompt: the seconds that each round takes, and its replies in order. */
const parts: Readonly<Record<string, readonly [number, ...Array<Reply>]>> = {
  [task]: [
    0.2,
    delegating(
      { name: "rounding", intent: "Sum the cart in cents", verify: "node cart.test.mjs", retained: true },
      { name: "audit", intent: "Find other sums of floats" },
      { name: "docs", intent: "Check what the docs promise" },
      { name: "upgrade", intent: "Try the new currency table" },
      { name: "review", intent: "Read the result with fresh eyes" }
    )
  ],
  rounding: [
    0.5,
    Reply.call("grep", { pattern: "coupon" }),
    Reply.call("read", { path: "cart.mjs" }),
    Reply.call("write", { path: "cart.test.mjs", content: check }),
    Reply.call("bash", { command: "node cart.test.mjs" }),
    Reply.call("edit", { path: "cart.mjs", old_string: cart.split("\n").slice(1, 3).join("\n"), new_string: inCents }),
    Reply.text("total() added floats, so three items at 0.10 came to 0.30000000000000004. It now sums whole cents.")
  ],
  audit: [
    0.8,
    delegating(
      { name: "invoices", intent: "Read the invoice code" },
      { name: "refunds", intent: "Read the refund code" }
    ),
    Reply.hang("Refunds have the same fault.")
  ],
  invoices: [1, Reply.call("grep", { pattern: "price" }), Reply.text("Invoices are fine.")],
  refunds: [1.7, Reply.call("grep", { pattern: "refund" }), Reply.text("Refunds add floats too.")],
  docs: [0.9, Reply.call("glob", { pattern: "**/*.md" }), Reply.text("They promise nothing about rounding.")],
  upgrade: [
    1.5,
    Reply.call("ask", { question: "The currency table is not cached. May I fetch it?", grant: "network" })
  ],
  review: [0.7, Reply.call("read", { path: "cart.mjs" }), Reply.hang("The fix is sound.")]
}

const script: Script = ({ prompt, messages }) => {
  const [seconds, ...replies] = parts[prompt] ?? [0]
  const round = messages.filter(({ role }) => role === "assistant").length
  return Effect.delay(Effect.succeed(replies[round] ?? Reply.text("Done.")), seconds * 1000)
}

const photograph = async (env: NodeJS.ProcessEnv, folder: string | undefined): Promise<void> => {
  const [ui, browser] = [await startUi("dist/bin/subagent.js", env), await launchChromium()]
  try {
    const page = await browser.newPage({ viewport: { width: 1360, height: 940 }, deviceScaleFactor: 1.25 })
    await page.goto(ui.address)
    await page.getByRole("row", { name: /rounding/ }).click()
    await page.getByRole("row", { name: /refunds.*done/ }).waitFor()
    await page.getByRole("button", { name: "Undo" }).waitFor()
    await page.waitForTimeout(1500)
    await page.mouse.move(0, 0)
    if (folder === undefined) await page.screenshot({ path: "docs/ui.png" })
    else
      for (const colorScheme of ["light", "dark"] as const) {
        for (const width of [1360, 900, 400]) {
          await page.emulateMedia({ colorScheme })
          await page.setViewportSize({ width, height: 860 })
          await page.screenshot({ path: `${folder}/${colorScheme}-${width}.png` })
        }
      }
  } finally {
    await Promise.all([browser.close(), ui.stop()])
  }
}

const main = Effect.gen(function* () {
  const base = yield* Effect.acquireRelease(
    Effect.sync(() => mkdtempSync("/tmp/demo-")),
    (base) => Effect.sync(() => rmSync(base, { recursive: true }))
  )
  const cwd = `${base}/shop`
  mkdirSync(cwd)
  writeFileSync(`${cwd}/cart.mjs`, cart)
  const { url } = yield* ScriptedModel.serve(script)
  const state = { SUBAGENT_HOME: `${base}/state`, SUBAGENT_MEMORY: "off" }
  const env = { PATH: process.env.PATH ?? "", SUBAGENT_BASE_URL: url, SUBAGENT_MODEL: "scripted", ...state }
  const agent = Agent.layerWith({ env, parallel: 3, prices: { scripted: { input: 3, output: 15 } } })

  const earlier = ["Why is the search page slow?", "Add an index on orders.created_at", "Write the release notes"]
  yield* Effect.provide(
    Effect.forEach(earlier, (prompt) => Agent.run({ cwd, prompt })),
    agent
  )
  const scene = Effect.gen(function* () {
    yield* beReachable
    yield* (yield* Agent).attend("checkout", { mayWiden: true })
    yield* Effect.forkScoped(Agent.run({ sessionId: "checkout", cwd, prompt: task }))
    yield* Effect.promise(() => photograph(env, process.argv[2]))
  })
  yield* Effect.provide(Effect.scoped(scene), agent)
})

await Effect.runPromise(Effect.scoped(main))
