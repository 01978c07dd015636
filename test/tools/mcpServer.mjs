// An MCP server made with the official library. Run as a program, it serves over stdio and notes its start in $STARTS.
import { spawn } from "node:child_process"
import { appendFileSync, writeFileSync } from "node:fs"
import { fromJsonSchema, McpServer } from "@modelcontextprotocol/server"
import { serveStdio } from "@modelcontextprotocol/server/stdio"

const said = (text) => ({ content: [{ type: "text", text }] })

const tools = {
  get_echo: ({ text }) => said(text),
  get_place: () => said(JSON.stringify({ cwd: process.cwd(), env: process.env })),
  get_many: ({ text }) => said("x".repeat(Number(text))),
  put_file: ({ text }) => said(writeFileSync(text, "new") ?? "written"),
  fail: () => ({ ...said("no such ticket"), isError: true }),
  hang: ({ text }) => new Promise(() => writeFileSync(text, "")),
  start_helper: ({ text }) => {
    const helper = spawn("sleep", ["600"], { stdio: text })
    helper.unref()
    return said(String(helper.pid))
  },
  stay: () => said(setInterval(() => {}, 1000) && String(process.pid)),
  crash: () => process.exit(1)
}

export const makeServer = () => {
  const server = new McpServer({ name: "fixture", version: "1" })
  const inputSchema = fromJsonSchema({ type: "object", properties: { text: { type: "string" } } })
  for (const [name, run] of Object.entries(tools))
    server.registerTool(name, { description: `Does ${name}.`, inputSchema }, run)
  return server
}

if (import.meta.main) {
  appendFileSync(process.env.STARTS, `${process.pid}\n`)
  serveStdio(makeServer)
}
