import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { afterEach, beforeEach, expect, it, vi } from "@effect/vitest"
import { createSubagent, type Subagent, type SubagentOptions } from "../../src/promise.ts"

const { argv } = process
let base: string
let home: string

beforeEach(() => {
  base = realpathSync(mkdtempSync(join(tmpdir(), "subagent-programs-")))
  home = join(base, "state")
  vi.stubEnv("XDG_CONFIG_HOME", base)
  vi.stubEnv("SUBAGENT_HOME", home)
})

afterEach(() => {
  process.argv = argv
  vi.restoreAllMocks()
  vi.unstubAllEnvs()
  rmSync(base, { recursive: true })
})

/** A program, as Node would start it from `script` in `cwd`. */
const start = (script: string, cwd = base, options: Partial<SubagentOptions> = {}): Subagent => {
  const path = join(base, script)
  mkdirSync(dirname(path), { recursive: true })
  if (script.endsWith(".js")) writeFileSync(path, "")
  process.argv = [process.execPath, path]
  vi.spyOn(process, "cwd").mockReturnValue(cwd)
  return createSubagent({ runTurn: () => "done", log: () => {}, ...options })
}

/** Adds a worker if `name` is given, and gives the names of all the parent's workers as the program ends. */
const workers = async (
  subagent: Subagent,
  name?: string,
  parent = "conversation-1"
): Promise<ReadonlyArray<string>> => {
  if (name)
    expect(await subagent.run(parent, { prompt: "job", name, retained: true })).toMatchObject({ answer: "done" })
  const listed = await subagent
    .tools(parent)
    .find((tool) => tool.name === "subagent_list")!
    .call({})
  await subagent.dispose()
  return JSON.stringify(listed).match(/(?<="name":")\w+/g) ?? []
}

it("two programs with one id each have their own workers, at once and after a restart", async () => {
  const first = start("a.js")
  await first.run("conversation-1", { prompt: "job", name: "alpha", retained: true })
  expect(await workers(start("b.js"), "beta")).toEqual(["beta"])
  expect(await workers(first)).toEqual(["alpha"])
  expect(await workers(start("a", "/elsewhere"))).toEqual(["alpha"])

  for (const script of ["c.js", "a.js"]) {
    const program = start(script)
    expect(await workers(start("a.js"))).toEqual(["alpha"])
    process.argv = [process.execPath, join(base, script)]
    await program.remove("conversation-1")
    await program.dispose()
  }
  expect(await workers(start("b.js"))).toEqual(["beta"])
  expect(await workers(start("a.js"))).toEqual([])
})

it("programs that share a launcher are told apart by their directories", async () => {
  await workers(start("node_modules/launcher.js", "/one"), "alpha")
  expect(await workers(start("node_modules/launcher.js", "/two"))).toEqual([])
  expect(await workers(start("node_modules/launcher.js", "/one"))).toEqual(["alpha"])
})

it("a program that has moved finds its workers by its name, or by naming the home", async () => {
  await workers(start("v1/main.js"), "alpha")
  expect(await workers(start("v2/main.js", base, { program: join(base, "v1/main.js") }))).toEqual(["alpha"])
  expect(await workers(start("v2/main.js", base, { home }))).toEqual(["alpha"])
})

it("a parent that version 0.1.0 stored goes to the program that runs where it was made", async () => {
  cpSync(new URL("../fixtures/home-v1", import.meta.url), home, { recursive: true })
  const stored = await workers(start("any.js", base, { home }), undefined, "survey")
  expect(stored).not.toEqual([])
  // With a transcript, it is a session of the command.
  expect(await workers(start("early.js", "/project"), undefined, "survey")).toEqual([])
  rmSync(join(home, "sessions/survey/transcript.jsonl"))
  expect(await workers(start("other.js"), undefined, "survey")).toEqual([])
  expect(await workers(start("a.js", "/project"), undefined, "survey")).toEqual(stored)
  expect(await workers(start("b.js", "/project"), undefined, "survey")).toEqual([])
})
