import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { vi } from "vitest"
import { beReachable } from "../../src/daemon/privateSocket.ts"
import { Agent } from "../../src/node.ts"
import { Reply, type Script } from "../../src/testing/index.ts"
import { eventually } from "../agent/stage.ts"
import { delegating } from "../cli/command.ts"
import { describeInBrowser, makeUi, openTab, serveUi } from "./stage.ts"

const tokens = { input_tokens: 1000, output_tokens: 0 }

/** "go" delegates twice. Each worker makes one call, and then writes for ever. */
const pair: Script = ({ prompt, results }) => {
  if (prompt !== "go")
    return results.length === 0 ? Reply.call("glob", { pattern: "*.md" }, { tokens }) : Reply.hang("Half a thought")
  const calls = ["first", "second"].map((name) => ({ name: "subagent", args: { prompt: "job", name } }))
  return results.length === 0 ? Reply.calls(calls, { tokens }) : Reply.text("All over.")
}

const inOrder =
  (...replies: Array<Reply>): Script =>
  ({ messages }) =>
    replies[messages.filter(({ role }) => role === "assistant").length] ?? Reply.text("Done.")

describeInBrowser("the page", () => {
  it.scopedLive("starts empty, follows another process live, steers it, and is right when that is killed", () =>
    Effect.gen(function* () {
      const { ui, spawned, home, json } = yield* makeUi(pair)
      const { page, act, row, sees, seesRow, select, press, type } = yield* openTab(ui.address)
      yield* sees("No sessions yet")
      yield* sees(home)

      const run = yield* spawned(["run", "--session", "s", "go"])
      yield* seesRow(/first.*running.*1\.0k tok/)
      yield* seesRow(/second.*waiting/)
      yield* seesRow(/root.*running.*2\.0k tok/)
      yield* type("j", "m")
      yield* act(() => page.getByLabel("Message first").pressSequentially("hurry j\n"))
      yield* sees("user: hurry j")
      yield* sees("*.md")
      yield* press("Cancel")
      yield* sees("ChildCancelled")
      yield* seesRow(/second.*running.*1\.0k tok/)
      yield* select(/second/)
      yield* sees("Half a thought")

      const bar = (name: RegExp, state: string) => act(() => row(name).locator(`i[data-state=${state}]`).boundingBox())
      const [ran, waited] = [yield* bar(/first/, "cancelled"), yield* bar(/second/, "waiting")]
      expect(waited!.x).toBeLessThan(ran!.x + ran!.width)
      expect((yield* json("show", "second")).waited_s).toBeGreaterThan(0)

      run.child.kill("SIGKILL")
      yield* seesRow(/second.*interrupted/)
      yield* seesRow(/root.*closed.*3\.0k tok/)
    })
  )

  it.scopedLive("undoes, redoes and resumes in a session that has no owner, and then lets it go", () =>
    Effect.gen(function* () {
      const edit = Reply.call("edit", { path: "a.txt", old_string: "old", new_string: "new" })
      const mayAnswer = yield* Effect.makeLatch()
      const again = Reply.text([mayAnswer.await, "Again."])
      const child = inOrder(Reply.call("read", { path: "a.txt" }), edit, Reply.text("Edited."), again)
      const { ui, seed, workspace } = yield* makeUi(delegating({ name: "editor", retained: true }, child))
      const file = `${workspace}/a.txt`
      writeFileSync(file, "same\nold\n")
      yield* seed("s")
      const { page, act, sees, seesRow, select, press, textOf } = yield* openTab(ui.address)
      yield* select(/editor/)
      yield* sees("Edited.")
      yield* sees("+new")
      expect([yield* textOf(".line.removed"), yield* textOf(".line.added")]).toEqual([["-old"], ["+new"]])

      yield* act(() => page.getByRole("button", { name: "Undo" }).dblclick())
      yield* sees("Undid the change to 1 file.")
      expect(readFileSync(file, "utf8")).toBe("same\nold\n")
      yield* act(() => page.reload())
      yield* press("Redo")
      yield* sees("Brought back")
      writeFileSync(file, "same\nmine\n")
      yield* press("Undo")
      yield* sees("later edits clash in: a.txt")

      yield* act(() => page.getByLabel("Message editor").fill("once more"))
      yield* press("Send and resume")
      yield* sees("Started a turn.")
      yield* seesRow(/root.*running/)
      yield* mayAnswer.open
      yield* sees("Again.")
      yield* seesRow(/root.*closed/)
      yield* seed("s", "next")
      yield* act(() => page.getByLabel("Turn", { exact: true }).selectOption("1"))
      yield* sees("+new")
    })
  )

  it.scopedLive("shows a failed check, and applies the held change unless it conflicts", () =>
    Effect.gen(function* () {
      const child = inOrder(Reply.call("write", { path: "a.txt", content: "theirs\n" }))
      const script = delegating({ name: "writer", isolation: "worktree", verify: "exit 3" }, child)
      const { ui, seed, workspace } = yield* makeUi(script, { SUBAGENT_SANDBOX: "danger-full-access" })
      yield* seed("s")
      const { page, act, sees, seesRow, select, press } = yield* openTab(ui.address)
      yield* select(/writer.*held.*failed/)
      yield* sees("Failed with exit code 3")
      yield* sees("+theirs")
      yield* sees("None of its edits were applied")
      writeFileSync(`${workspace}/a.txt`, "mine\n")
      yield* press("Apply")
      yield* sees("conflicts with later edits in: a.txt")
      rmSync(`${workspace}/a.txt`)
      yield* press("Apply")
      yield* seesRow(/writer.*merged/)
      yield* act(() => page.getByText("None of its edits were applied").waitFor({ state: "detached" }))
      yield* sees("did not pass its check")
      expect(readFileSync(`${workspace}/a.txt`, "utf8")).toBe("theirs\n")
    })
  )

  it.scopedLive("puts questions, grants only on Allow, and is right after a reconnect", () =>
    Effect.gen(function* () {
      const child = inOrder(
        Reply.call("ask", { question: "Which colour?" }),
        Reply.call("ask", { question: "Nothing is granted by this.", grant: "network" }),
        Reply.call("ask", { question: "Please?", grant: "network" }),
        Reply.hang()
      )
      // Below the ports that the system hands out, so that no other test takes it while the server is down.
      const port = ["--port", `${20_000 + (process.pid % 2000)}`]
      const { ui, start, workspace, model, env } = yield* makeUi(delegating({ name: "asker" }, child), {}, ...port)
      const agent = yield* start()
      yield* Effect.provideService(beReachable, Agent, agent)
      yield* agent.attend("s", { mayWiden: true })
      yield* Effect.forkScoped(agent.run({ sessionId: "s", cwd: workspace, prompt: "go" }))
      const { page, act, sees, seesRow, press, type, textOf } = yield* openTab(ui.address)
      yield* seesRow(/asker.*asking/)
      yield* act(() => vi.waitUntil(async () => (await page.title()) === "(1) subagent", { timeout: 30_000 }))
      yield* act(() => page.getByLabel("Your answer").fill("Green"))
      yield* press("Answer")

      yield* sees("Nothing is granted by this.")
      expect(yield* textOf(".grant")).toEqual(["Let asker use the network, for this turn?"])
      yield* act(() => page.getByRole("button", { name: "Allow" }).click({ trial: true }))
      yield* type("a", "Enter")
      yield* press("Deny")
      yield* sees("Please?")
      yield* press("Allow")
      yield* eventually(() => model.requests.at(-1)?.results.length === 3)
      const results = model.requests.at(-1)!.results.map(({ text }) => JSON.parse(text))
      expect(results).toMatchObject([{ answer: "Green" }, { granted: false }, { granted: true }])

      yield* seesRow(/asker.*running/)
      yield* act(() => page.context().setOffline(true))
      yield* act(() => page.evaluate("stop()"))
      yield* sees("Reconnecting")
      yield* agent.cancel("s")
      expect(yield* textOf(".state")).toEqual(["running", "running"])
      yield* act(() => page.context().setOffline(false))
      yield* seesRow(/asker.*cancelled/)
      yield* act(() => page.getByRole("alert").waitFor({ state: "detached" }))

      yield* act(ui.stop)
      yield* serveUi(env, ...port)
      yield* sees("The server was started again")
    })
  )

  it.scopedLive("shows hostile text as text, wherever it comes from", () =>
    Effect.gen(function* () {
      const html = `<img src=x onerror=alert(1)><script>alert(2)</script>[a](javascript:alert(3))`
      const name = `<img src=x onerror=alert(4)> "é".txt`
      const content = `${html}\n-- a/other\n++ b/other\n@@ -1 +1 @@\ndiff --git a/x b/x\r\nlone\rreturn\u202e`
      const child = inOrder(
        Reply.calls([
          { name: "write", args: { path: name, content } },
          { name: "write", args: { path: "blob", content: "\0\u0001" } },
          { name: "write", args: { path: "empty", content: "" } },
          { name: "grep", args: { pattern: html } },
          { name: "<img src=x>" }
        ]),
        Reply.text(`${html}\u202e\u001b[2J${"w".repeat(3000)}`)
      )
      const script = delegating({ intent: html, name: "constructor" }, child)
      const { ui, seed } = yield* makeUi(script)
      yield* seed("s")
      yield* seed("other", html)
      const { page, act, sees, select, textOf, type } = yield* openTab(ui.address)
      yield* sees(`heard ${html}`)
      yield* type("]")
      yield* select(/constructor/)
      yield* sees(`${html}\\u202e\\u001b[2J`)
      yield* sees(`+${html}`)
      expect(yield* textOf(".file code, code.file")).toEqual([name, "blob", "empty"])
      expect(yield* textOf(".file .mark")).toEqual(["new", "new", "binary", "new"])
      expect((yield* textOf(".line.added")).slice(1)).toEqual([
        "+-- a/other",
        "+++ b/other",
        "+@@ -1 +1 @@",
        "+diff --git a/x b/x",
        "+lone\\u000dreturn\\u202e"
      ])
      expect(yield* textOf("body script, main img, .sessions img, main a:not(.back)")).toEqual([])
      for (const width of [1280, 360]) {
        yield* act(() => page.setViewportSize({ width, height: 700 }))
        const overflow = "Math.max(...[...document.querySelectorAll('html, main')].map((it) => it.scrollWidth))"
        expect(yield* act(() => page.evaluate(overflow))).toBeLessThanOrEqual(width)
      }
    })
  )

  it.scopedLive("draws only the rows in view, and is worked from the keyboard", () =>
    Effect.gen(function* () {
      const calls = Array.from({ length: 80 }, (_, n) => ({
        name: "subagent",
        args: { prompt: `${n}`, name: `w${n}` }
      }))
      const { ui, seed, subagent } = yield* makeUi(({ prompt, results }) =>
        prompt === "go" && results.length === 0 ? Reply.calls(calls) : Reply.text(`I am ${prompt}.`)
      )
      yield* seed("older", "Something else")
      yield* seed("s")
      const { page, act, sees, seesRow, textOf, type } = yield* openTab(ui.address)
      yield* seesRow(/w0/)
      expect((yield* textOf("[role=row]")).length).toBeLessThan(40)
      yield* type("Escape", "End", "ArrowUp")
      yield* sees("I am 78.")
      yield* seesRow(/w79/)

      const background = act(() => page.evaluate("getComputedStyle(document.body).backgroundColor"))
      const light = yield* background
      yield* type("t")
      expect(yield* background).not.toBe(light)

      yield* type("/", ..."ELSE".split(""))
      yield* act(() => page.locator(".sessions > a:only-child", { hasText: "Something else" }).waitFor())
      yield* type("Escape", "]")
      yield* sees("I am Something else.")
      yield* subagent(["rm", "older"])
      yield* sees("There is no such session")
    })
  )
})
