// The `Agent` tool through `claude -p`, with one process and one stored session for each parent.
import { execFile } from "node:child_process"
import { promisify } from "node:util"
import type { Driver } from "../host/Driver.ts"

const allowed = ["--permission-mode", "acceptEdits", "--allowedTools", "Agent,SendMessage,Grep,Read,Edit,Bash"]

export const start: Driver = async ({ baseURL, installed }) => {
  const binary = `${installed}/node_modules/@anthropic-ai/claude-code-linux-${process.arch}/claude`
  const env = {
    ...process.env,
    ANTHROPIC_BASE_URL: baseURL.replace(/\/v1$/, ""),
    ANTHROPIC_API_KEY: "none",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_AUTOUPDATER: "1"
  }
  return {
    async run(prompt, signal) {
      const running = promisify(execFile)(binary, ["-p", prompt, ...allowed], { env, signal })
      running.child.stdin?.end()
      return (await running).stdout
    }
  }
}
