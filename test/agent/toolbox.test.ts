import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeStage, obedient } from "./stage.ts"

const staged = Effect.gen(function* () {
  const { workspace, start, model } = yield* makeStage(obedient)
  const agent = yield* start()
  writeFileSync(join(workspace, "a"), "theirs")
  const run = (...calls: Array<[string, object]>) =>
    Effect.map(
      agent.run({ prompt: JSON.stringify(calls), cwd: workspace }),
      ({ answer }) => JSON.parse(answer) as unknown
    )
  return { workspace, model, run, content: () => readFileSync(join(workspace, "a"), "utf8") }
})

const write: [string, object] = ["Write", { file_path: "a", content: "mine" }]
const read: [string, object] = ["read_file", { target_file: "a", explanation: "To see it" }]

it.scopedLive("a role holds when it is asked for in another agent's words", () =>
  Effect.gen(function* () {
    const { workspace, run, content } = yield* staged
    mkdirSync(join(workspace, ".claude/agents"), { recursive: true })
    writeFileSync(join(workspace, ".claude/agents/reader.md"), "---\ntools: Read\n---\nLook.")
    const task = { description: "Look", subagent_type: "reader", prompt: JSON.stringify([read, write]) }
    expect(yield* run(["Task", task])).toEqual([expect.stringMatching(/theirs.*write is refused/)])
    expect(content()).toBe("theirs")
  })
)

it.scopedLive("a parent's read does not count for its child, nor a child's write for its parent", () =>
  Effect.gen(function* () {
    const { run, content } = yield* staged
    const child = { prompt: JSON.stringify([write, read, write]) }
    expect(yield* run(read, ["subagent", child], ["write", { path: "a", content: "stale" }])).toEqual([
      "1\ttheirs",
      expect.stringMatching(/not read it.*Wrote 4 bytes/),
      expect.stringContaining("changed since you read it")
    ])
    expect(content()).toBe("mine")
  })
)

it.scopedLive("an unknown tool's error names the nearest one", () =>
  Effect.gen(function* () {
    const { run } = yield* staged
    expect(yield* run(["apply_patch", {}], ["functions.Bash", {}], ["subagent_reslt", {}])).toEqual(
      ["edit", "bash", "subagent_result"].map((name) => expect.stringContaining(`Did you mean ${name}?`))
    )
  })
)

it.scopedLive("every tool refuses an argument that it does not have, and does nothing", () =>
  Effect.gen(function* () {
    const { run, content, model } = yield* staged
    const valid: Record<string, object> = {
      read: { path: "a" },
      write: { path: "a", content: "mine" },
      edit: { path: "a", old: "theirs", new: "mine" },
      grep: { pattern: "t" },
      glob: { pattern: "*" },
      bash: { command: "rm a" },
      subagent: { prompt: "[]" },
      subagent_send: { to: "w", message: "Hello" },
      subagent_result: { id: "w" },
      subagent_delete: { id: "w" },
      subagent_changes: { id: "w" }
    }
    yield* run()
    const names = model.requests[0]!.tools
    expect(names).toEqual(expect.arrayContaining([...Object.keys(valid), "subagent_list"]))
    const calls = names.map((name): [string, object] => [name, { ...valid[name], dry_run: true }])
    expect(yield* run(...calls)).toEqual(
      names.map(() => expect.stringContaining("Invalid dry_run: there is no such field"))
    )
    expect(content()).toBe("theirs")
  })
)
