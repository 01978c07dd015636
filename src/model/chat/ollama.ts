// Over Chat Completions, Ollama drops the start of a prompt that is too long and says nothing. Its own protocol can
// forbid that. The two differ little, so a request and its chunks are translated.
import type { ModelRequest } from "../Adapter.ts"
import type { Connections } from "../Connections.ts"
import { systemBlocks } from "../caching.ts"
import { inputOf, providerData } from "../history.ts"
import { type Fields, fieldsOf, listOf } from "../json.ts"
import type { ModelSettings, Remote } from "../providers.ts"
import { functionsOf } from "./Encoder.ts"

export const ollamaPath = ({ url }: Remote, endpoint: string): string =>
  `${url.pathname.replace(/(\/v1)?(\/chat\/completions)?\/*$/, "")}/api/${endpoint}${url.search}`

export const isOllama = async (route: Remote, connections: Connections): Promise<boolean> =>
  typeof (await connections.get(ollamaPath(route, "version"))).version === "string"

/** The window that the model was loaded with, which is usually far below the one that it was trained for. */
export const ollamaWindow = async (route: Remote, connections: Connections): Promise<unknown> => {
  const loaded = listOf((await connections.get(ollamaPath(route, "ps"))).models).map(fieldsOf)
  const names = [route.name, `${route.name}:latest`].map((name) => name.toLowerCase())
  return loaded.find(({ name }) => names.includes(String(name).toLowerCase()))?.context_length
}

/** Ollama drops the images that such a model is sent, and says nothing. */
export const lacksVision = async (route: Remote, connections: Connections): Promise<boolean> => {
  const { capabilities } = await connections.get(ollamaPath(route, "show"), { model: route.name })
  return Array.isArray(capabilities) && !capabilities.includes("vision")
}

export const ollamaBody = (request: ModelRequest, model: string, origin: string, settings: ModelSettings): string => {
  const history = request.messages.map((message) => {
    const content = message.text.toWellFormed()
    if (message.role === "user") return { role: "user", content, images: message.image && [message.image.data] }
    if (message.role === "tool") return { role: "tool", content, tool_name: message.name, tool_call_id: message.callId }
    const calls = message.calls.map((call) => ({
      id: call.id,
      function: { name: call.name, arguments: inputOf(call) }
    }))
    const { reasoning } = fieldsOf(providerData(message, origin).message)
    return { role: "assistant", content, thinking: reasoning, tool_calls: calls }
  })
  return JSON.stringify({
    model,
    truncate: false,
    shift: false,
    options: { num_ctx: settings.contextTokens, num_predict: settings.maxOutputTokens },
    tools: functionsOf(request.tools),
    messages: [...systemBlocks(request, false).map((content) => ({ role: "system", content })), ...history]
  })
}

/** One line of Ollama's stream, as a chunk of Chat Completions. Each call arrives whole. */
export const fromOllama = (line: Fields): Fields => {
  const { content, thinking, tool_calls } = fieldsOf(line.message)
  const calls = listOf(tool_calls).map((call) => ({ ...fieldsOf(call), index: crypto.randomUUID() }))
  const delta = { content, ...(thinking !== undefined && { reasoning: thinking }), tool_calls: calls }
  return {
    error: line.error,
    choices: [{ delta, finish_reason: line.done ? (line.done_reason ?? "stop") : null }],
    usage: line.done ? { prompt_tokens: line.prompt_eval_count, completion_tokens: line.eval_count } : undefined
  }
}
