import { identity } from "effect/Function"
import * as Redacted from "effect/Redacted"
import type { Client } from "../Adapter.ts"
import type { Connections } from "../Connections.ts"
import { isClaude, isOpenAi } from "../caching.ts"
import { stringOf } from "../json.ts"
import { completeResponses, isSparse, llamaWindow } from "../llama.ts"
import { endpointOf, type ModelSettings, type Remote } from "../providers.ts"
import { listeners, sdkAdapter } from "./adapter.ts"

/** As much of `fetch` as a provider package uses, over our own connections, with their proxy and size limit. */
const fetchOver =
  (connections: Connections, query: string): typeof fetch =>
  (input, init = {}) =>
    new Promise((resolve, reject) => {
      init.signal?.throwIfAborted()
      const path = new URL(input instanceof Request ? input.url : input).pathname + query
      /** Undefined once the reader has lost interest. */
      let body: ReadableStreamDefaultController<Uint8Array> | undefined
      const listener = init.signal ? listeners.get(init.signal) : undefined
      let filter: ((chunk: Uint8Array) => Uint8Array) | undefined
      const readable = new ReadableStream<Uint8Array>({
        start(controller) {
          body = controller
        },
        cancel() {
          body = undefined
          exchange.linger()
        }
      })
      const exchange = connections.post(path, Object.fromEntries(new Headers(init.headers)), stringOf(init.body), {
        head(status, headers) {
          const pairs = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)])
          resolve(new Response(readable, { status, headers: pairs }))
        },
        data(chunk) {
          listener?.progress(0)
          filter ??= isSparse(chunk) ? completeResponses() : identity
          body?.enqueue(filter(chunk))
        },
        end(error) {
          if (error === undefined) body?.close()
          else {
            reject(error)
            body?.error(error)
          }
          body = undefined
        }
      })
      init.signal?.addEventListener("abort", () => {
        exchange.close()
        reject(init.signal?.reason)
      })
    })

/** Anthropic Messages or OpenAI Responses, through the provider's AI SDK package. */
export const hostedClient = async (
  route: Remote,
  connections: Connections,
  settings: ModelSettings
): Promise<Client> => {
  const apiKey = route.key === undefined ? "" : Redacted.value(route.key)
  const options = { baseURL: endpointOf(route), apiKey, fetch: fetchOver(connections, route.url.search) }
  // Other servers of these protocols can drop an image from a result and say nothing, as llama.cpp does.
  const takesImagesInResults = isClaude(route.name) || isOpenAi(route.name)
  const common = { askWindow: () => llamaWindow(route, connections), takesImagesInResults }
  if (route.protocol === "anthropic") {
    const { createAnthropic } = await import("@ai-sdk/anthropic")
    return { adapter: sdkAdapter(createAnthropic(options).messages(route.name), settings), ...common }
  }
  // `createOpenAI` cannot be told to give each message its type, which llama.cpp requires.
  const { OpenAIResponsesLanguageModel } = await import("@ai-sdk/openai/internal")
  const model = new OpenAIResponsesLanguageModel(route.name, {
    provider: "openai.responses",
    url: ({ path }) => options.baseURL + path,
    headers: () => ({ authorization: `Bearer ${apiKey}` }),
    fetch: options.fetch,
    explicitMessageItemType: true
  })
  // With nothing stored at OpenAI, reasoning comes back encrypted and travels in the history.
  return { adapter: sdkAdapter(model, settings, { store: false }), ...common }
}
