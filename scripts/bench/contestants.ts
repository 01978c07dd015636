import type { Call } from "./host/Driver.ts"

export interface Contestant {
  readonly name: string
  /** Its file in `drivers/`. */
  readonly driver: string
  /** A library runs inside the host process, and a program beside it. */
  readonly kind: "library" | "program"
  /** What to install. Only peers have it. */
  readonly packages?: Readonly<Record<string, string>>
  /** The calls that make one delegation. Each sees the result of the one before. */
  readonly delegate: ReadonlyArray<(prompt: string, previous: string) => Call>
  readonly read?: (path: string) => Call
  readonly env?: (baseURL: string) => Readonly<Record<string, string>>
  /** The part of a workload's sample that it runs, which keeps a slow peer's rounds short. */
  readonly share?: number
}

export const subagentCall = (prompt: string): Call => ({ name: "subagent", args: { prompt } })
export const readCall = (path: string): Call => ({ name: "read", args: { path } })

const ours = (name: string, driver: string, kind: Contestant["kind"]): Contestant => ({
  name,
  driver,
  kind,
  delegate: [subagentCall],
  read: readCall
})

export const library = ours("subagent", "library", "library")
export const noReflection: Contestant = {
  ...library,
  name: "subagent-no-reflection",
  env: () => ({ SUBAGENT_MEMORY: "off" })
}
export const responses: Contestant = {
  ...library,
  name: "subagent-responses",
  env: (baseURL) => ({ SUBAGENT_BASE_URL: "", SUBAGENT_MODEL: "openai/scripted", OPENAI_BASE_URL: baseURL })
}
export const messages: Contestant = {
  ...library,
  name: "subagent-messages",
  env: (baseURL) => ({
    SUBAGENT_BASE_URL: "",
    SUBAGENT_MODEL: "anthropic/claude-sonnet-4-5",
    ANTHROPIC_BASE_URL: baseURL,
    ANTHROPIC_API_KEY: "none"
  })
}
export const promise = ours("subagent-promise", "promise", "library")
export const serve = ours("subagent-serve", "serve", "program")
export const mcp = ours("subagent-mcp", "mcp", "program")
export const command = ours("subagent-run", "command", "program")

const peer = (name: string, rest: Omit<Contestant, "name" | "driver">): Contestant => ({ name, driver: name, ...rest })

const delegateBy = (field: string): Contestant["delegate"] => [
  (prompt) => ({ name: "delegate", args: { [field]: prompt } })
]

export const bareHttp = peer("bare-http", {
  kind: "library",
  packages: {},
  delegate: delegateBy("task"),
  read: readCall
})

export const vercel = peer("vercel-ai", {
  kind: "library",
  packages: { "@ai-sdk/openai-compatible": "3.0.112", ai: "7.1.27", zod: "4.7.4" },
  delegate: delegateBy("task"),
  read: readCall
})

export const openaiAgents = peer("openai-agents", {
  kind: "library",
  packages: { "@openai/agents": "0.20.0", zod: "4.7.4" },
  delegate: delegateBy("input"),
  read: readCall
})

/** The same peer on another protocol. */
const speaking = (protocol: "responses" | "messages", base: Contestant, packages = {}): Contestant => ({
  ...base,
  name: `${base.name}-${protocol}`,
  packages: { ...base.packages, ...packages },
  env: () => ({ BENCH_PROTOCOL: protocol })
})

/** Our row on each other protocol, and the in-memory peers that have a client for it. */
export const byProtocol: ReadonlyArray<readonly [ours: Contestant, ...peers: Array<Contestant>]> = [
  [responses, speaking("responses", vercel, { "@ai-sdk/openai": "4.0.145" }), speaking("responses", openaiAgents)],
  [messages, speaking("messages", vercel, { "@ai-sdk/anthropic": "4.0.129" })]
]

export const deepagents = peer("deepagents", {
  kind: "library",
  packages: { "@langchain/openai": "1.9.1", deepagents: "1.18.0" },
  delegate: [(description) => ({ name: "task", args: { description, subagent_type: "general-purpose" } })],
  read: (path) => ({ name: "read_file", args: { file_path: `/${path}` } }),
  share: 0.4
})

export const opencode = peer("opencode", {
  kind: "program",
  packages: { "opencode-ai": "1.19.6" },
  delegate: [(prompt) => ({ name: "task", args: { description: "bench task", prompt, subagent_type: "general" } })],
  share: 0.1
})

const namespace = "multi_agent_v1"

export const codex = peer("codex", {
  kind: "program",
  packages: { "@openai/codex": "0.182.0" },
  delegate: [
    (message) => ({ name: "spawn_agent", namespace, args: { message } }),
    (_, spawned) => {
      const { agent_id } = JSON.parse(spawned) as { agent_id: string }
      return { name: "wait_agent", namespace, args: { targets: [agent_id] } }
    }
  ],
  share: 0.1
})

/** It enters only the realistic job. */
export const claudeCode = peer("claude-code", {
  kind: "program",
  packages: { "@anthropic-ai/claude-code": "2.1.361" },
  delegate: []
})

export const peers: ReadonlyArray<Contestant> = [bareHttp, vercel, openaiAgents, deepagents, opencode, codex]
