import { afterAll, describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Browser } from "playwright-core"
import { chromiumPath, launchChromium, startUi } from "../../scripts/browser.ts"
import type { Script } from "../../src/testing/index.ts"
import { command, makeCli } from "../cli/command.ts"

let browser: Promise<Browser> | undefined

/** `describe` for tests in Chromium. Without it they are skipped, or fail when `CI` is set. */
export const describeInBrowser = (name: string, tests: () => void) => {
  if (chromiumPath === undefined && process.env.CI) return it(name, launchChromium)
  if (chromiumPath === undefined) return describe.skip(`${name} (skipped: no chromium on the PATH)`, tests)
  describe(name, () => {
    afterAll(async () => {
      await (await browser)?.close()
      browser = undefined
    })
    tests()
  })
}

export const serveUi = (env: NodeJS.ProcessEnv, ...flags: Array<string>) =>
  Effect.acquireRelease(
    Effect.promise(() => startUi(command, env, ...flags)),
    ({ stop }) => Effect.promise(stop)
  )

/** A stage and `subagent ui` on its home. */
export const makeUi = Effect.fnUntraced(function* (
  script: Script,
  env: Record<string, string> = {},
  ...flags: Array<string>
) {
  const cli = yield* makeCli(script, env)
  return { ...cli, ui: yield* serveUi(cli.env, ...flags) }
})

/** A tab, whose test fails if the page throws, opens a dialog or breaks its own content policy. */
export const openTab = Effect.fnUntraced(function* (address: string) {
  const faults: Array<string> = []
  const page = yield* Effect.acquireRelease(
    Effect.promise(async () => (await (browser ??= launchChromium())).newPage()),
    (page) => Effect.promise(() => page.close().then(() => expect(faults).toEqual([])))
  )
  page.on("pageerror", ({ message }) => faults.push(message)).on("dialog", () => faults.push("a dialog"))
  page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()))
  yield* Effect.promise(() => page.goto(address))
  const act = <A>(step: () => Promise<A>) => Effect.promise(step)
  const row = (name: string | RegExp) => page.getByRole("row", { name })
  return {
    page,
    act,
    row,
    sees: (text: string | RegExp) => act(() => page.getByText(text).first().waitFor()),
    seesRow: (name: RegExp) => act(() => row(name).waitFor()),
    select: (name: string | RegExp) => act(() => row(name).click()),
    press: (name: string) => act(() => page.getByRole("button", { name, exact: true }).click()),
    type: (...keys: Array<string>) => Effect.forEach(keys, (key) => act(() => page.keyboard.press(key))),
    textOf: (selector: string) => act(() => page.locator(selector).allTextContents())
  }
})
