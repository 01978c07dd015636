// How a model does the same things with each product's own tools.
import { claudeCode, codex, opencode } from "../contestants.ts"
import { demand, type Job, type Script } from "../harness/Job.ts"
import type { Call } from "../host/Driver.ts"

export interface Dialect {
  readonly search: (pattern: string) => Call
  readonly read: (path: string) => Call
  readonly edit: (path: string, line: string, replacement: string) => Call
  readonly command: (command: string) => Call
  /** Starts `child` and has its answer, then sends it `question` and has `reply`. */
  readonly delegate: (parent: Job, child: Job, question: string, reply: string) => Script
}

const call = (name: string, args: Call["args"] & {}, namespace?: string): Call => ({
  name,
  args,
  ...(namespace && { namespace })
})

const idIn = (result: string, pattern: RegExp): string => {
  const id = pattern.exec(result)?.[1]
  if (id === undefined) throw new Error(`expected a child's id in ${JSON.stringify(result.slice(0, 600))}`)
  return id
}

const ours: Dialect = {
  search: (pattern) => call("grep", { pattern }),
  read: (path) => call("read", { path }),
  edit: (path, old, replacement) => call("edit", { path, old, new: replacement }),
  command: (command) => call("bash", { command }),
  *delegate(_, { prompt, answer }, message, reply) {
    const result = yield { call: call("subagent", { prompt, retained: true }) }
    demand(result, answer)
    const id = idIn(result, /"id":"([^"]+)"/)
    yield { call: call("subagent_send", { to: id, message, trigger: true }) }
    demand(yield { call: call("subagent_result", { id, wait_s: 120 }) }, reply)
  }
}

const ofOpencode: Dialect = {
  search: (pattern) => call("grep", { pattern }),
  read: (filePath) => call("read", { filePath }),
  edit: (filePath, oldString, newString) => call("edit", { filePath, oldString, newString }),
  command: (command) => call("bash", { command, description: "Check" }),
  *delegate(_, { prompt, answer }, question, reply) {
    const task = { description: "bench task", subagent_type: "general" }
    const result = yield { call: call("task", { ...task, prompt }) }
    demand(result, answer)
    demand(yield { call: call("task", { ...task, prompt: question, task_id: idIn(result, /(ses_\w+)/) }) }, reply)
  }
}

const shell = (cmd: string): Call => call("exec_command", { cmd, login: false })

const ofCodex: Dialect = {
  search: (pattern) => shell(`rg -n '${pattern}' .`),
  read: (path) => shell(`cat ${path}`),
  edit: (path, line, replacement) =>
    shell(
      `apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: ${path}\n@@\n-${line}\n+${replacement}\n*** End Patch\nEOF`
    ),
  command: shell,
  *delegate(_, { prompt, answer }, message, reply) {
    const agents = (name: string, args: Call["args"] & {}) => ({ call: call(name, args, "multi_agent_v1") })
    const target = idIn(yield agents("spawn_agent", { message: prompt }), /"agent_id":"([^"]+)"/)
    const wait = agents("wait_agent", { targets: [target], timeout_ms: 120_000 })
    demand(yield wait, answer)
    yield agents("send_input", { target, message })
    // A wait that comes before the child has woken gives its earlier answer.
    let result = yield wait
    while (result.includes(answer)) result = yield wait
    demand(result, reply)
  }
}

const ofClaudeCode: Dialect = {
  search: (pattern) => call("Grep", { pattern, output_mode: "content" }),
  read: (file_path) => call("Read", { file_path }),
  edit: (file_path, old_string, new_string) => call("Edit", { file_path, old_string, new_string }),
  command: (command) => call("Bash", { command }),
  *delegate(parent, { prompt, answer }, message, reply) {
    const task = { description: "bench task", subagent_type: "general-purpose", run_in_background: false }
    const result = yield { call: call("Agent", { ...task, prompt }) }
    demand(result, answer)
    yield { call: call("SendMessage", { to: idIn(result, /agentId: (\w+)/), summary: "Follow-up", message }) }
    // The reply comes as a notice, which starts a new turn.
    if (!parent.latestBody.includes(reply)) yield { text: ["Waiting."] }
    demand(parent.latestBody, reply)
  }
}

const ofPeers = { [opencode.name]: ofOpencode, [codex.name]: ofCodex, [claudeCode.name]: ofClaudeCode }

export const dialectOf = ({ contestant }: Job): Dialect => ofPeers[contestant.name] ?? ours
