import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Reply, type Script } from "../../src/testing/index.ts"
import { describeWith } from "../sandbox/programs.ts"
import { delegating, makeCli } from "./command.ts"
import { inTerminal } from "./tmux.ts"

const chatting = Effect.fnUntraced(function* (script: Script) {
  const cli = yield* makeCli(script)
  const terminal = yield* inTerminal(cli, '"$0" chat')
  yield* terminal.shows("Enter sends")
  return { ...cli, ...terminal }
})

const echoing: Script = ({ latest }) => Reply.text(`heard \`${JSON.stringify(latest)}\``)

/** The child asks once, and answers with what it was told. */
const asking = (args: object, wait: Effect.Effect<void> = Effect.void) =>
  delegating({ name: "scout" }, ({ results: [told] }) =>
    told ? Reply.text(told.text) : Effect.as(wait, Reply.call("ask", args))
  )

const toldBy = ({ model }: Effect.Effect.Success<ReturnType<typeof makeCli>>) =>
  model.requests
    .filter(({ prompt }) => prompt === "job")
    .flatMap(({ results }) => results.map(({ text }) => JSON.parse(text)))

describeWith(["tmux"], "chat on a terminal", () => {
  it.scopedLive("streams Markdown, shows a failed command and the changed files, and undoes them", () =>
    Effect.gen(function* () {
      const rest = yield* Effect.makeLatch()
      const chat = yield* chatting(({ results }) =>
        results.length === 0
          ? Reply.call("bash", { command: "echo 文 > 文件.txt; echo boom; exit 3" })
          : Reply.text(["## Found\n\n- **one** &#27;[2J\u001b[H", rest.await, "\n- two"])
      )
      chat.type("go\r")
      yield* chat.shows("│ Found\n│\n│ • one \\u001b[2J\\u001b[H\n")
      yield* rest.open
      yield* chat.shows(/│ • two\n\nChanged 1 file: 文件\.txt\nAnswered in /)
      expect(chat.text("-J")).toMatch(/✗ root: failed with exit code 3: bash echo .*\n +│ boom\n/)
      expect(chat.text("-e")).toContain("\u001b[1mone")

      chat.type("/diff\r")
      yield* chat.shows('+++ "b/文件.txt"\n@@ -0,0 +1 @@\n+文\n')
      chat.type("/undo\r")
      yield* chat.shows("Undid turn 1")
      expect(existsSync(`${chat.workspace}/文件.txt`)).toBe(false)
    })
  )

  it.scopedLive("leaves no stale row when it is resized during a turn, and Esc ends that turn", () =>
    Effect.gen(function* () {
      const chat = yield* chatting(delegating({ name: "scout", intent: "調査".repeat(30) }, () => Reply.hang()))
      chat.type("go\r")
      yield* chat.shows(/└ scout .*調査.?…\n/)
      chat.type("漢".repeat(30))
      for (const [columns, draft] of [
        [31, `> ${"漢".repeat(14)}\n  ${"漢".repeat(14)}\n  漢漢\n`],
        [100, `> ${"漢".repeat(30)}\n`]
      ] as const) {
        chat.tmux("resize-window", "-x", `${columns}`)
        const screen = yield* chat.shows(new RegExp(`\n${draft}Esc cancels`))
        expect(screen.match(/● root|└ scout|> 漢|> go|Session/g)).toEqual([
          "Session",
          "> go",
          "● root",
          "└ scout",
          "> 漢"
        ])
      }
      chat.press("Escape")
      expect(yield* chat.shows("Cancelled.")).toMatch(/scout: cancelled/)
    })
  )

  it.scopedLive("takes several lines, typed or pasted, and shows them again on --continue", () =>
    Effect.gen(function* () {
      const cli = yield* makeCli(echoing)
      const chat = yield* inTerminal(cli, '"$0" chat; clear; "$0" chat --continue')
      yield* chat.shows("Enter sends")
      chat.type("one\\\rtwo")
      chat.press("M-Enter")
      chat.tmux("set-buffer", "three\n\tfour", ";", "paste-buffer", "-p")
      chat.press("Up", "Up", "End", "!", "Enter")
      yield* chat.shows("Answered in")
      expect(cli.model.requests.map(({ latest }) => latest)).toEqual(["one\ntwo!\nthree\n\tfour"])

      chat.press("C-d")
      yield* chat.shows(/> one\n> two!\n> three\n>\s+four\n\n│ heard "one\\ntwo![^\n]*\n\n>\nEnter sends/)
      chat.press("Up", "Enter")
      yield* chat.until(() => expect(cli.model.requests[1]?.messages.map(({ role }) => role)).toHaveLength(3))
      expect(cli.model.requests[1]?.latest).toBe("one\ntwo!\nthree\n\tfour")
    })
  )

  it.scopedLive("gives the prompt back while workers run in the background, and Esc stops them", () =>
    Effect.gen(function* () {
      const done = yield* Effect.makeLatch()
      const start = (name: string) => ({
        name: "subagent",
        args: { prompt: name, name, background: true, isolation: "none" }
      })
      const chat = yield* chatting(({ prompt, results }) => {
        if (prompt === "quick") return Effect.as(done.await, Reply.text("**All** clear"))
        if (prompt === "slow") return Reply.hang()
        return results.length === 0 ? Reply.calls([start("quick"), start("slow")]) : Reply.text("Started.")
      })
      chat.type("go\r")
      yield* chat.shows(/Answered in [^└]*\n\n└ quick .*\n└ slow .*\n>\n/)
      yield* done.open
      yield* chat.shows(/\(quick\), in the background:\n\n│ All clear\n[^└]*└ slow/)
      chat.press("Escape")
      yield* chat.shows(/slow: cancelled.*\n\n>\nEnter sends/)
      chat.type("and?\r")
      yield* chat.until(() => expect(chat.model.requests.at(-1)?.body).toMatch(/\*\*All\*\* clear.*and\?/))
    })
  )

  it.scopedLive("keeps a question until the message in the making is gone, so that it cannot grant", () =>
    Effect.gen(function* () {
      const typed = yield* Effect.makeLatch()
      const chat = yield* chatting(asking({ question: "Just say hello", grant: "network" }, typed.await))
      chat.type("go\ryes")
      yield* chat.shows("> yes\n")
      yield* typed.open
      yield* chat.shows("A question is waiting")
      chat.press("C-c")
      yield* chat.shows(
        /scout asks to use the network:\n│ Just say hello\n.*Let scout use the network, for this turn\?\nAllow\? \[y\/N\]\n/s
      )
      chat.press("Enter")
      yield* chat.shows(/scout may not use the network.*Answered in/s)
      expect(toldBy(chat)).toEqual([{ answer: "", granted: false }])
    })
  )
})

/** Holds the command up just after it has taken the keyboard, as a busy machine can. */
const stall = `const { setRawMode } = process.stdin
process.stdin.setRawMode = (isRaw) => {
  setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100))
  return setRawMode.call(process.stdin, isRaw)
}`

describeWith(["tmux"], "run on a terminal", () => {
  it.scopedLive("takes a grant only from what is typed after the question, and keeps a piped answer plain", () =>
    Effect.gen(function* () {
      const typed = yield* Effect.makeLatch()
      const cli = yield* makeCli(asking({ question: "May I?", grant: "network" }, typed.await))
      writeFileSync(`${cli.base}/stall.cjs`, stall)
      const run = yield* inTerminal(cli, 'node --require ../stall.cjs "$0" run go > answer')
      yield* run.shows("└ scout")
      run.type("n\rn")
      // By the time that tmux answers another request, it has passed the keys on.
      run.text()
      yield* typed.open
      yield* run.shows("Allow? [y/N]\n")
      run.type("y\r")
      expect(yield* run.shows("[exit 0]")).toContain("scout may use the network.")
      expect(toldBy(cli)).toEqual([{ answer: "y", granted: true }])
      expect(JSON.parse(readFileSync(`${cli.workspace}/answer`, "utf8")).stop).toBe("answered")
    })
  )

  it.scopedLive("streams the answer once, and gives the terminal back after Ctrl-C at a question", () =>
    Effect.gen(function* () {
      const cli = yield* makeCli(asking({ question: "Which one?" }))
      const run = yield* inTerminal(cli, '"$0" run "**hi**"; "$0" run go; echo "code $?"; stty -a | grep -o ".icanon"')
      expect((yield* run.shows("Answer:\n")).match(/.*heard.*/g)).toEqual(["│ heard hi"])
      run.press("C-c")
      expect(yield* run.shows("[exit")).toMatch(/\ncode 130\n icanon\n/)
      expect(run.tmux("display", "-p", "#{cursor_flag}")).toBe("1\n")
    })
  )
})
