import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterEach, beforeEach, expect, it, vi } from "@effect/vitest"
import { createSubagent } from "../../src/promise.ts"

let base: string

beforeEach(() => {
  base = mkdtempSync(join(tmpdir(), "subagent-settings-"))
  mkdirSync(join(base, "effect-subagent"))
  vi.stubEnv("XDG_CONFIG_HOME", base)
})

afterEach(() => {
  vi.unstubAllEnvs()
  rmSync(base, { recursive: true })
})

/** The child's answer is how many rounds it was allowed. */
const runUnder = async (config: string) => {
  writeFileSync(join(base, "effect-subagent/config.toml"), config)
  const lines: Array<string> = []
  const subagent = createSubagent({
    home: join(base, "state"),
    log: (line) => lines.push(line),
    runTurn: async ({ nextRound, reportUsage }) => {
      let rounds = 1
      for (; !(await nextRound()).last; rounds++) await reportUsage({})
      return String(rounds)
    }
  })
  const result = await subagent.run("p", { prompt: "job" })
  await subagent.dispose()
  return { result, warnings: lines.filter((line) => line.includes("passed over")) }
}

it.each([
  ['modle = "x"', 0],
  ["model = unquoted", 0],
  ['model = "unclosed', 0],
  ["read_paths = [", 0],
  ["parallel = lots", 1],
  ['log_level = "loud"', 1]
])("a fault in the command's config.toml costs only its line: %s", async (fault, logged) => {
  for (const config of [`${fault}\r\nMax-Rounds = 3\r\n`, `\uFEFFmax_rounds = 3\n${fault}\n[env]\nmax_rounds = 9`]) {
    const { result, warnings } = await runUnder(config)
    expect(result, config).toMatchObject({ answer: "3" })
    expect(warnings).toEqual(Array(logged).fill(expect.stringMatching(/config\.toml:[12]/)))
  }
})

it("settings that only the command uses are not checked, and a bad variable of its own is refused", async () => {
  vi.stubEnv("SUBAGENT_NETWORK", "maybe")
  expect(await runUnder('sandbox = "readonly"\nmax_rounds = 2')).toMatchObject({
    result: { answer: "2" },
    warnings: []
  })
  vi.stubEnv("SUBAGENT_PARALLEL", "lots")
  expect((await runUnder("")).result).toMatchObject({ error: "InvalidSettings" })
})
