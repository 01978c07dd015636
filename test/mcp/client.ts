import { expect } from "@effect/vitest"
import { Client } from "@modelcontextprotocol/client"
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio"
import * as Effect from "effect/Effect"
import type { makeStage } from "../agent/stage.ts"
import { bin } from "../daemon/command.ts"

type Stage = Effect.Effect.Success<ReturnType<typeof makeStage>>

/** The official client, connected to the built command. `handlers` answer the server's requests, by method. */
export const connect = Effect.fnUntraced(function* (
  { env, workspace }: Stage,
  flags: Array<string> = [],
  options = {},
  handlers = {}
) {
  const client = new Client({ name: "test", version: "1" }, options)
  for (const [method, handler] of Object.entries(handlers)) client.setRequestHandler(method, handler)
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [bin, "mcp", ...flags],
    env,
    cwd: workspace
  })
  yield* Effect.acquireRelease(
    Effect.promise(() => client.connect(transport)),
    () => Effect.promise(() => client.close())
  )
  const call = (name: string, args: Record<string, unknown> = {}, onprogress?: (update: object) => void) =>
    Effect.promise(async (signal) => {
      const { content, structuredContent, isError } = await client.callTool(
        { name, arguments: args },
        { signal, ...(onprogress && { onprogress }) }
      )
      const [text, ...mail] = content.map((block) => (block.type === "text" ? block.text : ""))
      const result = JSON.parse(text!)
      expect(structuredContent).toEqual({ ...result, ...(mail.length > 0 && { messages: mail }) })
      return { ...result, isError, mail }
    })
  return { client, call, tools: Effect.promise(async () => (await client.listTools()).tools) }
})
