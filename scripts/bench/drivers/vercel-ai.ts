// A ToolLoopAgent called inside a tool, with the abort signal passed on by hand.
import { readFileSync } from "node:fs"
import { type LanguageModel, ToolLoopAgent, type ToolSet, tool } from "ai"
import { z } from "zod"
import type { Driver } from "../host/Driver.ts"

const modelAt = async (baseURL: string): Promise<LanguageModel> => {
  const options = { baseURL, apiKey: "none" }
  switch (process.env.BENCH_PROTOCOL) {
    case "responses":
      return (await import("@ai-sdk/openai")).createOpenAI(options).responses("scripted")
    case "messages":
      return (await import("@ai-sdk/anthropic")).createAnthropic(options).messages("claude-sonnet-4-5")
    default: {
      const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible")
      return createOpenAICompatible({ ...options, name: "scripted", includeUsage: true })("scripted")
    }
  }
}

export const start: Driver = async ({ baseURL, need }) => {
  const model = await modelAt(baseURL)
  const agentWith = (instructions: string, tools: ToolSet) => {
    const agent = new ToolLoopAgent({ model, instructions, tools, stopWhen: () => false })
    return async (prompt: string, abortSignal?: AbortSignal): Promise<string> =>
      (await agent.stream({ prompt, ...(abortSignal && { abortSignal }) })).text
  }
  const delegate = tool({
    description: "Delegate a task.",
    inputSchema: z.object({ task: z.string() }),
    execute: ({ task }, { abortSignal }): Promise<string> => child(task, abortSignal)
  })
  const read = tool({
    description: "Read a file.",
    inputSchema: z.object({ path: z.string() }),
    execute: ({ path }) => readFileSync(path, "utf8")
  })
  const child = agentWith("Do the task.", need === "nesting" ? { delegate } : need === "reading" ? { read } : {})
  return { run: agentWith("Delegate.", { delegate }) }
}
