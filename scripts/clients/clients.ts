// How each client is pointed at a scripted model, given its recipe from docs/mcp.md, run, and interrupted.
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { jsonRpc, type Program, post } from "../bench/host/connect.ts"
import type { Call } from "./parent.ts"

/** One client's empty home and project, and its model. */
export interface Place {
  readonly origin: string
  readonly project: string
  /** Writes a file in the home. */
  readonly write: (path: string, text: string) => void
  readonly start: (file: string, args: ReadonlyArray<string>) => Program
}

export interface Client {
  /** Its heading in docs/mcp.md. */
  readonly title: string
  readonly command: string
  readonly packages: Readonly<Record<string, string>>
  /** In its `node_modules`. */
  readonly binary: string
  readonly env: (origin: string) => NodeJS.ProcessEnv
  readonly setUp: (place: Place, recipe: string) => unknown
  readonly call: (tool: string, args: object) => Call
  /** What its model must call before it has our tools. */
  readonly first?: Call
  /** The arguments that work one prompt and exit. */
  readonly once: (prompt: string) => ReadonlyArray<string>
  /** Starts a prompt in a client that stays open, and gives what Esc does. */
  readonly open: (place: Place, prompt: string) => Promise<() => unknown>
}

export const recipeOf = ({ title }: Client): string => {
  const [, recipe] = readFileSync("docs/mcp.md", "utf8").match(`### ${title}\n[^#]*?\`\`\`\\w+\n([^\`]*)`) ?? []
  if (recipe === undefined) throw new Error(`docs/mcp.md has no recipe for ${title}`)
  return recipe
}

const codexSettings = (origin: string): string => `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics = { enabled = false }
features = { apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false, api_key_model_discovery = false }
model_providers.scripted = { name = "scripted", base_url = "${origin}/v1", wire_api = "responses" }
`

const codex: Client = {
  title: "Codex",
  command: "codex",
  packages: { "@openai/codex": "0.182.0" },
  binary: `@openai/codex-linux-${process.arch}/vendor/${process.arch === "arm64" ? "aarch64" : "x86_64"}-unknown-linux-musl/bin/codex`,
  env: () => ({}),
  setUp: ({ origin, write }, recipe) => write(".codex/config.toml", codexSettings(origin) + recipe),
  call: (name, args) => ({ namespace: "mcp__subagent", name, args }),
  once: (prompt) => ["exec", prompt],
  open: async ({ start, project }, text) => {
    const rpc = jsonRpc(start("codex", ["app-server"]))
    await rpc.ask("initialize", { clientInfo: { name: "test", version: "0" } })
    rpc.notify("initialized")
    const threadId = (await rpc.ask<{ thread: { id: string } }>("thread/start", { cwd: project })).thread.id
    const input = [{ type: "text", text, text_elements: [] }]
    const { turn } = await rpc.ask<{ turn: { id: string } }>("turn/start", { threadId, input })
    return () => rpc.ask("turn/interrupt", { threadId, turnId: turn.id })
  }
}

const claudeFlags = ["--allowedTools", "mcp__subagent", "EnterWorktree", "-p"]

export const claude: Client = {
  title: "Claude Code",
  command: "claude",
  packages: { "@anthropic-ai/claude-code": "2.1.361" },
  binary: `@anthropic-ai/claude-code-linux-${process.arch}/claude`,
  env: (origin) => ({
    ANTHROPIC_BASE_URL: origin,
    ANTHROPIC_API_KEY: "scripted",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_AUTOUPDATER: "1"
  }),
  setUp: ({ start }, recipe) => once(start("sh", ["-c", recipe]), "exit"),
  call: (name, args) => ({ name: `mcp__subagent__${name}`, args }),
  first: {
    name: "ToolSearch",
    args: { query: "select:mcp__subagent__subagent,mcp__subagent__subagent_result,EnterWorktree" }
  },
  once: (prompt) => [...claudeFlags, prompt],
  open: async ({ start }, content) => {
    const formats = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    const { stdin } = start("claude", [...claudeFlags, ...formats])
    const send = (message: object) => stdin.write(`${JSON.stringify(message)}\n`)
    send({ type: "user", message: { role: "user", content } })
    return () => send({ type: "control_request", request_id: "esc", request: { subtype: "interrupt" } })
  }
}

const opencodeFeatures = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE"]

const opencode: Client = {
  title: "opencode",
  command: "opencode",
  packages: { "opencode-ai": "1.19.6" },
  binary: `opencode-linux-${process.arch}/bin/opencode`,
  env: (origin) => ({
    OPENCODE_PURE: "1",
    ...Object.fromEntries(opencodeFeatures.map((feature) => [`OPENCODE_DISABLE_${feature}`, "1"])),
    OPENCODE_CONFIG_CONTENT: JSON.stringify({
      model: "test/scripted",
      enabled_providers: ["test"],
      provider: {
        test: {
          npm: "@ai-sdk/openai-compatible",
          options: { baseURL: `${origin}/v1`, apiKey: "scripted" },
          models: { scripted: { tool_call: true, limit: { context: 200_000, output: 8000 } } }
        }
      }
    })
  }),
  setUp: ({ write }, recipe) => write(".config/opencode/opencode.json", recipe),
  call: (name, args) => ({ name: `subagent_${name}`, args }),
  once: (prompt) => ["run", prompt],
  open: async ({ start }, text) => {
    const { stdout } = start("opencode", ["serve", "--hostname", "127.0.0.1", "--port", "0"])
    const origin = await new Promise<string>((resolve) =>
      stdout.on("data", (output) => /http:\/\/[\d.]+:\d+/.exec(String(output))?.forEach(resolve))
    )
    const { id } = JSON.parse(await post(`${origin}/session`, { title: "test" })) as { id: string }
    post(`${origin}/session/${id}/message`, { parts: [{ type: "text", text }] }).catch(() => {})
    return () => post(`${origin}/session/${id}/abort`, {})
  }
}

const geminiSettings = {
  security: { auth: { selectedType: "gemini-api-key" } },
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
  privacy: { usageStatisticsEnabled: false },
  model: { name: "gemini-2.5-flash" }
}

const gemini: Client = {
  title: "Gemini CLI",
  command: "gemini",
  packages: { "@google/gemini-cli": "0.72.0" },
  binary: "@google/gemini-cli/bundle/gemini.js",
  env: (origin) => ({ GOOGLE_GEMINI_BASE_URL: origin, GEMINI_API_KEY: "scripted", GEMINI_CLI_TRUST_WORKSPACE: "true" }),
  setUp: ({ write }, recipe) =>
    write(".gemini/settings.json", JSON.stringify({ ...geminiSettings, ...(JSON.parse(recipe) as object) })),
  call: (name, args) => ({ name: `mcp_subagent_${name}`, args }),
  once: (prompt) => ["-p", prompt],
  open: async ({ start, project }, text) => {
    const program = start("gemini", ["--acp"])
    const rpc = jsonRpc(program)
    await rpc.ask("initialize", { protocolVersion: 1, clientCapabilities: {} })
    const { sessionId } = await rpc.ask<{ sessionId: string }>("session/new", { cwd: project, mcpServers: [] })
    rpc.ask("session/prompt", { sessionId, prompt: [{ type: "text", text }] }).catch(() => {})
    return () =>
      program.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", method: "session/cancel", params: { sessionId } })}\n`)
  }
}

export const clients: ReadonlyArray<Client> = [codex, claude, opencode, gemini]
