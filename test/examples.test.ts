import { execFile } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import { afterAll, describe, expect, it } from "@effect/vitest"

const home = mkdtempSync(join(tmpdir(), "subagent-examples-"))
afterAll(() => rmSync(home, { recursive: true }))

// The examples' own tsconfig.json has no paths, so the package's name resolves through its exports, to dist/.
const options = { cwd: "docs/examples", env: { PATH: process.env.PATH, HOME: home, NO_COLOR: "1" } }
const node = async (...args: Array<string>) => (await promisify(execFile)(process.execPath, args, options)).stdout

describe.concurrent("the examples", () => {
  it("type-check against the built declarations", async () => {
    const files = await node("../../node_modules/typescript/bin/tsc", "--listFiles")
    for (const entry of ["index", "ai", "promise", "testing/index"])
      expect(files).toContain(`${process.cwd()}/dist/${entry}.d.ts`)
    expect(files).not.toContain(`${process.cwd()}/src/`)
  })

  it("import the built package", async () => {
    const resolved = await node("--input-type=module", "-e", 'console.log(import.meta.resolve("effect-subagent"))')
    expect(resolved).toMatch(/\/dist\/index\.js\n$/)
  })

  it("share one core between entry points, whose errors work with the user's own @effect/schema", async () => {
    const program = `import * as Schema from "@effect/schema/Schema"
      import { ChildTimedOut, Delegation, StorageFailed } from "effect-subagent"
      import { Agent, fileStore } from "effect-subagent/node"
      import * as Effect from "effect/Effect"
      const decoded = Schema.decodeSync(ChildTimedOut)({ _tag: "ChildTimedOut", seconds: 5, hadSlot: true })
      const failed = Effect.runSync(Effect.flip(fileStore.append({ dir: "/dev/null", name: "log" }, ["{}"])))
      console.log(decoded instanceof ChildTimedOut, failed instanceof StorageFailed, decoded.constructor.name, Agent.name, Delegation.name)
      console.log(JSON.stringify(Schema.encodeSync(ChildTimedOut)(decoded)))`
    const [checks, encoded] = (await node("--input-type=module", "-e", program)).split("\n")
    expect(checks).toBe("true true ChildTimedOut Agent Delegation")
    expect(JSON.parse(encoded!)).toEqual({ _tag: "ChildTimedOut", seconds: 5, hadSlot: true })
  })

  it("an Effect daemon gets an answer, and an error as JSON", async () => {
    const printed = await node("effect-daemon.ts")
    expect(printed).toContain("sub-main-1: 3 lines\n")
    expect(printed).toContain('{"error":"InvalidArguments","message":"Invalid timeout_s')
  })

  it("the TestClock test passes", async () => {
    expect(await node("../../node_modules/vitest/vitest.mjs", "run", "--root", ".", "--no-cache")).toMatch(
      /Tests +1 passed/
    )
  })

  it("an @effect/ai agent delegates through the toolkit", async () => {
    expect(await node("effect-ai.ts")).toBe("The worker counted 6.\n")
  })

  it("an AI SDK agent delegates through the promise entry", async () => {
    expect(await node("ai-sdk-agent.ts")).toBe('The child said "Seven" in 2 tokens.\n')
  })
})
