import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { delegating, echo } from "./harness.ts"

const role = (name: string, description: string) => ({ name, description, prompt: "" })
const crowd = Array.from({ length: 600 }, (_, n) =>
  role(`helper-${n}`, `Use this agent for the work of team ${n} on the code.`)
)
const many = [
  ...crowd,
  role("zed", "Use this agent for reviewing database migrations."),
  role("code-reviewer", "Use this agent to find bugs."),
  role("fanyi", "把文档翻译成中文")
]

const toolsWith = Effect.fnUntraced(function* (roles: typeof many) {
  const { delegation } = yield* delegating({ turn: echo, roles: () => Effect.succeed(roles) })
  const tools = yield* delegation.tools("root")
  const call = (name: string, args: object) => tools.find(({ definition }) => definition.name === name)!.call(args)
  const search = (args: object) =>
    Effect.map(call("subagent_roles", args), (page) => page as { roles: typeof many; next_offset?: number })
  return { offered: JSON.stringify(tools.map(({ definition }) => definition)), call, search }
})

it.scoped("lists a few roles with what they are for, and offers no search", () =>
  Effect.gen(function* () {
    const { offered } = yield* toolsWith(many.slice(-30))
    expect(offered).toContain("zed: Use this agent for reviewing database migrations.")
    expect(offered).not.toContain("subagent_roles")
  })
)

it.scoped("finds any of hundreds of roles by its purpose, its name or by paging", () =>
  Effect.gen(function* () {
    const { offered, search, call } = yield* toolsWith(many)
    expect(offered).toContain("603 roles")
    const wanted = {
      "an agent to review the migration of a database": "zed",
      "Code review": "code-reviewer",
      翻译: "fanyi",
      "helper-599": "helper-599"
    }
    for (const [query, name] of Object.entries(wanted)) expect((yield* search({ query })).roles[0]?.name).toBe(name)

    const names: Array<string> = []
    for (let offset: number | undefined = 0; offset !== undefined;) {
      const page: Effect.Effect.Success<ReturnType<typeof search>> = yield* search({ offset })
      names.push(...page.roles.map(({ name }) => name))
      offset = page.next_offset
    }
    expect(names).toEqual(many.map(({ name }) => name))
    expect((yield* call("subagent", { prompt: "a", agent: "code-reveiwer" })).message).toContain(
      "nearest are code-reviewer"
    )
    expect(yield* call("subagent", { prompt: "a", agent: "zed" })).toHaveProperty("answer")
    expect(yield* call("subagent_roles", { tier: "read-only" })).toHaveProperty("error", "InvalidArguments")
  })
)
