// `agent.asTool`, over Chat Completions or Responses.
import { readFileSync } from "node:fs"
import { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } from "@openai/agents"
import { z } from "zod"
import { type Driver, manySteps } from "../host/Driver.ts"

export const start: Driver = async ({ baseURL, need }) => {
  setTracingDisabled(true)
  const useResponses = process.env.BENCH_PROTOCOL === "responses"
  const model = await new OpenAIProvider({ baseURL, apiKey: "none", useResponses }).getModel("scripted")
  const child = new Agent({ name: "child", instructions: "Do the task.", model })
  const delegate = child.asTool({
    toolName: "delegate",
    toolDescription: "Delegate a task.",
    runOptions: { maxTurns: manySteps },
    // The child streams only when it has a listener.
    onStream: () => {}
  })
  const read = tool({
    name: "read",
    description: "Read a file.",
    parameters: z.object({ path: z.string() }),
    execute: ({ path }) => readFileSync(path, "utf8")
  })
  if (need === "nesting") child.tools.push(delegate)
  if (need === "reading") child.tools.push(read)
  const parent = new Agent({ name: "parent", instructions: "Delegate.", model, tools: [delegate] })
  const runner = new Runner({ tracingDisabled: true })
  return {
    async run(prompt, signal) {
      const result = await runner.run(parent, prompt, { stream: true, signal, maxTurns: manySteps })
      for await (const _ of result);
      await result.completed
      return result.finalOutput
    }
  }
}
